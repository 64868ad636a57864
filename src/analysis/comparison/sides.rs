//! Sorts results into systems and conditions, and decides what a replicate is for each row.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::{Baseline, Gap, Row, Side, Verdict, order, percent_of, warnings};
use crate::analysis::replicates;
use crate::model::results::{Better, ConditionRecord, Metric, Results, Run, Series, is_control};
use crate::model::warning::Warning;
use crate::model::{rate, unit};
use crate::stats::pairs::Pairs;
use crate::stats::ratio::{Allowance, Ratio, Spread};
use crate::stats::summary::mean;

pub struct System<'a> {
    pub name: Option<&'a str>,
    pub conditions: IndexMap<String, ConditionData<'a>>,
    /// Set if this system lacks the baseline of the others, and starts with one of their candidates. It names that
    /// baseline.
    pub lost_baseline: Option<String>,
    benchmarks: IndexSet<&'a str>,
}

/// All that one system has under one condition.
#[derive(Default)]
pub struct ConditionData<'a> {
    pub name: String,
    pub runs: Vec<(&'a Run, Option<&'a ConditionRecord>)>,
    /// By benchmark, then by metric.
    series: IndexMap<&'a str, SeriesByMetric<'a>>,
}

/// The main metric comes first.
type SeriesByMetric<'a> = IndexMap<&'a str, Vec<RunSeries<'a>>>;

#[derive(Clone, Copy)]
struct RunSeries<'a> {
    run: &'a Run,
    series: &'a Series,
}

pub struct ConditionPair<'a> {
    pub system: &'a System<'a>,
    pub baseline: &'a ConditionData<'a>,
    pub candidate: &'a ConditionData<'a>,
}

/// Groups the results by system, so that each is compared with itself. If no system has two conditions, they are merged
/// into one, and so compared with each other.
pub fn systems(results: &Results) -> Vec<System<'_>> {
    let mut systems: IndexMap<Option<&str>, System> = IndexMap::new();
    for run in &results.runs {
        let name = run.system.as_deref();
        systems.entry(name).or_insert_with(|| System::new(name)).add(run);
    }
    if systems.len() < 2 || systems.values().any(|system| system.conditions.len() > 1) {
        let mut systems: Vec<System> = systems.into_values().collect();
        order::align(&mut systems);
        return systems;
    }
    let names: Vec<String> = systems.values().flat_map(System::condition_names).map(str::to_owned).collect();
    let mut merged = System::new(None);
    for system in systems.into_values() {
        merged.benchmarks.extend(system.benchmarks);
        for (name, mut condition) in system.conditions {
            let is_ambiguous = names.iter().filter(|other| **other == name).count() > 1;
            if is_ambiguous && let Some(system) = system.name {
                condition.name = format!("{name} on {system}");
            }
            merged.conditions.insert(condition.name.clone(), condition);
        }
    }
    vec![merged]
}

impl<'a> System<'a> {
    fn new(name: Option<&'a str>) -> Self {
        Self { name, conditions: IndexMap::new(), lost_baseline: None, benchmarks: IndexSet::new() }
    }

    fn add(&mut self, run: &'a Run) {
        let records: IndexMap<&str, &ConditionRecord> =
            run.conditions.iter().map(|record| (record.name.as_str(), record)).collect();
        let sampled = || run.series.iter().filter(|series| !series.samples.is_empty());
        let present: IndexSet<&str> = sampled().map(|series| series.condition.as_str()).collect();
        let in_order: IndexSet<&str> =
            records.keys().filter(|name| present.contains(*name)).chain(&present).copied().collect();
        for name in in_order {
            let condition = self.conditions.entry(name.to_owned()).or_default();
            condition.name = name.to_owned();
            condition.runs.push((run, records.get(name).copied()));
        }
        for series in sampled() {
            self.benchmarks.insert(&series.benchmark);
            let metrics = self.conditions[&series.condition].series.entry(&series.benchmark).or_default();
            metrics.entry(&series.metric.name).or_default().push(RunSeries { run, series });
        }
    }

    pub fn condition_names(&self) -> impl Iterator<Item = &str> {
        self.conditions.keys().map(String::as_str)
    }

    pub fn place_of(&self, benchmark: &str) -> Option<usize> {
        self.benchmarks.get_index_of(benchmark)
    }

    pub fn pairs(&self, baseline: &Baseline) -> Vec<ConditionPair<'_>> {
        let baseline_of = |place: usize| match baseline {
            Baseline::First => self.lost_baseline.is_none().then_some(0),
            Baseline::Previous => place.checked_sub(1),
            Baseline::Named(name) => self.conditions.get_index_of(name),
        };
        let pair = |place| {
            let baseline = baseline_of(place).filter(|baseline| *baseline != place)?;
            Some(ConditionPair {
                system: self,
                baseline: &self.conditions[baseline],
                candidate: &self.conditions[place],
            })
        };
        (0..self.conditions.len()).filter_map(pair).collect()
    }
}

impl ConditionPair<'_> {
    pub fn rows(&self, warnings: &mut Vec<Warning>) -> Vec<Row> {
        for (has, lacks) in [(self.baseline, self.candidate), (self.candidate, self.baseline)] {
            let alone: Vec<&str> = has.series.keys().copied().filter(|name| !lacks.series.contains_key(name)).collect();
            warnings.extend(warnings::one_sided(&alone, &has.name, &lacks.name));
        }
        let mut rows = Vec::new();
        let mut disputed = Vec::new();
        for (benchmark, before) in &self.baseline.series {
            let Some(after) = self.candidate.series.get(benchmark) else { continue };
            let own = self.rows_of(benchmark, before, after, warnings);
            if let Some(main) = own.first().filter(|main| after.get_index_of(main.metric.as_str()) != Some(0)) {
                disputed.push(format!("{} of {benchmark}", main.metric));
            }
            rows.extend(own);
        }
        warnings.extend(warnings::disputed_main(&disputed, &self.baseline.name));
        for (has, lacks) in [(self.baseline, self.candidate), (self.candidate, self.baseline)] {
            let compared = rows.iter().filter(|row| row.main).map(|row| row.benchmark.as_str());
            let alone = compared.flat_map(|benchmark| {
                let metrics = has.series[benchmark].keys();
                let metrics = metrics.filter(move |metric| !lacks.series[benchmark].contains_key(*metric));
                metrics.map(move |metric| format!("{metric} of {benchmark}"))
            });
            warnings.extend(warnings::one_sided(&alone.collect::<Vec<_>>(), &has.name, &lacks.name));
        }
        rows
    }

    /// The rows of one benchmark. If its main metric cannot be compared there are none, because a secondary metric in
    /// first place would be read as the benchmark's cost.
    fn rows_of(
        &self,
        benchmark: &str,
        before: &SeriesByMetric,
        after: &SeriesByMetric,
        warnings: &mut Vec<Warning>,
    ) -> Vec<Row> {
        let has_main_of = |one: &SeriesByMetric, other: &SeriesByMetric| {
            other.keys().next().is_some_and(|main| one.contains_key(*main))
        };
        if !has_main_of(before, after) || !has_main_of(after, before) {
            let sides = [(self.baseline, before), (self.candidate, after)];
            let sides = sides.map(|(side, metrics)| (side.name.as_str(), metrics.keys().copied().collect()));
            warnings.push(warnings::no_main_metric(benchmark, sides));
            return Vec::new();
        }
        let mut rows: Vec<Row> = Vec::new();
        for (metric, baseline) in before {
            let Some(candidate) = after.get(*metric) else { continue };
            let (wanted, main) = (&baseline[0].series.metric, rows.is_empty());
            match baseline.iter().chain(candidate).find(|part| factor(part, wanted).is_none()) {
                Some(odd) => {
                    warnings.push(warnings::unlike_units(benchmark, main, wanted, &odd.series.metric));
                    if main {
                        break;
                    }
                }
                None => rows.push(self.row(baseline, candidate, main)),
            }
        }
        if rows.first().is_some_and(|main| rate::is_latency(&main.metric)) {
            for row in &mut rows {
                row.is_latency_result = row.main || row.metric == rate::P99_LATENCY;
            }
        }
        rows
    }

    /// The baseline's benchmarks for which `rows` give no cost.
    pub fn gaps(&self, rows: &[Row]) -> Vec<Gap> {
        let compared: HashSet<&str> = rows.iter().map(|row| row.benchmark.as_str()).collect();
        let lacking = self.baseline.series.keys().filter(|name| !compared.contains(*name) && !is_control(name));
        let gap = |benchmark: &&str| Gap::Benchmark {
            system: self.system.name.map(str::to_owned),
            benchmark: (*benchmark).to_owned(),
            candidate: self.candidate.name.clone(),
        };
        lacking.chain(self.lost_tails(rows)).map(gap).collect()
    }

    /// The benchmarks whose 99th percentile is a result of the baseline, and has no row.
    fn lost_tails(&self, rows: &[Row]) -> Vec<&&str> {
        let mut lost = Vec::new();
        for main in rows.iter().filter(|row| row.main && row.is_latency_result) {
            let Some((name, metrics)) = self.baseline.series.get_key_value(main.benchmark.as_str()) else { continue };
            let has_row = rows.iter().any(|row| row.benchmark == main.benchmark && row.metric == rate::P99_LATENCY);
            if metrics.contains_key(rate::P99_LATENCY) && !has_row {
                lost.push(name);
            }
        }
        lost
    }

    fn row(&self, baseline: &[RunSeries], candidate: &[RunSeries], main: bool) -> Row {
        let Series { benchmark, metric, basis, .. } = baseline[0].series;
        let pairs = pairs(baseline, candidate, metric);
        let paired = pairs.is_some();
        let (before, after) = pairs.unwrap_or_else(|| (independent(baseline, metric), independent(candidate, metric)));
        let estimate = if paired { Ratio::paired } else { Ratio::independent };
        let (under, over) = match metric.better {
            Better::Lower => (&before, &after),
            Better::Higher => (&after, &before),
        };
        let wander = if paired { Pairs::of(under, over).wander() } else { None };
        let ratio = estimate(under, over).map(|ratio| without_a_false_interval(ratio, &before, &after));
        let rounding = rounding_error(baseline, metric, &before) + rounding_error(candidate, metric, &after);
        let extensions = baseline.iter().chain(candidate).map(|part| part.run.extensions()).max().unwrap_or_default();
        let leeway_of = |parts: &[RunSeries]| parts.iter().map(|part| part.series.leeway).fold(0.0, f64::max);
        let leeway = leeway_of(baseline) + leeway_of(candidate);
        let widen = |spread: Spread| spread.after_extensions(extensions).widened_by(leeway).at_least(rounding);
        let ratio = ratio.map(|ratio| Ratio { spread: ratio.spread.map(widen), ..ratio });
        let is_single_run = |parts: &[RunSeries]| matches!(parts, [only] if only.run.id.is_some());
        Row {
            system: self.system.name.map(str::to_owned),
            benchmark: benchmark.clone(),
            metric: metric.name.clone(),
            unit: metric.unit.clone(),
            better: metric.better,
            basis: baseline.iter().chain(candidate).map(|part| part.series.basis).fold(*basis, Ord::max),
            main,
            is_latency_result: false,
            change_pct: estimate(&before, &after).map(|change| percent_of(change.value)),
            cost_pct: ratio.map(|ratio| percent_of(ratio.value)),
            cost_ci_pct: None,
            verdict: Verdict::Unreplicated,
            baseline: Side::new(&self.baseline.name, before),
            candidate: Side::new(&self.candidate.name, after),
            paired,
            unpaired: if paired { unpaired(baseline, candidate) + unpaired(candidate, baseline) } else { 0 },
            wander_pct: wander.map(|ends| ends.map(percent_of)),
            remedy: None,
            ratio,
            drift: (!paired && (is_single_run(baseline) || is_single_run(candidate))).then(Allowance::default),
        }
    }
}

/// A metric below its clock's resolution, such as a short command's user time, is mostly zeros.
/// The delta method would call it a large and certain change.
fn without_a_false_interval(ratio: Ratio, before: &[f64], after: &[f64]) -> Ratio {
    const LARGEST_SOUND_ERROR: f64 = 0.2;
    let has_zeros = before.iter().chain(after).any(|value| *value <= 0.0);
    Ratio { spread: ratio.spread.filter(|spread| !has_zeros || spread.error <= LARGEST_SOUND_ERROR), ..ratio }
}

/// How far the logarithm of a side's mean may be off because its figures were rounded. Repeats that all
/// round the same way do not average that out.
fn rounding_error(parts: &[RunSeries], metric: &Metric, values: &[f64]) -> f64 {
    let last_digit =
        parts.iter().map(|part| part.series.rounding * factor(part, metric).unwrap_or(1.0)).fold(0.0, f64::max);
    mean(values).filter(|mean| *mean > 0.0).map_or(0.0, |mean| -(-(last_digit / 2.0 / mean).min(0.9)).ln_1p())
}

fn factor(part: &RunSeries, wanted: &Metric) -> Option<f64> {
    let own = &part.series.metric;
    if own.better == wanted.better { unit::factor(&own.unit, &wanted.unit) } else { None }
}

/// The blocks in which both sides took turns, if they did.
fn pairs(baseline: &[RunSeries], candidate: &[RunSeries], metric: &Metric) -> Option<(Vec<f64>, Vec<f64>)> {
    let mut pairs = (Vec::new(), Vec::new());
    let mut by_spectax = false;
    for before in baseline {
        for after in candidate.iter().filter(|after| std::ptr::eq(after.run, before.run)) {
            let (before_factor, after_factor) = (factor(before, metric)?, factor(after, metric)?);
            let partners = replicates::block_means(after.series);
            let both = |(block, mean): (u32, f64)| Some((mean * before_factor, partners.get(&block)? * after_factor));
            pairs.extend(replicates::block_means(before.series).into_iter().filter_map(both));
            by_spectax |= before.run.id.is_some();
        }
    }
    // In a table, one shared block may only mean that the column was filled in with a constant.
    (pairs.0.len() >= if by_spectax { 1 } else { 2 }).then_some(pairs)
}

/// How many replicates of `side` share no block with `other`.
fn unpaired(side: &[RunSeries], other: &[RunSeries]) -> usize {
    let count = |part: &RunSeries| {
        let partners = other.iter().filter(|partner| std::ptr::eq(partner.run, part.run));
        let blocks: HashSet<u32> =
            partners.flat_map(|partner| &partner.series.samples).filter_map(|sample| sample.block).collect();
        let alone =
            part.series.samples.iter().filter(|sample| !sample.block.is_some_and(|block| blocks.contains(&block)));
        alone.map(|sample| sample.replicate).collect::<HashSet<_>>().len()
    };
    side.iter().map(count).sum()
}

/// Where a side has several spectax runs, each run is one replicate, since runs drift apart.
fn independent(parts: &[RunSeries], metric: &Metric) -> Vec<f64> {
    let replicates_of = |part: &RunSeries| {
        let means = replicates::means(part.series);
        let means = if parts.len() > 1 && part.run.id.is_some() { Vec::from_iter(mean(&means)) } else { means };
        let factor = factor(part, metric).unwrap_or(1.0);
        means.into_iter().map(move |mean| mean * factor)
    };
    parts.iter().flat_map(replicates_of).collect()
}
