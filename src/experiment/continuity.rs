//! Whether new samples may be pooled with the earlier ones: the machine and the programs must be the same.

use super::inputs;
use super::journal::{Event, JournalEntry};
use super::plan::Plan;
use super::planner::BASELINE;
use super::state::{self, ExperimentState};
use crate::model::condition::{Condition, key_of};
use crate::model::host::{Host, Tuning};
use crate::model::mitigation::switch::KERNEL_KEY;
use crate::model::warning::{RESUMED_OTHERWISE, Warning};
use crate::stats::summary::median;

/// The command line holds the boot's number, and this status line changes whenever a virtual machine starts.
const UNSTEADY: [&str; 2] = ["command line", "itlb_multihit"];
const MICROCODE: &str = "microcode";
/// A machine's own speed does not wander by this factor, so the job is doing other work.
const OTHER_WORK_FACTOR: f64 = 2.0;
/// With fewer replicates, one stall could move their median that far.
const LEAST_REPLICATES_TO_JUDGE: usize = 3;

/// A cloud guest can come back on other hardware. Says why a boot into the condition at `place`, which came up as `now`, cannot be pooled with the earlier ones.
pub fn why_broken(plan: &Plan, state: &ExperimentState, place: usize, now: &Host) -> Option<String> {
    let condition = &plan.conditions[place];
    let mut earlier =
        plan.conditions.iter().zip(&state.conditions).filter_map(|(other, state)| Some((other, state.state.as_ref()?)));
    // Of the boot in which the user asked, only the CPU counts: its services may have changed the rest.
    let change = other_cpu(&plan.host, now).or_else(|| {
        earlier.find_map(|(other, then)| {
            let is_comparable = |fact: &str| {
                other.words == condition.words
                    || (fact == MICROCODE && !picks_microcode(other) && !picks_microcode(condition))
            };
            other_fact(then, now, is_comparable)
        })
    });
    let change = change.or_else(|| changed_input(state))?;
    Some(format!(
        "the machine changed between boots ({change}), so this boot was not measured: run the experiment again, on \
         a machine that keeps its hardware and is not being updated"
    ))
}

/// What has changed since an experiment that does not reboot was interrupted. `now` is this machine.
pub fn change_since(plan: &Plan, state: &ExperimentState, now: &Host) -> Option<String> {
    if !state.benchmarks.iter().any(|benchmark| benchmark.has_samples()) {
        return None;
    }
    let names = plan.host.hostname.as_ref().zip(now.hostname.as_ref()).filter(|(then, now)| then != now);
    let [then_facts, now_facts] = [&plan.host, now].map(Host::facts);
    let differs = |(fact, old): (&String, &String)| {
        let new = now_facts.get(fact).filter(|new| *new != old && fact != "itlb_multihit")?;
        Some(format!("{fact} was `{old}` and is now `{new}`"))
    };
    let host = names.map(|(then, now)| format!("the host was `{then}` and is now `{now}`"));
    let kernel = || then_facts.get_key_value("kernel").and_then(differs);
    host.or_else(kernel).or_else(|| then_facts.iter().find_map(differs)).or_else(|| changed_input(state))
}

/// A job can depend on things that are not recorded, such as a variable that was set or a file that was open when the
/// experiment began. If one of them was different on resuming, only the job's speed shows it.
pub fn changes_of_speed(plan: &Plan, entries: &[JournalEntry]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (place, benchmark) in plan.benchmarks.iter().enumerate() {
        let sittings = entries.split(|entry| entry.event == Event::Resumed);
        let figures: Vec<f64> = sittings.filter_map(|sitting| typical_figure(sitting, place)).collect();
        let factors = figures.windows(2).map(|pair| f64::max(pair[0] / pair[1], pair[1] / pair[0]));
        let factor = factors.fold(1.0, f64::max);
        if factor > OTHER_WORK_FACTOR {
            let message = format!(
                "the speed of {} changed by a factor of {factor:.1} when it was resumed, so its replicates may be of \
                 two different jobs: run it again, or next time resume it with the same environment and open files",
                benchmark.name()
            );
            warnings.push(Warning::new(RESUMED_OTHERWISE, message));
        }
    }
    warnings
}

/// The median of the baseline's main metric, if these entries hold enough of it.
fn typical_figure(entries: &[JournalEntry], place: usize) -> Option<f64> {
    let figure = |entry: &JournalEntry| match &entry.event {
        Event::Measured { benchmark, readings, .. } if *benchmark == place => state::main_mean(readings, BASELINE),
        _ => None,
    };
    let figures: Vec<f64> = entries.iter().filter_map(figure).collect();
    median(&figures).filter(|_| figures.len() >= LEAST_REPLICATES_TO_JUDGE)
}

pub fn changed_input(state: &ExperimentState) -> Option<String> {
    state.benchmarks.iter().find_map(|benchmark| inputs::change(&benchmark.inputs))
}

fn other_cpu(then: &Host, now: &Host) -> Option<String> {
    let (old, new) = (then.cpu.model.as_ref()?, now.cpu.model.as_ref()?);
    // The model lists each kind of core that is online, and `maxcpus=` can leave a kind out.
    let is_within = |part: &str, whole: &str| part.split(" + ").all(|core| whole.split(" + ").any(|own| own == core));
    (!is_within(old, new) && !is_within(new, old)).then(|| format!("the CPU was `{old}` and is now `{new}`"))
}

/// A fact that only one boot reports, such as the switch of a module that loads late, is no change.
fn other_fact(then: &Host, now: &Host, is_comparable: impl Fn(&str) -> bool) -> Option<String> {
    let [then, now] = [then, now].map(|host| Host { tuning: Tuning::default(), ..host.clone() }.facts());
    let mut facts = then.iter().filter(|(fact, _)| is_comparable(fact) && !UNSTEADY.contains(&fact.as_str()));
    facts.find_map(|(fact, old)| {
        now.get(fact).filter(|new| *new != old).map(|new| format!("{fact} was `{old}` and is now `{new}`"))
    })
}

/// Another kernel comes with its own initramfs, which carries the microcode.
fn picks_microcode(condition: &Condition) -> bool {
    let mut keys = condition.words.iter().map(|word| key_of(word));
    keys.any(|key| [KERNEL_KEY, "dis_ucode_ldr"].contains(&key) || key.starts_with(MICROCODE))
}
