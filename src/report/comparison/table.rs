//! One candidate's rows as a table.

use crate::analysis::comparison::{Comparison, Row, Side, Summary, Verdict};
use crate::model::results::Better;
use crate::report::document::{Column, Document, Text, Tone};
use crate::report::number::{self, UNKNOWN, percent, percent_range};

/// What is decided once for all the tables of one comparison, so that they look alike.
pub struct Layout {
    names_fit: bool,
    /// Whether the tables need a column for the change. For a time it would only repeat the cost.
    pub has_rates: bool,
    has_intervals: bool,
    pub threshold_pct: f64,
}

impl Layout {
    pub fn of(comparison: &Comparison) -> Self {
        const LONGEST_TITLE: usize = 14;
        Self {
            names_fit: comparison
                .summary
                .iter()
                .all(|summary| summary.baseline.len().max(summary.candidate.len()) <= LONGEST_TITLE),
            has_rates: comparison.rows.iter().any(|row| row.better == Better::Higher),
            has_intervals: comparison.rows.iter().any(|row| row.cost_ci_pct.is_some()),
            threshold_pct: comparison.threshold_pct,
        }
    }
}

pub fn table(document: &mut Document, summary: &Summary, rows: &[&Row], mixed_bases: bool, layout: &Layout) {
    let Layout { names_fit, has_rates, has_intervals, threshold_pct } = *layout;
    let [baseline, candidate] =
        if names_fit { [summary.baseline.as_str(), &summary.candidate] } else { ["baseline", "candidate"] };
    let mut columns = vec![Column::words("benchmark"), Column::numbers(baseline), Column::numbers(candidate)];
    columns.extend(has_rates.then(|| Column::numbers("rate")));
    columns.push(Column::numbers("cost"));
    columns.extend(has_intervals.then(|| Column::numbers("95% interval")));
    columns.extend([Column::numbers("n"), Column::words("verdict")]);

    let cells = |row: &&Row| {
        let tone = if row.is_result() { Tone::Plain } else { Tone::Quiet };
        let figure = |value: Option<f64>| value.map_or_else(|| UNKNOWN.to_owned(), percent);
        let mut cells = vec![name(row, mixed_bases), mean(&row.baseline, row), mean(&row.candidate, row)];
        cells.extend(
            has_rates.then(|| if row.better == Better::Higher { figure(row.change_pct) } else { String::new() }),
        );
        cells.push(figure(row.cost_pct));
        cells.extend(has_intervals.then(|| row.cost_ci_pct.map_or_else(|| UNKNOWN.to_owned(), percent_range)));
        cells.push(replicates(row));
        cells.into_iter().map(|cell| tone.of(cell)).chain([verdict(row, threshold_pct)]).collect()
    };
    document.table(columns, rows.iter().map(cells).collect());
}

fn name(row: &Row, mixed_bases: bool) -> String {
    let name = match (row.is_result(), row.is_control()) {
        (false, _) => format!("· {}", row.metric),
        (true, true) => format!("{} (control)", row.benchmark),
        (true, false) => row.title(),
    };
    if mixed_bases && row.is_result() { format!("{name} ({})", row.basis.word()) } else { name }
}

fn mean(side: &Side, row: &Row) -> String {
    side.mean.map_or_else(|| UNKNOWN.to_owned(), |mean| number::quantity(mean, &row.unit))
}

fn replicates(row: &Row) -> String {
    let (before, after) = (row.baseline.n, row.candidate.n);
    let flag = if row.is_result() && row.outliers() > 0 { "*" } else { "" };
    if before == after { format!("{flag}{before}") } else { format!("{flag}{before}/{after}") }
}

fn verdict(row: &Row, threshold_pct: f64) -> Text {
    let tone = match row.verdict {
        _ if !row.is_result() && !row.moved() => Tone::Quiet,
        Verdict::Slower => Tone::Bad,
        Verdict::Faster => Tone::Good,
        Verdict::Same => Tone::Plain,
        Verdict::Inconclusive | Verdict::Unreplicated => Tone::Caution,
    };
    tone.of(match row.verdict {
        Verdict::Faster => row.words_for_better_and_worse()[0],
        Verdict::Slower => row.words_for_better_and_worse()[1],
        _ if row.may_be_a_fluke(threshold_pct) => "may be a fluke",
        verdict => verdict.word(),
    })
}
