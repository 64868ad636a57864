//! What `--fail-above` found.

use super::number::percent;
use super::text::count;
use crate::analysis::comparison::{Gap, Row, some_of};
use crate::analysis::gate::Gate;
use crate::bill::gate::{BillGate, Excess, Unknown};
use crate::model::gate::GateVerdict;

/// A gate's verdict, in words.
pub struct Ruling {
    pub verdict: GateVerdict,
    pub line: String,
    /// Each reason why the gate did not pass.
    pub objections: Vec<String>,
}

/// For measured costs.
pub fn of_costs(gate: &Gate, limit_pct: f64) -> Ruling {
    let steps = gate.newest.iter().map(|step| [step.baseline.as_str(), step.candidate.as_str()]);
    let line = verdict(gate, limit_pct) + &newest_step(steps);
    Ruling { verdict: gate.verdict(), line, objections: objections(gate, limit_pct) }
}

/// For a limit on the size of bills, of which there is one for each of some `machines`.
pub fn of_sizes(gate: &BillGate, machines: usize, limit_pct: f64) -> Ruling {
    let bill = |name: &str| if machines > 1 { format!("the bill on {name}") } else { "the bill".to_owned() };
    let (any, none) = if machines > 1 { ("a bill", "no bill is") } else { ("the bill", "the bill is not") };
    let line = match gate.verdict() {
        GateVerdict::Failed => format!("The gate failed: {any} is above {limit_pct}% (modelled)."),
        GateVerdict::CouldNotJudge => format!("The gate could not judge whether {any} is above {limit_pct}%."),
        GateVerdict::Passed if gate.is_unsure => {
            format!("The gate passed: {none} above {limit_pct}%, though the model's range leaves room for it.")
        }
        GateVerdict::Passed => format!("The gate passed: {none} above {limit_pct}% (modelled)."),
    };
    let excess =
        |excess: &Excess| format!("{} is {}%, which is more than {limit_pct}%", bill(&excess.name), size(excess));
    let unjudged = gate.unjudged.iter().map(|(name, why)| cannot_judge(&bill(name), why));
    Ruling { verdict: gate.verdict(), line, objections: gate.exceeded.iter().map(excess).chain(unjudged).collect() }
}

/// For a limit on how far bills rose. `newest` names the two that were judged, if they end a series.
pub fn of_rises(gate: &BillGate, newest: Option<[&str; 2]>, limit_points: f64) -> Ruling {
    let limit = format!("more than {limit_points} point{}", if limit_points == 1.0 { "" } else { "s" });
    let line = match gate.verdict() {
        GateVerdict::Failed => format!("The gate failed: the bill rose by {limit} (modelled)."),
        GateVerdict::CouldNotJudge => format!("The gate could not judge whether the bill rose by {limit}."),
        GateVerdict::Passed => format!("The gate passed: the bill did not rise by {limit} (modelled)."),
    };
    let excess = |excess: &Excess| format!("the bill of {} rose by {} points", excess.name, size(excess));
    let unjudged = gate.unjudged.iter().map(|(name, why)| cannot_judge(&format!("the bill of {name}"), why));
    let objections = gate.exceeded.iter().map(excess).chain(unjudged).collect();
    Ruling { verdict: gate.verdict(), line: line + &newest_step(newest), objections }
}

fn size(excess: &Excess) -> String {
    format!("{}{:.2}", if excess.is_floor { "at least " } else { "" }, excess.size)
}

fn cannot_judge(bill: &str, why: &Unknown) -> String {
    let cause = match why {
        Unknown::NoEstimate => "there is no estimate: see the warnings".to_owned(),
        Unknown::Floor => "it is only a floor, since not all of the work was counted: see the warnings, and record it \
                           again as root"
            .to_owned(),
        Unknown::FlawsMissing => "the machine's list of flaws is incomplete: give --machine all of it".to_owned(),
        Unknown::MitigationNotKnown => {
            "the machine runs a mitigation that spectax has no price for: upgrade spectax, or measure it with `ab`"
                .to_owned()
        }
        Unknown::Diluted => {
            "the machine was busy, and waiting for a CPU makes a bill look smaller: run it when it is quiet".to_owned()
        }
        Unknown::WithinScatter => {
            "two watches of one service can differ by that much: bill a fixed piece of work, given after --".to_owned()
        }
        Unknown::OtherMachine => {
            "it is for another CPU than the baseline's bill: give `estimate` the same --machine for both".to_owned()
        }
        Unknown::Doubts(doubts) => doubts.join(", and "),
    };
    format!("{bill} cannot be judged, because {cause}")
}

/// A sentence to follow the verdict, after a space. It is empty unless a series was compared.
fn newest_step<'a>(steps: impl IntoIterator<Item = [&'a str; 2]>) -> String {
    let named = steps.into_iter().map(|[baseline, candidate]| format!("from {baseline} to {candidate}"));
    let steps = Vec::from_iter(indexmap::IndexSet::<String>::from_iter(named));
    if steps.is_empty() { String::new() } else { format!(" It judged only the newest step, {}.", some_of(&steps)) }
}

fn objections(gate: &Gate, limit_pct: f64) -> Vec<String> {
    let mut lines = Vec::new();
    let list = |rows: &[&Row]| {
        let named = |row: &&Row| {
            let place = place(row.system.as_deref());
            let cost = row.cost_pct.map_or_else(|| "no ratio".to_owned(), percent);
            format!("{} under {}{place} ({cost})", row.title(), row.candidate.condition)
        };
        some_of(&rows.iter().map(named).collect::<Vec<_>>())
    };
    if !gate.exceeded.is_empty() {
        lines.push(format!("slower by more than {limit_pct}%: {}", list(&gate.exceeded)));
    }
    if !gate.unjudged.is_empty() {
        lines.push(format!(
            "above {limit_pct}%, but too uncertain to judge: {}; take more replicates",
            list(&gate.unjudged)
        ));
    }
    if !gate.masked.is_empty() {
        lines.push(format!(
            "below {limit_pct}% only because of its most extreme replicates: {}; measure again",
            list(&gate.masked)
        ));
    }
    if !gate.above_at_times.is_empty() {
        lines.push(format!(
            "below {limit_pct}% on average, but above it for a part of the run: {}; measure for longer",
            list(&gate.above_at_times)
        ));
    }
    if !gate.gaps.is_empty() {
        let gaps: Vec<String> = gate.gaps.iter().map(gap).collect();
        lines.push(format!(
            "there is no cost to judge for {}: measure what is missing, or take it out of the files",
            some_of(&gaps)
        ));
    }
    if gate.has_failures {
        lines.push(
            "the results hold failures, so there are costs that cannot be judged: mend them and measure again".into(),
        );
    }
    if !gate.doubts.is_empty() {
        lines.push(format!("the costs cannot be judged, because {}", gate.doubts.join(", and ")));
    }
    lines
}

fn verdict(gate: &Gate, limit_pct: f64) -> String {
    match gate.verdict() {
        GateVerdict::Failed => format!("The gate failed: {} above {limit_pct}%.", count(gate.exceeded.len(), "cost")),
        GateVerdict::CouldNotJudge => format!("The gate could not judge whether a cost is above {limit_pct}%."),
        GateVerdict::Passed if gate.unsure == 0 => format!("The gate passed: every cost is below {limit_pct}%."),
        GateVerdict::Passed => {
            format!(
                "The gate passed: no cost is above {limit_pct}%, though the noise leaves room for it in {}.",
                count(gate.unsure, "row")
            )
        }
    }
}

fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Benchmark { system, benchmark, candidate } => {
            format!("{benchmark} under {candidate}{}", place(system.as_deref()))
        }
        Gap::System(name) => name.as_deref().unwrap_or("a file that names no system").to_owned(),
    }
}

fn place(system: Option<&str>) -> String {
    system.map(|system| format!(" on {system}")).unwrap_or_default()
}
