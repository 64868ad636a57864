//! What a CPU quota leaves unknown about a job that also waits. Pure.
//!
//! The time for which a run was throttled is taken out of its figure. That is right for work. But a sleep or a deadline
//! goes on during the throttling, so a job that waits may not have been delayed at all. Its true time lies somewhere
//! between the two, and the interval must reach both.

use crate::bench::Behaviour;
use crate::model::warning::Warning;

/// A job that waits for less of its time than this is taken to be delayed by all of its throttling.
const LEAST_WAITING: f64 = 0.03;

/// The seconds of all of one side's runs together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub counted: f64,
    pub throttled: f64,
}

pub fn may_hide_a_wait(side: &Behaviour) -> bool {
    side.sleep_share + side.peer_share + side.disk_share > LEAST_WAITING
}

/// How far the logarithm of the cost would move if the throttling had delayed nothing.
pub fn leeway(baseline: Times, candidate: Times) -> f64 {
    let lengthening = |side: Times| (side.throttled / side.counted).ln_1p();
    (lengthening(candidate) - lengthening(baseline)).abs()
}

/// `title` names the benchmark.
pub fn warning(title: &str) -> Warning {
    let message = format!(
        "a CPU quota held {title} back, and it also waits, so how much that delayed it is unknown and its interval is \
         widened: raise the limit"
    );
    Warning::new("throttled-while-waiting", message)
}
