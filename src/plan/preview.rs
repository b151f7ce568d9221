//! Scopes as far as they can be known before anything runs.

use super::scope::{Host, Ports, Scope, list_process_envs};
use super::suite::{ROOT, Suite, TestId};
use crate::document::model::{Context, Port};
use crate::secrets::registry::SecretRegistry;

/// Stands for a random port's number where only its name may count.
pub fn port_placeholder(name: &str) -> String {
    format!("<port {name}>")
}

/// One level of a test's lineage; the document's has no test.
pub struct Level {
    pub test: Option<TestId>,
    pub scope: Scope,
}

/// Calls `visit` for each wanted test whose scope resolves, with the levels from the document down to it.
pub fn walk(
    suite: &Suite,
    host: &Host,
    is_wanted: impl Fn(TestId) -> bool,
    mut visit: impl FnMut(TestId, &[Level]),
) -> SecretRegistry {
    let mut secrets = SecretRegistry::default();
    let document = &suite.document.context;
    for context in suite.contexts() {
        for name in &context.secrets {
            secrets.declare(name, &host.env);
        }
    }
    let mut scope =
        Scope::outermost(suite, host, placeholders(document), &mut secrets).for_preview();
    if scope.apply_document(document, host, &mut secrets).is_err() {
        return secrets;
    }
    let mut levels = vec![Level { test: None, scope }];
    let mut id = ROOT;
    while id < suite.nodes().len() {
        let node = &suite[id];
        levels.truncate(suite.lineage(id).count());
        let parent = &levels[levels.len() - 1].scope;
        let enter = || {
            let Some(test) = node.test() else { return Some(parent.clone()) };
            let mut scope =
                parent.enter(node, placeholders(&test.context), host, &mut secrets).ok()?;
            scope.change_directory(test.workdir.as_ref()).ok()?;
            scope.load_env_files(&test.context, &mut secrets).ok()?;
            scope.register_process_credentials(suite, id, &mut secrets);
            Some(scope)
        };
        match is_wanted(id).then(enter).flatten() {
            Some(scope) => {
                levels.push(Level { test: Some(id), scope });
                visit(id, &levels);
                id += 1;
            }
            None => id = suite.subtree(id).end,
        }
    }
    secrets
}

/// The secrets of the whole suite, so that one test cannot print what a later one declares.
pub fn secrets(suite: &Suite, host: &Host) -> SecretRegistry {
    let mut leads_to_secrets = vec![false; suite.nodes().len()];
    for (id, node) in suite.nodes().iter().enumerate() {
        let context = &node.written.context;
        let has_no_variables = context.secrets.is_empty()
            && context.env_files.is_empty()
            && context.env.is_empty()
            && context.forward_env.is_empty()
            && suite.container_of(id).is_none_or(|container| container.common.env.is_empty())
            && list_process_envs(&node.written).flatten().all(|env| env.is_empty());
        if !has_no_variables {
            suite.lineage(id).for_each(|id| leads_to_secrets[id] = true);
        }
    }
    walk(suite, host, |id| leads_to_secrets[id], |_, _| {})
}

fn placeholders(context: &Context) -> Ports {
    let text = |(name, port): (&String, &Port)| match port {
        Port::Random => (name.clone(), port_placeholder(name)),
        Port::Fixed(number) => (name.clone(), number.to_string()),
    };
    context.ports.iter().map(text).collect()
}
