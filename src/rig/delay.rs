//! Calibrates `syscall_delay`: how many divisions in a seccomp filter add the time asked for.
//!
//! A machine's speed wanders, so filters of all sizes are timed in turns, and every delay of an experiment is read off
//! that one curve. Two delays that were calibrated apart could differ by far more or less than was asked.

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
/// The time is a floor plus a slope, but for the first few divisions, which overlap with other work.
const TIMED_DIVISIONS: [u32; 6] = [0, 16, 48, 160, 500, 2000];
const ROUNDS: usize = 31;
const SAMPLE_TIME: Duration = Duration::from_micros(400);

#[derive(Clone, Copy, Debug)]
pub struct Delay {
    pub divisions: u32,
    /// What the filter added to a call when it was calibrated.
    pub nanoseconds: f64,
}

pub fn parse(text: &str) -> Result<Duration> {
    match humantime::parse_duration(text) {
        Ok(delay) if !delay.is_zero() && delay <= LONGEST => Ok(delay),
        _ => bail!("`syscall_delay={text}` needs a time with its unit, up to {LONGEST:?}: try syscall_delay=300ns"),
    }
}

/// What filters of several sizes add to a call, from the empty one up.
pub struct Calibration(Vec<Delay>);

impl Calibration {
    pub fn measure() -> Result<Self> {
        let plain = pinned(None)?;
        let filtered: Vec<Launcher> = TIMED_DIVISIONS.into_iter().map(Some).map(pinned).collect::<Result<_>>()?;
        let mut added = TIMED_DIVISIONS.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            let without = plain.within(time_a_call)?;
            for (thread, added) in filtered.iter().zip(&mut added) {
                added.push(thread.within(time_a_call)? - without);
            }
        }
        Self::from_times(added.map(|added| median(&added).unwrap_or_default()))
    }

    /// `added` has the nanoseconds for each of [`TIMED_DIVISIONS`].
    fn from_times(added: [f64; TIMED_DIVISIONS.len()]) -> Result<Self> {
        let mut points: Vec<Delay> = Vec::new();
        for (divisions, nanoseconds) in TIMED_DIVISIONS.into_iter().zip(added) {
            // Noise can make a larger filter seem no slower. Such a point would give the curve two answers.
            if points.last().is_none_or(|last| nanoseconds > last.nanoseconds) {
                points.push(Delay { divisions, nanoseconds });
            }
        }
        ensure!(
            points.len() > 1,
            "cannot calibrate syscall_delay: the machine is too noisy; try again when it is idle"
        );
        Ok(Self(points))
    }

    pub fn delay_of(&self, wanted: Duration) -> Result<Delay> {
        let (wanted, floor) = (wanted.as_nanos() as f64, self.0[0].nanoseconds);
        ensure!(
            wanted >= floor * 0.9,
            "the smallest syscall_delay on this machine is about {floor:.0}ns, the cost of an empty filter"
        );
        // Beyond the last point, the curve goes on as it ended.
        let above = self.0.partition_point(|point| point.nanoseconds < wanted).clamp(1, self.0.len() - 1);
        let (low, high) = (self.0[above - 1], self.0[above]);
        let slope = (high.nanoseconds - low.nanoseconds) / f64::from(high.divisions - low.divisions);
        let time_of = |divisions: u32| low.nanoseconds + slope * f64::from(divisions - low.divisions);
        let divisions = low.divisions.saturating_add(((wanted - low.nanoseconds) / slope).round().max(0.0) as u32);
        ensure!(
            divisions <= MOST_DIVISIONS,
            "the largest syscall_delay on this machine is about {:.0}ns",
            time_of(MOST_DIVISIONS)
        );
        Ok(Delay { divisions, nanoseconds: time_of(divisions) })
    }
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

    fn with_overlap(divisions: u32) -> f64 {
        100.0 + 2.0 * f64::from(divisions.saturating_sub(20))
    }

    fn delay_of(nanoseconds: u64, added: [f64; 6]) -> Result<Delay> {
        Calibration::from_times(added)?.delay_of(Duration::from_nanos(nanoseconds))
    }

    #[test]
    fn the_filter_adds_the_time_asked_for() {
        for wanted in [100, 150, 500, 9000] {
            let found = delay_of(wanted, TIMED_DIVISIONS.map(with_overlap)).unwrap();
            // Straight lines between the points cut the corner where the overlap ends, by a few nanoseconds.
            assert!((with_overlap(found.divisions) - wanted as f64).abs() < 5.0, "{wanted}: {found:?}");
        }
    }

    #[test]
    fn a_longer_delay_never_gets_a_smaller_filter_however_noisy_the_curve() {
        let noisy = [100.0, 130.0, 120.0, 380.0, 1060.0, 4060.0];
        let sizes = Vec::from_iter((95..5000).map(|wanted| delay_of(wanted, noisy).unwrap().divisions));
        assert!(sizes.is_sorted());
    }

    #[test]
    fn a_time_out_of_reach_names_the_limit() {
        let refusal = |wanted, added| delay_of(wanted, added).unwrap_err().to_string();
        assert!(refusal(20, TIMED_DIVISIONS.map(with_overlap)).contains("about 100ns"));
        assert!(refusal(20_000, TIMED_DIVISIONS.map(with_overlap)).contains("about 16060ns"));
        assert!(refusal(500, [100.0; 6]).contains("too noisy"));
        assert!(parse("300").is_err());
    }
}
