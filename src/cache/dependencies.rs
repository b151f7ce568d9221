//! The state of everything that a leaf depends on, at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::{Digest, compute_digest};
use super::file_index::{FileIndex, Generation};
use super::snapshot::Snapshot;
use crate::plan::input_set::{InputSet, InputSource};

/// For each of `InputSet::images`: its id, `None` if the engine lacks it, or why it cannot be known.
pub type ImageIds = Vec<Result<Option<String>, String>>;

pub struct InputState {
    /// One for each of `InputSet::sources`.
    snapshots: Vec<Arc<Snapshot>>,
    /// One for each of `InputSet::images`.
    image_ids: Vec<Option<String>>,
}

/// What an entry stores of an `InputState` and of the prerequisites.
#[derive(Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct Dependencies {
    /// One for each of `InputSet::sources`, which the configuration determines.
    sources: Vec<Digest>,
    image_ids: Vec<Option<String>>,
    /// By path.
    prerequisites: BTreeMap<String, Digest>,
}

pub enum Difference {
    Input(String),
    /// Its path.
    Prerequisite(String),
}

impl InputState {
    /// An error says why the test cannot be cached.
    pub fn capture(
        inputs: &InputSet,
        image_ids: ImageIds,
        index: &FileIndex,
        generation: Generation,
    ) -> Result<Self, String> {
        let capture_source = |source: &InputSource| {
            let snapshot = index.get_snapshot(source, generation).map_err(|e| e.to_string())?;
            match source.as_declared().filter(|_| snapshot.header.file_count == 0) {
                Some(pattern) => {
                    Err(format!("the input pattern `{}` matches no file", pattern.text()))
                }
                None => Ok(snapshot),
            }
        };
        Ok(Self {
            snapshots: inputs.sources.iter().map(capture_source).collect::<Result<_, _>>()?,
            image_ids: image_ids.into_iter().collect::<Result<_, _>>()?,
        })
    }

    /// The files that `inputs` matches, once per pattern.
    pub fn count_declared_files(&self, inputs: &InputSet) -> usize {
        let pairs = inputs.sources.iter().zip(&self.snapshots);
        let declared = pairs.filter(|(source, _)| source.as_declared().is_some());
        declared.map(|(_, snapshot)| snapshot.header.file_count).sum()
    }

    pub fn to_dependencies(&self, prerequisites: &[(String, Digest)]) -> Dependencies {
        Dependencies {
            sources: self.snapshots.iter().map(|snapshot| snapshot.header.digest).collect(),
            image_ids: self.image_ids.clone(),
            prerequisites: prerequisites.iter().cloned().collect(),
        }
    }

    /// Names an input that differs from `before`, so that it is unknown which state was tested.
    pub fn describe_concurrent_change(&self, before: &Self, inputs: &InputSet) -> Option<String> {
        let mut pairs = inputs.sources.iter().zip(self.snapshots.iter().zip(&before.snapshots));
        let changed_file = pairs.find_map(|(source, (after, before))| match source {
            InputSource::Pattern(_) => {
                after.describe_difference(before).or_else(|| after.describe_rewrite(before))
            }
            InputSource::Program(name) if after.modifies(before) && name.is_output() => None,
            // Commands create and rewrite their lockfile, compile a program, and add outputs.
            _ => after.modifies(before).then(|| after.describe_difference(before))?,
        });
        let mut images = inputs.images.iter().zip(self.image_ids.iter().zip(&before.image_ids));
        let changed_image = images.find(|(_, (after, before))| before.is_some() && after != before);
        changed_file.or(changed_image.map(|(image, _)| format!("the image {} changed", image.name)))
    }

    pub fn find_difference(
        &self,
        now: &Dependencies,
        earlier: &Dependencies,
        inputs: &InputSet,
        index: &FileIndex,
    ) -> Option<Difference> {
        let is_changed = |source: &usize| now.sources.get(*source) != earlier.sources.get(*source);
        if let Some(changed) = (0..now.sources.len()).find(is_changed) {
            let source = &inputs.sources[changed];
            let stored =
                earlier.sources.get(changed).and_then(|&it| index.load_snapshot(source, it));
            let file =
                stored.and_then(|stored| self.snapshots[changed].describe_difference(&stored));
            return Some(Difference::Input(file.unwrap_or_else(|| format!("{source} changed"))));
        }
        for (position, (image, id)) in inputs.images.iter().zip(&now.image_ids).enumerate() {
            if id.is_none() || earlier.image_ids.get(position) != Some(id) {
                let change = if id.is_some() { "changed" } else { "is not pulled" };
                return Some(Difference::Input(format!("the image {} {change}", image.name)));
            }
        }
        let mut paths = now.prerequisites.keys().chain(earlier.prerequisites.keys());
        match paths.find(|path| now.prerequisites.get(*path) != earlier.prerequisites.get(*path)) {
            Some(path) => Some(Difference::Prerequisite(path.clone())),
            None => (now != earlier).then(|| Difference::Input("its inputs changed".to_owned())),
        }
    }
}

impl Dependencies {
    /// The `Execution::inputs` of a test with these dependencies.
    pub fn combine_with(&self, configuration: Digest) -> Digest {
        compute_digest(&(configuration, self))
    }
}
