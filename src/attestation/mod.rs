//! A run as a signed in-toto statement, and the gate that checks one.

pub mod bundle;
pub mod gate;
pub mod leg_coverage;
pub mod predicate;
pub mod subject;
