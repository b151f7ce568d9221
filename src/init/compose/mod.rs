//! A Compose file's services. Those that it builds are the project itself: they are left out, and
//! the tests get the variables by which they would find the others.

mod interpolation;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::directory::{Source, entries, is_true, items, strings};
use super::draft::{Draft, literal};
use super::names;
use super::service::Service;
use crate::document::template::is_identifier;
use crate::document::{env_file, parse_duration};
use crate::text::shell_word;
use interpolation::{Interpolation, with_defaults};

pub const FILE_NAMES: &[&str] =
    &["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
/// Keys that are imported, or mean nothing for one test run.
#[rustfmt::skip]
const HANDLED: [&str; 18] = [
    "command", "container_name", "depends_on", "entrypoint", "env_file", "environment", "expose",
    "healthcheck", "image", "labels", "logging", "networks", "ports", "profiles", "restart",
    "stdin_open", "tty", "volumes",
];

struct Compose<'a> {
    source: &'a Source<'a>,
    interpolation: Interpolation,
}

pub fn import(source: &Source, draft: &mut Draft) -> Result<()> {
    let file = source.yaml()?;
    ensure!(file["services"].is_object(), "it has no `services`");
    if !file["include"].is_null() {
        draft
            .leave_out(&format!("`include` of {}", source.label()), "name those files with --from");
    }
    let compose = Compose { source, interpolation: Interpolation::new(&source.directory, draft) };
    let all = &file["services"];
    let needed: IndexSet<_> = entries(all)
        .filter(|(_, written)| written["profiles"].is_null())
        .flat_map(|(_, written)| strings(&written["depends_on"]))
        .collect();
    let (mut services, mut applications) = (Vec::new(), Vec::new());
    for (name, written) in entries(all) {
        let what = format!("the service {name}");
        if !written["build"].is_null() {
            draft.leave_out(
                &what,
                "it is built here; add it with its `command` if the tests call it",
            );
            applications.push(written);
        } else if !written["profiles"].is_null() && !needed.contains(name.as_str()) {
            draft.leave_out(&what, "it belongs to a profile");
        } else if let Some(image) = written["image"].as_str().filter(|image| !image.is_empty()) {
            let mut service = Service::new(name, draft);
            service.image = compose.interpolation.template(image, draft);
            service.once = entries(all).any(|(_, other)| {
                other["depends_on"][name]["condition"] == "service_completed_successfully"
            });
            compose.fill(&mut service, written, draft).context(what)?;
            services.push(service);
        } else {
            draft.leave_out(&what, "it has no `image`");
        }
    }
    connect(&mut services, all, source, draft);
    for application in applications {
        compose.take_addresses(application, &services, draft);
    }
    services.iter().for_each(|service| service.add_to(draft));
    Ok(())
}

/// Gives the services their `needs`, and a network if one calls another.
fn connect(services: &mut [Service], all: &Value, source: &Source, draft: &mut Draft) {
    let names: IndexMap<_, _> =
        services.iter().map(|service| (service.host.clone(), service.name.clone())).collect();
    let calls = |caller: &Service, called: &Service| {
        let words =
            caller.command.iter().chain(&caller.entrypoint).flat_map(|line| line.split(' '));
        caller.host != called.host
            && (caller.env.iter().any(|(key, value)| called.is_named_by(key, value))
                || words.into_iter().any(|word| called.is_named_by("HOST", word)))
    };
    let is_connected = services.iter().any(|a| services.iter().any(|b| calls(a, b)));
    let directory = source.directory.path("");
    let project = directory.file_name().unwrap_or_default().to_string_lossy();
    let network = is_connected.then(|| format!("testfile-{}", names::identifier(&project, "-")));
    if is_connected {
        let note = "the services call each other, so they share a `network`: run one suite at a time, and remove it for Kubernetes";
        draft.notes.insert(note.to_owned());
    }
    for service in services {
        let needs = strings(&all[&service.host]["depends_on"]);
        service.needs = needs.into_iter().filter_map(|host| names.get(host).cloned()).collect();
        service.network.clone_from(&network);
    }
}

impl Compose<'_> {
    fn fill(&self, service: &mut Service, written: &Value, draft: &mut Draft) -> Result<()> {
        let host = service.host.clone();
        let mut dropped = strings(written);
        dropped.retain(|key| !HANDLED.contains(key) && !key.starts_with("x-"));
        if !dropped.is_empty() {
            let what = format!("`{}` of {host}", dropped.join("`, `"));
            draft.leave_out(&what, "a service has no such setting");
        }
        service.env = self.env_files(&written["env_file"], draft);
        for (name, value) in environment(&written["environment"]) {
            if !is_identifier(name, "") {
                draft.leave_out(
                    &format!("the variable {name} of {host}"),
                    "its name is no identifier",
                );
                continue;
            }
            let value = match value {
                Some(value) => self.interpolation.template(value, draft),
                None => self.interpolation.variable(name, Some(""), draft),
            };
            service.env.insert(name.to_owned(), value);
        }
        service.entrypoint = self.words(&written["entrypoint"], draft)?;
        service.command = self.words(&written["command"], draft)?;
        let volumes = items(&written["volumes"]).iter();
        service.volumes = volumes.filter_map(|volume| self.volume(volume, &host, draft)).collect();
        let ports = items(&written["ports"]).iter().chain(items(&written["expose"]));
        service.publish(&ports.map(port_mapping).collect::<Vec<_>>(), draft);
        let health = &written["healthcheck"];
        service.health_check = self.health_check(health, draft);
        service.patience = patience(health);
        Ok(())
    }

    /// Only the names are copied.
    fn env_files(&self, files: &Value, draft: &mut Draft) -> IndexMap<String, String> {
        let mut env = IndexMap::new();
        for name in items(files).iter().filter_map(|file| file.as_str().or(file["path"].as_str())) {
            let label = self.source.directory.label(name);
            match env_file::read(&self.source.directory.path(name)) {
                Ok(entries) => {
                    draft.env_files.insert(literal(&label));
                    let pass_on = |name: String| (name.clone(), format!("${{{{ env.{name} }}}}"));
                    env.extend(entries.into_iter().map(|(name, _)| pass_on(name)));
                }
                Err(_) => {
                    draft.unreadable.push(format!("skipped {label}: it is missing, or no env file"))
                }
            }
        }
        env
    }

    /// Compose cuts a string into words, and starts no shell.
    fn words(&self, written: &Value, draft: &mut Draft) -> Result<Vec<String>> {
        let words = match written.as_str() {
            Some(line) => shlex::split(line).context("a quote in its command is never closed")?,
            None => strings(written).into_iter().map(str::to_owned).collect(),
        };
        Ok(words.iter().map(|word| self.interpolation.template(word, draft)).collect())
    }

    /// Only files of the host that the service reads. Tests must neither see nor change the data
    /// that the developer keeps in the others.
    fn volume(&self, written: &Value, host: &str, draft: &mut Draft) -> Option<String> {
        let short = match written.as_str() {
            Some(short) => short.to_owned(),
            None => {
                let mode = if is_true(&written["read_only"]) { ":ro" } else { "" };
                let (from, to) = (written["source"].as_str()?, written["target"].as_str()?);
                let start = if written["type"] == "bind" && !from.starts_with(['.', '/', '~', '$'])
                {
                    "./"
                } else {
                    ""
                };
                format!("{start}{from}:{to}{mode}")
            }
        };
        let short = with_defaults(&short.replace("${PWD}", ".").replace("$PWD", "."));
        let (from, rest) = short.split_once(':')?;
        let (to, mode) = rest.split_once(':').unwrap_or((rest, ""));
        let is_read_only = names::has_word(mode, &["ro"]);
        let holds_data = ["/var/lib/", "/bitnami"].iter().any(|start| to.starts_with(start))
            || names::has_word(to, &["data", "pgdata"]);
        let why = if !from.starts_with(['.', '/', '~']) || holds_data && !is_read_only {
            "each run starts without data"
        } else if !from.starts_with('.') {
            "it is a path of one machine"
        } else {
            let from = self.source.directory.label(from);
            let mode = if is_read_only { mode.to_owned() } else { [mode, "ro"].join(",") };
            return Some(literal(&format!("./{from}:{to}:{}", mode.trim_start_matches(','))));
        };
        draft.leave_out(&format!("the volume {from} of {host}"), why);
        None
    }

    fn health_check(&self, health: &Value, draft: &mut Draft) -> Option<String> {
        let command = match strings(&health["test"]).as_slice() {
            _ if is_true(&health["disable"]) => return None,
            ["CMD", words @ ..] => {
                words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
            }
            ["CMD-SHELL", line @ ..] => line.join(" "),
            [line] if health["test"].is_string() => (*line).to_owned(),
            _ => return None,
        };
        Some(self.interpolation.template(command.trim(), draft))
            .filter(|command| !command.is_empty())
    }

    /// Takes the variables that point to a service, and those that go with them: `DB_USER` with
    /// `DB_HOST`.
    fn take_addresses(&self, application: &Value, services: &[Service], draft: &mut Draft) {
        let mut variables = environment(&application["environment"]);
        variables.retain(|(name, _)| is_identifier(name, ""));
        let variables = variables.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let variables: Vec<_> = variables.collect();
        for service in services {
            for (key, _) in variables.iter().filter(|(key, value)| service.is_named_by(key, value))
            {
                let family = key.strip_suffix("HOST").filter(|family| !family.is_empty());
                let belongs = |name: &str| {
                    name == *key || family.is_some_and(|start| name.starts_with(start))
                };
                for (name, value) in variables.iter().filter(|(name, _)| belongs(name)) {
                    let value = self.interpolation.template(value, draft);
                    let value = draft.env.entry((*name).to_owned()).or_insert(value);
                    *value = service.redirect_variable(name, value);
                }
                // With the usual port, the application had no need of this one.
                if let Some((family, port)) = family.zip(service.ports.first()) {
                    let port = port.template();
                    let value = draft.env.entry(format!("{family}PORT")).or_default();
                    if !value.starts_with("${{ ports.") {
                        *value = port;
                    }
                }
            }
        }
    }
}

/// A name without a value takes the host's.
fn environment(written: &Value) -> Vec<(&str, Option<&str>)> {
    let listed = items(written).iter().filter_map(Value::as_str).map(|entry| {
        entry.split_once('=').map_or((entry, None), |(name, value)| (name, Some(value)))
    });
    entries(written).map(|(name, value)| (name.as_str(), value.as_str())).chain(listed).collect()
}

fn port_mapping(written: &Value) -> String {
    let part = |key: &str| written[key].as_str();
    with_defaults(&match written.as_str() {
        Some(short) => short.to_owned(),
        None => format!(
            "{}:{}/{}",
            part("published").unwrap_or_default(),
            part("target").unwrap_or_default(),
            part("protocol").unwrap_or("tcp")
        ),
    })
}

/// How long Compose would wait by the settings that are written.
fn patience(health: &Value) -> Duration {
    let duration = |key: &str| health[key].as_str().and_then(parse_duration).unwrap_or_default();
    let retries = health["retries"].as_str().and_then(|text| text.parse().ok()).unwrap_or(3);
    let total =
        duration("interval").saturating_mul(retries).saturating_add(duration("start_period"));
    total.min(Duration::from_secs(3600))
}
