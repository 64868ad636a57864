//! What stands beside a bill: what slows user code, what a hypervisor adds, and how well such bills have held.

use super::document::Document;
use super::number::roughly;
use crate::bill::{Beside, Slows, Source, UserCodeCost};

/// For a headline: the costs that the work is known to pay on top of its bill.
pub fn certain_costs(beside: &Beside) -> String {
    let certain = beside.user_code.iter().filter(|cost| cost.slows.is_certain());
    certain.map(|cost| format!(" On top of that, {}.", slowing(cost))).collect()
}

/// All that [`certain_costs`] does not say.
pub fn document(beside: &Beside) -> Document {
    let possible = beside.user_code.iter().filter(|cost| !cost.slows.is_certain());
    let mut lines: Vec<String> = possible.map(not_in_the_cost).collect();
    if beside.host_cost_unseen {
        lines.push(
            "Not in the cost: this is a virtual machine, and what its host's mitigations add cannot be seen.".into(),
        );
    }
    if !beside.track_record.is_empty() {
        lines.push(beside.track_record.clone());
    }
    let mut document = Document::default();
    document.bullets(lines);
    document
}

fn not_in_the_cost(cost: &UserCodeCost) -> String {
    // The range runs from nothing to twice the time, which would tell the reader nothing.
    if cost.slows == Slows::GatherInstructions {
        return format!(
            "Not in the cost, and unknown: what {} takes. It slows only code that uses AVX's gather instructions, which \
             counting cannot see. Other code loses nothing. To find out, measure `gather_data_sampling=off` with \
             `spectax ab --on reboot`.",
            cost.title
        );
    }
    format!("Not in the cost: {}.", slowing(cost))
}

fn slowing(cost: &UserCodeCost) -> String {
    let what = match cost.slows {
        Slows::EveryProcess => "all user code",
        Slows::ThisProcess => "this work's own code",
        Slows::SeccompProcesses => "user code under seccomp, as in containers,",
        Slows::GatherInstructions => "code that uses AVX's gather instructions",
    };
    let basis = match cost.price {
        Source::Timed => "measured on this command",
        Source::LookedUp => "looked up, for other programs",
        Source::Assumed => "assumed",
    };
    let [low, high] = cost.cost_range_pct.map(roughly);
    format!("{} slows {what} by {low} to {high} ({basis})", cost.title)
}
