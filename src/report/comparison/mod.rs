//! A comparison, for people: the answer first, then what moved, then the rest.

mod csv;
mod headline;
mod latency;
mod table;

use indexmap::IndexMap;

pub use self::csv::csv;
pub use self::headline::{headline, kernel_change};
use self::table::{Layout, table};
use super::document::{Column, Document, Tone};
use super::number::{duration, percent, percent_range};
use super::text::count;
use crate::analysis::comparison::{Comparison, Difference, Remedy, Row, Summary, Verdict};

/// Beyond this many tables, only the costliest are drawn.
const MOST_TABLES: usize = 12;
/// Tables with more benchmarks than this show only the movers.
const LONG_TABLE: usize = 64;
const MOST_MOVERS: usize = 30;
/// In a long table, a row without a verdict is shown from this size on.
const NOTABLE_PCT: f64 = 10.0;

/// A benchmark's rows, the main one first.
type BenchmarkRows<'a> = Vec<&'a Row>;

pub fn document(comparison: &Comparison) -> Document {
    let mut document = Document::default();
    document.paragraph(Tone::Strong.of(headline(comparison).join(" ")));
    document.append(tables(comparison));
    document
}

/// Everything but the headline.
pub fn tables(comparison: &Comparison) -> Document {
    let mut document = Document::default();
    let several_systems = comparison.summary.iter().any(|summary| summary.system != comparison.summary[0].system);
    let layout = Layout::of(comparison);
    let mut candidates = by_candidate(comparison);
    let left_out = candidates.len().saturating_sub(MOST_TABLES);
    if left_out > 0 {
        let cost = |summary: &Summary| summary.geomean_cost_pct.unwrap_or(f64::MIN);
        candidates.sort_by(|a, b| cost(b.0).total_cmp(&cost(a.0)));
    }
    for (summary, rows) in candidates.iter().take(MOST_TABLES) {
        section(&mut document, summary, rows, several_systems, &layout);
    }
    if left_out > 0 {
        document
            .paragraph(format!("Not shown: {} with lower costs; --format csv lists all.", count(left_out, "table")));
    }
    if layout.has_rates {
        document.paragraph(
            Tone::Quiet.of("Rate is the throughput gained or lost. Cost is the extra time for the same work."),
        );
    }
    document.bullets(remedies(comparison));
    for differences in comparison
        .differences
        .chunk_by(|a, b| (&a.system, &a.conditions) == (&b.system, &b.conditions))
        .take(MOST_TABLES)
    {
        what_else_changed(&mut document, differences, several_systems);
    }
    document
}

fn by_candidate(comparison: &Comparison) -> Vec<(&Summary, Vec<BenchmarkRows<'_>>)> {
    let mut groups: IndexMap<_, (&Summary, Vec<BenchmarkRows>)> = comparison
        .summary
        .iter()
        .map(|summary| ((&summary.system, &summary.candidate), (summary, Vec::new())))
        .collect();
    for row in &comparison.rows {
        if let Some((_, benchmarks)) = groups.get_mut(&(&row.system, &row.candidate.condition)) {
            match benchmarks.last_mut() {
                Some(rows) if !row.main => rows.push(row),
                _ => benchmarks.push(vec![row]),
            }
        }
    }
    groups.into_values().filter(|(_, benchmarks)| !benchmarks.is_empty()).collect()
}

fn section(
    document: &mut Document,
    summary: &Summary,
    benchmarks: &[BenchmarkRows],
    several_systems: bool,
    layout: &Layout,
) {
    let is_long = benchmarks.len() > LONG_TABLE;
    let leads = |row: &Row| {
        row.moved()
            || (row.cost_ci_pct.is_none() || is_long)
                && row.cost_pct.is_some_and(|cost| cost.abs() >= NOTABLE_PCT.max(layout.threshold_pct))
    };
    let (mut shown, mut rest): (Vec<&BenchmarkRows>, Vec<&BenchmarkRows>) =
        benchmarks.iter().partition(|rows| rows.iter().any(|row| row.is_result() && leads(row)));
    shown.sort_by(|a, b| b[0].moved().cmp(&a[0].moved()).then(b[0].movement().total_cmp(&a[0].movement())));
    if is_long {
        rest.extend(shown.split_off(shown.len().min(MOST_MOVERS)));
    } else {
        shown.append(&mut rest);
    }

    let mut bases: Vec<&str> = benchmarks.iter().map(|rows| rows[0].basis.word()).collect();
    bases.sort_unstable();
    bases.dedup();
    let system = match &summary.system {
        Some(system) if several_systems => format!("{system}: "),
        _ => String::new(),
    };
    document.heading(format!("{system}{} against {} ({})", summary.candidate, summary.baseline, bases.join(" and ")));
    let rows: Vec<&Row> = shown.iter().copied().flatten().copied().filter(|row| row.is_result() || !is_long).collect();
    table(document, summary, &rows, bases.len() > 1, layout);

    let mut notes = Vec::from_iter(the_rest(&rest.iter().map(|rows| rows[0]).collect::<Vec<_>>()));
    if summary.benchmarks > 1
        && let Some(mean) = summary.geomean_cost_pct
    {
        notes.push(format!("Geometric mean of {} benchmarks: {}.", summary.benchmarks, percent(mean)));
    }
    let outliers: usize = rows.iter().filter(|row| row.is_result()).map(|row| row.outliers()).sum();
    if outliers > 0 {
        notes.push(format!("* marks rows with outliers, which were kept ({outliers} in all)."));
    }
    if !notes.is_empty() {
        document.paragraph(notes.join(" "));
    }
}

pub fn verdict_counts(rows: &[&Row]) -> String {
    let verdicts = [Verdict::Slower, Verdict::Faster, Verdict::Same, Verdict::Inconclusive, Verdict::Unreplicated];
    let counts = verdicts.map(|verdict| (rows.iter().filter(|row| row.verdict == verdict).count(), verdict.word()));
    counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, word)| format!("{count} {word}"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn the_rest(rows: &[&Row]) -> Option<String> {
    let costs = || rows.iter().filter_map(|row| row.cost_pct);
    let range = costs()
        .reduce(f64::min)
        .zip(costs().reduce(f64::max))
        .map(|(low, high)| format!(", with costs from {}", percent_range([low, high])));
    let sentence = format!(
        "Not shown: {} ({}){}; --format csv lists all.",
        count(rows.len(), "benchmark"),
        verdict_counts(rows),
        range.unwrap_or_default()
    );
    (!rows.is_empty()).then_some(sentence)
}

/// What would settle the results that are still open.
pub fn remedies(comparison: &Comparison) -> Vec<String> {
    let results = || comparison.rows.iter().filter(|row| row.is_result() && !row.is_control());
    let has = |remedy| results().any(|row| row.remedy == Some(remedy));
    let mut needs: Vec<u64> = results()
        .filter_map(|row| if let Some(Remedy::Replicate { replicates }) = row.remedy { Some(replicates) } else { None })
        .collect();
    needs.sort_unstable();
    let more = needs.get(needs.len() / 2).map(|need| {
        let which = if needs.len() == 1 { "the inconclusive row" } else { "half of the inconclusive rows" };
        let taken = results().map(|row| row.baseline.n.min(row.candidate.n)).max().unwrap_or(1).max(1);
        match comparison.seconds {
            Some(seconds) => format!(
                "About {} of measuring should settle {which}: pass --replicates {need}.",
                duration(seconds * *need as f64 / taken as f64)
            ),
            None => format!("About {} a side should settle {which}.", count(*need as usize, "run")),
        }
    });
    let others = [
        (
            comparison.rows.iter().any(|row| row.may_be_a_fluke(comparison.threshold_pct)),
            "A row that may be a fluke is inconclusive although its interval misses zero: among several rows, one in twenty does by chance.",
        ),
        (
            has(Remedy::Interleave),
            "To settle what drift leaves inconclusive, use `spectax ab`, or several runs a side.",
        ),
        (
            has(Remedy::RaiseThreshold),
            "A cost that lies right at the threshold stays inconclusive: read its interval, or move --threshold.",
        ),
        (
            has(Remedy::MeasureMoreWork),
            "A side that reads zero, always or mostly, gives no sound ratio: time more work, or record more digits.",
        ),
        (
            results().any(|row| row.verdict == Verdict::Unreplicated),
            "One replicate gives no interval, so noise cannot be told from a cost: repeat the measurement.",
        ),
    ];
    more.into_iter()
        .chain(others.into_iter().filter(|(applies, _)| *applies).map(|(_, advice)| advice.to_owned()))
        .collect()
}

fn what_else_changed(document: &mut Document, differences: &[Difference], several_systems: bool) {
    let Difference { system, conditions: [baseline, candidate], .. } = &differences[0];
    let place = match system {
        Some(system) if several_systems => format!(" on {system}"),
        _ => String::new(),
    };
    document.heading(format!("What else changed{place}"));
    let value = |value: &Option<String>| value.as_deref().unwrap_or("(absent)").into();
    let rows = differences.iter().map(|difference| {
        vec![difference.name.as_str().into(), value(&difference.baseline), value(&difference.candidate)]
    });
    document.table(vec![Column::words(""), Column::words(baseline), Column::words(candidate)], rows.collect());
}
