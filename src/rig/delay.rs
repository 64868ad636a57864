//! Calibrates `syscall_delay`: how many divisions in a seccomp filter add the time asked for.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::model::benchmark::Pin;
use crate::stats::summary::median;
use crate::sys::affinity;
use crate::sys::launcher::Launcher;
use crate::sys::switches::Switches;

/// A task's filters hold 32,768 instructions once translated, and a division becomes three.
const MOST_DIVISIONS: u32 = 8000;
const LONGEST: Duration = Duration::from_micros(20);
const PAIRS: usize = 31;
const SAMPLE_TIME: Duration = Duration::from_micros(400);

#[derive(Clone, Copy, Debug)]
pub struct Delay {
    pub divisions: u32,
    /// What the filter was last seen to add to a call.
    pub nanoseconds: f64,
}

pub fn parse(text: &str) -> Result<Duration> {
    match humantime::parse_duration(text) {
        Ok(delay) if !delay.is_zero() && delay <= LONGEST => Ok(delay),
        _ => bail!("`syscall_delay={text}` needs a time with its unit, up to {LONGEST:?}: try syscall_delay=300ns"),
    }
}

pub fn calibrate(wanted: Duration) -> Result<Delay> {
    let plain = pinned(None)?;
    search(wanted.as_nanos() as f64, |divisions| {
        let filtered = pinned(Some(divisions))?;
        let extra = (0..PAIRS).map(|_| Ok(filtered.within(time_a_call)? - plain.within(time_a_call)?));
        Ok(median(&extra.collect::<Result<Vec<f64>>>()?).unwrap_or_default())
    })
}

/// One disturbed reading can put the time seemingly out of reach, so a refusal stands only if it is repeated.
fn search(wanted: f64, mut added_by: impl FnMut(u32) -> Result<f64>) -> Result<Delay> {
    const RETRIES: usize = 2;
    for _ in 0..RETRIES {
        if let Ok(delay) = search_once(wanted, &mut added_by) {
            return Ok(delay);
        }
    }
    search_once(wanted, added_by)
}

/// The cost is a floor plus a slope, but for a few divisions that overlap with other work.
fn search_once(wanted: f64, mut added_by: impl FnMut(u32) -> Result<f64>) -> Result<Delay> {
    const TRIAL_DIVISIONS: u32 = 400;
    const CLOSE_ENOUGH: f64 = 0.015;
    const ATTEMPTS: usize = 6;
    let floor = added_by(0)?;
    ensure!(
        wanted >= floor * 0.9,
        "the smallest syscall_delay on this machine is about {floor:.0}ns, the cost of an empty filter"
    );
    let mut best = Delay { divisions: TRIAL_DIVISIONS, nanoseconds: added_by(TRIAL_DIVISIONS)? };
    let slope = (best.nanoseconds - floor) / f64::from(TRIAL_DIVISIONS);
    ensure!(slope > 0.0, "cannot calibrate syscall_delay: the machine is too noisy; try again when it is idle");
    let mut last = best;
    for _ in 0..ATTEMPTS {
        let divisions = (f64::from(last.divisions) + (wanted - last.nanoseconds) / slope).round().max(0.0) as u32;
        ensure!(
            divisions <= MOST_DIVISIONS,
            "the largest syscall_delay on this machine is about {:.0}ns",
            floor + slope * f64::from(MOST_DIVISIONS)
        );
        last = Delay { divisions, nanoseconds: added_by(divisions)? };
        if (last.nanoseconds - wanted).abs() < (best.nanoseconds - wanted).abs() {
            best = last;
        }
        if (best.nanoseconds / wanted - 1.0).abs() < CLOSE_ENOUGH {
            break;
        }
    }
    Ok(best)
}

fn pinned(delay_divisions: Option<u32>) -> Result<Launcher> {
    let cpus = affinity::resolve(&Pin::OneCpu, &affinity::usual())?;
    let thread = Launcher::new(&Switches { delay_divisions, ..Switches::default() })?;
    thread.within(move || affinity::confine(&cpus))??;
    Ok(thread)
}

/// Goes through libc, as programs do: an inline `syscall` hides part of the filter's time.
fn time_a_call() -> f64 {
    const BATCH: u32 = 64;
    let started = Instant::now();
    let mut calls = 0;
    while started.elapsed() < SAMPLE_TIME {
        for _ in 0..BATCH {
            black_box(std::process::id());
        }
        calls += BATCH;
    }
    started.elapsed().as_nanos() as f64 / f64::from(calls.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_overlap(divisions: u32) -> Result<f64> {
        Ok(100.0 + 2.5 * f64::from(divisions.saturating_sub(20)))
    }

    #[test]
    fn the_search_lands_on_the_time_asked_for() {
        for wanted in [150.0, 500.0, 9000.0] {
            let found = search(wanted, with_overlap).unwrap();
            assert!((with_overlap(found.divisions).unwrap() / wanted - 1.0).abs() < 0.02, "{wanted}: {found:?}");
        }
    }

    #[test]
    fn one_disturbed_reading_is_no_reason_to_refuse() {
        let mut disturbance = Some(5000.0);
        let found = search(1000.0, |divisions| Ok(with_overlap(divisions)? + disturbance.take().unwrap_or_default()));
        assert!((found.unwrap().nanoseconds - 1000.0).abs() < 20.0);
    }

    #[test]
    fn a_time_out_of_reach_names_the_limit() {
        assert!(search(20.0, with_overlap).unwrap_err().to_string().contains("about 100ns"));
        assert!(search(50_000.0, with_overlap).unwrap_err().to_string().contains("largest"));
        assert!(parse("300").is_err());
    }
}
