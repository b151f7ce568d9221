//! The schema of a run's record, and the events of a run. No I/O.

pub mod ancestry;
pub mod case;
pub mod event;
pub mod invocation;
pub mod legs;
pub mod record;
pub mod shard;
pub mod suite;
