//! Decides which values are secret, and masks them in every form.

pub mod classify;
mod data_url;
mod embedded;
pub mod file;
mod forms;
pub mod masker;
mod matcher;
pub mod registry;
pub mod source;
