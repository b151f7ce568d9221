//! What holds for any suite, number of shards and timings.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use testfile::document;
use testfile::model::record::ShardIndex;
use testfile::plan::selection::Selection;
use testfile::plan::suite::Suite;
use testfile::plan::timings::Timings;
use testfile::plan::{shard, split};

use crate::harness::{Project, Run};
use crate::merge::merge;

#[derive(Clone, Debug)]
struct Shape {
    children: Vec<Shape>,
    is_sequence: bool,
    has_matrix: bool,
    is_skipped: bool,
    rule: Option<&'static str>,
    /// A bit per earlier sibling.
    needs: u8,
}

fn shapes() -> impl Strategy<Value = Shape> {
    let node = |children: BoxedStrategy<Vec<Shape>>| {
        let rule =
            prop_oneof![10 => Just(None), 1 => Just(Some("each")), 1 => Just(Some("together"))];
        let rarely = || prop::bool::weighted(0.1);
        (children, any::<bool>(), rarely(), rarely(), rule, any::<[u8; 2]>()).prop_map(
            |(children, is_sequence, has_matrix, is_skipped, rule, [a, b])| Shape {
                children,
                is_sequence,
                has_matrix,
                is_skipped,
                rule,
                needs: a & b,
            },
        )
    };
    let inner = node(Just(Vec::new()).boxed())
        .prop_recursive(3, 16, 4, move |inner| node(prop::collection::vec(inner, 1..5).boxed()));
    node(prop::collection::vec(inner, 2..6).boxed()).prop_map(|root| Shape {
        is_skipped: false,
        rule: None,
        has_matrix: false,
        ..root
    })
}

/// The rules once more, by paths and without regard to cost.
#[derive(Default)]
struct Model {
    /// For each leaf, the leaves that must run where it does.
    requires: BTreeMap<String, BTreeSet<String>>,
    each: BTreeSet<String>,
    together: Vec<BTreeSet<String>>,
}

impl Shape {
    fn is_plain_leaf(&self) -> bool {
        self.children.is_empty() && !self.has_matrix
    }

    fn needed(&self, position: usize) -> impl Iterator<Item = usize> {
        (0..position).filter(|earlier| self.needs & (1 << earlier) != 0)
    }

    fn written(&self, name: &str) -> Value {
        let mut test = json!({ "name": name });
        let child = |(position, child): (usize, &Shape)| {
            let mut test = child.written(&format!("t{position}"));
            let needs: Vec<_> = child.needed(position).map(|need| format!("t{need}")).collect();
            if !self.is_sequence && !needs.is_empty() {
                test["needs"] = json!(needs);
            }
            test
        };
        let children: Vec<_> = self.children.iter().enumerate().map(child).collect();
        match (children.is_empty(), self.is_sequence) {
            (true, _) => test["command"] = json!("true"),
            (_, true) => test["sequence"] = json!(children),
            _ => test["parallel"] = json!(children),
        }
        let optional = [
            ("matrix", self.has_matrix.then(|| json!({"n": [1, 2]}))),
            ("if", self.is_skipped.then(|| json!("a == b"))),
            ("shard", self.rule.map(Value::from)),
        ];
        for (key, value) in optional {
            value.into_iter().for_each(|value| test[key] = value);
        }
        test
    }

    /// Gives the leaves.
    fn describe(&self, path: &str, name: &str, model: &mut Model) -> BTreeSet<String> {
        let instances = match self.has_matrix {
            true => vec![format!("{path}/{name} (n=1)"), format!("{path}/{name} (n=2)")],
            false => vec![path.to_owned()],
        };
        let leaves: BTreeSet<_> =
            instances.iter().flat_map(|path| self.describe_instance(path, model)).collect();
        match self.rule {
            Some("each") => model.each.extend(leaves.clone()),
            Some(_) => model.together.push(leaves.clone()),
            None => {}
        }
        leaves
    }

    fn describe_instance(&self, path: &str, model: &mut Model) -> BTreeSet<String> {
        if self.children.is_empty() {
            model.requires.insert(path.to_owned(), BTreeSet::new());
            return [path.to_owned()].into();
        }
        let prepares = |position: usize| {
            let child = &self.children[position];
            child.is_plain_leaf()
                && child.rule != Some("together")
                && !self.children[position..].iter().all(Shape::is_plain_leaf)
        };
        let mut below: Vec<BTreeSet<String>> = Vec::new();
        for (position, child) in self.children.iter().enumerate() {
            let name = format!("t{position}");
            let leaves = child.describe(&format!("{path}/{name}"), &name, model);
            let wanted: Vec<_> = match self.is_sequence {
                true => (0..position).filter(|&earlier| prepares(earlier)).collect(),
                false => child.needed(position).collect(),
            };
            for leaf in &leaves {
                let required = wanted.iter().flat_map(|&earlier| below[earlier].clone());
                model.requires.get_mut(leaf).unwrap().extend(required);
            }
            below.push(leaves);
        }
        below.into_iter().flatten().collect()
    }

    fn project(&self) -> (Project, Model) {
        let mut model = Model::default();
        self.describe("all", "all", &mut model);
        (Project::new(&format!("test: {}", self.written("all"))), model)
    }
}

fn durations() -> impl Strategy<Value = Vec<Option<u32>>> {
    prop::collection::vec(prop::option::of(0..5000_u32), 0..30)
}

fn timings(model: &Model, durations: &[Option<u32>]) -> Timings {
    let known = model.requires.keys().zip(durations).filter_map(|(path, ms)| Some((path, (*ms)?)));
    let tests: BTreeMap<_, _> = known.collect();
    serde_json::from_value(json!({ "tests": tests })).unwrap()
}

fn load(project: &Project) -> Suite {
    let file = project.path("Testfile");
    Suite::build(file.clone(), document::load(&file, &[]).unwrap()).unwrap()
}

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(3);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn each_file_of_a_split_goes_to_one_process_of_one_shard(
        parts in 1..5_u32,
        total in 1..7_u32,
        durations in prop::collection::vec(prop::option::of(0..5000_u32), 1..30),
    ) {
        let unit = json!({"name": "unit", "split": {"files": "*", "parts": parts}, "command": "x"});
        let tests = json!([{"command": "before"}, unit, {"command": "after"}]);
        let suite = load(&Project::new(&format!("test: {{name: all, parallel: {tests}}}")));
        let files: Vec<_> = (0..durations.len()).map(|number| format!("{number:02}")).collect();
        let known = files.iter().zip(durations).filter_map(|(file, ms)| Some((file.clone(), ms?)));
        let timings = Timings { files: [("all/unit".into(), known.collect())].into(), ..Timings::default() };

        let mut given = Vec::new();
        for index in 1..=total {
            let mut selection = Selection::whole(&suite);
            selection.files.insert(2, files.clone());
            shard::narrow(&mut selection, &suite, ShardIndex { index, total }, &timings);
            split::fill_parts(&mut selection, &suite, &timings);
            for leaf in selection.leaves(&suite).filter(|&leaf| suite.split_of(leaf).is_some()) {
                assert!(!selection.files[&leaf].is_empty());
                given.extend(selection.files[&leaf].clone());
            }
        }

        given.sort();
        assert_eq!(given, files);
    }

    #[test]
    fn each_leaf_has_one_owner_and_its_prerequisites_beside_it(
        shape in shapes(),
        total in 1..7_u32,
        durations in durations(),
        dropped in prop_oneof![Just(0), any::<u64>()],
    ) {
        let (project, mut model) = shape.project();
        let timings = timings(&model, &durations);
        let suite = load(&project);
        let mut whole = Selection::whole(&suite);
        whole.narrow(&suite, |leaf| dropped & (1 << (leaf % 64)) == 0);
        let leaves = |selection: &Selection| -> BTreeSet<_> {
            selection.leaves(&suite).map(|leaf| suite[leaf].path.clone()).collect()
        };
        let selected = leaves(&whole);
        model.requires.retain(|leaf, _| selected.contains(leaf));

        let mut plans = BTreeSet::new();
        let shards: Vec<_> = (1..=total).map(|index| {
            let mut selection = whole.clone();
            shard::narrow(&mut selection, &suite, ShardIndex { index, total }, &timings);
            plans.insert(selection.shard.clone().unwrap().plan);
            leaves(&selection)
        }).collect();

        assert_eq!(plans.len(), 1);
        assert_eq!(shards.iter().flatten().cloned().collect::<BTreeSet<_>>(), selected);
        let homes = |leaf: &String| -> BTreeSet<_> {
            (0..shards.len()).filter(|&index| shards[index].contains(leaf)).collect()
        };
        for leaf in &selected {
            let dependents = model.requires.iter().filter(|(_, required)| required.contains(leaf));
            let mut wanted: BTreeSet<_> = dependents.flat_map(|(leaf, _)| homes(leaf)).collect();
            if model.each.contains(leaf) {
                wanted = (0..shards.len()).collect();
            }
            let bundle = model.together.iter().rfind(|bundle| bundle.contains(leaf));
            if let Some(bundle) = bundle {
                let members = bundle.intersection(&selected);
                let first = homes(members.clone().next().unwrap());
                assert!(first.iter().any(|home| members.clone().all(|m| homes(m).contains(home))));
            }
            if wanted.is_empty() {
                assert_eq!(homes(leaf).len(), 1, "{leaf}");
            } else {
                assert_eq!(homes(leaf), wanted, "{leaf}");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn all_legs_merge_to_the_unsharded_result_and_fewer_never_pass(
        shape in shapes(),
        total in 2..5_usize,
        durations in durations(),
    ) {
        let (project, model) = shape.project();
        project.write("t.json", serde_json::to_string(&timings(&model, &durations)).unwrap());
        let run = |flags: &[&str]| {
            let record = project.start(flags).args(&["--reporter", "json"]).success().json();
            project.run(record["id"].as_str().unwrap())
        };
        let results = |run: &Run| {
            let mut results: Vec<_> = run.statuses().split(" all").map(str::to_owned).collect();
            results.sort();
            results
        };
        let shard = |index| run(&["--shard", &format!("{index}/{total}"), "--timings", "t.json"]);
        let legs: Vec<_> = (1..=total).map(shard).collect();
        let ids: Vec<_> = legs.iter().map(Run::id).collect();

        assert_eq!(results(&merge(&project, &ids, 0).1), results(&run(&[])));

        for (dropped, id) in ids.iter().enumerate() {
            let others = || legs.iter().filter(|leg| leg.id() != *id);
            let (_, partial) = merge(&project, &others().map(Run::id).collect::<Vec<_>>(), 1);
            let ran: Vec<_> = others().flat_map(Run::paths).collect();
            let unrun = model.requires.keys().filter(|leaf| !ran.contains(&leaf.as_str()));
            let missing = &partial.record["merged"]["missing"];
            let named = serde_json::from_value::<Option<BTreeSet<String>>>(missing["tests"].clone());
            assert_eq!(missing["legs"], json!([format!("shard {}/{total}", dropped + 1)]));
            assert_eq!(named.unwrap().unwrap_or_default(), unrun.cloned().collect());
        }
    }
}
