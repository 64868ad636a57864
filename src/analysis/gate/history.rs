//! Which part of a series of versions a gate judges. Only the newest step counts, so that a regression that was
//! accepted or mended does not fail every later build.

use std::collections::HashSet;

use crate::analysis::comparison::{Comparison, Gap, Summary};
use crate::model::results::{Failure, Results, Run};

/// The newest step of a series, and what lies before it. For any other comparison, nothing lies in the past.
#[derive(Default)]
pub struct History<'a> {
    /// One for each system that is up to date.
    pub newest: Vec<&'a Summary>,
    /// The systems whose series ends one step short of the newest.
    pub behind: Vec<Gap>,
    /// The conditions that are known to lie before the newest step. A condition of unknown age is judged.
    past: HashSet<&'a str>,
}

impl<'a> History<'a> {
    pub fn of(comparison: &'a Comparison, results: &'a Results) -> Self {
        if !comparison.is_sequence {
            return Self::default();
        }
        let steps = &comparison.summary;
        let baselines: HashSet<&str> = steps.iter().map(|step| step.baseline.as_str()).collect();
        let newest: Vec<&Summary> = steps.iter().filter(|step| !baselines.contains(step.candidate.as_str())).collect();
        let mut behind = Vec::new();
        for step in steps {
            let goes_on_elsewhere = newest.iter().any(|next| next.baseline == step.candidate);
            let goes_on_here = steps.iter().any(|next| next.system == step.system && next.baseline == step.candidate);
            if goes_on_elsewhere && !goes_on_here {
                behind.push(Gap::System(step.system.clone()));
            }
        }
        let mut past: HashSet<&str> = steps.iter().flat_map(|step| [&*step.baseline, &*step.candidate]).collect();
        past.extend(failed_earlier(results, &newest));
        past.retain(|name| newest.iter().all(|step| step.baseline != *name && step.candidate != *name));
        Self { newest, behind, past }
    }

    /// Whether the step that leads to this condition is judged.
    pub fn judges(&self, candidate: &str) -> bool {
        self.newest.is_empty() || self.newest.iter().any(|step| step.candidate == candidate)
    }

    pub fn is_past_run(&self, run: &Run) -> bool {
        !run.conditions.is_empty() && run.conditions.iter().all(|condition| self.past.contains(&*condition.name))
    }

    /// Whether a table's column with no values comes after the newest step. One that comes earlier is in the past.
    pub fn ends_with_empty_condition(&self, results: &Results) -> bool {
        let is_newest = |name: &str| self.newest.iter().any(|step| step.candidate == name);
        let first_newest = results.runs.iter().position(|run| run.series.iter().any(|it| is_newest(&it.condition)));
        results.runs[first_newest.unwrap_or_default()..].iter().any(|run| run.ends_with_empty_condition)
    }

    pub fn is_past_failure(&self, failure: &Failure) -> bool {
        failure.condition.as_deref().is_some_and(|name| self.past.contains(name))
    }
}

/// A condition that gave no figure at all is part of no step, so only its place among the files tells its age.
fn failed_earlier<'a>(results: &'a Results, newest: &[&Summary]) -> Vec<&'a str> {
    let records = results.runs.iter().flat_map(|run| &run.conditions);
    let names: Vec<&str> = records.map(|condition| condition.name.as_str()).collect();
    let first_newest = names.iter().position(|name| newest.iter().any(|step| step.candidate == *name));
    let series = results.runs.iter().flat_map(|run| &run.series);
    let measured: HashSet<&str> = series.map(|series| series.condition.as_str()).collect();
    names[..first_newest.unwrap_or_default()].iter().copied().filter(|name| !measured.contains(name)).collect()
}
