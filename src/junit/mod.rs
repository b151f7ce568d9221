//! Reads the JUnit reports of tests, and writes a run as one.

pub mod collector;
mod reader;
mod retries;
mod source_location;
pub mod writer;
