//! A run's events for other programs: the JSON stream and CDEvents.

pub mod cdevents;
pub mod json_stream;

/// The format of the report that follows a run.
#[derive(Clone, Copy, Debug)]
pub enum Reporter {
    Junit,
    Json,
}

impl crate::text::Choice for Reporter {
    const ALL: &'static [Self] = &[Self::Junit, Self::Json];

    fn name(self) -> &'static str {
        match self {
            Self::Junit => "junit",
            Self::Json => "json",
        }
    }
}
