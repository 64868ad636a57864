//! One candidate's rows as a table.

use crate::analysis::comparison::{Row, Side, Summary, Verdict};
use crate::model::results::Better;
use crate::report::document::{Column, Document, Text, Tone};
use crate::report::number::{self, UNKNOWN, percent, percent_range};

pub fn table(document: &mut Document, summary: &Summary, rows: &[&Row], mixed_bases: bool) {
    const LONGEST_TITLE: usize = 14;
    let names = [summary.baseline.as_str(), &summary.candidate];
    let [baseline, candidate] =
        if names.iter().all(|name| name.len() <= LONGEST_TITLE) { names } else { ["baseline", "candidate"] };
    // For a time, the change is the cost.
    let has_rates = rows.iter().any(|row| row.better == Better::Higher);
    let has_intervals = rows.iter().any(|row| row.cost_ci_pct.is_some());
    let mut columns = vec![Column::words("benchmark"), Column::numbers(baseline), Column::numbers(candidate)];
    columns.extend(has_rates.then(|| Column::numbers("change")));
    columns.push(Column::numbers("cost"));
    columns.extend(has_intervals.then(|| Column::numbers("95% interval")));
    columns.extend([Column::numbers("n"), Column::words("verdict")]);

    let cells = |row: &&Row| {
        let tone = if row.main { Tone::Plain } else { Tone::Quiet };
        let figure = |value: Option<f64>| value.map_or_else(|| UNKNOWN.to_owned(), percent);
        let mut cells = vec![name(row, mixed_bases), mean(&row.baseline, row), mean(&row.candidate, row)];
        cells.extend(has_rates.then(|| figure(row.change_pct)));
        cells.push(figure(row.cost_pct));
        cells.extend(has_intervals.then(|| row.cost_ci_pct.map_or_else(|| UNKNOWN.to_owned(), percent_range)));
        cells.push(replicates(row));
        cells.into_iter().map(|cell| tone.of(cell)).chain([verdict(row)]).collect()
    };
    document.table(columns, rows.iter().map(cells).collect());
}

fn name(row: &Row, mixed_bases: bool) -> String {
    let name = match (row.main, row.is_control()) {
        (false, _) => format!("· {}", row.metric),
        (true, true) => format!("{} (control)", row.benchmark),
        (true, false) => row.benchmark.clone(),
    };
    if mixed_bases && row.main { format!("{name} ({})", row.basis.word()) } else { name }
}

fn mean(side: &Side, row: &Row) -> String {
    side.mean.map_or_else(|| UNKNOWN.to_owned(), |mean| number::quantity(mean, &row.unit))
}

fn replicates(row: &Row) -> String {
    let (before, after) = (row.baseline.n, row.candidate.n);
    let flag = if row.main && row.outliers() > 0 { "*" } else { "" };
    if before == after { format!("{flag}{before}") } else { format!("{flag}{before}/{after}") }
}

fn verdict(row: &Row) -> Text {
    let tone = match row.verdict {
        _ if !row.main && !row.moved() => Tone::Quiet,
        Verdict::Slower => Tone::Bad,
        Verdict::Faster => Tone::Good,
        Verdict::Same => Tone::Plain,
        Verdict::Inconclusive | Verdict::Unreplicated => Tone::Caution,
    };
    tone.of(row.verdict.word())
}
