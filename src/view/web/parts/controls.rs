//! Filters, sorting and paging. They keep their state in the address.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use askama::Template;

use crate::analysis::catalog::Catalog;
use crate::analysis::filter::RunFilter;
use crate::analysis::run_set::RunSet;
use crate::view::web::format;
use crate::view::web::response::{HttpError, Reply};
use crate::view::web::run_view::RunView;
use crate::view::web::url::Address;

/// A label with more values, such as a commit, is no use in a menu.
const MAX_CHOICES: usize = 40;
const REPORT_ROWS: usize = 2000;

#[derive(Template)]
#[template(path = "filters.html", config = "src/view/web/askama.toml")]
pub struct Filters<'a> {
    address: &'a Address,
    /// What the field `q` looks for; empty if there is no such field.
    hint: &'static str,
    menus: Vec<Menu>,
}

struct Menu {
    name: &'static str,
    chosen: String,
    /// Values and their texts.
    options: Vec<(String, String)>,
}

impl<'a> Filters<'a> {
    pub fn new(address: &'a Address, hint: &'static str) -> Self {
        Self { address, hint, menus: Vec::new() }
    }

    /// A menu for each value that the address has. `unset` is the text of the default.
    pub fn menu<V: ToString, T: ToString>(
        mut self,
        name: &'static str,
        unset: &str,
        options: impl IntoIterator<Item = (V, T)>,
    ) -> Self {
        let options =
            options.into_iter().map(|(value, text)| (value.to_string(), text.to_string()));
        let options: Vec<_> = [(String::new(), unset.into())].into_iter().chain(options).collect();
        let mut values = self.address.all(name);
        values.extend((values.is_empty() && options.len() > 1).then(String::new));
        for chosen in values {
            let mut options = options.clone();
            if !options.iter().any(|(value, _)| *value == chosen) {
                options.push((chosen.clone(), chosen.clone()));
            }
            self.menus.push(Menu { name, chosen, options });
        }
        self
    }

    pub fn words<W: ToString>(
        self,
        name: &'static str,
        words: impl IntoIterator<Item = W>,
    ) -> Self {
        let options = words.into_iter().map(|word| (word.to_string(), word));
        self.menu(name, &format!("Any {name}"), options)
    }

    /// The menus that `run_filter` reads.
    pub fn of_runs(self, catalog: &Catalog) -> Self {
        let labels = catalog.runs.iter().flat_map(|run| &run.labels);
        let variants = catalog.runs.iter().flat_map(|run| &run.all_variants);
        self.words("label", choices(labels))
            .words("variant", choices(variants.map(|(key, value)| (key, value))))
    }
}

fn choices<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> Vec<String> {
    let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
    // The newest come first, so old branches are what is left out.
    let mut is_crowded = BTreeSet::new();
    for (key, value) in pairs {
        let values = keys.entry(key).or_default();
        if values.len() < MAX_CHOICES {
            values.insert(value);
        } else if key != "branch" && !values.contains(value) {
            is_crowded.insert(key);
        }
    }
    let usable = keys.iter().filter(|(key, _)| !is_crowded.contains(*key)).take(MAX_CHOICES);
    usable.flat_map(|(key, values)| values.iter().map(move |it| format!("{key}={it}"))).collect()
}

pub fn run_filter(address: &Address, statuses: &[String]) -> Reply<RunFilter> {
    RunFilter::parse(statuses, &address.all("label"), &address.all("variant"))
        .map_err(HttpError::malformed)
}

/// The runs with the labels and variants that the address asks for.
pub fn chosen_runs<'a>(catalog: &'a Catalog, address: &Address) -> Reply<RunSet<'a>> {
    Ok(RunSet::matching(catalog, &run_filter(address, &[])?))
}

/// `sort=name`, or `sort=-name` for the largest first.
pub struct Sort<'a> {
    address: &'a Address,
    pub column: &'a str,
    is_descending: bool,
}

impl<'a> Sort<'a> {
    pub fn of(address: &'a Address, default: &'a str) -> Self {
        let given = Some(address.get("sort")).filter(|sort| !sort.is_empty()).unwrap_or(default);
        Self {
            address,
            column: given.trim_start_matches('-'),
            is_descending: given.starts_with('-'),
        }
    }

    pub fn apply<T>(&self, rows: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
        rows.sort_by(|a, b| if self.is_descending { compare(b, a) } else { compare(a, b) });
    }

    /// `first` is the order that a column starts with.
    pub fn url(&self, first: &str) -> String {
        let name = first.trim_start_matches('-');
        let turned = if self.is_descending { name.to_owned() } else { format!("-{name}") };
        self.address.with("sort", if name == self.column { &turned } else { first })
    }

    pub fn direction(&self, first: &str) -> Option<&'static str> {
        let direction = if self.is_descending { "descending" } else { "ascending" };
        (first.trim_start_matches('-') == self.column).then_some(direction)
    }
}

#[derive(Template)]
#[template(path = "pager.html", config = "src/view/web/askama.toml")]
pub struct Pager {
    pub skipped: usize,
    pub length: usize,
    pub total: usize,
    previous: String,
    next: String,
}

impl Pager {
    pub fn new(address: &Address, total: usize, size: usize) -> Self {
        let pages = total.div_ceil(size).max(1);
        let page = address.number("page").unwrap_or(1).clamp(1, pages);
        let url = |page: usize| match (1..=pages).contains(&page) {
            true => address.with("page", &page.to_string()),
            false => String::new(),
        };
        let skipped = (page - 1) * size;
        let length = size.min(total - skipped);
        Self { skipped, length, total, previous: url(page - 1), next: url(page + 1) }
    }

    /// Leaves in `rows` those of the page.
    pub fn cut<T>(address: &Address, rows: &mut Vec<T>, size: usize) -> Self {
        let pager = Self::new(address, rows.len(), size);
        rows.truncate(pager.skipped + pager.length);
        rows.drain(..pager.skipped);
        pager
    }

    /// A report has but one page, which the rows that matter get first.
    pub fn cut_for<T>(
        shown: &RunView,
        address: &Address,
        rows: &mut Vec<T>,
        size: usize,
        matters: impl Fn(&T) -> bool,
    ) -> Self {
        if !shown.is_report {
            return Self::cut(address, rows, size);
        }
        let (total, size) = (rows.len(), REPORT_ROWS.min(4 * size));
        let mut room = size.saturating_sub(rows.iter().filter(|row| matters(row)).count());
        rows.retain(|row| matters(row) || room.checked_sub(1).map(|less| room = less).is_some());
        rows.truncate(size);
        Self { skipped: 0, length: rows.len(), total, previous: "".into(), next: "".into() }
    }
}
