//! The tree of tests, with matrices expanded and every path unique.

use std::collections::HashMap;
use std::ops::{Index, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{lint, matrix};
use crate::document::model::{
    Body, BodyContainer, Context, Document, Leaf, MatrixValues, Split, Test,
};
use crate::document::{LoadResult, MAX_TESTS};
pub use crate::model::suite::{Kind, TestId};

pub const ROOT: TestId = 0;

/// Keeps every record well inside the size that readers accept.
const MAX_PATHS_MIB: usize = 32;

#[derive(Debug)]
pub struct Node {
    pub name: String,
    pub path: String,
    pub kind: Kind,
    pub parent: Option<TestId>,
    pub children: Vec<TestId>,
    /// Every variable in scope.
    pub matrix: Arc<MatrixValues>,
    /// As written; a matrix wrapper shares it with its instances.
    pub written: Arc<Test>,
    pub(super) end: TestId,
}

impl Node {
    /// The keys that apply to this node. A matrix wrapper leaves them to its instances.
    pub fn test(&self) -> Option<&Test> {
        (self.kind != Kind::Matrix).then_some(&*self.written)
    }

    pub fn leaf(&self) -> Option<&Leaf> {
        match &self.test()?.body {
            Body::Leaf(leaf) => Some(leaf),
            _ => None,
        }
    }

    pub fn has_inputs(&self) -> bool {
        self.leaf().is_some_and(|leaf| !leaf.inputs.is_empty())
    }

    pub fn split(&self) -> Option<&Split> {
        self.test()?.split.as_deref()
    }

    pub fn continues_on_error(&self) -> bool {
        self.test().is_some_and(|test| test.continue_on_error)
    }

    pub fn service_names(&self) -> Vec<String> {
        self.test().iter().flat_map(|test| test.context.services.keys().cloned()).collect()
    }
}

#[derive(Debug)]
pub struct Suite {
    /// The outermost Testfile, absolute.
    pub file: PathBuf,
    pub document: Document,
    nodes: Vec<Node>,
}

impl Suite {
    pub fn build(file: PathBuf, document: Document) -> LoadResult<Self> {
        count(&document.test)?;
        let mut builder = Builder::default();
        builder.add(&document.test, None, &Arc::default())?;
        let suite = Self { file, document, nodes: builder.nodes };
        lint::check_condition_keys(&suite)?;
        Ok(suite)
    }

    pub fn project_directory(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// A test and everything below it.
    pub fn subtree(&self, id: TestId) -> Range<TestId> {
        id..self[id].end
    }

    pub fn leaves_below(&self, id: TestId) -> impl Iterator<Item = TestId> {
        self.subtree(id).filter(|&id| self[id].kind.is_leaf())
    }

    /// A test, then its ancestors up to the root.
    pub fn lineage(&self, id: TestId) -> impl Iterator<Item = TestId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// The test with a `split` that this leaf is, or is a part of.
    pub fn split_of(&self, leaf: TestId) -> Option<TestId> {
        self.lineage(leaf).take(2).find(|&id| self[id].split().is_some())
    }

    /// The container that a test's body runs in: its own, or the nearest above it.
    pub fn container_of(&self, id: TestId) -> Option<&BodyContainer> {
        self.lineage(id).find_map(|id| self[id].written.container.as_deref())
    }

    /// Every test's, and the document's.
    pub fn contexts(&self) -> impl Iterator<Item = &Context> {
        self.nodes.iter().map(|node| &node.written.context).chain([&self.document.context])
    }

    /// Own and inherited tags.
    pub fn tags(&self, id: TestId) -> impl Iterator<Item = &str> {
        self.lineage(id).flat_map(|id| self[id].written.tags.iter().map(String::as_str))
    }

    /// The siblings that a test waits for.
    pub fn needs(&self, id: TestId) -> impl Iterator<Item = TestId> {
        let group = self[id]
            .parent
            .map(|parent| &self[parent])
            .filter(|group| group.kind == Kind::Parallel);
        group.into_iter().flat_map(move |group| {
            self[id].written.needs.iter().map(|&position| group.children[position])
        })
    }

    /// Whether a failure here leaves the run green. The root has nobody to tolerate it.
    pub fn is_tolerated(&self, id: TestId) -> bool {
        self.lineage(id).any(|id| id != ROOT && self[id].continues_on_error())
    }
}

impl Index<TestId> for Suite {
    type Output = Node;

    fn index(&self, id: TestId) -> &Node {
        &self.nodes[id]
    }
}

/// The number of leaves that `test` becomes, without building them.
fn count(test: &Test) -> LoadResult<usize> {
    let below = test.body.children().iter().map(|child| count(child)).sum::<LoadResult<usize>>()?;
    let instances = test.matrix.as_deref().map_or(1, matrix::count);
    let total = below.max(1).saturating_mul(instances);
    if total > MAX_TESTS {
        return Err(test.span.error(format!("this expands past the limit of {MAX_TESTS} tests")));
    }
    Ok(total)
}

#[derive(Default)]
struct Builder {
    nodes: Vec<Node>,
    /// For each path in use, the number that its next namesake tries first.
    next_suffix: HashMap<String, usize>,
    path_bytes: usize,
    /// By the written test: a matrix inside another is met once per outer combination.
    combinations: HashMap<*const Test, Arc<[MatrixValues]>>,
}

impl Builder {
    fn add(
        &mut self,
        test: &Arc<Test>,
        parent: Option<TestId>,
        inherited: &Arc<MatrixValues>,
    ) -> LoadResult<()> {
        let Some(matrix) = &test.matrix else {
            return self.add_instance(test, &test.name, parent, inherited);
        };
        let wrapper = self.open(test, &test.name, Kind::Matrix, parent, inherited)?;
        let known = self.combinations.entry(Arc::as_ptr(test));
        for own in known.or_insert_with(|| matrix::combinations(matrix).into()).clone().iter() {
            let pairs: Vec<_> = own.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let mut values = (**inherited).clone();
            values.extend(own.clone());
            self.add_instance(
                test,
                &format!("{} ({})", test.name, pairs.join(", ")),
                Some(wrapper),
                &Arc::new(values),
            )?;
        }
        self.nodes[wrapper].end = self.nodes.len();
        Ok(())
    }

    fn add_instance(
        &mut self,
        test: &Arc<Test>,
        name: &str,
        parent: Option<TestId>,
        values: &Arc<MatrixValues>,
    ) -> LoadResult<()> {
        let kind = match &test.body {
            Body::Leaf(leaf) if leaf.code.is_script => Kind::Script,
            Body::Leaf(_) => Kind::Command,
            Body::Sequence(_) => Kind::Sequence,
            Body::Parallel(_) => Kind::Parallel,
        };
        let id = self.open(test, name, kind, parent, values)?;
        for child in test.body.children() {
            self.add(child, Some(id), values)?;
        }
        self.nodes[id].end = self.nodes.len();
        Ok(())
    }

    fn open(
        &mut self,
        test: &Arc<Test>,
        name: &str,
        kind: Kind,
        parent: Option<TestId>,
        values: &Arc<MatrixValues>,
    ) -> LoadResult<TestId> {
        let prefix = parent.map_or_default(|parent| format!("{}/", self.nodes[parent].path));
        let path = self.unique([&prefix, name].concat());
        self.path_bytes += path.len();
        if self.path_bytes > MAX_PATHS_MIB << 20 {
            return Err(test
                .span
                .error(format!("the tests' paths add up past the limit of {MAX_PATHS_MIB} MiB")));
        }
        let id = self.nodes.len();
        if let Some(parent) = parent {
            self.nodes[parent].children.push(id);
        }
        let name = path[prefix.len()..].to_owned();
        self.nodes.push(Node {
            name,
            path,
            kind,
            parent,
            children: Vec::new(),
            matrix: values.clone(),
            written: test.clone(),
            end: id + 1,
        });
        Ok(id)
    }

    fn unique(&mut self, wanted: String) -> String {
        let mut path = wanted;
        if let Some(&first) = self.next_suffix.get(&path) {
            let numbered = |number: usize| format!("{path} #{number}");
            let number = (first..)
                .find(|&number| !self.next_suffix.contains_key(&numbered(number)))
                .unwrap_or(first);
            let unique = numbered(number);
            self.next_suffix.insert(std::mem::replace(&mut path, unique), number + 1);
        }
        self.next_suffix.insert(path.clone(), 2);
        path
    }
}
