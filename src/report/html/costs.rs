//! Cost per benchmark: a bar and an interval for each main metric, and tables for the rest.

use indexmap::{IndexMap, IndexSet};

use super::axis::{Axis, extent};
use super::chart::{Chart, ChartGroup, ChartRow, Lane};
use super::page::{MOST_ROWS, Part, Section};
use super::{dotted, varies};
use crate::analysis::comparison::{Comparison, Row, Side, Summary, Verdict};
use crate::model::results::{Better, Results, Run};
use crate::report::comparison::remedies;
use crate::report::document::{Column, Document, Text, Tone};
use crate::report::experiment::protections;
use crate::report::number::{UNKNOWN, percent, percent_range, quantity};
use crate::report::text::count;

/// Up to this many rows are all drawn.
const MOST_DRAWN: usize = 48;
/// Of more, this many are drawn, movers first.
const MOVERS: usize = 20;
const AXIS_TITLE: &str = "Cost: extra time for the same work";

/// A system, a baseline and a candidate.
type PairNames<'a> = (Option<&'a str>, &'a str, &'a str);

/// What differs between rows, and so has to be named.
struct VaryingNames {
    system: bool,
    conditions: bool,
    basis: bool,
}

pub fn section(comparison: &Comparison, results: &Results) -> Option<Section> {
    let (mut drawn, mut secondary): (Vec<&Row>, Vec<&Row>) = comparison.rows.iter().partition(|row| row.is_result());
    if drawn.is_empty() {
        return None;
    }
    let naming = VaryingNames {
        system: varies(drawn.iter().map(|row| &row.system)),
        conditions: varies(drawn.iter().map(|row| (&row.baseline.condition, &row.candidate.condition))),
        basis: varies(drawn.iter().map(|row| row.basis)),
    };
    let mut rest = Vec::new();
    if drawn.len() > MOST_DRAWN {
        movers_first(&mut drawn);
        rest = drawn.split_off(MOVERS);
    }
    // Where there are several systems or conditions, one order for all makes them easier to compare.
    if !naming.system && !naming.conditions {
        // Controls, and rows with no cost, come last.
        let cost = |row: &Row| match row.cost_pct {
            Some(cost) if !row.is_control() => cost,
            _ => f64::NEG_INFINITY,
        };
        drawn.sort_by(|one, other| cost(other).total_cmp(&cost(one)));
    }
    movers_first(&mut secondary);
    // The movers alone may leave a candidate out, or hide its mean.
    let needs_means = !rest.is_empty() && naming.conditions && !naming.system;
    let mut parts = Vec::from_iter(needs_means.then(|| Part::Chart(means(comparison, &naming))));
    parts.push(Part::Chart(chart(comparison, &drawn, &naming)));
    parts.push(Part::caption(drawn.iter().map(|row| row.basis), caption(comparison, &drawn, rest.len())));
    parts.extend(fold(&format!("The other {}", count(rest.len(), "row")), &rest, &naming));
    parts.extend(fold(&count(secondary.len(), "secondary metric"), &secondary, &naming));
    parts.extend(Part::all_of(notes(comparison, results)));
    Section::of("costs", "Cost per benchmark", parts)
}

/// What the cost buys, and what would settle the open verdicts.
fn notes(comparison: &Comparison, results: &Results) -> Document {
    // A ladder's own section says what each of its steps buys.
    let has_no_ladder = |run: &&Run| run.design().ladder().is_none();
    let bought: IndexSet<String> = results.runs.iter().filter(has_no_ladder).flat_map(protections).collect();
    let mut document = Document::default();
    document.bullets(bought.into_iter().chain(remedies(comparison)));
    document
}

pub fn movers_first(rows: &mut [&Row]) {
    rows.sort_by(|one, other| other.moved().cmp(&one.moved()).then(other.movement().total_cmp(&one.movement())));
}

fn chart(comparison: &Comparison, rows: &[&Row], naming: &VaryingNames) -> Chart {
    let mut pairings: IndexMap<PairNames, Vec<&Row>> = IndexMap::new();
    for row in rows {
        pairings.entry(pairing(row)).or_default().push(row);
    }
    // A heading over a single line only takes room.
    let is_grouped = 2 * pairings.len() <= rows.len();
    let summaries: IndexMap<PairNames, &Summary> = (comparison.summary.iter())
        .filter(|summary| is_grouped && summary.benchmarks > 1)
        .map(|summary| (pairing_of(summary), summary))
        .filter(|(pairing, _)| pairings.contains_key(pairing))
        .collect();
    let group = |(pairing, rows): (&PairNames, &Vec<&Row>)| {
        let lines = rows.iter().map(|row| line(row, "", naming));
        let total = summaries.get(pairing).map(|summary| total(summary));
        ChartGroup { title: naming.of(*pairing), lines: lines.chain(total).collect() }
    };
    let groups = if is_grouped {
        pairings.iter().map(group).collect()
    } else {
        vec![ChartGroup {
            lines: rows.iter().map(|row| line(row, &naming.of(pairing(row)), naming)).collect(),
            ..ChartGroup::default()
        }]
    };
    let threshold = comparison.threshold_pct;
    let means = summaries.values().filter_map(|summary| summary.geomean_cost_pct);
    let axis = axis(rows, means.chain([-threshold, threshold]));
    Chart { groups, band: Some([-threshold, threshold]), ..Chart::new(axis, AXIS_TITLE, Vec::new()) }
}

fn means(comparison: &Comparison, naming: &VaryingNames) -> Chart {
    let summaries = || comparison.summary.iter().take(MOST_DRAWN);
    let line = |summary| ChartRow { label: naming.of(pairing_of(summary)), is_total: false, ..total(summary) };
    let axis = Axis::from_zero(summaries().filter_map(|summary| summary.geomean_cost_pct)).in_signed_per_cent();
    let title = match comparison.summary.len() {
        ..=MOST_DRAWN => "Geometric means".to_owned(),
        all => format!("The first {MOST_DRAWN} of {all} geometric means"),
    };
    Chart { title, ..Chart::new(axis, AXIS_TITLE, summaries().map(line).collect()) }
}

/// One wild interval must not squeeze every bar, so intervals may only stretch the axis so far.
fn axis(rows: &[&Row], also: impl Iterator<Item = f64>) -> Axis {
    const LEAST_REACH_PCT: f64 = 20.0;
    let (low, high) = extent(rows.iter().filter_map(|row| row.cost_pct).chain(also));
    let reach = ((high - low) / 2.0).max(LEAST_REACH_PCT);
    let ends = rows.iter().filter_map(|row| row.cost_ci_pct).flatten();
    Axis::from_zero(ends.map(|end| end.max(low - reach).min(high + reach)).chain([low, high])).in_signed_per_cent()
}

fn pairing(row: &Row) -> PairNames<'_> {
    (row.system.as_deref(), &row.baseline.condition, &row.candidate.condition)
}

fn pairing_of(summary: &Summary) -> PairNames<'_> {
    (summary.system.as_deref(), &summary.baseline, &summary.candidate)
}

impl VaryingNames {
    fn of(&self, (system, baseline, candidate): PairNames) -> String {
        let system = if self.system { system.map(str::to_owned) } else { None };
        dotted([system, self.conditions.then(|| format!("{candidate} against {baseline}"))])
    }
}

fn line(row: &Row, whose: &str, naming: &VaryingNames) -> ChartRow {
    let detail = dotted([
        Some(before_and_after(row)),
        Some(format!("n\u{a0}=\u{a0}{}", replicates(row))),
        row.is_control().then(|| "control".to_owned()),
        naming.basis.then(|| row.basis.word().to_owned()),
    ]);
    ChartRow {
        label: dotted([Some(row.title().as_str()), Some(whose).filter(|whose| !whose.is_empty())]),
        detail,
        lanes: vec![Lane::single(row.cost_pct, row.cost_ci_pct, row.verdict.word())],
        figure: row.cost_pct.map_or(UNKNOWN.to_owned(), percent),
        figure_detail: row.cost_ci_pct.map_or("no interval".to_owned(), percent_range),
        verdict: Some(row.verdict.word()),
        is_total: false,
    }
}

fn total(summary: &Summary) -> ChartRow {
    ChartRow {
        label: "Geometric mean".to_owned(),
        detail: count(summary.benchmarks, "benchmark"),
        lanes: vec![Lane::single(summary.geomean_cost_pct, None, "total")],
        figure: summary.geomean_cost_pct.map_or(UNKNOWN.to_owned(), percent),
        is_total: true,
        ..ChartRow::default()
    }
}

/// `60.2 → 185 ns`. A rate also gets its change, which is not its cost.
fn before_and_after(row: &Row) -> String {
    let (before, after) = (mean(row, &row.baseline), mean(row, &row.candidate));
    let shared_unit = after.find(' ').map(|space| &after[space..]).unwrap_or_default();
    let change = if row.better == Better::Higher { row.change_pct } else { None };
    let change = change.map(|change| format!(" ({})", percent(change))).unwrap_or_default();
    format!("{} → {after}{change}", before.strip_suffix(shared_unit).unwrap_or(&before))
}

fn mean(row: &Row, side: &Side) -> String {
    side.mean.map_or(UNKNOWN.to_owned(), |mean| quantity(mean, &row.unit))
}

fn replicates(row: &Row) -> String {
    match (row.baseline.n, row.candidate.n) {
        (before, after) if before == after => before.to_string(),
        (before, after) => format!("{before} and {after}"),
    }
}

fn caption(comparison: &Comparison, drawn: &[&Row], folded: usize) -> String {
    let any = |test: fn(&Row) -> bool| drawn.iter().any(|row| test(row));
    let selection = format!("The {} of {} rows that moved most.", drawn.len(), drawn.len() + folded);
    let band = format!("The shaded band is the threshold of ±{}%, and n counts replicates.", comparison.threshold_pct);
    let sentences = [
        (folded > 0, selection.as_str()),
        (any(|row| row.cost_ci_pct.is_some()), "Whiskers are 95% intervals."),
        (any(|row| row.drift.is_some()), "They are widened for drift where the sides did not take turns."),
        (true, &band),
        (any(|row| row.better == Better::Higher), "For a rate or a score, cost is baseline ÷ candidate − 1."),
        (any(Row::is_control), "A control never enters the kernel, and stays out of the mean."),
    ];
    sentences.iter().filter(|(applies, _)| *applies).map(|(_, sentence)| *sentence).collect::<Vec<_>>().join(" ")
}

fn fold(what: &str, rows: &[&Row], naming: &VaryingNames) -> Option<Part> {
    if rows.is_empty() {
        return None;
    }
    let mut tally: IndexMap<&str, usize> = IndexMap::new();
    for row in rows {
        *tally.entry(row.verdict.word()).or_default() += 1;
    }
    let tally: Vec<String> = tally.iter().map(|(verdict, rows)| format!("{rows} {verdict}")).collect();
    let mut columns = vec![Column::words("benchmark")];
    columns.extend(["baseline", "candidate", "cost", "95% interval"].map(Column::numbers));
    columns.extend(["verdict", "basis"].map(Column::words));
    let mut document = Document::default();
    document.table(columns, rows.iter().take(MOST_ROWS).map(|row| cells(row, naming)).collect());
    let mut table = Part::all_of(document);
    table.extend(Part::left_out(rows.len(), MOST_ROWS, "row"));
    Some(Part::Fold(format!("{what}: {}", tally.join(", ")), table))
}

fn cells(row: &Row, naming: &VaryingNames) -> Vec<Text> {
    let tone = match row.verdict {
        Verdict::Slower => Tone::Bad,
        Verdict::Faster => Tone::Good,
        _ => Tone::Plain,
    };
    let whose = Some(naming.of(pairing(row))).filter(|whose| !whose.is_empty());
    vec![
        dotted([Some(&row.benchmark), (!row.main || row.is_latency_result).then_some(&row.metric), whose.as_ref()])
            .into(),
        mean(row, &row.baseline).into(),
        mean(row, &row.candidate).into(),
        row.cost_pct.map_or(UNKNOWN.to_owned(), percent).into(),
        row.cost_ci_pct.map_or(UNKNOWN.to_owned(), percent_range).into(),
        tone.of(row.verdict.word()),
        row.basis.word().into(),
    ]
}
