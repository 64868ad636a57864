//! `--fail-above`: a comparison as a gate for CI.

use super::comparison::{Comparison, Row, Verdict};

/// The main rows whose cost is above the limit.
#[derive(Debug)]
pub struct Gate<'a> {
    /// Shown to be slower.
    pub exceeded: Vec<&'a Row>,
    /// Too uncertain to call, which must not pass in silence.
    pub unjudged: Vec<&'a Row>,
}

pub fn check(comparison: &Comparison, limit_pct: f64) -> Gate<'_> {
    let is_above = |row: &&Row| match row.cost_pct {
        Some(cost) => cost > limit_pct,
        // From nothing to something, or a rate that fell to nothing, is a cost beyond any limit.
        None => row.baseline.mean != row.candidate.mean,
    };
    let above = comparison.rows.iter().filter(|row| row.main && !row.is_control()).filter(is_above);
    let (exceeded, unjudged) = above.partition(|row| row.verdict == Verdict::Slower);
    Gate { exceeded, unjudged }
}
