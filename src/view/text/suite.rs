//! The selected tests of a suite as a tree.

use std::fmt::Write;

use crate::plan::selection::Selection;
use crate::plan::suite::{Kind, Suite, TestId};
use crate::terminal::std_stream::StdStream;
use crate::terminal::style::DIM;
use crate::text;

/// A matrix carries the tags for its instances.
pub fn list_own_tags(suite: &Suite, id: TestId) -> &[String] {
    let is_instance = suite[id].parent.is_some_and(|parent| suite[parent].kind == Kind::Matrix);
    if is_instance { &[] } else { &suite[id].written.tags }
}

pub fn render_tree(
    suite: &Suite,
    selection: &Selection,
    remark: impl Fn(TestId) -> Option<&'static str>,
) -> String {
    let palette = StdStream::stdout().palette();
    let mut out = String::new();
    for id in selection.tests() {
        let node = &suite[id];
        let list = |title: &str, items: &[String]| {
            (!items.is_empty()).then(|| format!("{title}: {}", items.join(", ")))
        };
        let details = [
            Some(node.kind.name().to_owned()),
            list("tags", list_own_tags(suite, id)),
            list("services", &node.service_names()),
            selection.files.get(&id).map(|files| text::count(files.len(), "file")),
            remark(id).map(str::to_owned),
        ];
        let details: Vec<_> = details.into_iter().flatten().collect();
        let indent = "  ".repeat(suite.lineage(id).count() - 1);
        let _ = writeln!(
            out,
            "{indent}{}  {}",
            text::one_line(&node.name),
            palette.paint(DIM, format!("({})", details.join("; ")))
        );
    }
    out
}
