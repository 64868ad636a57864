//! The answer in a sentence or two, shared by the terminal and the web page.

use super::{latency, verdict_counts};
use crate::analysis::comparison::{Comparison, KernelChange, Row, Summary, Verdict};
use crate::analysis::ladder::ALL_OFF_NAME;
use crate::model::benchmark::COMMAND;
use crate::model::condition::DEFAULT;
use crate::model::mitigation::switch::ALL_OFF;
use crate::model::results::Basis;
use crate::report::number::{percent, percent_range, roughly, roughly_between};
use crate::report::{doubt, text};

pub fn headline(comparison: &Comparison) -> Vec<String> {
    // More than two changes of kernel would crowd out the answer, so then none is named.
    let kernels = if comparison.kernels.len() <= 2 { &comparison.kernels[..] } else { &[] };
    let kernels = kernels.iter().map(kernel_change);
    let findings = finding(comparison).into_iter().chain(latency::sentences(comparison));
    doubt::sentence(&comparison.warnings).into_iter().chain(findings).chain(kernels).collect()
}

pub fn kernel_change(KernelChange { releases: [old, new], mitigations, .. }: &KernelChange) -> String {
    let changes: Vec<String> =
        mitigations.iter().map(|it| format!("{} ({}, then {})", it.mitigation, it.before, it.after)).collect();
    match changes.len() {
        0 => format!("Kernels {old} and {new} run the same mitigations."),
        _ => format!("Kernels {old} and {new} differ in {}.", changes.join(", ")),
    }
}

fn finding(comparison: &Comparison) -> Vec<String> {
    let (controls, rows): (Vec<&Row>, Vec<&Row>) =
        comparison.rows.iter().filter(|row| row.is_result()).partition(|row| row.is_control());
    let rows = if rows.is_empty() { controls } else { rows };
    // The question is what something costs, so an established cost leads over any gain.
    let rank = |row: &Row| (row.verdict == Verdict::Slower, row.moved(), row.verdict != Verdict::Same);
    // The 99th percentile is noisy, so it leads only with an established change.
    let candidates = rows.iter().copied().filter(|row| row.main || row.moved());
    let lead = candidates.max_by(|a, b| rank(a).cmp(&rank(b)).then(a.movement().total_cmp(&b.movement())));
    // Each benchmark is counted once.
    let rows: Vec<&Row> = rows.iter().copied().filter(|row| row.main).collect();
    match lead {
        None => vec!["The sides have no benchmark in common.".to_owned()],
        Some(only) if rows.len() == 1 => vec![one_row(only, comparison)],
        Some(lead) => {
            let overall =
                overall(&comparison.summary, lead).unwrap_or_else(|| format!("Of {} comparisons", rows.len()));
            let sentences = [Some(format!("{overall}: {}.", verdict_counts(&rows))), extreme(lead, comparison)];
            sentences.into_iter().flatten().collect()
        }
    }
}

/// The start of the sentence, such as `Mitigations make`, and the words that name the baseline where it is not obvious.
fn cause(baseline: &str, candidate: &str) -> (String, String) {
    match (baseline, candidate) {
        (ALL_OFF | ALL_OFF_NAME, DEFAULT) => ("Mitigations make".to_owned(), String::new()),
        (DEFAULT, _) => (format!("`{candidate}` makes"), String::new()),
        _ => (format!("`{candidate}` makes"), format!(" than `{baseline}` does")),
    }
}

/// `12% slower`, or for what is no time or rate, `12% worse`.
fn effect(cost: f64, row: &Row) -> String {
    format!(
        "{} {}",
        roughly(cost.abs()),
        if cost < 0.0 { row.words_for_better_and_worse()[0] } else { row.words_for_better_and_worse()[1] }
    )
}

fn one_row(row: &Row, comparison: &Comparison) -> String {
    let (baseline, candidate, subject, basis) =
        (&row.baseline.condition, &row.candidate.condition, subject(row, comparison), row.basis.word());
    let (cause, against) = cause(baseline, candidate);
    let Some(cost) = row.cost_pct else { return format!("The cost of `{candidate}` to {subject} is unknown.") };
    // A saving of time is given as a gain in speed: half the time is 100% faster.
    let faster = |cost: f64| {
        if row.cost_pct < Some(0.0) && row.is_speed() && !row.is_latency_result {
            1e4 / (100.0 + cost) - 100.0
        } else {
            cost * if row.cost_pct < Some(0.0) { -1.0 } else { 1.0 }
        }
    };
    let size = if row.is_latency_result {
        format!("{} {}", roughly(cost.abs()), if cost < 0.0 { "lower" } else { "higher" })
    } else {
        effect(faster(cost).copysign(cost), row)
    };
    match (row.verdict, row.cost_ci_pct) {
        (Verdict::Slower | Verdict::Faster, Some(ends)) => {
            let [one, other] = ends.map(faster);
            format!(
                "{cause} {subject} about {size}{against} ({}, {basis}).",
                roughly_between([one.min(other), one.max(other)])
            )
        }
        (Verdict::Same, Some(ends)) => format!(
            "`{candidate}` and `{baseline}` are the same for {subject}, within {}% (a cost of {}, {basis}).",
            comparison.threshold_pct,
            percent_range(ends)
        ),
        (Verdict::Unreplicated, _) => format!(
            "Unreplicated: {} {subject} {size}{against} in the one try, which may be noise ({basis}).",
            cause.replacen("Mitigations", "mitigations", 1)
        ),
        (_, ends) => format!(
            "Inconclusive: the cost of `{candidate}` over `{baseline}` to {subject} is {} ({}, {basis}).",
            percent(cost),
            ends.map_or("no interval".to_owned(), percent_range)
        ),
    }
}

/// The geometric mean, where there is one candidate to give it for.
fn overall(summaries: &[Summary], lead: &Row) -> Option<String> {
    let Summary { baseline, candidate, benchmarks, .. } = summaries.first()?;
    if summaries.iter().any(|other| (&other.baseline, &other.candidate) != (baseline, candidate)) {
        return None;
    }
    let means = || summaries.iter().filter_map(|summary| summary.geomean_cost_pct);
    let range = [means().reduce(f64::min)?, means().reduce(f64::max)?];
    let (cause, against) = cause(baseline, candidate);
    Some(match summaries.len() {
        1 if !lead.moved() => format!(
            "`{candidate}` is not shown to differ from `{baseline}` in {benchmarks} benchmarks ({}geometric mean {})",
            basis(lead),
            percent(range[0])
        ),
        1 if range[0] >= 0.0 => format!(
            "{cause} {benchmarks} benchmarks {}{against} on average ({}geometric mean)",
            effect(range[0], lead),
            basis(lead)
        ),
        1 => format!(
            "{cause} {benchmarks} benchmarks take {} less time{against} on average ({}geometric mean)",
            roughly(-range[0]),
            basis(lead)
        ),
        systems => format!(
            "Over `{baseline}`, `{candidate}` costs from {} across {systems} systems ({}geometric means)",
            percent_range(range),
            basis(lead)
        ),
    })
}

fn extreme(row: &Row, comparison: &Comparison) -> Option<String> {
    let summaries = &comparison.summary;
    let what = match row.verdict {
        Verdict::Same => return None,
        Verdict::Slower => "The largest cost",
        Verdict::Faster => "The largest gain",
        Verdict::Inconclusive | Verdict::Unreplicated => "The largest difference, not established,",
    };
    let mut place = subject(row, comparison);
    let has_other_systems = summaries.iter().any(|summary| summary.system != row.system);
    if has_other_systems && let Some(system) = &row.system {
        place += &format!(" on {system}");
    }
    if summaries.iter().any(|summary| summary.candidate != row.candidate.condition) {
        place += &format!(", from {} to {}", row.baseline.condition, row.candidate.condition);
    }
    Some(format!("{what} is in {place}: {}.", cost(row)))
}

fn subject(row: &Row, comparison: &Comparison) -> String {
    match &comparison.command {
        Some(line) if row.benchmark == COMMAND => text::subject(&format!("`{line}`")),
        _ if row.is_latency_result => format!("the {} of {}", row.metric, text::subject(&row.benchmark)),
        _ => text::subject(&row.benchmark),
    }
}

fn cost(row: &Row) -> String {
    let interval = row
        .cost_ci_pct
        .map_or_else(|| "no interval".to_owned(), |ends| format!("95% interval {}", percent_range(ends)));
    format!("{} ({}{interval})", row.cost_pct.map_or_else(|| "an unknown amount".to_owned(), percent), basis(row))
}

/// A sentence gets quoted without its table, so it carries any basis that is not `measured`.
fn basis(row: &Row) -> String {
    if row.basis == Basis::Measured { String::new() } else { format!("{}; ", row.basis.word()) }
}
