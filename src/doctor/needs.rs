//! What the selected tests would need of this machine, and whether the run could do without.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::{Subject, shell_lexer};
use crate::document::model::{Code, Context, Hook, Port, Probe, Program as Runs, Service, Test};
use crate::document::template::{self, Template};
use crate::plan::preview::{self, Level};
use crate::plan::scope::Scope;
use crate::plan::suite::{Kind, ROOT, Suite, TestId};
use crate::secrets::registry::SecretRegistry;
use crate::store::history::History;

/// Where a program is looked for.
#[derive(PartialEq, Eq, Hash)]
pub struct Place {
    pub path: String,
    pub directory: PathBuf,
}

pub struct Use {
    /// Such as "the test all/unit".
    pub user: String,
    /// Nothing can have provided the program by then, and the run fails without it.
    pub is_vital: bool,
}

pub type Program = IndexMap<Place, Use>;

#[derive(Default)]
pub struct Needs {
    pub shells: IndexMap<String, Program>,
    pub commands: IndexMap<String, Program>,
    /// Present if anything starts a container: whether the run fails without an engine.
    pub containers: Option<bool>,
    /// Fixed ports by name and number: whether a service is sure to need it.
    pub ports: IndexMap<(String, u16), bool>,
}

/// The situation of one piece of shell code.
#[derive(Clone, Copy)]
struct Site<'a> {
    user: &'a str,
    scope: &'a Scope,
    /// Something that may install or build has run before.
    is_prepared: bool,
    /// Its failure need not fail the run.
    is_optional: bool,
}

impl Site<'_> {
    fn is_vital(self) -> bool {
        !self.is_prepared && !self.is_optional
    }
}

impl Needs {
    pub fn of(subject: &Subject, history: &History) -> Self {
        let Subject { suite, host, selection, .. } = *subject;
        let has_cache = history.cache_directory().exists();
        let mut needs = Self::default();
        let mut skipped = 0..0;
        // Per test: whether anything has prepared its body or its children.
        let mut prepared = vec![false; suite.nodes().len()];
        // Per test: whether one of its children has come up yet.
        let mut has_begun = vec![false; suite.nodes().len()];
        let visit = |id: TestId, levels: &[Level]| {
            let node = &suite[id];
            let [.., outer, own] = levels else { return };
            let is_prepared = match node.parent {
                _ if skipped.contains(&id) => return,
                Some(parent) => prepared[parent] || waits(suite, id, has_begun[parent]),
                None => {
                    let (user, scope) = ("the Testfile", &outer.scope);
                    let site = Site { user, scope, is_prepared: false, is_optional: false };
                    needs.add_context(&suite.document.context, site)
                }
            };
            // A condition sees neither the test's folder nor its env files.
            let ports = own.scope.ports.clone();
            let entered = || outer.scope.enter(node, ports, host, &mut SecretRegistry::default());
            let condition = node.test().and_then(|test| test.condition.as_ref());
            if condition.is_some_and(|condition| !entered().is_ok_and(|at| condition.holds(&at))) {
                skipped = suite.subtree(id);
                return;
            }
            node.parent.into_iter().for_each(|parent| has_begun[parent] = true);
            let may_be_cached =
                has_cache && node.leaf().is_some_and(|leaf| !leaf.inputs.is_empty());
            let user = &format!("the test {}", node.path);
            let is_optional = suite.is_tolerated(id) || may_be_cached;
            let site = Site { user, scope: &own.scope, is_prepared, is_optional };
            prepared[id] = node.test().map_or(is_prepared, |test| needs.add_test(test, site));
            if let Some(leaf) = node.leaf() {
                let site = Site { is_prepared: prepared[id], ..site };
                if suite.container_of(id).is_some() {
                    needs.add_container(site);
                } else if let Some(shell) = &leaf.shell {
                    let name = shell.as_written().split_whitespace().next();
                    name.filter(|_| shell.is_constant())
                        .into_iter()
                        .for_each(|name| add(&mut needs.shells, name, site, true));
                } else {
                    needs.add_code(&leaf.code, site);
                }
            }
        };
        if selection.includes(ROOT) {
            preview::walk(suite, host, |id| selection.includes(id), visit);
        }
        needs
    }

    /// All but the body. Gives whether that is prepared.
    fn add_test(&mut self, test: &Test, site: Site) -> bool {
        let is_prepared = self.add_context(&test.context, site);
        test.setup.iter().for_each(|hook| self.add_hook(hook, Site { is_prepared, ..site }));
        test.teardown
            .iter()
            .for_each(|hook| self.add_hook(hook, Site { is_prepared: true, ..site }));
        is_prepared || test.setup.is_some()
    }

    /// Gives whether what follows the services is prepared.
    fn add_context(&mut self, context: &Context, site: Site) -> bool {
        for (name, port) in &context.ports {
            if let Port::Fixed(number) = port {
                self.ports.entry((name.clone(), *number)).or_default();
            }
        }
        for (name, service) in &context.services {
            let is_prepared = site.is_prepared || !service.needs.is_empty();
            let user = &format!("the service {name}");
            if let Ok(scope) = &site.scope.extended(&service.env, service.workdir.as_ref()) {
                self.add_service(service, Site { user, scope, is_prepared, ..site });
            }
        }
        site.is_prepared || context.services.values().any(may_prepare)
    }

    fn add_service(&mut self, service: &Service, site: Site) {
        let is_container = matches!(service.program, Runs::Container(_));
        match &service.program {
            Runs::Process(code) => self.add_code(code, site),
            Runs::Container(_) => self.add_container(site),
        }
        let mut waits_for_port = Vec::new();
        for probe in service.ready.iter().flat_map(|ready| &ready.probes) {
            match probe {
                Probe::Exec { command, on_host } if *on_host || !is_container => {
                    let is_prepared = site.is_prepared || may_prepare(service);
                    self.add_line(command, Site { is_prepared, ..site });
                }
                Probe::Http { url: address, .. } | Probe::Tcp { port: address, .. } => {
                    waits_for_port.extend(address.resolve(site.scope));
                }
                _ => {}
            }
        }
        if let Some(command) = service.stop.command.as_ref().filter(|_| !is_container) {
            self.add_line(command, Site { is_optional: true, ..site });
        }
        // A fixed port that no service listens on may well name a server that is already there.
        for ((_, number), is_vital) in &mut self.ports {
            let names_it = |address: &String| {
                address.split(|c: char| !c.is_ascii_digit()).any(|part| part.parse() == Ok(*number))
            };
            *is_vital |= site.is_vital() && waits_for_port.iter().any(names_it);
        }
    }

    fn add_hook(&mut self, hook: &Hook, site: Site) {
        if let Ok(scope) = &site.scope.extended(&hook.env, hook.workdir.as_ref()) {
            self.add_code(&hook.code, Site { scope, ..site });
        }
    }

    fn add_container(&mut self, site: Site) {
        *self.containers.get_or_insert_default() |= !site.is_optional;
    }

    fn add_code(&mut self, code: &Code, site: Site) {
        if code.is_script {
            add(&mut self.shells, "sh", site, true);
        } else {
            self.add_line(&code.text, site);
        }
    }

    fn add_line(&mut self, line: &Template, site: Site) {
        add(&mut self.shells, "sh", site, true);
        for word in shell_lexer::programs(&without_templates(line)) {
            add(&mut self.commands, &word.name, site, word.is_decisive);
        }
    }
}

fn add(programs: &mut IndexMap<String, Program>, name: &str, site: Site, is_decisive: bool) {
    let path = site.scope.env.get("PATH").unwrap_or_default().to_owned();
    let place = Place { path, directory: site.scope.workdir.clone() };
    let is_vital = is_decisive && site.is_vital();
    let uses = programs.entry(name.to_owned()).or_default();
    if uses.get(&place).is_none_or(|known| is_vital && !known.is_vital) {
        uses.insert(place, Use { user: site.user.to_owned(), is_vital });
    }
}

/// Whether a test starts only after a sibling has ended.
fn waits(suite: &Suite, id: TestId, has_earlier_sibling: bool) -> bool {
    let in_turn = |group: TestId| {
        suite[group].kind == Kind::Sequence || suite[group].written.max_parallel == Some(1)
    };
    suite.needs(id).next().is_some()
        || (has_earlier_sibling && suite[id].parent.is_some_and(in_turn))
}

/// A service that does more than start one server.
fn may_prepare(service: &Service) -> bool {
    let does_several =
        |code: &Code| code.is_script || code.text.skeleton().contains(['&', ';', '\n']);
    service.once || matches!(&service.program, Runs::Process(code) if does_several(code))
}

/// Their values may be secret, so they count as unknown variables.
fn without_templates(line: &Template) -> String {
    template::substitute(line.as_written(), |_| Ok::<_, ()>(Some("$x"))).unwrap_or_default()
}
