//! What changed in a git work tree, through the `git` program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub git_root: PathBuf,
    pub base_ref: String,
    /// The merge base.
    pub base_commit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_commit: Option<String>,
    pub files: Vec<ChangedFile>,
    /// The absolute path of every changed entry, with the former paths of renamed ones.
    #[serde(skip)]
    pub paths: BTreeMap<PathBuf, EntryKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryKind {
    File,
    /// It is or was a symlink, a submodule or a nested repository: anything below it may differ.
    Tree,
}

#[derive(Debug, Serialize)]
pub struct ChangedFile {
    pub path: String,
    /// `diff` or `local`.
    pub source: &'static str,
    pub status: &'static str,
}

impl Changes {
    pub fn since(directory: &Path, base: Option<&str>) -> Result<Self> {
        let root = git(directory, &["rev-parse", "--show-toplevel"])
            .with_context(|| format!("{} is not in a git work tree", directory.display()))?;
        let root = dunce::canonicalize(root.trim_end_matches(['\r', '\n']))?;
        let (base_ref, base_tip) = find_base(&root, base)?;
        let head_commit = commit(&root, "HEAD");
        let base_commit = match git(&root, &["merge-base", &base_tip, "HEAD"]) {
            Ok(commit) => commit.trim().to_owned(),
            Err(_) if git(&root, &["rev-parse", "--is-shallow-repository"])?.trim() == "true" => {
                bail!(
                    "this clone is too shallow to find where HEAD left {base_ref}; \
                 run `git fetch --unshallow`, or set `fetch-depth: 0` on the checkout step"
                )
            }
            Err(_) => base_tip,
        };
        let mut files = BTreeMap::new();
        let mut paths = BTreeMap::new();
        let mut add = |path: &str, source, status, former: Option<&str>, modes: &[&str]| {
            let has_tree_mode = modes.iter().any(|mode| ["120000", "160000"].contains(mode));
            let kind = if has_tree_mode { EntryKind::Tree } else { EntryKind::File };
            for name in former.filter(|_| status == "renamed").into_iter().chain([path]) {
                let known_kind = paths.entry(root.join(name)).or_insert(kind);
                *known_kind = kind.max(*known_kind);
            }
            files.insert(path.to_owned(), ChangedFile { path: path.to_owned(), source, status });
        };
        // Overrides `submodule.NAME.ignore`, which would hide a changed submodule.
        let submodules = "--ignore-submodules=none";
        if head_commit.is_some() {
            let diff = git(
                &root,
                &["diff", "--raw", "-z", "--find-renames", submodules, &base_commit, "HEAD", "--"],
            )?;
            let mut fields = diff.split('\0');
            while let (Some(header), Some(first)) = (fields.next(), fields.next()) {
                // `:OLD_MODE NEW_MODE OLD_HASH NEW_HASH CODE`
                let header: Vec<_> = header.trim_prefix(':').split(' ').collect();
                let [modes @ .., _, _, code] = header.as_slice() else { continue };
                let second = code.starts_with(['R', 'C']).then(|| fields.next()).flatten();
                add(second.unwrap_or(first), "diff", status(code), second.and(Some(first)), modes);
            }
        }
        let options = ["--porcelain=v2", "-z", "--untracked-files=all", submodules];
        let local = git(&root, &[&["--no-optional-locks", "status"], &options[..]].concat())?;
        let mut fields = local.split('\0');
        while let Some((entry_type, entry)) = fields.next().and_then(|entry| entry.split_once(' '))
        {
            // See "Porcelain Format Version 2" in git-status(1).
            let field_count = match entry_type {
                "1" => 8,
                "2" => 9,
                "u" => 10,
                "?" => 1,
                _ => continue,
            };
            let former = (entry_type == "2").then(|| fields.next()).flatten();
            match entry.splitn(field_count, ' ').collect::<Vec<_>>().as_slice() {
                [code, modes @ .., path] => add(path, "local", status(code), former, modes),
                [path] if path.ends_with('/') => add(path, "local", "untracked", None, &["160000"]),
                [path] => add(path, "local", "untracked", None, &[]),
                [] => {}
            }
        }
        let files = files.into_values().collect();
        Ok(Self { git_root: root, base_ref, base_commit, head_commit, files, paths })
    }

    /// Whether `branch` is the base, or `HEAD` has no commit that the base lacks.
    pub fn is_base_branch(&self, branch: &str) -> bool {
        self.base_ref.trim_prefix("origin/") == branch
            || self.head_commit.as_ref() == Some(&self.base_commit)
    }
}

fn find_base(root: &Path, wanted: Option<&str>) -> Result<(String, String)> {
    let candidates: Vec<String> = match wanted {
        Some(name) => vec![name.to_owned(), format!("origin/{name}")],
        None => {
            let default =
                git(root, &["symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"]).ok();
            let usual = ["origin/main", "origin/master", "main", "master"];
            default.as_deref().map(str::trim).into_iter().chain(usual).map(str::to_owned).collect()
        }
    };
    candidates.iter().find_map(|name| Some((name.clone(), commit(root, name)?))).with_context(|| {
        format!(
            "found no base to compare with (tried {}); name one with --changed-since, and in CI fetch it first, \
             for instance with `fetch-depth: 0` on the checkout step",
            candidates.join(", ")
        )
    })
}

/// The full hash of the commit that is checked out.
pub fn head(directory: &Path) -> Result<String> {
    let found = git(directory, &["rev-parse", "--verify", "HEAD"]);
    Ok(found.context("cannot tell which commit is checked out")?.trim().to_owned())
}

/// A file of the work tree that differs from the commit, or is untracked and not ignored.
pub fn first_local_change(directory: &Path) -> Result<Option<String>> {
    let flags = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
    Ok(parse_first_path(&git(directory, &flags)?))
}

/// A tracked file that differs from the commit.
pub fn find_tracked_change(directory: &Path) -> Result<Option<String>> {
    let flags = ["status", "--porcelain", "--untracked-files=no", "--ignore-submodules=untracked"];
    Ok(parse_first_path(&git(directory, &flags)?))
}

fn parse_first_path(status: &str) -> Option<String> {
    status.lines().next().map(|line| line.get(3..).unwrap_or(line).to_owned())
}

/// The files below `folder` that git tracks; none outside a work tree.
pub fn tracked(directory: &Path) -> Vec<PathBuf> {
    let names = git(directory, &["ls-files", "-z"]).unwrap_or_default();
    names.split_terminator('\0').map(|name| directory.join(name)).collect()
}

/// `None` outside a work tree.
pub fn is_tracked(file: &Path) -> Option<bool> {
    let arguments = ["--literal-pathspecs", "ls-files", "--", file.file_name()?.to_str()?];
    git(file.parent()?, &arguments).ok().map(|listing| !listing.is_empty())
}

/// The tracked files below `folder`, and the others that are not ignored; none outside a work tree.
pub fn unignored_files(directory: &Path) -> Result<Vec<Vec<u8>>> {
    if !directory.ancestors().any(|directory| directory.join(".git").exists()) {
        return Ok(Vec::new());
    }
    let listed =
        git_bytes(directory, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
            .context("cannot tell what git ignores")?;
    Ok(listed.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(Vec::from).collect())
}

fn commit(root: &Path, name: &str) -> Option<String> {
    let found = git(
        root,
        &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")],
    );
    found.ok().map(|id| id.trim().to_owned())
}

fn status(code: &str) -> &'static str {
    let names = [('D', "deleted"), ('R', "renamed"), ('C', "copied"), ('A', "added")];
    names
        .into_iter()
        .find(|(letter, _)| code.contains(*letter))
        .map_or("modified", |(_, name)| name)
}

fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy_owned(git_bytes(directory, arguments)?))
}

fn git_bytes(directory: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new("git")
        .arg("-C")
        .arg(directory)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .context("cannot run git")?;
    ensure!(
        output.status.success(),
        "git {}: {}",
        arguments.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}
