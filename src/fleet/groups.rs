//! Sums up each host's own figures over the hosts with like hardware.
//!
//! Samples of different hosts are never pooled: each host gives one figure, and a group has their median and range.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::analysis::attribution::{Attribution, REMAINDER};
use crate::analysis::comparison::{Comparison, Verdict};
use crate::analysis::overview::Overview;
use crate::analysis::update::UpdateSplit;
use crate::model::host::{Host, UNKNOWN};
use crate::model::results::{Basis, Results};
use crate::stats::summary::median;

/// The unit of a figure that is a cost.
pub const PERCENT: &str = "%";

/// What makes the same mitigation cost more on one machine than on another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Hardware {
    pub cpu: Option<String>,
    pub logical_cpus: Option<usize>,
    pub virtualization: Option<String>,
    pub pcid: Option<bool>,
}

#[derive(Clone, Debug, Serialize)]
pub struct HardwareGroup {
    pub hardware: Hardware,
    pub systems: Vec<String>,
    pub rows: Vec<GroupRow>,
}

/// One figure across a group's hosts.
#[derive(Clone, Debug, Serialize)]
pub struct GroupRow {
    pub benchmark: String,
    /// The candidate whose cost this is, the condition that was measured, or a mitigation.
    pub of: String,
    pub unit: String,
    pub basis: Basis,
    pub hosts: usize,
    pub median: f64,
    pub lowest: Extreme,
    pub highest: Extreme,
    /// How many hosts got each verdict.
    pub verdicts: BTreeMap<&'static str, usize>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Extreme {
    pub system: String,
    pub value: f64,
}

/// One host's figure.
pub struct HostFigure<'a> {
    system: &'a str,
    benchmark: Cow<'a, str>,
    of: &'a str,
    unit: &'a str,
    basis: Basis,
    value: f64,
    verdict: Option<Verdict>,
}

impl Hardware {
    pub fn of(host: &Host) -> Self {
        Self {
            cpu: host.cpu.model.clone().or_else(|| host.cpu.vendor.clone()),
            logical_cpus: host.cpu.logical_cpus,
            virtualization: Some(host.virtualization.clone()).filter(|name| name != UNKNOWN),
            pcid: host.cpu.pcid,
        }
    }
}

/// The cost of each benchmark's main metric and, at a fixed rate, of its 99th percentile.
pub fn costs(comparison: &Comparison) -> impl Iterator<Item = HostFigure<'_>> {
    comparison.rows.iter().filter(|row| row.is_result()).filter_map(|row| {
        let (system, value) = row.system.as_deref().zip(row.cost_pct)?;
        let benchmark = if row.main { Cow::from(&row.benchmark) } else { Cow::from(row.title()) };
        let of = &row.candidate.condition;
        Some(HostFigure { system, benchmark, of, unit: PERCENT, basis: row.basis, value, verdict: Some(row.verdict) })
    })
}

/// Each mitigation's part of the cost.
pub fn shares(attributions: &[Attribution]) -> impl Iterator<Item = HostFigure<'_>> {
    let splits = attributions
        .iter()
        .flat_map(|whole| whole.splits.iter().map(|split| (whole.system.as_deref().unwrap_or_default(), split)));
    splits.flat_map(|(system, split)| {
        split.shares.iter().map(move |share| {
            let (benchmark, of, value) = (Cow::from(&split.benchmark), &share.mitigation, share.cost.cost_pct);
            HostFigure { system, benchmark, of, unit: PERCENT, basis: split.basis, value, verdict: None }
        })
    })
}

/// The parts of each update's cost: all mitigations, each one that differs between the kernels, and the rest.
pub fn update_parts(splits: &[UpdateSplit]) -> impl Iterator<Item = HostFigure<'_>> {
    splits.iter().flat_map(|split| {
        let named = split.shares.iter().filter(|share| share.mitigation != REMAINDER);
        let shares = named.map(|share| (share.mitigation.as_str(), share.cost));
        [("mitigations", split.mitigations)].into_iter().chain(shares).chain([("all else", split.rest)]).map(
            |(of, cost)| {
                let (system, benchmark) = (split.system.as_deref().unwrap_or_default(), Cow::from(&split.benchmark));
                HostFigure {
                    system,
                    benchmark,
                    of,
                    unit: PERCENT,
                    basis: split.basis,
                    value: cost.cost_pct,
                    verdict: None,
                }
            },
        )
    })
}

/// The mean of each benchmark's main metric, where there is nothing to compare it with.
pub fn levels(overview: &Overview) -> impl Iterator<Item = HostFigure<'_>> {
    let mut main_metrics = HashMap::new();
    let main = overview
        .series
        .iter()
        .filter(move |series| *main_metrics.entry(&series.benchmark).or_insert(&series.metric) == &series.metric);
    main.filter_map(|series| {
        let (system, value) = series.system.as_deref().zip(series.mean)?;
        let (benchmark, of, unit) = (Cow::from(&series.benchmark), &series.condition, &series.unit);
        Some(HostFigure { system, benchmark, of, unit, basis: series.basis, value, verdict: None })
    })
}

/// The largest group comes first.
pub fn by_hardware<'a>(results: &Results, figures: impl Iterator<Item = HostFigure<'a>>) -> Vec<HardwareGroup> {
    let mut systems: IndexMap<Hardware, IndexSet<&str>> = IndexMap::new();
    for run in &results.runs {
        let hardware = run.host.as_ref().map(Hardware::of).unwrap_or_default();
        systems.entry(hardware).or_default().extend(run.system.as_deref());
    }
    systems.sort_by(|_, one, _, other| other.len().cmp(&one.len()));
    let places: HashMap<&str, usize> =
        systems.values().zip(0..).flat_map(|(names, place)| names.iter().map(move |name| (*name, place))).collect();
    let mut rows: Vec<IndexMap<_, Vec<HostFigure>>> = systems.iter().map(|_| IndexMap::new()).collect();
    for figure in figures {
        if let Some(place) = places.get(figure.system) {
            rows[*place]
                .entry((figure.benchmark.clone(), figure.of, figure.unit, figure.basis.word()))
                .or_default()
                .push(figure);
        }
    }
    let group =
        |((hardware, systems), rows): ((Hardware, IndexSet<&str>), IndexMap<_, Vec<HostFigure>>)| HardwareGroup {
            hardware,
            systems: systems.into_iter().map(str::to_owned).collect(),
            rows: rows.into_values().filter_map(spread).collect(),
        };
    systems.into_iter().zip(rows).map(group).collect()
}

fn spread(mut figures: Vec<HostFigure>) -> Option<GroupRow> {
    figures.sort_by(|one, other| one.value.total_cmp(&other.value));
    let extreme = |figure: &HostFigure| Extreme { system: figure.system.to_owned(), value: figure.value };
    let mut verdicts = BTreeMap::new();
    figures
        .iter()
        .filter_map(|figure| figure.verdict)
        .for_each(|verdict| *verdicts.entry(verdict.word()).or_default() += 1);
    let first = figures.first()?;
    Some(GroupRow {
        benchmark: first.benchmark.to_string(),
        of: first.of.to_owned(),
        unit: first.unit.to_owned(),
        basis: first.basis,
        hosts: figures.len(),
        median: median(&figures.iter().map(|figure| figure.value).collect::<Vec<_>>())?,
        lowest: extreme(first),
        highest: extreme(figures.last()?),
        verdicts,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::comparison::{Options, compare};
    use crate::formats::import::{Hints, read_all};

    #[test]
    fn a_group_has_a_row_for_the_99th_percentile_beside_the_median() {
        let mut table = "system,condition,benchmark,metric,unit,value\n".to_owned();
        for (condition, p99) in [("default", 2), ("ssbd", 6)] {
            table += &format!("one,{condition},web,median latency,ms,1\none,{condition},web,p99 latency,ms,{p99}\n");
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, table).unwrap();
        let results = read_all(&[file.path().to_owned()], &Hints::default()).unwrap();
        let comparison = compare(&results, &Options::default()).unwrap();
        let groups = by_hardware(&results, costs(&comparison));
        let rows = Vec::from_iter(groups[0].rows.iter().map(|row| (row.benchmark.as_str(), row.median)));
        assert_eq!(rows, [("web", 0.0), ("web: p99 latency", 200.0)]);
    }
}
