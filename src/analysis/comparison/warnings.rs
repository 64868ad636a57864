//! The warnings that go with a comparison. Each says what to do about it.

use indexmap::{IndexMap, IndexSet};

use super::sides::{ConditionData, ConditionPair, System};
use super::{Baseline, Row, Summary, percent_of};
use crate::model::condition::Condition;
use crate::model::results::{Basis, Better, Metric};
use crate::model::warning::Warning;
use crate::stats::ratio::Allowance;
use crate::stats::summary::trimmed_mean;

pub fn nothing_to_compare(system: &System, baseline: &Baseline) -> Warning {
    let name = system.name.unwrap_or("a file that names no system");
    let lack = match (baseline, &system.lost_baseline) {
        (Baseline::Named(baseline), _) | (Baseline::First, Some(baseline))
            if !system.conditions.contains_key(baseline) =>
        {
            format!("has no condition `{baseline}`")
        }
        _ => "has fewer than two conditions".to_owned(),
    };
    Warning::new(
        "system-left-out",
        format!("{name} is left out: it {lack}, and each system is compared only with itself"),
    )
}

/// Systems whose conditions have other names are still compared, but their costs mean different things.
pub fn about_baselines(summaries: &[Summary], baseline: &Baseline) -> Option<Warning> {
    let mut baselines: IndexMap<Option<&str>, IndexSet<&str>> = IndexMap::new();
    for summary in summaries {
        let candidate = (*baseline == Baseline::Previous).then_some(summary.candidate.as_str());
        baselines.entry(candidate).or_default().insert(&summary.baseline);
    }
    let names = baselines.into_values().find(|names| names.len() > 1)?;
    let message = format!(
        "the systems have different baselines ({}), so do not set their costs against each other; --baseline NAME holds all to one",
        some_of(&Vec::from_iter(names))
    );
    Some(Warning::new("baselines-differ", message))
}

pub fn one_sided(benchmarks: &[impl AsRef<str>], has: &str, lacks: &str) -> Option<Warning> {
    let message = format!("left out, because measured under `{has}` but not `{lacks}`: {}", some_of(benchmarks));
    (!benchmarks.is_empty()).then(|| Warning::new("one-sided", message))
}

pub fn unlike_units(benchmark: &str, main: bool, one: &Metric, other: &Metric) -> Warning {
    let clash = if one.unit == other.unit {
        "which way is better".to_owned()
    } else {
        format!("its unit, `{}` or `{}`", one.unit, other.unit)
    };
    let what = if main { benchmark.to_owned() } else { format!("{} of {benchmark}", one.name) };
    Warning::new("unlike-units", format!("{what} is left out: the sides disagree on {clash}"))
}

/// Warns that the sides do not share a main metric. Each of `sides` is a name and the metrics that it has.
pub fn no_main_metric(benchmark: &str, sides: [(&str, Vec<&str>); 2]) -> Warning {
    let [one, other] = sides.map(|(name, metrics)| format!("`{name}` has {}", some_of(&metrics)));
    let message = format!("{benchmark} is left out, because only one side has its main metric: {one}, and {other}");
    Warning::new("one-sided", message)
}

pub fn disputed_main(metrics: &[String], baseline: &str) -> Option<Warning> {
    let message = format!(
        "the sides list their metrics in different orders, so the first under `{baseline}` is taken for the main one: {}",
        some_of(metrics)
    );
    (!metrics.is_empty()).then(|| Warning::new("main-metric-assumed", message))
}

pub fn about_control(pair: &ConditionPair, rows: &[Row], threshold_pct: f64) -> Option<Warning> {
    if taxes_user_code(pair.baseline) || taxes_user_code(pair.candidate) {
        return None;
    }
    let has_moved = |row: &&Row| {
        let excludes_zero = row
            .ratio
            .and_then(|ratio| ratio.interval(Allowance::default()))
            .is_some_and(|[low, high]| low > 1.0 || high < 1.0);
        excludes_zero && row.cost_pct.is_some_and(|cost| cost.abs() >= threshold_pct)
    };
    let control = rows
        .iter()
        .filter(|row| row.is_control())
        .filter(has_moved)
        .max_by(|a, b| a.movement().total_cmp(&b.movement()))?;
    let message = format!(
        "the control {}, which never enters the kernel, moved by {:+.1}% from `{}` to `{}`: the machine itself changed, so distrust costs of that size",
        control.benchmark, control.cost_pct?, pair.baseline.name, pair.candidate.name
    );
    Some(Warning::new("control-moved", message))
}

/// Whether the condition slows user code, as store-bypass disable and STIBP do. The control may then rightly move.
fn taxes_user_code(condition: &ConditionData) -> bool {
    const TAXING: [&str; 4] = ["spec_store_bypass_disable=on", "spectre_v2_user=on", "spectre_v2=on", "ssbd=force-on"];
    let recorded = condition.runs.iter().filter_map(|(_, record)| *record).flat_map(|record| record.words.clone());
    // Samples that were read back from CSV have the condition's name but not its words, so the name is parsed too.
    let named = Condition::parse(&condition.name).map(|condition| condition.words).unwrap_or_default();
    recorded.chain(named).any(|word| TAXING.contains(&word.as_str()))
}

/// Whether the cost moved by enough to matter to a reader: by 2 points, and by a tenth of itself.
fn wandered_far(row: &Row) -> bool {
    row.wander_pct.zip(row.cost_pct).is_some_and(|([low, high], cost)| high - low > f64::max(2.0, cost.abs() / 10.0))
}

pub fn about_table(rows: &[Row]) -> Vec<Warning> {
    let about = |code: &str, applies: &dyn Fn(&Row) -> bool, message: &dyn Fn(String) -> String| {
        let names: IndexSet<&str> =
            rows.iter().filter(|row| row.is_result() && applies(row)).map(|row| row.benchmark.as_str()).collect();
        (!names.is_empty()).then(|| Warning::new(code, message(some_of(&Vec::from_iter(names)))))
    };
    let warnings = [
        about("emulated", &|row| row.basis == Basis::Emulated, &|_| {
            "these figures are emulated: they show the machinery at work, and say nothing about hardware".to_owned()
        }),
        about("drift", &|row| row.drift.is_some(), &|_| {
            "the sides are separate runs, so the intervals are widened to allow for drift; `spectax ab`, or several runs a side with the same --label, gives a tighter answer".to_owned()
        }),
        about("no-ratio", &|row| row.cost_pct.is_none(), &|names| {
            format!("no cost can be given for {names}: a side's mean is zero or negative")
        }),
        about("unpaired", &|row| row.unpaired > 0, &|names| {
            format!(
                "replicates of {names} that share no block with the other side are left out, and n counts only the pairs; `spectax show` lists all"
            )
        }),
        about("cost-wandered", &wandered_far, &|names| {
            format!(
                "the cost of {names} changed while it was measured, so the figure is an average and its interval is wider; \
                 --html shows each replicate in the order taken"
            )
        }),
        about("outliers-matter", &rests_on_outliers, &|names| {
            format!(
                "the cost of {names} changes much without the most extreme replicates, which are kept: either it falls on the slowest runs, or the machine was disturbed; measure again to tell"
            )
        }),
    ];
    warnings.into_iter().flatten().collect()
}

/// Whether trimming would move the cost by half its size.
fn rests_on_outliers(row: &Row) -> bool {
    const LEAST_GAP_PCT: f64 = 2.0;
    let Some((trimmed_cost, cost)) = row.cost_without_outliers().zip(row.cost_pct) else { return false };
    (trimmed_cost - cost).abs() > LEAST_GAP_PCT.max(cost.abs() / 2.0)
}

impl Row {
    /// The cost in per cent without each side's most extreme replicates. Absent if there are no outliers.
    pub(crate) fn cost_without_outliers(&self) -> Option<f64> {
        if self.outliers() == 0 {
            return None;
        }
        let (before, after) = (trimmed_mean(&self.baseline.replicates)?, trimmed_mean(&self.candidate.replicates)?);
        Some(percent_of(if self.better == Better::Lower { after / before } else { before / after }))
    }

    /// How many replicates, of both sides, lie far from the rest.
    pub(crate) fn outliers(&self) -> usize {
        [&self.baseline, &self.candidate].iter().flat_map(|side| &side.outlying).filter(|flagged| **flagged).count()
    }
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}
