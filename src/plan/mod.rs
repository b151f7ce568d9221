//! What a run will do: the tree of tests, the selection, and each test's scope.

pub mod changed;
pub mod dependency_graph;
pub mod failed;
pub mod filter;
pub mod input_set;
pub mod lint;
pub mod matrix;
pub mod preview;
mod programs;
pub mod scope;
pub mod selection;
pub mod shard;
mod shell_statements;
pub mod split;
pub mod suite;
pub mod timings;
