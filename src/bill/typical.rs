//! What some kinds of work ask of the kernel, for an answer when the user names no program.

use super::Estimate;
use super::estimate::estimate;
use super::today::{self, Here};
use crate::model::counts::{Calls, Counts, Stretch, Usage};
use crate::model::host::Host;

/// In one second of CPU time on a Zen 5, less its mitigations: system calls, page faults, context switches, returns
/// and indirect calls, in thousands. `cargo bench -- typical` measures them, with the built-in workloads. Each is the
/// geometric mean of a Zen 5's figure and a Zen 3's, scaled by its slowness, because one machine's servers ran nearly
/// twice as fast as the other's even so.
/// The servers are fully loaded over loopback, and work from memory, which is near the worst case.
const KINDS: [(&str, [f64; 5]); 4] = [
    ("nginx serving a small file", [1190.0, 0.1, 0.8, 120_000.0, 5600.0]),
    ("PostgreSQL reading rows", [155.0, 15.0, 26.0, 22_000.0, 1100.0]),
    ("gcc compiling", [33.0, 38.0, 0.35, 8000.0, 77.0]),
    ("gzip compressing", [1.05, 0.3, 0.0, 140.0, 3.8]),
];

/// What each kind pays on `host`, from the one that asks most of the kernel. `here` is given if that is this machine.
pub fn estimates(host: &Host, here: Option<Here>) -> Vec<Estimate> {
    let pricing = today::pricing_of_typical_work(host, here);
    kinds().map(|(name, counts)| estimate(name, &counts, &pricing)).collect()
}

pub fn kinds() -> impl Iterator<Item = (&'static str, Counts)> {
    KINDS.into_iter().map(|(name, thousands)| {
        let [total, page_faults, context_switches, returns, indirect_calls] = thousands.map(|count| count * 1e3);
        let counts = Counts {
            stretch: Stretch::Watch,
            usage: Usage { elapsed_seconds: 1.0, user_seconds: 1.0, page_faults, context_switches, ..Usage::default() },
            calls: Calls { total, ..Calls::default() },
            ticks_per_second: 250.0,
            branches: Some([returns, indirect_calls]),
            ..Counts::default()
        };
        (name, counts)
    })
}
