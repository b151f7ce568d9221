//! One job as a test. An error is the reason for leaving it out.

use anyhow::{Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::expression::Expressions;
use crate::document::template::is_identifier;
use crate::init::directory::{entries, is_true, items, strings};
use crate::init::draft::{Draft, without_empty};
use crate::init::names;
use crate::init::service::Service;
use crate::text;

#[rustfmt::skip]
const SHIPPING: [&str; 19] = [
    "npm publish", "pnpm publish", "yarn publish", "cargo publish", "uv publish", "poetry publish",
    "twine upload", "docker push", "git push", "git commit", "gh release", "goreleaser",
    "semantic release", "kubectl apply", "helm upgrade", "terraform apply", "deploy", "scp", "publish",
];
const CHANGING_THE_MACHINE: [&str; 7] = [
    "sudo",
    "apt get",
    "apt install",
    "brew install",
    "choco install",
    "git config global",
    "rustup default",
];
#[rustfmt::skip]
const INSTALLING_TOOLS: [&str; 8] = [
    "pip install", "pip3 install", "pipx install", "npm install g", "npm i g", "cargo install",
    "go install", "rustup",
];

pub struct Job<'a> {
    pub id: &'a str,
    pub written: &'a Value,
    pub workflow: &'a Value,
    /// If other sources gave tests and nobody asked for this one: it only adds to them.
    pub earlier: Option<&'a Draft>,
}

impl Job<'_> {
    pub fn import(&self, draft: &mut Draft) -> Result<()> {
        let steps: Vec<_> = self.steps().filter(|step| !code(step).is_empty()).collect();
        if steps.is_empty() {
            ensure!(!names::sounds_like_check(self.id), "it has no `run` step");
            return Ok(());
        }
        self.check_is_harmless()?;
        let repetition = |step: &Value| self.earlier?.repetition(code(step));
        let (covered, own): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|step| repetition(step).is_some());
        let adds_nothing = !own.iter().any(|step| is_check(step));
        let repetition = covered.last().and_then(|step| repetition(step)).filter(|_| adds_nothing);
        let lends_services = !covered.is_empty()
            && draft.services.is_empty()
            && self.written["services"].is_object();
        if let Some(why) = repetition.as_ref().filter(|_| !lends_services) {
            bail!("{why}");
        }
        let services = self.services(draft)?;
        if lends_services {
            // The tests that stand in for these steps need what the steps had.
            let mut expressions = Expressions::new(&services, &Value::Null);
            for level in [self.workflow, self.written].into_iter().chain(covered) {
                let env = self.env(level, &mut expressions, draft);
                draft.env.extend(env);
            }
        }
        services.iter().for_each(|service| service.add_to(draft));
        let mut expressions = Expressions::new(&services, &self.written["strategy"]["matrix"]);
        let test = match repetition {
            Some(why) => Err(anyhow!(why)),
            None => self.test(&own, &mut expressions, draft),
        };
        match test {
            Err(why) if lends_services => {
                draft.leave_out(&format!("the steps of the job {}", self.id), &why.to_string());
            }
            test => draft.check("job", test?),
        }
        Ok(())
    }

    fn steps(&self) -> impl Iterator<Item = &Value> {
        items(&self.written["steps"]).iter()
    }

    fn runs_any(&self, commands: &[&str]) -> bool {
        self.steps().any(|step| commands.iter().any(|command| names::mentions(code(step), command)))
    }

    fn check_is_harmless(&self) -> Result<()> {
        let title = format!("{} {}", self.id, self.written["name"].as_str().unwrap_or_default());
        let ships = names::sounds_like_shipping(&title)
            || !self.written["environment"].is_null()
            || self.runs_any(&SHIPPING);
        ensure!(!ships, "it seems to publish or deploy");
        let condition = self.written["if"].as_str().unwrap_or_default();
        ensure!(
            !names::has_word(condition, &["ref", "always"]),
            "it does not run for every change"
        );
        let machine = self.written["runs-on"].to_string();
        ensure!(!names::has_word(&machine, &["windows", "macos"]), "it is for one platform");
        Ok(())
    }

    fn test(
        &self,
        steps: &[&Value],
        expressions: &mut Expressions,
        draft: &mut Draft,
    ) -> Result<Value> {
        if self.earlier.is_some() {
            let mut actions = self.steps().filter_map(|step| step["uses"].as_str());
            let is_neutral =
                |action: &str| action.starts_with("actions/") && !action.contains("download");
            if let Some(action) = actions.find(|action| !is_neutral(action)) {
                bail!("it relies on the action {action}");
            }
            ensure!(
                !self.runs_any(&[&CHANGING_THE_MACHINE[..], &INSTALLING_TOOLS].concat()),
                "it installs tools"
            );
        }
        let mut checks = steps.iter().filter(|step| is_check(step)).peekable();
        let keeps_a_check = checks.peek().is_none() || checks.any(|step| step["if"].is_null());
        ensure!(keeps_a_check, "its tests run only under a condition");
        let mut tests = Vec::new();
        for step in steps {
            let name = step["name"].as_str().or(code(step).lines().next()).unwrap_or_default();
            let name = text::cut(name, 50);
            let what = format!("the step `{name}` of the job {}", self.id);
            if !step["if"].is_null() {
                draft.leave_out(&what, "it has a condition");
            } else if CHANGING_THE_MACHINE
                .iter()
                .any(|command| names::mentions(code(step), command))
            {
                draft.leave_out(&what, "it would change this machine");
            } else {
                tests.push(self.step(step, &name, expressions, draft)?);
            }
        }
        let mut env = self.env(self.workflow, expressions, draft);
        env.extend(self.env(self.written, expressions, draft));
        let container = &self.written["container"];
        let image = container.as_str().or(container["image"].as_str());
        let image = image.map(|image| expressions.template(image)).transpose()?;
        let minutes =
            self.written["timeout-minutes"].as_str().and_then(|text| text.parse::<u16>().ok());
        let mut test = without_empty(json!({
            "name": self.id,
            "matrix": expressions.matrix,
            // They share one checkout here.
            "maxParallel": (!expressions.matrix.is_empty()).then_some(1),
            "container": image.map(|image| json!({"image": image})),
            "timeout": minutes.map(|minutes| format!("{minutes}m")),
            "continueOnError": is_true(&self.written["continue-on-error"]).then_some(true),
            "env": env,
        }));
        match tests.as_slice() {
            [] => bail!("none of its steps is left"),
            [only] if only["env"].is_null() || env.is_empty() => {
                entries(only).skip(1).for_each(|(key, value)| test[key] = value.clone());
            }
            _ => {
                test["shard"] = "together".into();
                test["sequence"] = tests.into();
            }
        }
        // On GitHub, each job has a checkout of its own to build in.
        draft.is_serial |= test["sequence"].is_array()
            && draft.checks.iter().any(|test| test["sequence"].is_array());
        Ok(test)
    }

    fn step(
        &self,
        step: &Value,
        name: &str,
        expressions: &mut Expressions,
        draft: &mut Draft,
    ) -> Result<Value> {
        let mut words = code(step).split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        if let Some(name) =
            words.find(|word| word.starts_with("GITHUB_") || word.starts_with("RUNNER_"))
        {
            bail!("only GitHub sets {name}");
        }
        let setting = |key: &str| {
            let defaults = [self.written, self.workflow].map(|level| &level["defaults"]["run"]);
            [step].into_iter().chain(defaults).find_map(|level| level[key].as_str())
        };
        let shell = match setting("shell") {
            None if !self.written["container"].is_null() => None,
            // A line of plain words means the same to every shell.
            None | Some("bash")
                if !code(step).contains(|c| "\n|[({$<&".contains(c))
                    && !code(step).starts_with("source") =>
            {
                None
            }
            None => Some("bash -e"),
            Some("bash") => Some("bash -eo pipefail"),
            Some("sh") => None,
            Some("python") => Some("python3"),
            Some(other) => bail!("it needs the shell `{other}`"),
        };
        let script = expressions.template(code(step))?;
        Ok(without_empty(json!({
            "name": name,
            "workdir": setting("working-directory").map(|path| expressions.template(path)).transpose()?,
            "env": self.env(step, expressions, draft),
            "continueOnError": is_true(&step["continue-on-error"]).then_some(true),
            "shell": shell,
            "script": if script.contains('\n') { script + "\n" } else { script },
        })))
    }

    fn env(
        &self,
        level: &Value,
        expressions: &mut Expressions,
        draft: &mut Draft,
    ) -> IndexMap<String, String> {
        let mut env = IndexMap::new();
        for (name, value) in entries(&level["env"]).filter(|(name, _)| is_identifier(name, "")) {
            let value = value.as_str().unwrap_or_default();
            match expressions.template(value) {
                Ok(value) => {
                    let redirect =
                        |value: String, service: &Service| service.redirect_variable(name, &value);
                    env.insert(name.clone(), expressions.services.iter().fold(value, redirect));
                }
                Err(why) => draft.leave_out(&format!("the variable {name}"), &why.to_string()),
            }
        }
        env
    }

    fn services(&self, draft: &mut Draft) -> Result<Vec<Service>> {
        let mut services = Vec::new();
        let mut expressions = Expressions::new(&[], &Value::Null);
        for (host, written) in entries(&self.written["services"]) {
            let Some(image) = written["image"].as_str().or(written.as_str()) else { continue };
            let mut service = Service::new(host, draft);
            service.image = expressions.template(image)?;
            service.env = self.env(written, &mut expressions, draft);
            service.health_check =
                health_check(written).map(|line| expressions.template(&line)).transpose()?;
            let ports: Vec<_> = strings(&written["ports"]).into_iter().map(str::to_owned).collect();
            service.publish(&ports, draft);
            services.push(service);
        }
        Ok(services)
    }
}

fn code(step: &Value) -> &str {
    step["run"].as_str().unwrap_or_default().trim()
}

fn is_check(step: &Value) -> bool {
    names::sounds_like_check(code(step)) && !names::has_word(code(step), &["install"])
}

fn health_check(service: &Value) -> Option<String> {
    let options =
        shlex::split(&service["options"].as_str()?.replace("--health-cmd=", "--health-cmd "))?;
    options.into_iter().skip_while(|option| option != "--health-cmd").nth(1)
}
