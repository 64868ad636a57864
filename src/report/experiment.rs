//! An experiment itself, for people: what it will do, how it ended and what its switches protect.

use std::collections::BTreeSet;

use super::document::{Column, Document, Tone};
use super::number::duration;
use super::text::count;
use crate::experiment::plan::{Goal, Plan, TimeLimit};
use crate::model::condition::Condition;
use crate::model::mitigation::switch::{self, Target};
use crate::model::mitigation::{Arch, Effect};
use crate::model::results::{Failure, QuotaRecord, Run, Stop};

/// One line for the start of an experiment.
pub fn intention(plan: &Plan) -> String {
    let what = match &plan.benchmarks[..] {
        [only] => only.name().to_owned(),
        several => count(several.len(), "benchmark"),
    };
    format!("Measuring {what}, {}; time limit {}.", goal(plan), limit(plan))
}

/// Whoever agrees to a plan must see the parameters behind a name such as `advised`.
fn with_its_words(condition: &Condition) -> String {
    if condition.words.iter().all(|word| condition.name.contains(word)) {
        return condition.name.clone();
    }
    format!("{} ({})", condition.name, condition.words.join(" "))
}

pub fn plan(plan: &Plan) -> Document {
    let conditions = plan.conditions.iter().map(with_its_words).collect::<Vec<_>>().join("; ");
    let benchmarks = plan.benchmarks.iter().map(|benchmark| benchmark.name()).collect::<Vec<_>>().join(", ");
    let mut lines = vec![
        ("--on", plan.rig_info.name.clone()),
        ("conditions", conditions),
        ("benchmarks", benchmarks),
        ("replicates", goal(plan)),
    ];
    if plan.rig_info.boots {
        lines.push(("boots", boots(plan)));
        lines.push((
            "likely duration",
            format!("{}, more if a run of a benchmark takes over a second", duration(plan.likely_seconds())),
        ));
    }
    lines.extend([("time limit", limit(plan)), ("results", plan.output.display().to_string())]);
    let mut document = Document::default();
    document.heading("The plan");
    document.table(
        vec![Column::words(""), Column::words("")],
        lines.into_iter().map(|(name, value)| vec![Tone::Quiet.of(name), value.into()]).collect(),
    );
    document
}

fn boots(plan: &Plan) -> String {
    let boots = plan.most_boots();
    if plan.kernel_to_survey.is_some() {
        let each = plan.stopping.least.saturating_mul(2);
        format!("{boots}, and up to {each} more for each mitigation that differs, which the first boot will show")
    } else if plan.design.ladder().is_some() {
        format!("at most {boots}")
    } else {
        boots.to_string()
    }
}

fn goal(plan: &Plan) -> String {
    match plan.stopping.goal {
        Goal::Precision(half_width) => format!("to ±{}%", (half_width * 1e6).round() / 1e4),
        Goal::Replicates(boots) if plan.rig_info.boots => format!("{} a side", count(boots as usize, "boot")),
        Goal::Replicates(replicates) => count(replicates as usize, "replicate"),
    }
}

fn limit(plan: &Plan) -> String {
    match plan.stopping.limit {
        TimeLimit::Firm(seconds) => duration(seconds),
        TimeLimit::Stretching(seconds) if plan.rig_info.boots => {
            format!("{}, or longer if the boots need it", duration(seconds))
        }
        TimeLimit::Stretching(seconds) => {
            format!("{}, or longer to reach {}", duration(seconds), count(plan.stopping.least as usize, "replicate"))
        }
    }
}

/// Why and when the run stopped.
pub fn ending(run: &Run) -> Option<String> {
    let record = run.experiment.as_ref()?;
    let why = match record.stop {
        Stop::Precision => "Stopped on precision",
        Stop::Replicates => "Finished its replicates",
        Stop::TimeLimit => "Stopped at the time limit (--max-time allows more)",
        Stop::Interrupted => "Interrupted",
        Stop::Failed => "Stopped by a failure",
    };
    let boots = if record.boots > 0 { format!(" and {}", count(record.boots as usize, "boot")) } else { String::new() };
    let mut ending =
        format!("{why} after {}{boots}; --on {}, seed {}.", duration(record.seconds), record.rig, record.seed);
    let lengths = || record.slice_ms.values().copied();
    if let Some((shortest, longest)) = lengths().reduce(f64::min).zip(lengths().reduce(f64::max)) {
        let length =
            if shortest == longest { format!("{longest:.0}") } else { format!("{shortest:.0} to {longest:.0}") };
        ending += &format!(
            " Sides took turns in slices of {length} ms, audited against harsher slices and whole turns. For absolute \
             figures and latencies, or for a job that acts on how much time has passed, use --slice off."
        );
    }
    if let Some(QuotaRecord { cpus, throttled_seconds }) = record.cpu_quota {
        ending += &format!(" Jobs were sized for a CPU quota of {}.", (cpus * 100.0).round() / 100.0);
        if throttled_seconds > 0.0 {
            ending += &format!(" The {} for which it held them back are not counted.", duration(throttled_seconds));
        }
    }
    if record.extensions > 0 {
        ending += &format!(
            " The intervals are widened for {} at the results.",
            count(record.extensions as usize, "earlier look")
        );
    }
    Some(ending)
}

/// What each mitigation that the run switched protects against, because a cost means little without that.
pub fn protections(run: &Run) -> Vec<String> {
    let mut named = BTreeSet::new();
    let mut lines = Vec::new();
    for condition in &run.conditions {
        let Some(host) = condition.verified.as_ref() else { continue };
        for word in &condition.words {
            let protects = switch::meanings(word).into_iter().find_map(|meaning| match meaning.target {
                Target::Mitigation(row) if row.arch == Arch::of(host) => {
                    Some((meaning.effect, format!("the protection against {}", row.protects)))
                }
                _ if word == switch::ALL_OFF => Some((Effect::Off, "every protection that can be switched".to_owned())),
                _ => None,
            });
            let Some((effect, protects)) = protects.filter(|(_, protects)| named.insert(protects.clone())) else {
                continue;
            };
            let verb = match effect {
                Effect::Off => "turns off",
                Effect::On => "turns on",
                _ => "picks a mode of",
            };
            lines.push(format!("`{word}` {verb} {protects}."));
        }
    }
    lines
}

pub fn failure(failure: &Failure) -> String {
    match (&failure.benchmark, &failure.condition) {
        (Some(benchmark), Some(condition)) => format!("{benchmark} failed under `{condition}`: {}", failure.message),
        (Some(benchmark), None) => format!("{benchmark} failed: {}", failure.message),
        (None, Some(condition)) => format!("condition `{condition}`: {}", failure.message),
        (None, None) => failure.message.clone(),
    }
}
