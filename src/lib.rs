//! Runs a project's tests from a Testfile, and records the result.
//!
//! Data flows one way: `document` → `plan` → `engine` → `event` → `record` and `report`.
//! The command line is the product; this library has no stable interface. Only what tests call is
//! public, so that the compiler reports dead code in the rest.

mod agent;
mod analysis;
mod attestation;
mod cache;
mod ci;
pub mod cli;
mod container;
mod doctor;
pub mod document;
mod engine;
mod env;
mod export;
pub mod fs;
mod git;
mod init;
mod junit;
mod merge;
pub mod model;
mod net;
pub mod plan;
pub mod process;
mod remote;
mod run;
pub mod secrets;
pub mod store;
mod terminal;
pub mod text;
mod view;
mod workers;

/// For threads that recurse through the deepest suite allowed.
const STACK_BYTES: usize = 64 << 20;
