//! What a run leaves on disk, and the history that those runs make up.

pub mod archive;
pub mod artifacts;
pub mod cases;
pub mod history;
pub mod identity;
pub mod index;
pub mod journal;
pub mod logs;
pub mod names;
pub mod recorder;
mod remask;
pub mod retention;
pub mod revision;
pub mod run;
pub mod run_lock;
mod truncation;
