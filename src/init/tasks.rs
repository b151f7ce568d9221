//! Taskfiles, justfiles and Makefiles: the targets whose names say that they check something.

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde_json::Value;

use super::directory::{Source, entries, is_true, items};
use super::draft::{Draft, leaf};
use super::names;
use crate::doctor::shell_lexer;
use crate::text::shell_word;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runner {
    Task,
    Just,
    Make,
}

#[derive(Default)]
struct Target {
    dependencies: Vec<String>,
    recipe: String,
    needs_arguments: bool,
}

type Targets = IndexMap<String, Target>;

impl Runner {
    pub const ALL: [Self; 3] = [Self::Task, Self::Just, Self::Make];

    /// In the order in which the program itself looks.
    pub fn file_names(self) -> &'static [&'static str] {
        match self {
            Self::Task => &["Taskfile.yml", "taskfile.yml", "Taskfile.yaml", "taskfile.yaml"],
            Self::Just => &["justfile", "Justfile", ".justfile"],
            Self::Make => &["GNUmakefile", "makefile", "Makefile"],
        }
    }

    pub fn import(self, source: &Source, draft: &mut Draft) -> Result<()> {
        let (program, file_flag, targets) = match self {
            Self::Task => ("task", "--taskfile", taskfile(&source.yaml()?)?),
            Self::Just => ("just", "--justfile", justfile(&source.text()?)),
            Self::Make => ("make", "-f", makefile(&source.text()?)),
        };
        let is_default = source.directory.first(self.file_names());
        let call = match is_default.is_some_and(|name| name.eq_ignore_ascii_case(&source.name)) {
            true => program.to_owned(),
            false => format!("{program} {file_flag} {}", shell_word(&source.name)),
        };
        let is_check = |name: &str| {
            names::sounds_like_check(name)
                || self == Self::Make && names::has_word(name, &["vet", "fmt"])
        };
        let checks: Vec<_> = targets.iter().filter(|(name, _)| is_check(name)).collect();
        let is_optional = !source.is_named && !draft.checks.is_empty();
        let earlier = draft.clone();
        let mut with_dependencies = 0;
        for (name, target) in checks {
            let command = format!("{call} {}", shell_word(name));
            let work = work_of(name, &targets);
            let is_plain =
                ["check", "lint", "test", "tests", "vet", "fmt"].contains(&name.as_str());
            let is_optional_repeat = is_optional && (is_plain || names::is_repeat(name));
            let why = if target.needs_arguments {
                Some("it needs arguments".to_owned())
            } else if names::watches(&work)
                || names::is_no_check(name)
                || names::has_word(name, &["release"])
            {
                Some("it seems to keep running, or to change something".to_owned())
            } else if names::rewrites(&work) {
                Some("it seems to rewrite the sources".to_owned())
            } else if target.recipe.trim().is_empty()
                && !target.dependencies.is_empty()
                && target
                    .dependencies
                    .iter()
                    .all(|name| is_check(name) && targets.contains_key(name))
            {
                Some("it only runs other targets".to_owned())
            } else if let Some(why) = earlier.repetition(&work).filter(|_| is_optional_repeat) {
                Some(why)
            } else {
                missing_program(program, &work)
                    .filter(|_| is_optional)
                    .map(|program| format!("{program} is not on this machine's PATH"))
            };
            draft.covered.insert(format!("{program} {name}"));
            match why {
                Some(why) => draft.leave_out(&format!("`{command}`"), &why),
                None => {
                    with_dependencies += usize::from(!target.dependencies.is_empty());
                    draft.check(program, leaf(&source.directory, name, &command));
                }
            }
        }
        // Two runs at once could both make the same prerequisite.
        draft.is_serial |= with_dependencies > 1;
        Ok(())
    }
}

/// The recipes of a target and of all that it depends on.
fn work_of(name: &str, targets: &Targets) -> String {
    let mut names = indexmap::IndexSet::from([name]);
    let (mut work, mut seen) = (String::new(), 0);
    while let Some(&name) = names.get_index(seen) {
        if let Some(target) = targets.get(name) {
            work += &target.recipe;
            names.extend(target.dependencies.iter().map(String::as_str));
        }
        seen += 1;
    }
    work
}

fn missing_program(runner: &str, work: &str) -> Option<String> {
    let lines = work.replace("\\\n", " ");
    let started =
        lines.lines().flat_map(|line| shell_lexer::programs(line.trim_start_matches(['@', '+'])));
    let started = started.filter(|word| word.is_decisive).map(|word| word.name);
    let is_name = |name: &String| name.starts_with(char::is_alphabetic) && !name.contains('/');
    std::iter::once(runner.to_owned())
        .chain(started)
        .filter(is_name)
        .find(|name| which::which(name).is_err())
}

fn taskfile(file: &Value) -> Result<Targets> {
    ensure!(file["tasks"].is_object() || file["includes"].is_object(), "it has no `tasks`");
    let target = |task: &Value| {
        let commands = match task.is_object() {
            true => [items(&task["cmds"]), items(&task["cmd"])].concat(),
            false => items(task).to_vec(),
        };
        let code = commands.iter().filter_map(|step| step.as_str().or(step["cmd"].as_str()));
        let called = commands.iter().filter_map(|step| step["task"].as_str());
        let needed =
            items(&task["deps"]).iter().filter_map(|dep| dep.as_str().or(dep["task"].as_str()));
        Target {
            dependencies: needed.chain(called).map(str::to_owned).collect(),
            recipe: code.map(|line| format!("{line}\n")).collect(),
            needs_arguments: !task["requires"].is_null(),
        }
    };
    let is_public = |(name, task): &(&String, &Value)| {
        !is_true(&task["internal"]) && !name.contains('*') && !name.starts_with('-')
    };
    Ok(entries(&file["tasks"])
        .filter(is_public)
        .map(|(name, task)| (name.clone(), target(task)))
        .collect())
}

fn justfile(text: &str) -> Targets {
    let mut targets = Targets::new();
    let (mut current, mut is_private) = (None, false);
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
        if line.starts_with([' ', '\t']) {
            if let Some(position) = current {
                let target: &mut Target = &mut targets[position];
                target.recipe += &format!("{}\n", line.trim_start());
            }
        } else if line.starts_with('[') {
            is_private |= names::has_word(line, &["private", "confirm"]);
        } else {
            let recipe =
                just_recipe(line).filter(|(name, _)| !is_private && !name.starts_with('_'));
            current = recipe.map(|(name, target)| targets.insert_full(name, target).0);
            is_private = false;
        }
    }
    targets
}

/// `@name first second='a:b' *rest: dependency (other "argument")`
fn just_recipe(line: &str) -> Option<(String, Target)> {
    let mut quote = None;
    let outside_quotes = |&c: &char| match quote {
        Some(open) => {
            quote = quote.filter(|_| c != open);
            false
        }
        None => {
            quote = "\"'`".contains(c).then_some(c);
            quote.is_none()
        }
    };
    let bare: String = line.trim_start_matches('@').chars().filter(outside_quotes).collect();
    let (head, rest) =
        bare.split('#').next()?.split_once(':').filter(|(_, rest)| !rest.starts_with('='))?;
    let mut head = head.split_whitespace();
    let name = head.next().filter(|name| is_target_name(name))?;
    let dependencies = rest.split([' ', '(', ')', '&']).filter(|word| !word.is_empty());
    let target = Target {
        dependencies: dependencies.map(str::to_owned).collect(),
        recipe: String::new(),
        needs_arguments: head.any(|parameter| !parameter.contains(['=', '*'])),
    };
    Some((name.to_owned(), target))
}

fn makefile(text: &str) -> Targets {
    let mut targets = Targets::new();
    let (mut current, mut is_in_define): (Vec<&str>, _) = (Vec::new(), false);
    let text = text.replace("\\\n", " ");
    for line in text.lines() {
        let mut add_recipe = |names: &[&str], code: &str| {
            names.iter().for_each(|&name| targets[name].recipe += &format!("{}\n", code.trim()));
        };
        if line.starts_with("define ") || is_in_define {
            is_in_define = !line.starts_with("endef");
        } else if line.starts_with('\t') {
            add_recipe(&current, line);
        } else if let Some((head, rest)) =
            line.split('#').next().and_then(|line| line.split_once(':'))
        {
            let (rest, inline) = rest.split_once(';').unwrap_or((rest, ""));
            // A variable, of the file or of one target.
            let is_rule = !head.contains(['=', '(']) && !rest.contains('=');
            current =
                head.split_whitespace().filter(|name| is_rule && is_target_name(name)).collect();
            for &name in &current {
                let target = targets.entry(name.to_owned()).or_default();
                let dependencies = rest.trim_start_matches(':').split_whitespace();
                target.dependencies.extend(dependencies.map(str::to_owned));
                target.recipe += &format!("{}\n", inline.trim());
            }
        }
    }
    targets
}

/// Not a file, a pattern or a special target.
fn is_target_name(name: &str) -> bool {
    !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}
