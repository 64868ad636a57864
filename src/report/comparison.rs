//! A comparison, for people: the answer first, then what moved, then the rest.

use anyhow::Result;
use indexmap::IndexMap;

use super::document::{Column, Document, Text, Tone};
use super::number::{self, UNKNOWN, percent, percent_range};
use super::text::count;
use crate::analysis::comparison::{Comparison, Difference, Remedy, Row, Side, Summary, Verdict};
use crate::formats::csv_text;
use crate::model::results::{Basis, Better};

/// Tables with more benchmarks than this show only the movers.
const LONG_TABLE: usize = 64;
const MOST_MOVERS: usize = 30;
/// In a long table, a row without a verdict is shown from this size on.
const NOTABLE_PCT: f64 = 10.0;

/// A benchmark's rows, the main one first.
type Rows<'a> = Vec<&'a Row>;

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
    for (summary, rows) in by_candidate(comparison) {
        section(&mut document, summary, &rows, several_systems, comparison.threshold_pct);
    }
    document.bullets(remedies(comparison));
    for differences in comparison.differences.chunk_by(|a, b| (&a.system, &a.conditions) == (&b.system, &b.conditions))
    {
        what_else_changed(&mut document, differences, several_systems);
    }
    document
}

/// The answer in a sentence or two.
pub fn headline(comparison: &Comparison) -> Vec<String> {
    let main: Vec<&Row> = comparison.rows.iter().filter(|row| row.main).collect();
    let rows: Vec<&Row> = if main.iter().all(|row| row.is_control()) {
        main
    } else {
        main.into_iter().filter(|row| !row.is_control()).collect()
    };
    let Some(lead) = rows.iter().max_by(|a, b| {
        (a.moved(), a.movement()).partial_cmp(&(b.moved(), b.movement())).unwrap_or(std::cmp::Ordering::Equal)
    }) else {
        return vec!["The sides have no benchmark in common.".to_owned()];
    };
    let (baseline, candidate) = (&lead.baseline.condition, &lead.candidate.condition);
    let several_systems = rows.iter().any(|row| row.system != lead.system);
    let place =
        lead.system.as_ref().filter(|_| several_systems).map(|system| format!(" on {system}")).unwrap_or_default();
    let subject = format!(
        "{}{place}",
        if lead.benchmark == crate::model::benchmark::COMMAND { "the command" } else { &lead.benchmark }
    );
    let qualifier = match (lead.cost_ci_pct, lead.basis) {
        (Some(interval), Basis::Measured) => format!("95% interval {}", percent_range(interval)),
        (Some(interval), basis) => format!("{}; 95% interval {}", basis.word(), percent_range(interval)),
        (None, Basis::Measured) => "no interval".to_owned(),
        (None, basis) => format!("{}; no interval", basis.word()),
    };
    let cost = format!("{} ({qualifier})", lead.cost_pct.map_or_else(|| "an unknown amount".to_owned(), percent));
    let threshold = comparison.threshold_pct;
    if rows.len() == 1 {
        return vec![match lead.verdict {
            Verdict::Slower => format!("Against {baseline}, {candidate} costs {subject} {cost}."),
            Verdict::Faster => format!("Against {baseline}, {candidate} makes {subject} faster: a cost of {cost}."),
            Verdict::Same => {
                format!("Against {baseline}, {candidate} leaves {subject} the same within {threshold}%: {cost}.")
            }
            Verdict::Inconclusive => format!("Inconclusive: against {baseline}, {candidate} costs {subject} {cost}."),
            Verdict::Unreplicated => format!("Unreplicated: against {baseline}, {candidate} costs {subject} {cost}."),
        }];
    }
    let mut sentences = vec![format!("Of {}: {}.", count(rows.len(), "comparison"), verdict_counts(&rows))];
    if rows.iter().any(|row| row.verdict != Verdict::Same) {
        let what =
            if lead.moved() { "The largest change" } else { "The largest difference, which is not established," };
        sentences.push(format!("{what} is in {subject}, where {candidate} costs {cost} against {baseline}."));
    }
    sentences
}

fn by_candidate(comparison: &Comparison) -> Vec<(&Summary, Vec<Rows<'_>>)> {
    let mut groups: IndexMap<_, (&Summary, Vec<Rows>)> = comparison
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

fn section(document: &mut Document, summary: &Summary, benchmarks: &[Rows], several_systems: bool, threshold_pct: f64) {
    let is_long = benchmarks.len() > LONG_TABLE;
    let leads = |row: &Row| {
        row.moved()
            || (row.cost_ci_pct.is_none() || is_long)
                && row.cost_pct.is_some_and(|cost| cost.abs() >= NOTABLE_PCT.max(threshold_pct))
    };
    let (mut shown, mut rest): (Vec<&Rows>, Vec<&Rows>) = benchmarks.iter().partition(|rows| leads(rows[0]));
    shown.sort_by(|a, b| b[0].moved().cmp(&a[0].moved()).then(b[0].movement().total_cmp(&a[0].movement())));
    if is_long {
        rest.extend(shown.split_off(shown.len().min(MOST_MOVERS)));
    } else {
        shown.append(&mut rest);
    }

    let mut bases: Vec<&str> = benchmarks.iter().map(|rows| rows[0].basis.word()).collect();
    bases.sort_unstable();
    bases.dedup();
    let system =
        summary.system.as_ref().filter(|_| several_systems).map(|system| format!("{system}: ")).unwrap_or_default();
    document.heading(format!("{system}{} against {} ({})", summary.candidate, summary.baseline, bases.join(" and ")));
    let rows: Vec<&Row> = shown.iter().flat_map(|rows| if is_long { &rows[..1] } else { &rows[..] }).copied().collect();
    table(document, summary, &rows, bases.len() > 1);

    let mut notes = Vec::from_iter(the_rest(&rest.iter().map(|rows| rows[0]).collect::<Vec<_>>()));
    if let Some(mean) = summary.geomean_cost_pct.filter(|_| summary.benchmarks > 1) {
        notes.push(format!("Geometric mean of {} benchmarks: {}.", summary.benchmarks, percent(mean)));
    }
    let outliers: usize = benchmarks.iter().map(|rows| rows[0].outliers()).sum();
    if outliers > 0 {
        notes.push(format!("* marks rows with outliers, which were kept ({outliers} in all)."));
    }
    if !notes.is_empty() {
        document.paragraph(notes.join(" "));
    }
}

fn table(document: &mut Document, summary: &Summary, rows: &[&Row], mixed_bases: bool) {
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

fn verdict_counts(rows: &[&Row]) -> String {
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

/// What would settle the main rows that are still open.
pub fn remedies(comparison: &Comparison) -> Vec<String> {
    let main = || comparison.rows.iter().filter(|row| row.main && !row.is_control());
    let has = |remedy| main().any(|row| row.remedy == Some(remedy));
    let mut needs: Vec<u64> = main()
        .filter_map(|row| if let Some(Remedy::Replicate { replicates }) = row.remedy { Some(replicates) } else { None })
        .collect();
    needs.sort_unstable();
    let more = needs.get(needs.len() / 2).map(|need| {
        let (need, which) = (
            number::plain(*need as f64),
            if needs.len() == 1 { "the inconclusive row" } else { "half of the inconclusive rows" },
        );
        format!("About {} replicates a side should settle {which}.", need.split('.').next().unwrap_or_default())
    });
    let others = [
        (
            has(Remedy::Interleave),
            "To settle what drift leaves inconclusive, use `spectax ab`, or several runs a side.",
        ),
        (
            has(Remedy::RaiseThreshold),
            "A cost that lies right at the threshold stays inconclusive: read its interval, or move --threshold.",
        ),
        (
            main().any(|row| row.verdict == Verdict::Unreplicated),
            "One replicate gives no interval, so noise cannot be told from a cost: repeat the measurement.",
        ),
    ];
    more.into_iter()
        .chain(others.into_iter().filter(|(applies, _)| *applies).map(|(_, advice)| advice.to_owned()))
        .collect()
}

fn what_else_changed(document: &mut Document, differences: &[Difference], several_systems: bool) {
    let Difference { system, conditions: [baseline, candidate], .. } = &differences[0];
    let place = system.as_ref().filter(|_| several_systems).map(|system| format!(" on {system}")).unwrap_or_default();
    document.heading(format!("What else changed{place}"));
    let value = |value: &Option<String>| value.as_deref().unwrap_or("(absent)").into();
    let rows = differences.iter().map(|difference| {
        vec![difference.name.as_str().into(), value(&difference.baseline), value(&difference.candidate)]
    });
    document.table(vec![Column::words(""), Column::words(baseline), Column::words(candidate)], rows.collect());
}

pub fn csv(comparison: &Comparison) -> Result<String> {
    let header = [
        "system",
        "benchmark",
        "metric",
        "unit",
        "basis",
        "baseline",
        "baseline_mean",
        "baseline_median",
        "baseline_n",
        "candidate",
        "candidate_mean",
        "candidate_median",
        "candidate_n",
        "change_pct",
        "cost_pct",
        "cost_low_pct",
        "cost_high_pct",
        "verdict",
    ];
    let line = |row: &Row| {
        let names =
            [row.system.as_deref().unwrap_or_default(), &row.benchmark, &row.metric, &row.unit, row.basis.word()]
                .map(Into::into);
        let sides = [&row.baseline, &row.candidate].into_iter().flat_map(|side| {
            [side.condition.as_str().into(), side.mean.into(), side.median.into(), (side.n as f64).into()]
        });
        let figures =
            [row.change_pct, row.cost_pct, row.cost_ci_pct.map(|ends| ends[0]), row.cost_ci_pct.map(|ends| ends[1])]
                .map(Into::into);
        names.into_iter().chain(sides).chain(figures).chain([row.verdict.word().into()]).collect()
    };
    csv_text::write(&header, comparison.rows.iter().map(line))
}
