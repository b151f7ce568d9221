//! One adapter per CI system. They know nothing of each other.

pub mod buildkite;
pub mod circleci;
pub mod github;
pub mod gitlab;
pub mod jenkins;
pub mod tekton;
