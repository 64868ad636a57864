//! The measured process.
//!
//! For each line `LEAD_IN ROUNDS` on standard input it does `LEAD_IN` rounds untimed and `ROUNDS`
//! timed, and answers `NANOSECONDS PREEMPTIONS`. It ends with its input, or at the first
//! operation that fails. Files go in its working folder. `probe32.c` does the same.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result};

use super::operations::tasks;
use super::table;

pub fn serve(arguments: &[String]) -> Result<()> {
    let name = arguments.first().context("name a probe")?;
    if name == tasks::EXIT_AT_ONCE {
        return Ok(());
    }
    let probe = table::find(name).with_context(|| format!("there is no probe `{name}`"))?;
    let mut repeat = probe.code.prepare().context("cannot set the probe up")?;
    for request in io::stdin().lines() {
        let (lead_in, rounds) = two_numbers(&request?).context("unreadable request")?;
        repeat(lead_in)?;
        let earlier = tasks::preemptions()?;
        let started = Instant::now();
        repeat(rounds)?;
        let elapsed = started.elapsed();
        let answer = format!("{} {}\n", elapsed.as_nanos(), tasks::preemptions()? - earlier);
        io::stdout().write_all(answer.as_bytes())?;
    }
    Ok(())
}

/// Reads a request or an answer.
pub fn two_numbers(line: &str) -> Option<(u64, u64)> {
    let (first, second) = line.trim_end().split_once(' ')?;
    Some((first.parse().ok()?, second.parse().ok()?))
}
