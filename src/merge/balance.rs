//! What fresh timings would save a sharded pipeline.

use std::collections::HashMap;

use crate::model::record::{RunRecord, without_shard};
use crate::plan::shard::deal;
use crate::plan::timings::Timings;
use crate::text;

pub const TIMINGS_FILE: &str = "timings.json";
/// Less than this share of the time is within what one run differs from the next.
const MIN_SAVING_RATIO: f64 = 0.05;

/// A sentence about the shards among `legs`, if there are any.
pub fn remark(legs: &[&RunRecord], timings: &Timings) -> Option<String> {
    let mut groups: HashMap<_, Vec<&RunRecord>> = HashMap::new();
    for &leg in legs {
        let Some(shard) = &leg.shard else { continue };
        let variants = Vec::from_iter(without_shard(&leg.variants));
        groups.entry((variants, &shard.plan)).or_default().push(leg);
    }
    let now = groups.values().flatten().map(|leg| leg.duration_ms).max()?;
    let then = groups.values().map(|shards| slowest_if_balanced(shards, timings)).max()?;

    let saving = now.saturating_sub(then);
    Some(if saving as f64 <= now as f64 * MIN_SAVING_RATIO {
        format!(
            "The slowest shard took {}; fresh timings would save next to nothing.",
            text::millis(now)
        )
    } else {
        format!(
            "The slowest shard took {}. Commit the merged run's `{TIMINGS_FILE}` and name it as \
             `timings` to save about {}.",
            text::millis(now),
            text::millis(saving)
        )
    })
}

/// Tests may overlap, so their sums only say by what share the wall-clock time would shrink.
fn slowest_if_balanced(shards: &[&RunRecord], timings: &Timings) -> u64 {
    let mut durations: HashMap<_, Vec<u64>> = HashMap::new();
    for test in shards.iter().flat_map(|shard| shard.leaves()) {
        let Some(share) = &test.split else {
            durations.entry((&test.path, None)).or_default().extend(test.duration_ms);
            continue;
        };
        for (file, ms) in share.files.iter().zip(timings.of_files(&share.test, &share.files)) {
            durations.entry((&share.test, Some(file))).or_default().extend(ms.map(u64::from));
        }
    }
    // What several shards ran is a prerequisite, which stays on each.
    let (own, shared): (Vec<_>, Vec<_>) = durations.values().partition(|times| times.len() == 1);
    let weights: Vec<_> = own.iter().map(|times| times[0]).collect();
    let prerequisites: u64 = shared.iter().filter_map(|times| times.iter().max()).sum();
    let mut loads = vec![prerequisites; shards.len()];
    for (weight, bin) in weights.iter().zip(deal(&weights, shards.len() as u32)) {
        loads[bin as usize] += weight;
    }
    let load = |shard: &&RunRecord| shard.leaves().filter_map(|test| test.duration_ms).sum::<u64>();
    let now = shards.iter().map(load).max().unwrap_or(0);
    let then = loads.into_iter().max().unwrap_or(0).min(now);
    let wall = shards.iter().map(|shard| shard.duration_ms).max().unwrap_or(0);
    // The rest of the wall-clock time, such as starting services, stays too.
    wall - (wall.min(now) as f64 * (now - then) as f64 / now.max(1) as f64) as u64
}
