//! Replaces `foreach` and `include` with the groups that they stand for.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::decode::{self, Fields, values};
use super::diagnostic::{LoadError, LoadResult, Span};
use super::node::{Entry, Map, Node, Value};
use super::template::substitute;
use super::{MAX_DEPTH, MAX_INCLUDE_DEPTH, MAX_TESTS, locate, read};
use crate::fs::glob::{Globs, Match, Purpose};
use crate::text;

/// How much text `foreach` copies and included files may add up to.
const MAX_EXPANDED_MIB: usize = 256;

/// The top-level lists of an included file that are prepended to those of the including test.
pub(super) const INCLUDED_LIST_KEYS: [&str; 3] = ["envFile", "forwardEnv", "secrets"];

#[derive(Default)]
pub struct Expander {
    /// The real paths of the files being expanded, outermost first.
    files: Vec<PathBuf>,
    included_ports: Vec<(Arc<str>, Entry)>,
    included_files: Vec<(String, Node)>,
    tests: usize,
    depth: usize,
    bytes: usize,
    /// The most files and levels of tests that were open at once, within the file being expanded.
    deepest: Nesting,
    /// Files and matches are remembered, since nesting can ask for them exponentially often.
    expansions: HashMap<PathBuf, Rc<Expansion>>,
    matches: HashMap<(PathBuf, Vec<String>), Matches>,
}

/// Each says whether it is a folder.
type Matches = Rc<[Match<bool>]>;

#[derive(Clone, Copy, Default)]
struct Nesting {
    files: usize,
    levels: usize,
}

/// An included file, and what each use of it adds to the suite.
struct Expansion {
    written: Node,
    document: Map,
    name: Option<String>,
    /// Within `included_files`.
    own_includes: Range<usize>,
    tests: usize,
    bytes: usize,
    nesting: Nesting,
}

impl Expander {
    /// Expands the outermost document, which takes over the ports of the included ones.
    /// Those are added to `included` as they were written, by their relative paths.
    pub fn outermost(
        mut self,
        file: &Path,
        document: &Node,
        included: &mut Vec<(String, Node)>,
    ) -> LoadResult<Node> {
        let mut map = self.document(file, document)?;
        included.append(&mut self.included_files);
        if !self.included_ports.is_empty() {
            let mut ports = own_map(&map, "ports")?;
            for (name, entry) in self.included_ports {
                let known = ports.entry(name.clone()).or_insert_with(|| entry.clone());
                if decode::port(&known.node)? != decode::port(&entry.node)? {
                    let other = known.key_span.file().unwrap_or(file).display();
                    return Err(entry
                        .key_span
                        .error(format!("the port `{name}` is declared differently in {other}")));
                }
            }
            map.insert("ports".into(), Node::map_at(&document.span, ports).into());
        }
        Ok(Node::map_at(&document.span, map))
    }

    fn document(&mut self, file: &Path, document: &Node) -> LoadResult<Map> {
        let fields = decode::document_fields(document)?;
        self.files.push(dunce::canonicalize(file).unwrap_or_else(|_| file.to_owned()));
        let test =
            fields.required("test", |test| self.test(test, file.parent().unwrap_or(file)))?;
        self.files.pop();
        let mut map = document.map()?.clone();
        map["test"].node = test;
        Ok(map)
    }

    fn test(&mut self, node: &Node, folder: &Path) -> LoadResult<Node> {
        let fields = decode::test_fields(node)?;
        let key = decode::body_key(&fields)?;
        self.tests += 1;
        self.depth += 1;
        self.deepest.levels = self.deepest.levels.max(self.depth);
        self.deepest.files = self.deepest.files.max(self.files.len());
        if self.tests > MAX_TESTS {
            return Err(node
                .span
                .error(format!("the suite grows past the limit of {MAX_TESTS} tests")));
        }
        if self.depth > MAX_DEPTH {
            return Err(node
                .span
                .error(format!("tests are nested past the limit of {MAX_DEPTH} levels")));
        }
        let expanded = match key {
            "sequence" | "parallel" => {
                let children = fields.required(key, |list| {
                    values::non_empty_list(list, |child| self.test(child, folder))
                })?;
                let mut map = node.map()?.clone();
                map[key].node.value = Value::List(Arc::new(children));
                Node::map_at(&node.span, map)
            }
            "foreach" => Node::map_at(&node.span, self.for_each(node, &fields, folder)?),
            "include" => {
                // Checked now, since it is dropped if there is only one file.
                decode::max_parallel(&fields)?;
                let map = fields.required(key, |value| self.include(node, value, folder))?;
                Node::map_at(&node.span, map)
            }
            _ => node.clone(),
        };
        self.depth -= 1;
        Ok(expanded)
    }

    fn for_each(&mut self, node: &Node, fields: &Fields, folder: &Path) -> LoadResult<Map> {
        let template = fields.required("template", Ok)?;
        let (spec, found) = fields.required("foreach", |value| {
            let spec = decode::for_each(value)?;
            let ignored = spec.ignore.iter().map(|pattern| format!("!{pattern}"));
            let patterns: Vec<_> = [spec.glob.to_owned()].into_iter().chain(ignored).collect();
            let found = self.find(folder, patterns, &value.span)?;
            if !found.iter().any(|found| spec.takes(found.detail)) {
                let hint = if spec.files { "" } else { " (files count only with `file: true`)" };
                return Err(value.span.error(format!(
                    "`{}` matches nothing in {}{hint}",
                    spec.glob,
                    folder.display()
                )));
            }
            Ok((spec, found))
        })?;
        let mut matches: Vec<_> = found.iter().filter(|found| spec.takes(found.detail)).collect();
        matches.sort_by_cached_key(|found| found.name.to_lowercase());
        let mut copies = Vec::new();
        for found in matches {
            let (dir, name) = found.name.rsplit_once('/').unwrap_or((".", &found.name));
            let each = [
                ("path", &*found.name),
                ("name", name),
                ("dir", dir),
                ("absolute", &found.path.to_string_lossy()),
            ];
            let mut copy = self
                .copy(template, &each)?
                .map()
                .map_err(|error| error.inside("template"))?
                .clone();
            name_if_unnamed(&mut copy, name, &template.span);
            copies.push(
                self.test(&Node::map_at(&template.span, copy), folder)
                    .map_err(|error| error.inside("template"))?,
            );
        }
        let mut map = node.map()?.clone();
        map.retain(|key, _| !matches!(&**key, "foreach" | "template"));
        name_if_unnamed(&mut map, spec.glob, &node.span);
        map.insert("parallel".into(), Node::list_at(&node.span, copies).into());
        Ok(map)
    }

    /// A copy of `node` with `${{ each.… }}` filled in, in values and keys.
    fn copy(&mut self, node: &Node, each: &[(&str, &str)]) -> LoadResult<Node> {
        let value = match &node.value {
            Value::Scalar(kind, text) => Value::Scalar(*kind, self.fill(text, each, &node.span)?),
            Value::List(items) => Value::List(Arc::new(
                items.iter().map(|item| self.copy(item, each)).collect::<LoadResult<_>>()?,
            )),
            Value::Map(map) => {
                let entries = map.iter().map(|(key, Entry { key_span, node })| {
                    Ok((
                        self.fill(key, each, key_span)?,
                        Entry { key_span: key_span.clone(), node: self.copy(node, each)? },
                    ))
                });
                Value::Map(Arc::new(entries.collect::<LoadResult<_>>()?))
            }
        };
        Ok(Node { value, span: node.span.clone() })
    }

    fn fill(&mut self, text: &str, each: &[(&str, &str)], span: &Span) -> LoadResult<Arc<str>> {
        let filled =
            substitute(text, |found| match each.iter().find(|(key, _)| *key == found.key) {
                _ if found.scope != "each" => Ok(None),
                _ if found.default.is_some() => Err(span.error("`each` takes no `||` default")),
                Some((_, value)) => Ok(Some(value)),
                None => Err(span.error(format!(
                    "`each.{}` does not exist; there are path, name, dir and absolute",
                    found.key
                ))),
            })?;
        self.grow(filled.len() + size_of::<Entry>(), span)?;
        Ok(filled.into())
    }

    fn grow(&mut self, bytes: usize, span: &Span) -> LoadResult<()> {
        self.bytes += bytes;
        if self.bytes > MAX_EXPANDED_MIB << 20 {
            return Err(span.error(format!(
                "`foreach` and `include` expand past the limit of {MAX_EXPANDED_MIB} MiB"
            )));
        }
        Ok(())
    }

    fn include(&mut self, node: &Node, value: &Node, folder: &Path) -> LoadResult<Map> {
        let pattern = values::non_empty_string(value)?;
        let paths = if pattern.contains(['*', '?', '[', ']', '{', '}']) {
            let found = self.find(folder, vec![pattern.to_owned()], &value.span)?;
            found.iter().map(|found| found.path.clone()).collect()
        } else {
            vec![folder.join(pattern)]
        };
        let mut map = node.map()?.clone();
        map.shift_remove("include");
        let included = |path: &PathBuf| {
            self.included(path, folder, &value.span).map_err(|error| error.or_at(&value.span))
        };
        let mut files = paths.iter().map(included).collect::<LoadResult<Vec<_>>>()?;
        match files.as_mut_slice() {
            [] => {
                return Err(value
                    .span
                    .error(format!("`{pattern}` matches nothing in {}", folder.display())));
            }
            [file] => {
                for key in ["env", "services"] {
                    let mut both = own_map(file, key)?;
                    both.extend(own_map(&map, key)?);
                    map.insert(key.into(), Node::map_at(&node.span, both).into());
                }
                for key in INCLUDED_LIST_KEYS.into_iter().filter(|key| file.contains_key(*key)) {
                    let mut items = Vec::new();
                    // The including test's env files come last, and so win.
                    for entry in file.get(key).into_iter().chain(map.get(key)) {
                        match entry.node.value {
                            Value::Scalar(..) if key == "envFile" => items.push(entry.node.clone()),
                            _ => items.extend(values::list(&entry.node, |item| Ok(item.clone()))?),
                        }
                    }
                    map.insert(key.into(), Node::list_at(&node.span, items).into());
                }
                name_if_unnamed(&mut map, file["name"].node.text()?, &node.span);
                map.extend(["workdir", "sequence"].map(|key| (key.into(), file[key].clone())));
                if !map.contains_key("matrix") {
                    map.shift_remove("maxParallel");
                }
            }
            several => {
                let outer_env = own_map(&map, "env")?;
                let mut children = Vec::new();
                for file in several {
                    let mut env = own_map(file, "env")?;
                    env.retain(|name, _| !outer_env.contains_key(name));
                    file.insert("env".into(), Node::map_at(&node.span, env).into());
                    children.push(Node::map_at(&node.span, std::mem::take(file)));
                }
                name_if_unnamed(&mut map, pattern, &node.span);
                map.insert("parallel".into(), Node::list_at(&node.span, children).into());
            }
        }
        Ok(map)
    }

    /// The `sequence` node that stands for one included file.
    fn included(&mut self, path: &Path, from: &Path, span: &Span) -> LoadResult<Map> {
        let file = locate(path)?;
        let real = dunce::canonicalize(&file)
            .map_err(|error| LoadError::new(format!("cannot read {}: {error}", file.display())))?;
        if self.files.contains(&real) {
            return Err(span.error(format!("{} includes itself", real.display())));
        }
        if self.files.len() > MAX_INCLUDE_DEPTH {
            return Err(span.error(format!(
                "includes are nested past the limit of {MAX_INCLUDE_DEPTH} files"
            )));
        }
        let expansion = match self.expansions.get(&real).cloned() {
            Some(known) if self.has_room_for(&known) => self.reuse(known),
            // Going through it again finds the very place that is past a limit.
            _ => self.expand(&real, span)?,
        };
        let Expansion { written, document, name, .. } = &*expansion;
        let relative = text::to_slash_path(&crate::fs::glob::relative(from, &file));
        let name = name.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| relative.clone());
        self.included_files.push((relative, written.clone()));
        let mut map: Map = document
            .iter()
            .filter(|(key, _)| {
                matches!(&***key, "env" | "services") || INCLUDED_LIST_KEYS.contains(&&***key)
            })
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect();
        map.insert("name".into(), Node::text_at(span, &name).into());
        map.insert(
            "workdir".into(),
            Node::text_at(span, &real.parent().unwrap_or(&real).to_string_lossy()).into(),
        );
        map.insert(
            "sequence".into(),
            Node::list_at(span, vec![document["test"].node.clone()]).into(),
        );
        Ok(map)
    }

    fn expand(&mut self, file: &Path, span: &Span) -> LoadResult<Rc<Expansion>> {
        let (tests, bytes, files) = (self.tests, self.bytes, self.included_files.len());
        let outside = std::mem::take(&mut self.deepest);
        let written = read(file)?;
        self.grow(written.span.bytes.len().max(written.size()), span)?;
        let document = self.document(file, &written)?;
        let name = decode::document(&Node::map_at(&written.span, document.clone()))?.name;
        self.included_ports.extend(own_map(&document, "ports")?);
        let inside = std::mem::replace(&mut self.deepest, outside);
        let expansion = Rc::new(Expansion {
            written,
            document,
            name,
            own_includes: files..self.included_files.len(),
            tests: self.tests - tests,
            bytes: self.bytes - bytes,
            nesting: Nesting {
                files: inside.files - self.files.len(),
                levels: inside.levels - self.depth,
            },
        });
        self.reach(expansion.nesting);
        self.expansions.insert(file.to_owned(), expansion.clone());
        Ok(expansion)
    }

    fn has_room_for(&self, known: &Expansion) -> bool {
        self.tests + known.tests <= MAX_TESTS
            && self.bytes + known.bytes <= MAX_EXPANDED_MIB << 20
            && self.depth + known.nesting.levels <= MAX_DEPTH
            // The outermost file is not an included one.
            && self.files.len() - 1 + known.nesting.files <= MAX_INCLUDE_DEPTH
    }

    fn reuse(&mut self, known: Rc<Expansion>) -> Rc<Expansion> {
        self.tests += known.tests;
        self.bytes += known.bytes;
        self.included_files.extend_from_within(known.own_includes.clone());
        self.reach(known.nesting);
        known
    }

    fn reach(&mut self, below: Nesting) {
        self.deepest.files = self.deepest.files.max(self.files.len() + below.files);
        self.deepest.levels = self.deepest.levels.max(self.depth + below.levels);
    }

    fn find(&mut self, folder: &Path, patterns: Vec<String>, span: &Span) -> LoadResult<Matches> {
        let key = (folder.to_owned(), patterns);
        if let Some(known) = self.matches.get(&key) {
            return Ok(known.clone());
        }
        let globs =
            Globs::new(folder, &key.1, Purpose::Entries).map_err(|cause| span.error(cause))?;
        let found = globs.find(|found| found.metadata.is_dir());
        let found = found.map_err(|error| span.error(error.to_string()))?;
        Ok(self.matches.entry(key).or_insert(found.into()).clone())
    }
}

fn own_map(map: &Map, key: &str) -> LoadResult<Map> {
    map.get(key).map_or(Ok(Map::new()), |entry| entry.node.map().cloned())
}

fn name_if_unnamed(test: &mut Map, name: &str, span: &Span) {
    if test.get("name").is_none_or(|entry| entry.node.text().is_ok_and(|name| name.is_empty())) {
        test.insert("name".into(), Node::text_at(span, name).into());
    }
}
