//! Compares conditions: one row for each metric that both sides have, each system against itself.

mod differences;
mod order;
mod sides;
mod verdict;
mod warnings;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::Serialize;

pub use differences::{Difference, KernelChange};
pub use verdict::{Remedy, Verdict};
pub use warnings::some_of;

use self::sides::{ConditionPair, System};
use crate::model::rate;
use crate::model::results::{Basis, Better, Failure, Results, is_control};
use crate::model::suggest::did_you_mean;
use crate::model::warning::{self, Warning};
use crate::stats::ratio::{Allowance, Ratio};
use crate::stats::summary::{mean, median, outliers};

/// How to compare.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// What the other conditions are measured against.
    pub baseline: Baseline,
    /// The smallest cost that matters, in per cent.
    pub threshold_pct: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { baseline: Baseline::First, threshold_pct: 2.0 }
    }
}

/// Which condition the others are measured against.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Baseline {
    /// The first that appears.
    First,
    /// Each against the one before it, as for a series of versions.
    Previous,
    /// The one with this name.
    Named(String),
}

/// The answer to a comparison. Serialised, it is the JSON that `ab` and `compare` print.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// A benchmark's main metric comes first among its rows.
    pub rows: Vec<Row>,
    /// One entry for each candidate on each system.
    pub summary: Vec<Summary>,
    /// The threshold that the verdicts used, in per cent.
    pub threshold_pct: f64,
    pub(crate) differences: Vec<Difference>,
    pub(crate) kernels: Vec<KernelChange>,
    pub(crate) failures: Vec<Failure>,
    #[serde(skip)]
    pub(crate) gaps: Vec<Gap>,
    /// Whether each condition was set against the one before it.
    #[serde(skip)]
    pub(crate) is_sequence: bool,
    /// The user's command, if every run had the same.
    #[serde(skip)]
    pub(crate) command: Option<String>,
    /// How long it took, where one experiment gave it all.
    #[serde(skip)]
    pub(crate) seconds: Option<f64>,
    /// By benchmark: the fixed rate of its load, in words, if every side had the same.
    #[serde(skip)]
    pub(crate) rates: BTreeMap<String, String>,
    /// What qualifies the figures.
    pub warnings: Vec<Warning>,
}

/// Something that should have had a cost, and has no row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// The baseline has the benchmark, but the candidate has nothing to set against its main metric.
    Benchmark { system: Option<String>, benchmark: String, candidate: String },
    /// The system lacks the baseline, or any other condition.
    System(Option<String>),
}

/// One metric of one benchmark under two conditions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The machine, where the results name one.
    pub system: Option<String>,
    /// What was run.
    pub benchmark: String,
    /// What was measured.
    pub metric: String,
    /// The unit of both sides' means and medians.
    pub unit: String,
    /// The direction in which the metric improves.
    pub better: Better,
    /// The less firm basis of the two sides.
    pub basis: Basis,
    /// Whether this is the benchmark's main metric.
    pub main: bool,
    /// Whether this is one of the latencies that are the results of a load at a fixed rate: the main one, or the 99th
    /// percentile beside it.
    #[serde(skip)]
    pub(crate) is_latency_result: bool,
    /// The side that costs are relative to.
    pub baseline: Side,
    /// The side whose cost this row gives.
    pub candidate: Side,
    /// Candidate ÷ baseline − 1, in the metric's own unit.
    pub change_pct: Option<f64>,
    /// Extra time for the same work.
    pub cost_pct: Option<f64>,
    /// The 95% interval of the cost, with any allowance for drift.
    pub cost_ci_pct: Option<[f64; 2]>,
    /// What the interval allows one to say.
    pub verdict: Verdict,
    /// Whether the sides took turns, so that their replicates pair up.
    pub(crate) paired: bool,
    /// How many replicates a paired row leaves out for want of a partner.
    #[serde(skip)]
    pub(crate) unpaired: usize,
    /// The lowest and the highest cost of any stretch of the run, where the cost was seen to wander.
    #[serde(skip)]
    pub(crate) wander_pct: Option<[f64; 2]>,
    /// What would settle an open verdict.
    pub(crate) remedy: Option<Remedy>,
    /// The cost as a ratio: above 1 is slower.
    #[serde(skip)]
    pub(crate) ratio: Option<Ratio>,
    /// Present where a side is a single run that did not take turns with the other.
    #[serde(skip)]
    pub(crate) drift: Option<Allowance>,
}

/// One condition's part of a row.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Side {
    /// The condition's name.
    pub condition: String,
    /// The mean of the replicates.
    pub mean: Option<f64>,
    /// The median of the replicates.
    pub median: Option<f64>,
    /// The number of replicates.
    pub n: usize,
    /// Each replicate's mean, in the order taken.
    #[serde(skip)]
    pub(crate) replicates: Vec<f64>,
    /// For each replicate, whether it lies far from the rest.
    #[serde(skip)]
    pub(crate) outlying: Vec<bool>,
}

/// A candidate's overall cost on one system.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The machine, where the results name one.
    pub system: Option<String>,
    /// The condition that the cost is relative to.
    pub baseline: String,
    /// The condition whose cost this is.
    pub candidate: String,
    /// The geometric mean over the main metrics that both sides have, without the controls.
    pub geomean_cost_pct: Option<f64>,
    /// How many benchmarks that mean covers.
    pub benchmarks: usize,
}

/// Compares the conditions in `results`. Fails if there are fewer than two, or no such baseline.
pub fn compare(results: &Results, options: &Options) -> Result<Comparison> {
    let systems = sides::systems(results);
    check_conditions(&systems, &options.baseline)?;
    let mut comparison = Comparison { threshold_pct: options.threshold_pct, ..Comparison::default() };
    comparison.warnings = results.runs.iter().flat_map(|run| run.warnings.clone()).collect();
    comparison.is_sequence = options.baseline == Baseline::Previous;
    let mut commands = results.runs.iter().map(|run| run.experiment.as_ref()?.command());
    comparison.command = commands.next().flatten().filter(|first| commands.all(|other| other.as_ref() == Some(first)));
    if let [run] = &results.runs[..] {
        comparison.seconds = run.experiment.as_ref().map(|record| record.seconds);
    }
    comparison.failures = results.runs.iter().flat_map(|run| run.failures.clone()).collect();
    for system in &systems {
        let pairs = system.pairs(&options.baseline);
        if pairs.is_empty() {
            comparison.warnings.push(warnings::nothing_to_compare(system, &options.baseline));
            comparison.gaps.push(Gap::System(system.name.map(str::to_owned)));
        }
        let mut rows: Vec<Row> = pairs.iter().flat_map(|pair| comparison.add_pair(pair)).collect();
        rows.sort_by_cached_key(|row| system.place_of(&row.benchmark));
        comparison.rows.append(&mut rows);
        comparison.warnings.extend(differences::within_conditions(system));
    }
    comparison.rates =
        comparison.rows.iter().filter(|row| row.main).filter_map(|row| shared_rate(results, row)).collect();
    verdict::judge(&mut comparison.rows, options.threshold_pct);
    comparison.warnings.extend(warnings::about_baselines(&comparison.summary, &options.baseline));
    comparison.warnings.extend(warnings::about_table(&comparison.rows));
    comparison.warnings = warning::distinct(comparison.warnings);
    Ok(comparison)
}

impl Comparison {
    /// Notes a pairing's summary, differences and warnings, and returns its rows, not yet judged.
    fn add_pair(&mut self, pair: &ConditionPair) -> Vec<Row> {
        let mut rows = pair.rows(&mut self.warnings);
        self.gaps.extend(pair.gaps(&rows));
        verdict::allow_for_drift(&mut rows);
        self.warnings.extend(warnings::about_control(pair, &rows, self.threshold_pct));
        let differences = differences::between(pair);
        self.warnings.extend(differences::warning(&differences));
        self.differences.extend(differences);
        self.kernels.extend(differences::of_kernels(pair));
        self.summary.push(summarise(pair, &rows));
        rows
    }
}

impl Side {
    fn new(condition: &str, replicates: Vec<f64>) -> Self {
        let mean = mean(&replicates).filter(|mean| mean.is_finite());
        let (median, outlying) = (median(&replicates), outliers(&replicates));
        Self { condition: condition.to_owned(), mean, median, n: replicates.len(), replicates, outlying }
    }
}

impl Row {
    /// Whether the benchmark is judged by this row. Other rows only add detail.
    pub(crate) fn is_result(&self) -> bool {
        self.main || self.is_latency_result
    }

    /// The benchmark, with the metric where the benchmark has more than one result.
    pub(crate) fn title(&self) -> String {
        if self.is_latency_result { format!("{}: {}", self.benchmark, self.metric) } else { self.benchmark.clone() }
    }

    pub(crate) fn is_control(&self) -> bool {
        is_control(&self.benchmark)
    }

    /// Whether the metric tells how fast work gets done, and is no size or count.
    pub(crate) fn is_speed(&self) -> bool {
        !["count", "B", "bytes", "KiB", "MiB", "GiB", "kB", "KB", "MB", "GB"].contains(&self.unit.as_str())
    }

    pub(crate) fn words_for_better_and_worse(&self) -> [&'static str; 2] {
        match self.better {
            _ if self.is_speed() => ["faster", "slower"],
            Better::Lower => ["smaller", "larger"],
            Better::Higher => ["larger", "smaller"],
        }
    }

    /// Whether its interval misses zero, and only the correction for several rows keeps it from a verdict.
    pub(crate) fn may_be_a_fluke(&self, threshold_pct: f64) -> bool {
        self.verdict == Verdict::Inconclusive
            && self.cost_pct.is_some_and(|cost| cost.abs() >= threshold_pct)
            && self.cost_ci_pct.is_some_and(|[low, high]| low > 0.0 || high < 0.0)
    }

    /// Whether the verdict is `slower` or `faster`.
    pub(crate) fn moved(&self) -> bool {
        matches!(self.verdict, Verdict::Slower | Verdict::Faster)
    }

    /// How far the row is from no change, alike for gains and losses, for ranking.
    pub(crate) fn movement(&self) -> f64 {
        self.ratio.map_or(0.0, |ratio| ratio.value.ln().abs())
    }
}

/// A ratio as a change in per cent.
pub fn percent_of(ratio: f64) -> f64 {
    (ratio - 1.0) * 100.0
}

fn check_conditions(systems: &[System], baseline: &Baseline) -> Result<()> {
    let names: indexmap::IndexSet<&str> = systems.iter().flat_map(System::condition_names).collect();
    if let Baseline::Named(name) = baseline
        && !names.contains(name.as_str())
    {
        let hint = did_you_mean(name, names.iter().copied());
        bail!(
            "no condition is named `{name}`{hint}; --baseline takes `previous` or one of: {}",
            Vec::from_iter(names).join(", ")
        );
    }
    match Vec::from_iter(names)[..] {
        [] => bail!("there are no measurements to compare"),
        [only] => bail!(
            "there is only one condition, `{only}`: give a file with another, or use `spectax show`. Files that name the \
             same condition are pooled, so give each its own column heading, or its own --label when you measure it"
        ),
        _ => Ok(()),
    }
}

/// The row's benchmark and its fixed rate, if all conditions had the same one.
fn shared_rate(results: &Results, row: &Row) -> Option<(String, String)> {
    let name = rate::fact_name(&row.benchmark);
    let mut rates = results.runs.iter().flat_map(|run| &run.conditions).map(|condition| condition.facts.get(&name));
    let first = rates.next()??;
    rates.all(|other| other == Some(first)).then(|| (row.benchmark.clone(), first.clone()))
}

fn summarise(pair: &ConditionPair, rows: &[Row]) -> Summary {
    let counted = rows.iter().filter(|row| row.main && !row.is_control());
    let logs: Vec<f64> =
        counted.filter_map(|row| row.ratio).map(|ratio| ratio.value.ln()).filter(|log| log.is_finite()).collect();
    Summary {
        system: pair.system.name.map(str::to_owned),
        baseline: pair.baseline.name.clone(),
        candidate: pair.candidate.name.clone(),
        geomean_cost_pct: mean(&logs).map(|log| percent_of(log.exp())),
        benchmarks: logs.len(),
    }
}
