//! The process's own output streams, and their styles.

pub mod std_stream;
pub mod style;
