//! `--fail-above`: a comparison as a gate for CI.

mod history;

use self::history::History;
use super::comparison::{Comparison, Gap, Row, Summary, Verdict};
use crate::model::gate::GateVerdict;
use crate::model::rate;
use crate::model::results::{Results, Run};
use crate::model::warning::{self, Warning};

/// The warning with which readers report what another tool failed to measure.
const RUN_ERRORS: &str = "run-errors";
/// A table had a column with no values.
const CONDITION_EMPTY: &str = "condition-empty";

/// All that keeps a comparison from passing.
#[derive(Debug)]
pub struct Gate<'a> {
    /// Results above the limit, and shown to be slower.
    pub exceeded: Vec<&'a Row>,
    /// Results above the limit, but too uncertain to call, which must not pass in silence.
    pub unjudged: Vec<&'a Row>,
    /// Results that are below the limit only because of outliers, such as one stall in the baseline.
    pub masked: Vec<&'a Row>,
    /// Results that are below the limit on average, but were above it for a stretch of the run.
    pub above_at_times: Vec<&'a Row>,
    /// A cost that was not measured may be of any size.
    pub gaps: Vec<Gap>,
    /// On either side: a server that answers errors quickly is not fast.
    pub has_failures: bool,
    /// What was measured under a condition may not be what was meant.
    pub doubts: Vec<&'static str>,
    /// Results below the limit, whose interval reaches above it or is missing.
    pub unsure: usize,
    /// The steps that were judged, if each condition was set against the one before it.
    pub newest: Vec<&'a Summary>,
}

impl Gate<'_> {
    pub fn verdict(&self) -> GateVerdict {
        let are_all_judged = self.unjudged.is_empty() && self.masked.is_empty() && self.above_at_times.is_empty();
        if !self.exceeded.is_empty() {
            GateVerdict::Failed
        } else if are_all_judged && self.gaps.is_empty() && !self.has_failures && self.doubts.is_empty() {
            GateVerdict::Passed
        } else {
            GateVerdict::CouldNotJudge
        }
    }
}

/// `comparison` was made of `results`.
pub fn check<'a>(comparison: &'a Comparison, results: &'a Results, limit_pct: f64) -> Gate<'a> {
    let history = History::of(comparison, results);
    let runs: Vec<&Run> = results.runs.iter().filter(|run| !history.is_past_run(run)).collect();
    let warnings: Vec<Warning> = runs.iter().flat_map(|run| run.warnings.clone()).collect();
    let is_above = |row: &&Row| match row.cost_pct {
        Some(cost) => cost > limit_pct,
        // From nothing to something, or a rate that fell to nothing, is a cost beyond any limit.
        None => row.baseline.mean != row.candidate.mean,
    };
    let current = || {
        comparison
            .rows
            .iter()
            .filter(|row| row.is_result() && !row.is_control() && history.judges(&row.candidate.condition))
    };
    let judged = || current().filter(|row| !is_at_different_rates(row, comparison));
    let may_be_above = |row: &&Row| !is_above(row) && row.cost_ci_pct.is_none_or(|[_, high]| high > limit_pct);
    let unsure = judged().filter(may_be_above).count();
    let is_masked = |row: &&Row| row.cost_without_outliers().is_some_and(|cost| cost > limit_pct);
    let masked = judged().filter(may_be_above).filter(is_masked).collect();
    let was_above = |row: &&Row| row.wander_pct.is_some_and(|[_, highest]| highest > limit_pct);
    let above_at_times = judged().filter(may_be_above).filter(was_above).collect();
    let mut doubts = if judged().any(|row| row.paired) { warning::doubts(&warnings) } else { Vec::new() };
    if judged().count() < current().count() {
        doubts.push("the sides were loaded at different rates: measure both with the same number as their rate");
    }
    let (exceeded, unjudged) = judged().filter(is_above).partition(|row| row.verdict == Verdict::Slower);
    let has_empty_condition = if history.newest.is_empty() {
        comparison.warnings.iter().any(|warning| warning.code == CONDITION_EMPTY)
    } else {
        history.ends_with_empty_condition(results)
    };
    let has_failures = runs.iter().flat_map(|run| &run.failures).any(|failure| !history.is_past_failure(failure))
        || warnings.iter().any(|warning| warning.code == RUN_ERRORS)
        || has_empty_condition;
    let is_current = |gap: &&Gap| match gap {
        Gap::Benchmark { candidate, .. } => history.judges(candidate),
        Gap::System(name) => runs.iter().any(|run| run.system == *name),
    };
    let gaps = comparison.gaps.iter().filter(is_current).chain(&history.behind).cloned().collect();
    Gate { exceeded, unjudged, masked, above_at_times, gaps, has_failures, doubts, unsure, newest: history.newest }
}

/// A latency depends on the load as much as on the code, so such a row can neither pass nor fail.
fn is_at_different_rates(row: &Row, comparison: &Comparison) -> bool {
    let fact = rate::fact_name(&row.benchmark);
    comparison.differences.iter().filter(|difference| difference.name == fact).any(|difference| {
        let is_of_the_row = difference.system == row.system && difference.conditions[1] == row.candidate.condition;
        let rates = difference.baseline.as_ref().zip(difference.candidate.as_ref());
        is_of_the_row && rates.is_some_and(|(baseline, candidate)| !rate::is_same_fact(baseline, candidate))
    })
}
