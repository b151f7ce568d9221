//! File metadata, atomic writes and globs.

pub mod atomic_file;
pub mod file_stat;
pub mod glob;
