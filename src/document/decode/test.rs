//! The shape of a test.

use std::sync::Arc;

use super::values::{
    boolean, check_name, choice, code, container, distinct, duration, globs, integer, list,
    non_empty_list, non_empty_string, non_empty_template, scalar, string, template, templates,
    vars,
};
use super::{Fields, context, needs, split};
use crate::document::condition::Condition;
use crate::document::diagnostic::LoadResult;
use crate::document::keys;
use crate::document::model::{
    Body, BodyContainer, Hook, Leaf, Matrix, MatrixValues, Retry, ShardRule, Test,
};
use crate::document::node::Node;

pub fn test_fields(node: &Node) -> LoadResult<Fields<'_>> {
    Fields::of(node, keys::TEST)
}

/// Which body the test has, once no other key contradicts it.
pub fn body_key(fields: &Fields) -> LoadResult<&'static str> {
    let key = fields.one_of(keys::BODIES)?;
    if !keys::CODES.contains(&key) {
        fields.forbid(keys::ONLY_ON_LEAVES, "works only beside `command` or `script`")?;
    }
    if key != "foreach" {
        fields.forbid(&["template"], "works only beside `foreach`")?;
    }
    if key == "include" {
        fields.forbid(
            &["workdir"],
            "does not go with `include`: an included file runs in its own folder",
        )?;
    }
    if keys::BODIES_WITHOUT_PARALLELISM.contains(&key) && !fields.has("matrix") {
        fields.forbid(
            &["maxParallel"],
            "works only beside `parallel`, `matrix`, `foreach` or `include`",
        )?;
    }
    Ok(key)
}

pub fn outside_parallel(node: &Node) -> LoadResult<Arc<Test>> {
    let fields = test_fields(node)?;
    fields.forbid(&["needs"], "works only on the children of `parallel`")?;
    test(node, &fields).map(Arc::new)
}

fn parallel(node: &Node) -> LoadResult<Vec<Arc<Test>>> {
    let tests = non_empty_list(node, |node| test(node, &test_fields(node)?).map(Box::new))?;
    let siblings: Vec<_> = tests.iter().map(|test| test.name.as_str()).zip(node.list()?).collect();
    let needs = needs::resolve(&siblings)?;
    Ok(tests
        .into_iter()
        .zip(needs)
        .map(|(test, needs)| Arc::new(Test { needs, ..*test }))
        .collect())
}

fn test(node: &Node, fields: &Fields) -> LoadResult<Test> {
    let key = body_key(fields)?;
    let split = fields.optional("split", split::split)?;
    let leaf = || {
        Ok(Leaf {
            code: code(fields, key)?,
            shell: fields.optional("shell", non_empty_template)?,
            retry: fields.or_default("retry", retry)?,
            inputs: fields.or_default("inputs", globs)?,
            allow_empty: fields.or_default("allowEmpty", boolean)?,
        })
    };
    let body = match key {
        "sequence" => {
            Body::Sequence(fields.required(key, |node| non_empty_list(node, outside_parallel))?)
        }
        "parallel" => Body::Parallel(fields.required(key, parallel)?),
        _ => Body::Leaf(leaf()?),
    };
    fields.optional("description", string)?;
    fields.optional("needs", |node| distinct(node, |_| Ok(())))?;
    let name =
        fields.optional("name", string)?.filter(|name| !name.is_empty()).unwrap_or_else(|| {
            match &body {
                Body::Leaf(leaf) if !leaf.code.is_script => {
                    command_name(leaf.code.text.as_written())
                }
                _ => key.to_owned(),
            }
        });
    let body = match (&split, body) {
        (Some(split), _) if split.parts > 1 => split::in_parts(split, leaf)?,
        (None, Body::Leaf(leaf)) if leaf.code.text.mentions_scope("split") => {
            return Err(node.span.error("`${{ split.files }}` works only in a test with `split`"));
        }
        (_, body) => body,
    };
    let condition = |node: &Node| {
        Condition::parse(non_empty_template(node)?).map_err(|cause| node.span.error(cause))
    };
    let shard_rules = [("each", ShardRule::Each), ("together", ShardRule::Together)];
    Ok(Test {
        span: node.span.clone(),
        name,
        body,
        tags: fields.or_default("tags", |node| distinct(node, check_tag))?,
        condition: fields.optional("if", condition)?,
        workdir: fields.optional("workdir", template)?,
        context: context(fields)?,
        timeout: fields.optional("timeout", duration)?,
        continue_on_error: fields.or_default("continueOnError", boolean)?,
        setup: fields.optional("setup", hook)?,
        teardown: fields.optional("teardown", hook)?,
        artifacts: fields.or_default("artifacts", globs)?,
        matrix: fields.optional("matrix", matrix)?,
        container: fields.optional("container", body_container)?,
        max_parallel: max_parallel(fields)?,
        needs: Vec::new(),
        shard: fields.optional("shard", |node| choice(node, &shard_rules))?,
        split,
    })
}

pub fn max_parallel(fields: &Fields) -> LoadResult<Option<usize>> {
    fields.optional("maxParallel", |node| integer(node, 1..=u32::MAX as usize))
}

/// Lengths count UTF-16 units, so that paths agree with those of the TypeScript runner.
fn command_name(command: &str) -> String {
    if command.encode_utf16().nth(40).is_none() {
        return command.to_owned();
    }
    let mut units = 0;
    let kept = command.chars().take_while(|c| {
        units += c.len_utf16();
        units <= 37
    });
    kept.chain("...".chars()).collect()
}

fn check_tag(node: &Node) -> LoadResult<()> {
    if !non_empty_string(node)?.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(node.span.error("a tag has only letters and digits"));
    }
    Ok(())
}

fn retry(node: &Node) -> LoadResult<Retry> {
    let fields = Fields::or_short_form(node, keys::RETRY)?;
    Ok(Retry {
        count: fields.required("count", |node| integer(node, 1..=keys::MAX_RETRIES))?,
        delay: fields.or_default("delay", duration)?,
    })
}

fn hook(node: &Node) -> LoadResult<Box<Hook>> {
    let fields = Fields::of(node, keys::HOOK)?;
    Ok(Box::new(Hook {
        code: code(&fields, fields.one_of(keys::CODES)?)?,
        env: fields.or_default("env", vars)?,
        workdir: fields.optional("workdir", template)?,
        timeout: fields.optional("timeout", duration)?,
    }))
}

fn body_container(node: &Node) -> LoadResult<Box<BodyContainer>> {
    let fields = Fields::of(node, keys::TEST_CONTAINER)?;
    Ok(Box::new(BodyContainer {
        common: container(&fields)?,
        workdir: fields.optional("workdir", template)?,
        options: fields.or_default("options", templates)?,
    }))
}

fn matrix(node: &Node) -> LoadResult<Box<Matrix>> {
    let mut matrix =
        Matrix { variables: Default::default(), exclude: Vec::new(), include: Vec::new() };
    check_filled(node)?;
    for (name, entry) in node.map()? {
        let inside = |error: crate::document::LoadError| error.inside(name);
        match &**name {
            "exclude" => matrix.exclude = list(&entry.node, combination).map_err(inside)?,
            "include" => matrix.include = list(&entry.node, combination).map_err(inside)?,
            _ => {
                check_name(name, "", &entry.key_span)?;
                matrix
                    .variables
                    .insert(name.clone(), non_empty_list(&entry.node, scalar).map_err(inside)?);
            }
        }
    }
    Ok(Box::new(matrix))
}

fn combination(node: &Node) -> LoadResult<MatrixValues> {
    check_filled(node)?;
    node.map()?.iter().map(|(name, entry)| Ok((name.clone(), scalar(&entry.node)?))).collect()
}

fn check_filled(node: &Node) -> LoadResult<()> {
    if node.map()?.is_empty() {
        return Err(node.span.error("this map cannot be empty"));
    }
    Ok(())
}

pub struct ForEach<'a> {
    pub glob: &'a str,
    pub directories: bool,
    pub files: bool,
    pub ignore: Vec<String>,
}

impl ForEach<'_> {
    pub fn takes(&self, is_directory: bool) -> bool {
        if is_directory { self.directories } else { self.files }
    }
}

pub fn for_each(node: &Node) -> LoadResult<ForEach<'_>> {
    let fields = Fields::or_short_form(node, keys::FOREACH)?;
    Ok(ForEach {
        glob: fields.required("glob", non_empty_string)?,
        directories: fields.optional("folder", boolean)?.unwrap_or(true),
        files: fields.or_default("file", boolean)?,
        ignore: fields.or_default("ignore", |node| list(node, string))?,
    })
}
