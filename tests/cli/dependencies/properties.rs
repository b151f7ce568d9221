//! For random projects and edits, the cache and `--changed` give the verdict of `--no-cache`.

use serde_json::{Value, json};

use super::create_repository;
use crate::harness::Project;

const DIRECTORY_COUNT: usize = 4;

/// Each step copies its inputs and its prerequisites' outputs to its own output, which git
/// ignores. A checking step fails if that output contains the word `bad`.
#[derive(Clone)]
struct Step {
    name: String,
    directory: usize,
    prerequisites: Vec<usize>,
    declares_inputs: bool,
    is_check: bool,
    /// Stands for another branch's version of the command.
    constant: &'static str,
}

struct RandomProject {
    project: Project,
    steps: Vec<Step>,
    is_sequence: bool,
    random: fastrand::Rng,
}

impl RandomProject {
    fn generate(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let step_count = random.usize(2..6);
        let generate_step = |index: usize| Step {
            name: format!("step{index}"),
            directory: random.usize(..DIRECTORY_COUNT),
            prerequisites: (0..index).filter(|_| random.bool()).collect(),
            declares_inputs: random.usize(..6) > 0,
            is_check: index == step_count - 1 || random.usize(..4) == 0,
            constant: "good",
        };
        let steps = (0..step_count).map(generate_step).collect();
        let generated =
            Self { project: Project::empty(), steps, is_sequence: random.bool(), random };
        generated.project.write(".gitignore", "out\n").write("uv.lock", "good\n");
        generated.project.write("step.sh", ":\n");
        for index in 0..DIRECTORY_COUNT {
            generated.project.write(&format!("src{index}/a"), "good\n");
            generated.project.write(&format!("lib{index}/a"), "good\n");
            generated.project.sh(&format!("ln -s ../lib{index} src{index}/lib"));
        }
        generated.write_testfile();
        create_repository(&generated.project);
        generated
    }

    fn write_testfile(&self) {
        let describe = |(index, step): (usize, &Step)| {
            let outputs: String =
                step.prerequisites.iter().map(|it| format!(" out/{it}")).collect();
            let check =
                if step.is_check { format!("; ! grep bad out/{index}") } else { String::new() };
            let command = format!(
                "mkdir -p out; (echo {}; sh step.sh; cat uv.lock {outputs} $(find -L src{} -type f)) > out/{index}{check}",
                step.constant, step.directory
            );
            let mut test = json!({"name": step.name, "command": command});
            if step.declares_inputs {
                test["inputs"] = json!([format!("src{}", step.directory)]);
            }
            if !self.is_sequence && !step.prerequisites.is_empty() {
                test["needs"] =
                    step.prerequisites.iter().map(|&it| &*self.steps[it].name).collect();
            }
            test
        };
        let tests: Value = self.steps.iter().enumerate().map(describe).collect();
        let kind = if self.is_sequence { "sequence" } else { "parallel" };
        let document = json!({"version": 0, "test": {"name": "all", kind: tests}});
        self.project.write("Testfile", document.to_string());
    }

    fn apply_random_edit(&mut self) -> String {
        let random = &mut self.random;
        let word = random.choice(["bad", "good", "fine"]).unwrap();
        let (index, other) = (random.usize(..DIRECTORY_COUNT), random.usize(..DIRECTORY_COUNT));
        let step = random.usize(..self.steps.len());
        let script = match random.usize(..12) {
            0 | 1 => format!("echo {word} > src{index}/a"),
            2 => format!("echo {word} > lib{index}/a"),
            3 => format!("echo {word} > lib{index}/new"),
            4 => format!("ln -sfn ../lib{other} src{index}/lib"),
            5 => format!("echo {word} > uv.lock"),
            6 => format!("echo echo {word} > step.sh"),
            7 => format!("$TESTFILE start --only all/{} || :", self.steps[step].name),
            8 => "git add -A; git commit -q --allow-empty -m edit".to_owned(),
            9 => "git checkout -q main -- src* lib* uv.lock step.sh; rm -f lib*/new".to_owned(),
            choice => {
                self.steps[step].constant = word;
                if choice == 11 {
                    self.steps[step].name = format!("step{step}-{word}");
                }
                self.write_testfile();
                format!(": step {step} prints {word}")
            }
        };
        self.project.sh(&script);
        script
    }

    /// Without the outputs and the cache.
    fn copy_checkout(&self) -> Project {
        let copy = Project::empty();
        copy.sh(&format!("cp -RP '{}/.' .; rm -rf out .testfile", self.project.root.display()));
        copy
    }
}

fn is_passing(project: &Project, flags: &[&str]) -> bool {
    let output = project.start(flags).0.output().unwrap();
    assert!(!project.run_ids().is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    output.status.success()
}

#[test]
fn the_cache_and_changed_give_the_verdict_of_a_clean_run() {
    let seed_count = std::env::var("PROPTEST_CASES").map_or(12, |count| count.parse().unwrap());
    let (mut hit_count, mut failure_count) = (0, 0);
    for seed in 0..seed_count {
        let mut generated = RandomProject::generate(seed);
        assert!(is_passing(&generated.project, &[]), "seed {seed}: the base fails");
        let mut edits = Vec::new();
        for _ in 0..8 {
            edits.push(generated.apply_random_edit());
            let expected = is_passing(&generated.copy_checkout(), &["--no-cache"]);
            let context =
                format!("seed {seed}: {edits:#?}\n{}", generated.project.read("Testfile"));
            assert_eq!(
                is_passing(&generated.copy_checkout(), &["--changed"]),
                expected,
                "{context}"
            );
            assert_eq!(is_passing(&generated.project, &[]), expected, "{context}");
            let run = generated.project.last_run();
            hit_count += run.tests().iter().filter(|test| test["cached"] == true).count();
            failure_count += usize::from(!expected);
        }
    }
    assert!(hit_count > 0 && failure_count > 0, "{hit_count} hits, {failure_count} failures");
}
