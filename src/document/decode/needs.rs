//! `needs`, of tests and of services: names become positions among siblings.

use std::collections::HashMap;

use crate::document::diagnostic::LoadResult;
use crate::document::node::Node;
use crate::text;

/// For each named sibling, the positions of those that it needs.
pub fn resolve(siblings: &[(&str, &Node)]) -> LoadResult<Vec<Vec<usize>>> {
    let mut positions: HashMap<&str, Option<usize>> = HashMap::new();
    for (position, (name, _)) in siblings.iter().enumerate() {
        positions.entry(name).and_modify(|known| *known = None).or_insert(Some(position));
    }
    let mut needs = Vec::with_capacity(siblings.len());
    for (own_name, node) in siblings {
        let position = |item: &Node| {
            let name = &**item.text()?;
            let cause = match positions.get(name) {
                Some(None) => format!("several siblings are named `{name}`"),
                Some(_) if name == *own_name => format!("`{name}` cannot need itself"),
                Some(Some(position)) => return Ok(*position),
                None => {
                    format!(
                        "no sibling is named `{name}`{}",
                        text::suggestion(name, siblings.iter().map(|s| s.0))
                    )
                }
            };
            Err(item.span.error(cause))
        };
        let written = node.get("needs").map(Node::list).transpose()?.unwrap_or_default();
        needs.push(written.iter().map(position).collect::<LoadResult<Vec<_>>>()?);
    }
    if let Some(cycle) = find_cycle(&needs) {
        let names: Vec<_> = cycle.iter().map(|&position| siblings[position].0).collect();
        let node = siblings[cycle[0]].1;
        return Err(node
            .get("needs")
            .unwrap_or(node)
            .span
            .error(format!("`needs` goes in a circle: {}", names.join(" → "))));
    }
    Ok(needs)
}

/// Depth first with a stack of its own, since a chain may be as long as the suite.
fn find_cycle(needs: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut next_need = vec![0; needs.len()];
    let mut on_path = vec![false; needs.len()];
    for start in 0..needs.len() {
        let mut path = vec![start];
        while let Some(&current) = path.last() {
            let need = needs[current].get(next_need[current]).copied();
            on_path[current] = need.is_some();
            next_need[current] += 1;
            match need {
                Some(need) if on_path[need] => {
                    return Some(
                        path.into_iter().skip_while(|&step| step != need).chain([need]).collect(),
                    );
                }
                Some(need) => path.push(need),
                None => drop(path.pop()),
            }
        }
    }
    None
}
