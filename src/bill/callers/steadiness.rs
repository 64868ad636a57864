//! Whether a running process did the same work while its stacks were sampled as while its bill was counted.
//!
//! The two are seen one after the other. If a burst of work falls into only one of them, then the functions that were
//! sampled are not those that were billed. The rates of events show that.

use crate::model::callers::{Callers, Entry};
use crate::model::counts::Counts;
use crate::model::warning::Warning;

/// The rate of steady work differs by up to this factor from one stretch to the next.
const USUAL_CHANGE: f64 = 1.5;
/// Sampling adds no more than this to a system call, and so slows work that makes many.
const MOST_ADDED_SECONDS: f64 = 1.5e-6;
/// A rate cannot be judged by fewer events.
const LEAST_EVENTS: f64 = 100.0;

pub const REMEDY: &str = "Raise --max-time until the watch holds several bursts, or give the command after --.";

/// The part of the `counted` events of one kind for which samples that stand for `sampled` events can speak.
pub fn part_sampled(callers: &Callers, counts: &Counts, counted: f64, sampled: f64) -> f64 {
    let Some(expected) = expected(callers, counts, counted).filter(|expected| *expected >= LEAST_EVENTS) else {
        return 1.0;
    };
    let calls_a_second = counts.calls.total / counts.usage.seconds_on_one_cpu();
    let slowdown = 1.0 + calls_a_second * MOST_ADDED_SECONDS;
    (USUAL_CHANGE * slowdown * sampled / expected).min(1.0)
}

/// Warns if the stacks are mostly of a burst that the bill did not count.
pub fn warning(callers: &Callers, counts: &Counts) -> Option<Warning> {
    let calls = callers.sites.iter().filter(|site| matches!(site.entry, Entry::Call { .. }));
    let sampled: f64 = calls.map(|site| site.count).sum();
    let expected = expected(callers, counts, counts.calls.total)?.max(LEAST_EVENTS);
    let message = format!(
        "it made system calls {:.0} times as fast while its stacks were sampled as while its bill was counted, so the \
         callers are those of other work than the bill's. {REMEDY}",
        sampled / expected
    );
    (sampled > 2.0 * USUAL_CHANGE * expected).then(|| Warning::new("work-changed", message))
}

/// How many of the `counted` events steady work would have had while it was sampled.
fn expected(callers: &Callers, counts: &Counts, counted: f64) -> Option<f64> {
    Some(counted * callers.seconds_watched? / counts.usage.elapsed_seconds).filter(|events| events.is_finite())
}
