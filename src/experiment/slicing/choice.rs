//! Whether the sides of a benchmark begin in slices or in whole turns, judging by its warm-ups. Pure.

use std::time::Duration;

use super::Turns;
use crate::bench::Behaviour;
use crate::experiment::plan::Plan;
use crate::model::benchmark::{Benchmark, Slicing};
use crate::model::design::Design;
use crate::rig::{RigInfo, RigKind};

/// Shorter slices cool the caches more, and longer ones let the machine's speed wander between them.
const LENGTH: Duration = Duration::from_millis(10);
/// A server and its load depend on two CPUs and on how fast each wakes the other, which wanders faster.
const LENGTH_FOR_SERVERS: Duration = Duration::from_millis(4);
/// Each thread wakes to be stopped, and again to go on.
const LENGTH_PER_THREAD: Duration = Duration::from_micros(200);
const LONGEST: Duration = Duration::from_millis(100);
/// Whole runs that are shorter than this already meet the same machine.
const LEAST_SECONDS: f64 = 0.05;
/// Below this, whole turns lose too little to be worth a warning.
const NOTABLE_SECONDS: f64 = 0.2;
/// Waiting goes on while a side is stopped, so up to half of it, with two sides, would go uncounted.
const MOST_WAITING: f64 = 0.03;
const MOST_MEMORY: f64 = 0.7;
/// The audit's leeway grows with the number of sides. With more than these, it takes away more than slices gain.
const MOST_SIDES: usize = 2;

/// Slices need sides that are alive at once, on this machine. In guests they were no more precise than whole turns.
pub fn are_possible(rig: &RigInfo, conditions: usize, design: &Design) -> bool {
    cfg!(target_os = "linux")
        && rig.kind == RigKind::SideBySide
        && !rig.boots
        && conditions > 1
        && *design != Design::Profile
}

/// What the user or the workload file asked for, unless this plan has no use for slices.
fn asked(plan: &Plan, benchmark: &Benchmark) -> Option<Slicing> {
    let is_possible = are_possible(&plan.rig_info, plan.conditions.len(), &plan.design);
    match benchmark {
        Benchmark::Command(_) if is_possible => plan.slice,
        Benchmark::Workload(case) if is_possible => plan.slice.or(case.measure.slice),
        _ => Some(Slicing::Off),
    }
}

/// Whether it would be sliced only if it is shown to be harmless.
pub fn needs_proof(plan: &Plan, benchmark: &Benchmark) -> bool {
    asked(plan, benchmark).is_none() && plan.conditions.len() <= MOST_SIDES
}

pub fn is_forced(plan: &Plan, benchmark: &Benchmark) -> bool {
    matches!(asked(plan, benchmark), Some(Slicing::Every(_)))
}

/// `sides` are as their warm-ups found them. Without warm-ups there are none.
pub fn choose(plan: &Plan, benchmark: &Benchmark, sides: &[&Behaviour]) -> Turns {
    let seconds = sides.iter().map(|side| side.seconds).fold(0.0, f64::max);
    let whole = |reason: String| Turns::Whole { reason: (seconds >= NOTABLE_SECONDS).then_some(reason) };
    let forced = match asked(plan, benchmark) {
        Some(Slicing::Off) => return Turns::Whole { reason: None },
        Some(Slicing::Every(length)) => Some(length),
        Some(Slicing::Auto) if sides.is_empty() => {
            return Turns::Whole { reason: Some("has no warm-up run to judge by".into()) };
        }
        _ if seconds < LEAST_SECONDS => return Turns::Whole { reason: None },
        _ => None,
    };
    // The user cannot overrule this one.
    if let Some(reason) = sides.iter().find_map(|side| side.needs_own_clock.clone()) {
        return if forced.is_some() { Turns::Whole { reason: Some(reason) } } else { whole(reason) };
    }
    match (forced, obstacle(benchmark, sides)) {
        (Some(length), despite) => Turns::Sliced { length, despite },
        (None, _) if plan.conditions.len() > MOST_SIDES => Turns::Whole { reason: None },
        (None, Some(reason)) => whole(reason),
        (None, None) if needs_proof(plan, benchmark) && !sides.iter().all(|side| side.is_read_only) => {
            whole(without_consent(benchmark, sides))
        }
        (None, None) => {
            let threads = sides.iter().map(|side| side.threads as u32).max().unwrap_or_default();
            let usual = if benchmark.has_server() { LENGTH_FOR_SERVERS } else { LENGTH };
            Turns::Sliced { length: usual.max(LENGTH_PER_THREAD * threads).min(LONGEST), despite: None }
        }
    }
}

/// What to go on with if a job that passed its trial has since written a file.
pub fn after_a_late_write() -> Turns {
    let reason = "began to write files after its first run had written none. Two copies may have been alive at that \
                  moment, so check what it wrote";
    Turns::Whole { reason: Some(reason.to_owned()) }
}

fn obstacle(benchmark: &Benchmark, sides: &[&Behaviour]) -> Option<String> {
    let most = |share: fn(&Behaviour) -> f64| sides.iter().map(|side| share(side)).fold(0.0, f64::max);
    // The first side to run may have had to fill the page cache.
    let disk = sides.iter().skip(1).map(|side| side.disk_share).fold(0.0, f64::max);
    let waits = [
        (most(|side| side.sleep_share), "sleeps"),
        (most(|side| side.peer_share), "waits for another process"),
        (disk, "waits for the disk"),
    ];
    if waits.iter().map(|(share, _)| share).sum::<f64>() > MOST_WAITING {
        let (share, wait) = waits.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(format!("{wait} for {:.0}% of its time, which would pass for free between slices", share * 100.0))
    } else if matches!(benchmark, Benchmark::Command(command) if command.prepare.is_some()) {
        Some("has a --prepare line, whose effect the copies would share".to_owned())
    } else if sides.iter().map(|side| side.memory_share).sum::<f64>() > MOST_MEMORY {
        Some("needs too much memory for a copy on every side".to_owned())
    } else if sides.iter().any(|side| side.is_set_id) {
        Some("runs a set-id program, which may not let itself be stopped".to_owned())
    } else {
        None
    }
}

fn without_consent(benchmark: &Benchmark, sides: &[&Behaviour]) -> String {
    let doubt = sides.iter().find_map(|side| side.side_effect.as_deref()).unwrap_or("was not shown to be harmless");
    let key = if matches!(benchmark, Benchmark::Workload(_)) { ", or slice = \"auto\" under [measure]," } else { "" };
    format!(
        "{doubt}, so two copies at once might clash; if they cannot, --slice auto{key} makes the interval several \
         times narrower in the same time"
    )
}
