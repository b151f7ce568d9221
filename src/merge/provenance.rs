//! Checks that the legs of a merge tested the same commit and subject with the same Testfile.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};

use crate::model::record::{GitRevision, MergedRun, RunRecord, Tested, without_shard};
use crate::store::run::Run;
use crate::text;

/// `git.commit` and `ci.commit` are compared separately: a job may check out another commit than
/// the one that triggered its pipeline.
pub fn ensure_same_commit(runs: &[&Run]) -> Result<()> {
    let getters: [fn(&RunRecord) -> Option<&String>; 2] = [
        |record| record.git.as_ref()?.commit.as_ref(),
        |record| record.ci.as_ref()?.commit.as_ref(),
    ];
    for get_commit in getters {
        let mut commits =
            runs.iter().filter_map(|run| Some((&run.record.id, get_commit(&run.record)?)));
        if let Some((id, commit)) = commits.next()
            && let Some((other_id, other)) = commits.find(|(_, other)| *other != commit)
        {
            bail!(
                "the runs are of different commits: {id} tested {commit}, and {other_id} {other}"
            );
        }
    }
    Ok(())
}

/// Shards of other variants, or of another job with its own plan, may use another Testfile and
/// subject, and their work trees may differ.
pub fn ensure_consistent_shards(runs: &[&Run]) -> Result<()> {
    let (mut first_shards, mut first_work_trees) = (HashMap::new(), HashMap::new());
    for Run { record, .. } in runs {
        let Some(shard) = &record.shard else { continue };
        let mut variants: Vec<_> = without_shard(&record.variants).into_iter().collect();
        variants.sort_unstable();
        if let Some(tested) = &record.tested {
            let job = record.ci.as_ref().and_then(|ci| ci.job.as_ref());
            for key in [(variants.clone(), Some(&shard.plan), None), (variants.clone(), None, job)]
            {
                let first = *first_shards.entry(key).or_insert((&*record.id, tested));
                ensure_same_tested(first, (&record.id, tested))?;
            }
        }
        if let Some(is_modified) = get_modified(record) {
            let (id, is_first_modified) = *first_work_trees
                .entry((variants, &shard.plan))
                .or_insert((&record.id, is_modified));
            let (modified_id, clean_id) =
                if is_modified { (&record.id, id) } else { (id, &record.id) };
            ensure!(
                is_modified == is_first_modified,
                "the shards tested different work trees: {modified_id} had uncommitted changes or \
                 untracked files, and {clean_id} had none; run all shards on the same files, and \
                 add generated files to .gitignore"
            );
        }
    }
    Ok(())
}

fn ensure_same_tested(
    (id, first): (&str, &Tested),
    (other_id, other): (&str, &Tested),
) -> Result<()> {
    ensure!(
        first.config == other.config,
        "the shards have different Testfile digests: {id} has {}, and {other_id} has {}; \
         run all shards with the same Testfile and overrides",
        first.config,
        other.config
    );
    let format_subject =
        |tested: &Tested| text::one_line(tested.subject.as_deref().unwrap_or("none")).to_string();
    ensure!(
        get_subject_digest(first) == get_subject_digest(other),
        "the shards have different subjects: {id} has {}, and {other_id} has {}; \
         run all shards with the same --subject",
        format_subject(first),
        format_subject(other)
    );
    Ok(())
}

/// A subject's name does not identify it.
fn get_subject_digest(tested: &Tested) -> Option<&str> {
    tested.subject.as_deref()?.rsplit('@').next()
}

fn get_modified(record: &RunRecord) -> Option<bool> {
    record.git.as_ref()?.modified
}

/// Warnings for legs that may have tested different files, although no commits differ.
pub fn list_revision_warnings(runs: &[&Run]) -> Vec<String> {
    let list_titles = |is_listed: fn(&RunRecord) -> bool| -> Vec<_> {
        let records = runs.iter().map(|run| &run.record).filter(|record| is_listed(record));
        records.map(|record| text::one_line(&MergedRun::of(record).title()).to_string()).collect()
    };
    let modified = list_titles(|record| get_modified(record) == Some(true));
    let without_commit = list_titles(|record| {
        record.git.as_ref().is_none_or(|git| git.commit.is_none())
            && record.ci.as_ref().is_none_or(|ci| ci.commit.is_none())
    });
    let mut warnings = Vec::new();
    if runs.len() > 1 && !modified.is_empty() {
        let legs = if modified.len() == runs.len() { "every leg" } else { &modified.join("; ") };
        warnings.push(format!(
            "the legs may have tested different files: the work tree was modified on {legs}"
        ));
    }
    if (1..runs.len()).contains(&without_commit.len()) {
        warnings.push(format!(
            "the legs may have tested different commits: no commit is recorded for {}",
            without_commit.join("; ")
        ));
    }
    warnings
}

/// `None` unless all legs agree on the Testfile and the subject. A change on one leg counts for all.
pub fn merge_tested(runs: &[&Run]) -> Option<Tested> {
    let legs: Vec<_> = runs.iter().map(|run| run.record.tested.as_ref()).collect::<Option<_>>()?;
    let first = *legs.first()?;
    let agrees = |leg: &&Tested| {
        leg.config == first.config && get_subject_digest(leg) == get_subject_digest(first)
    };
    let subject_change = legs.iter().find_map(|leg| leg.subject_change.clone());
    legs.iter().all(agrees).then(|| Tested { subject_change, ..first.clone() })
}

/// `None` unless every leg recorded the same commit. One modified leg makes the merge modified.
pub fn merge_revisions(runs: &[&Run]) -> Option<GitRevision> {
    let revisions: Vec<_> =
        runs.iter().map(|run| run.record.git.as_ref()).collect::<Option<_>>()?;
    let first = revisions.first()?;
    let has_modified = |value| revisions.iter().any(|revision| revision.modified == value);
    revisions.iter().all(|revision| revision.commit == first.commit).then(|| GitRevision {
        commit: first.commit.clone(),
        branch: (first.branch.clone())
            .filter(|_| revisions.iter().all(|revision| revision.branch == first.branch)),
        modified: if has_modified(Some(true)) {
            Some(true)
        } else {
            (!has_modified(None)).then_some(false)
        },
    })
}
