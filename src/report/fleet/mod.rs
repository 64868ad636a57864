//! A fleet's answer. It stays a few screens long however many hosts there are.

pub mod answer;
pub mod printed;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::document::{Column, Document, Text, Tone};
use super::number::{percent, quantity};
use super::text::count;
use crate::analysis::attribution::Attribution;
use crate::analysis::comparison::{Comparison, Row, Summary};
use crate::fleet::groups::{Extreme, GroupRow, Hardware, HardwareGroup, PERCENT};
use crate::fleet::{HostResult, HostState};
use crate::model::host::BARE_METAL;
use crate::model::results::Basis;
use crate::model::warning::Warning;
use crate::stats::summary::median;

/// Up to this many hosts, each one's own rows are shown.
pub const MOST_HOSTS_IN_FULL: usize = 8;
const MOST_NAMES: usize = 6;
const MOST_GROUPS: usize = 12;
const MOST_ROWS: usize = 15;
const MOST_WARNINGS_OF_A_KIND: usize = 3;

/// How many hosts answered, and what became of the others.
pub fn host_states(members: &[HostResult]) -> Document {
    let mut missing: IndexMap<HostState, Vec<&str>> = IndexMap::new();
    for member in members.iter().filter(|member| !member.is_done()) {
        missing.entry(member.outcome.state).or_default().push(&member.system);
    }
    let mut document = Document::default();
    let answered = members.iter().filter(|member| member.is_done()).count();
    let tone = if missing.is_empty() { Tone::Strong } else { Tone::Caution };
    document.paragraph(tone.of(format!("{answered} of {} answered.", count(members.len(), "host"))));
    document.bullets(missing.iter().map(|(state, hosts)| format!("{}: {}", state.words(), names(hosts))));
    document
}

/// Each candidate's overall cost across the hosts, and where it is highest.
pub fn overall(comparison: &Comparison) -> Document {
    let mut by_pair: IndexMap<(&str, &str), Vec<(f64, &Summary)>> = IndexMap::new();
    for summary in &comparison.summary {
        by_pair
            .entry((&summary.candidate, &summary.baseline))
            .or_default()
            .extend(summary.geomean_cost_pct.map(|cost| (cost, summary)));
    }
    let basis = comparison.rows.iter().map(|row| row.basis).max().unwrap_or(Basis::Measured).word();
    let mut document = Document::default();
    for ((candidate, baseline), mut costs) in by_pair {
        costs.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        let Some(typical) = median(&costs.iter().map(|(cost, _)| *cost).collect::<Vec<_>>()) else { continue };
        let highest = costs
            .iter()
            .take(MOST_NAMES)
            .map(|(cost, summary)| format!("{} {}", summary.system.as_deref().unwrap_or_default(), percent(*cost)));
        let is_judged = |row: &&Row| row.main && !row.is_control() && row.candidate.condition == candidate;
        let rows: Vec<&Row> = comparison.rows.iter().filter(is_judged).collect();
        document.paragraph(format!(
            "Against {baseline}, {candidate} costs {} on the median host, as a geometric mean over its benchmarks ({basis}). \
             Verdicts: {}. Costliest: {}.",
            percent(typical),
            super::comparison::verdict_counts(&rows),
            highest.collect::<Vec<_>>().join(", ")
        ));
    }
    document
}

/// One table for each kind of hardware. `of` titles the column that says what a figure is of.
pub fn groups(groups: &[HardwareGroup], of: &str) -> Document {
    let mut document = Document::default();
    for group in groups.iter().take(MOST_GROUPS) {
        document.heading(format!("{} with {}", count(group.systems.len(), "host"), hardware(&group.hardware)));
        document.paragraph(Tone::Quiet.of(names(&group.systems)));
        let mut rows: Vec<&GroupRow> = group.rows.iter().collect();
        if rows.len() > MOST_ROWS && rows.iter().all(|row| row.unit == PERCENT) {
            rows.sort_by(|one, other| other.median.abs().total_cmp(&one.median.abs()));
        }
        let has_verdicts = rows.iter().any(|row| !row.verdicts.is_empty());
        let mut columns = vec![Column::words("benchmark"), Column::words(of), Column::numbers("median")];
        columns.extend(["lowest", "highest", if has_verdicts { "verdicts" } else { "hosts" }].map(Column::words));
        document.table(columns, rows.iter().take(MOST_ROWS).map(|row| spread(row)).collect());
        left_out(&mut document, rows.len(), MOST_ROWS, "row");
    }
    left_out(&mut document, groups.len(), MOST_GROUPS, "smaller group");
    document
}

/// A paragraph for each mitigation that is paid for but incomplete, with its hosts. Each item is a host, a mitigation
/// and the kernel's words for the gap.
pub fn gaps<'a>(gaps: impl IntoIterator<Item = (&'a str, &'a str, &'a str)>) -> Document {
    let mut hosts: IndexMap<String, IndexSet<&str>> = IndexMap::new();
    for (system, mitigation, gap) in gaps {
        hosts.entry(super::incomplete::sentence(mitigation, gap)).or_default().insert(system);
    }
    let mut document = Document::default();
    for (sentence, systems) in hosts.iter().take(MOST_ROWS) {
        document.paragraph(Tone::Caution.of(format!("{}: {sentence}", names(&Vec::from_iter(systems)))));
    }
    left_out(&mut document, hosts.len(), MOST_ROWS, "incomplete mitigation");
    document
}

/// The `shares` of `attribute`, each with its system.
pub fn shares_json(attributions: &[Attribution]) -> Value {
    let of_host = |attribution: &Attribution| {
        let mut answer = json!({});
        super::attribution::add_to_json(&mut answer, attribution);
        let mut shares = answer["shares"].as_array().cloned().unwrap_or_default();
        shares.iter_mut().for_each(|share| share["system"] = json!(attribution.system));
        shares
    };
    attributions.iter().flat_map(of_host).collect()
}

/// A few of each kind, since a thousand hosts would give a thousand of each.
pub fn few_warnings(warnings: &[Warning]) -> Vec<Warning> {
    let mut by_code: IndexMap<&str, Vec<&Warning>> = IndexMap::new();
    warnings.iter().for_each(|warning| by_code.entry(&warning.code).or_default().push(warning));
    let mut kept = Vec::new();
    for (code, alike) in by_code {
        kept.extend(alike.iter().take(MOST_WARNINGS_OF_A_KIND).copied().cloned());
        if alike.len() > MOST_WARNINGS_OF_A_KIND {
            let more = count(alike.len() - MOST_WARNINGS_OF_A_KIND, "more warning");
            kept.push(Warning::new(code, format!("--format json has {more} of that kind ({code})")));
        }
    }
    kept
}

fn spread(row: &GroupRow) -> Vec<Text> {
    let figure = |value: f64| if row.unit == PERCENT { percent(value) } else { quantity(value, &row.unit) };
    let extreme = |extreme: &Extreme| format!("{} on {}", figure(extreme.value), extreme.system);
    let verdicts: Vec<String> = row.verdicts.iter().map(|(verdict, hosts)| format!("{hosts} {verdict}")).collect();
    let basis = if row.basis == Basis::Measured { String::new() } else { format!(" ({})", row.basis.word()) };
    vec![
        format!("{}{basis}", row.benchmark).into(),
        row.of.as_str().into(),
        Tone::Strong.of(figure(row.median)),
        extreme(&row.lowest).into(),
        extreme(&row.highest).into(),
        if verdicts.is_empty() { row.hosts.to_string() } else { verdicts.join(", ") }.into(),
    ]
}

fn hardware(hardware: &Hardware) -> String {
    let parts = [
        Some(hardware.cpu.clone().unwrap_or_else(|| "an unknown CPU".to_owned())),
        hardware.logical_cpus.map(|cpus| count(cpus, "logical CPU")),
        hardware.virtualization.as_ref().filter(|name| *name != BARE_METAL).map(|name| format!("under {name}")),
        (hardware.pcid == Some(false)).then(|| "no PCID".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn names(hosts: &[impl AsRef<str>]) -> String {
    let first = hosts.iter().take(MOST_NAMES).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if hosts.len() > MOST_NAMES { format!("{first} and {} more", hosts.len() - MOST_NAMES) } else { first }
}

fn left_out(document: &mut Document, all: usize, shown: usize, noun: &str) {
    if all > shown {
        document
            .paragraph(Tone::Quiet.of(format!("Not shown: {}. --format json has them all.", count(all - shown, noun))));
    }
}
