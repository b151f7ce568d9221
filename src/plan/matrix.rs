//! The combinations of a `matrix`.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::document::MAX_TESTS;
use crate::document::model::{Matrix, MatrixValues};

/// How many combinations there are; a product too large to look through counts whole.
pub fn count(matrix: &Matrix) -> usize {
    let product = product_size(matrix);
    let kept = if matrix.exclude.is_empty() || product > 10 * MAX_TESTS {
        product
    } else {
        kept(matrix).len()
    };
    kept.saturating_add(matrix.include.len())
}

/// The last variable changes fastest, and `include` comes last.
pub fn combinations(matrix: &Matrix) -> Vec<MatrixValues> {
    let nth = |mut number: usize| {
        let mut combination = MatrixValues::new();
        for (name, values) in matrix.variables.iter().rev() {
            combination.insert(name.clone(), values[number % values.len()].clone());
            number /= values.len();
        }
        combination.reverse();
        combination
    };
    kept(matrix).into_iter().map(nth).chain(matrix.include.iter().cloned()).collect()
}

fn product_size(matrix: &Matrix) -> usize {
    matrix.variables.values().map(Vec::len).reduce(usize::saturating_mul).unwrap_or(0)
}

/// The positions in the product that `exclude` leaves. Each entry strikes out its own, since
/// comparing every combination with every entry is quadratic.
fn kept(matrix: &Matrix) -> Vec<usize> {
    let mut places: HashMap<_, Vec<_>> = HashMap::new();
    for (name, values) in &matrix.variables {
        for (place, value) in values.iter().enumerate() {
            places.entry((name, value)).or_default().push(place);
        }
    }
    let entries = matrix.exclude.iter().filter_map(|entry| {
        let places_of = |(name, value)| Some((name, places.get(&(name, value))?));
        entry.iter().map(places_of).collect::<Option<BTreeMap<_, _>>>()
    });
    let mut is_kept = vec![true; product_size(matrix)];
    for entry in entries.collect::<HashSet<_>>() {
        let mut struck = vec![0];
        for (name, values) in &matrix.variables {
            let starts = struck.iter().map(|number| number * values.len());
            struck = match entry.get(name) {
                Some(own) => {
                    starts.flat_map(|start| own.iter().map(move |at| start + at)).collect()
                }
                None => starts.flat_map(|start| start..start + values.len()).collect(),
            };
        }
        struck.into_iter().for_each(|number| is_kept[number] = false);
    }
    (0..is_kept.len()).filter(|&number| is_kept[number]).collect()
}
