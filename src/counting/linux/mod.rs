//! Counting on Linux: by tracepoints where allowed, else by ptrace, else from /proc.

mod names;
mod ptrace;
mod running;
mod started;
mod tracepoints;
mod usage;

use std::time::Duration;

use rustix::time::{ClockId, clock_getres};

use super::{Failure, Job, Subject};
use crate::model::counts::Counts;
use crate::sys::guardian::GRACE;
use crate::sys::tree;

pub fn carry_out(job: &Job) -> Result<Counts, Failure> {
    tree::rename(c"sptx-counter");
    tree::adopt_orphans();
    // Ctrl-C must not end this process before the guardian has found its descendants.
    let _ = rustix::process::setsid();
    let counts = match &job.subject {
        Subject::Benchmark { benchmark, timed_runs } => {
            started::count(benchmark, *timed_runs, &job.scratch, job.budget)
                .map_err(|error| error.downcast().unwrap_or_else(|error| Failure::Failed(format!("{error:#}"))))
        }
        Subject::Running(group) => {
            running::count(group, job.budget).map_err(|error| Failure::Refused(format!("{error:#}")))
        }
    };
    tree::end_descendants(std::process::id(), GRACE);
    // The coarse clock moves once a tick.
    let tick = Duration::try_from(clock_getres(ClockId::MonotonicCoarse)).unwrap_or_default();
    Ok(Counts { ticks_per_second: 1.0 / tick.as_secs_f64().max(1e-3), ..counts? })
}
