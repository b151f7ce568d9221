//! What pages and the report are put together from. Each part has a template of its name.

pub mod chart;
pub mod controls;
pub mod details;
pub mod grid;
pub mod heading;
pub mod log;
mod nodes;
pub mod problems;
pub mod screenshots;
pub mod timeline;
pub mod tree;
