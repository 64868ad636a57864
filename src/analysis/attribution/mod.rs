//! Splits the cost of all mitigations among them, from a run that went down a ladder.
//!
//! Each stage pairs some rungs with everything off, which gives a ratio of times that is free of drift. A step costs
//! the difference between the ratios above and below it. So costs are in per cent of the time with everything off,
//! and add up to the total.

pub mod contrast;
mod slowdown;

use std::collections::HashSet;

use serde::Serialize;
use slowdown::Slowdown;

use crate::advice::cheaper_ways;
use crate::model::design::Ladder;
use crate::model::host::Host;
use crate::model::mitigation;
use crate::model::mitigation_set::MitigationSet;
use crate::model::results::{Basis, Results, Run, Series, is_control};
use crate::model::warning::Warning;
use crate::stats::ratio::Spread;

/// Stands for all that no measured step accounts for.
pub const REMAINDER: &str = "remainder";

#[derive(Clone, Debug, PartialEq)]
pub struct Attribution {
    pub system: Option<String>,
    pub boots: u32,
    /// In the order in which they were switched off.
    pub steps: Vec<Step>,
    /// One for each benchmark that was measured with everything on and everything off.
    pub splits: Vec<Split>,
    pub warnings: Vec<Warning>,
}

/// What a decision about one mitigation, or one group, needs beside its cost.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub mitigation: String,
    /// The boot parameters that switch it off.
    pub parameters: Vec<String>,
    pub protects_against: Vec<&'static str>,
    /// The kernel's words for what it leaves open although it is paid for.
    pub incomplete: Option<String>,
    pub cheaper_options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub benchmark: String,
    pub basis: Basis,
    pub total: Cost,
    /// The measured steps in order, then the remainder, which holds any that were not measured.
    pub shares: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Share {
    pub mitigation: String,
    /// `None` where the total cannot be told from zero. Noise, or a slower fallback, can make one negative.
    pub share_pct: Option<f64>,
    #[serde(flatten)]
    pub cost: Cost,
    /// The kernel's words for what it leaves open although it is paid for. For an update, the new kernel's.
    pub incomplete: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cost {
    pub cost_pct: f64,
    pub cost_ci_pct: Option<[f64; 2]>,
}

impl Cost {
    pub fn new(fraction: f64, spread: Option<Spread>) -> Self {
        let (cost_pct, half) = (100.0 * fraction, spread.map(|spread| 100.0 * spread.half_width()));
        Self {
            cost_pct,
            cost_ci_pct: half.filter(|half| half.is_finite()).map(|half| [cost_pct - half, cost_pct + half]),
        }
    }

    pub fn may_be_zero(&self) -> bool {
        self.cost_pct == 0.0 || self.cost_ci_pct.is_some_and(|[low, high]| low <= 0.0 && 0.0 <= high)
    }
}

/// One attribution for each run that has a ladder.
pub fn attribute(results: &Results) -> Vec<Attribution> {
    results.runs.iter().filter_map(attribute_run).collect()
}

fn attribute_run(run: &Run) -> Option<Attribution> {
    let experiment = run.experiment.as_ref()?;
    let ladder = experiment.design.ladder()?;
    let host = run.state_under(&ladder.all_on).or(run.host.as_ref()).cloned().unwrap_or_default();
    let splits: Vec<Split> =
        main_series(run, &ladder.all_off).filter_map(|all_off| split(run, ladder, all_off, &host)).collect();
    Some(Attribution {
        system: run.system.clone(),
        boots: experiment.boots,
        steps: steps(ladder, &host),
        warnings: no_total(&splits).into_iter().collect(),
        splits,
    })
}

/// The rungs of `ladder`, explained for the machine that it was planned for.
pub fn steps(ladder: &Ladder, host: &Host) -> Vec<Step> {
    let steps = ladder.rungs.iter().map(|rung| {
        let rows: Vec<_> = rung.mitigation.names().filter_map(|name| mitigation::named(name, host)).collect();
        Step {
            incomplete: mitigation::gap_in(rung.mitigation.names(), host),
            mitigation: rung.mitigation.to_string(),
            parameters: rung.parameters.clone(),
            protects_against: rows.iter().map(|row| row.protects).collect(),
            cheaper_options: cheaper_ways(host, |name| rows.iter().any(|row| row.name == name))
                .into_iter()
                .map(|(_, way)| way)
                .collect(),
        }
    });
    steps.collect()
}

/// Each benchmark's main metric under one condition.
pub fn main_series<'a>(run: &'a Run, condition: &'a str) -> impl Iterator<Item = &'a Series> {
    let mut seen = HashSet::new();
    let own = run.series.iter().filter(move |series| series.condition == condition && !is_control(&series.benchmark));
    own.filter(move |series| seen.insert(&series.benchmark))
}

fn split(run: &Run, ladder: &Ladder, all_off: &Series, host: &Host) -> Option<Split> {
    let under = |condition: &str| run.series_like(all_off, condition);
    let slowdown_of = |condition: &str| {
        if condition == ladder.all_off {
            Some(Slowdown::NOTHING_ON)
        } else {
            Slowdown::measured(all_off, under(condition)?)
        }
    };
    let (mut above, mut upper) = (slowdown_of(&ladder.all_on)?, &ladder.all_on);
    let total = above.cost();
    let share = |mitigation: &str, cost: Cost| Share {
        mitigation: mitigation.to_owned(),
        share_pct: (!total.may_be_zero()).then(|| 100.0 * cost.cost_pct / total.cost_pct),
        cost,
        incomplete: mitigation::gap_in(MitigationSet::from(mitigation).names(), host),
    };
    let mut shares = Vec::new();
    for rung in &ladder.rungs {
        let Some(below) = slowdown_of(&rung.condition) else { break };
        let shared = || contrast::contrast(&[(1.0, under(upper)?), (-1.0, under(&rung.condition)?)], all_off)?.1;
        shares.push(share(&rung.mitigation.to_string(), above.cost_over(&below, shared())));
        (above, upper) = (below, &rung.condition);
    }
    shares.push(share(REMAINDER, above.cost()));
    Some(Split { benchmark: all_off.benchmark.clone(), basis: all_off.basis, total, shares })
}

fn no_total(splits: &[Split]) -> Option<Warning> {
    let names: Vec<&str> =
        splits.iter().filter(|split| split.total.may_be_zero()).map(|split| split.benchmark.as_str()).collect();
    let message = format!(
        "there are no shares for {}, where the total cost cannot be told from zero; more --replicates would narrow it",
        names.join(", ")
    );
    (!names.is_empty()).then(|| Warning::new("no-shares", message))
}

#[cfg(test)]
mod tests;
