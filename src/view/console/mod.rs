//! What people and programs are told about a run. It sees events and records, never the engine.

pub mod display;
pub mod lines;
mod live;
pub mod merge;
pub mod summary;
pub mod tree;
