//! `testfile tags`.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::json_flag::JsonFlag;
use crate::plan::suite::ROOT;
use crate::run::load::LoadedSuite;
use crate::view::output::{self};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Testfile, or a folder that holds one
    #[arg(default_value = ".")]
    path: PathBuf,
    /// How to sort; `count` also shows how many tests have each tag
    #[arg(long, default_value = "alpha")]
    order: Order,
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Order {
    Alpha,
    Appearance,
    Count,
}

#[derive(Serialize)]
struct Tag<'a> {
    name: &'a str,
    count: usize,
    appearance: usize,
}

pub fn run(args: &Args) -> Result<()> {
    let suite = LoadedSuite::from(&args.path, &[])?.suite;
    let mut counts: IndexMap<&str, usize> = suite
        .nodes()
        .iter()
        .flat_map(|node| &node.written.tags)
        .map(|tag| (tag.as_str(), 0))
        .collect();
    let (mut tests, mut untagged) = (0, 0);
    for leaf in suite.leaves_below(ROOT) {
        let tags: HashSet<_> = suite.tags(leaf).collect();
        tests += 1;
        untagged += usize::from(tags.is_empty());
        tags.into_iter().for_each(|tag| counts[tag] += 1);
    }
    let mut tags: Vec<_> = counts
        .into_iter()
        .enumerate()
        .map(|(appearance, (name, count))| Tag { name, count, appearance })
        .collect();
    if args.order != Order::Appearance {
        tags.sort_by_key(|tag| {
            (
                Reverse(if args.order == Order::Count { tag.count } else { 0 }),
                tag.name.to_lowercase(),
                tag.name,
            )
        });
    }
    if args.json.is_set() {
        return args.json.write(
            &json!({"order": args.order, "tags": tags, "untagged": untagged, "tests": tests}),
        );
    }
    let line = |tag: &Tag| {
        if args.order == Order::Count {
            format!("{:>5}  {}\n", tag.count, tag.name)
        } else {
            format!("{}\n", tag.name)
        }
    };
    output::print(&tags.iter().map(line).collect::<String>())
}
