//! Recorded runs as people and agents see them. Each view shows what `analysis` works out.

pub mod console;
mod log;
pub mod markdown;
pub mod mcp;
pub mod output;
pub mod text;
pub mod tui;
pub mod web;
