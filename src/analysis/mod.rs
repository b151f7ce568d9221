//! Conclusions drawn from recorded runs, once, for every view.

pub mod catalog;
pub mod diff;
pub mod explain;
pub mod filter;
pub mod lookup;
pub mod outline;
pub mod repro;
pub mod rerun;
pub mod rerun_command;
pub mod results;
pub mod run_set;
mod split;
pub mod timeline;
pub mod timings;
pub mod transcript;
pub mod verdict;
