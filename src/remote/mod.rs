//! Histories that lie elsewhere: in S3, or in the artifacts of GitHub and GitLab.

pub mod github;
pub mod gitlab;
pub mod http;
pub mod s3;
pub mod sync;
mod sync_index;

/// A variable's value without the blanks and line ends that pasting adds, unless that is empty.
pub fn setting(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}
