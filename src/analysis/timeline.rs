//! When each test and service of a run was going.

use std::collections::HashMap;
use std::ops::Range;

use super::outline::{self, Row};
use crate::model::record::{RunRecord, ServiceEntry, TestEntry};

pub struct Timeline<'a> {
    /// From the run's start to the last end. A merged run's `durationMs` is a sum instead.
    pub length_ms: u64,
    /// In tree order; a service follows the test that started it.
    pub bars: Vec<Bar<'a>>,
}

pub struct Bar<'a> {
    pub of: Track<'a>,
    pub depth: usize,
    /// Milliseconds from the run's start; absent for what never started or has no times.
    pub span: Option<Range<u64>>,
}

pub enum Track<'a> {
    Test(Row<'a>),
    /// With its position in the record's `services`.
    Service(usize, &'a ServiceEntry),
}

impl<'a> Timeline<'a> {
    pub fn of(record: &'a RunRecord) -> Self {
        // What has no duration is still going, or was until the runner was killed.
        let span = |start: Option<u64>, duration: Option<u64>| {
            let start = start?;
            Some(
                start
                    ..duration.map_or(record.duration_ms.max(start), |ms| start.saturating_add(ms)),
            )
        };
        let service_bar = |(position, service): (usize, &'a ServiceEntry), depth| Bar {
            of: Track::Service(position, service),
            depth,
            span: span(service.started_after_ms, service.duration_ms),
        };
        let mut owned = HashMap::<_, Vec<_>>::new();
        for (position, service) in record.services.iter().enumerate() {
            owned.entry(service.owner.as_deref()).or_default().push((position, service));
        }
        let top_level = owned.remove(&None).unwrap_or_default();
        let mut bars: Vec<_> = top_level.into_iter().map(|it| service_bar(it, 0)).collect();
        let mut rows = outline::rows(record).into_iter().peekable();
        while let Some(row) = rows.next() {
            let TestEntry { path, started_after_ms, duration_ms, .. } = row.test;
            let span = span(*started_after_ms, *duration_ms);
            bars.push(Bar { of: Track::Test(row), depth: row.depth, span });
            if rows.peek().is_none_or(|next| next.test.path != *path) {
                let own = owned.remove(&Some(path)).unwrap_or_default();
                bars.extend(own.into_iter().map(|it| service_bar(it, row.depth + 1)));
            }
        }
        let mut length_ms = record.duration_ms;
        if let Some(merged) = &record.merged {
            let legs = merged.runs.iter().flat_map(|run| run.flattened());
            let ends = legs.map(|leg| {
                leg.started_at.ms_since(record.started_at).saturating_add(leg.duration_ms)
            });
            length_ms = ends.max().unwrap_or(length_ms);
            // A group's duration is the sum over its shards.
            for span in bars.iter_mut().filter_map(|bar| bar.span.as_mut()) {
                span.end = span.end.min(length_ms).max(span.start);
            }
        }
        let ends = bars.iter().filter_map(|bar| Some(bar.span.as_ref()?.end));
        Self { length_ms: ends.fold(length_ms.max(1), u64::max), bars }
    }

    /// The cells that `span` covers in a row of `width`; at least one.
    pub fn cells(&self, span: &Range<u64>, width: usize) -> Range<usize> {
        let scale = |ms: u64| ms as f64 * width as f64 / self.length_ms as f64;
        let start = (scale(span.start) as usize).min(width.saturating_sub(1));
        start..(scale(span.end).round() as usize).max(start + 1).min(width)
    }
}
