//! Finds from where in its code some work enters the kernel.
//!
//! Copying stacks slows the work, so it happens only after the bill has been counted, in two passes of its own. The first
//! samples the clock and traces nothing, to learn how much time each call takes. The second samples the calls, page faults
//! and context switches. In both, a `sampler` runs the sampling, reads each sample with `reports`, and hands it to the
//! `collector`. That unwinds the stack and asks `files` what the call's descriptor is open on. `sites` adds the samples up.
//! Without the right to trace, `ptrace` feeds the collector instead.

mod collector;
mod files;
mod reports;
mod sampler;
mod sites;
mod sockets;
mod strangers;
mod vectors;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub use self::collector::{Cause, Collector, STACK_BYTES, Sample};
use self::sampler::{Pass, Sampler};
use super::probes::{Probe, why_not_traced};
use super::watch::Target;
use crate::bench::{Bench, BenchContext};
use crate::counting::CountError;
use crate::model::benchmark::Benchmark;
use crate::model::callers::Callers;
use crate::model::counts::Counts;
use crate::model::warning::Warning;
use crate::profile::linux::processes::Processes;
use crate::profile::linux::unwind::Registers;
use crate::sys::launcher::Launcher;
use crate::sys::switches::Switches;
use crate::sys::tree;

/// With this many samples, a share is known to within two points or better.
const ENOUGH_SAMPLES: usize = 4000;
/// Work that enters the kernel seldom is not run again and again for the sake of more samples.
const LONGEST_PASS: Duration = Duration::from_secs(2);
const MOST_RUNS: usize = 200;
/// This much of a watch is kept for the kernel to take its tracepoints down again, and for looking up names.
const TIME_TO_STOP: Duration = Duration::from_millis(500);

pub type Found = (Callers, Vec<Warning>);

/// Fails on an architecture whose stacks cannot be unwound.
pub fn check_architecture() -> Result<()> {
    ensure!(Registers::ARE_KNOWN, "--callers unwinds stacks only on x86-64 and 64-bit Arm: leave it out here");
    Ok(())
}

/// Fails at once if running processes cannot be sampled, so that no time is spent on watching them.
pub fn check_rights() -> Result<()> {
    check_architecture()?;
    let opened = Probe::all().and_then(|_| Sampler::open(Pass::Time));
    opened.map(drop).map_err(refusal)
}

fn refusal(error: std::io::Error) -> anyhow::Error {
    CountError::Refused(format!("--callers cannot sample stacks: {}", why_not_traced(&error))).into()
}

/// Samples running processes for about `budget`. `counts` is what they did just before.
pub fn of_running(target: &Target, counts: &Counts, budget: Duration) -> Result<Found> {
    let mut collector = Collector::new(Processes::default(), Launcher::new(&Switches::default())?);
    let time = budget.saturating_sub(TIME_TO_STOP).max(budget / 2);
    let time_for_entries = time.mul_f64(0.6);
    for (pass, length) in [(Pass::Time, time - time_for_entries), (Pass::Entries(counts), time_for_entries)] {
        let mut sampler = Sampler::open(pass).map_err(refusal)?;
        sampler.during(&mut collector, || target.processes(), || std::thread::sleep(length))?;
        sampler.finish(&mut collector)?;
        ensure!(
            !target.processes().is_empty(),
            "the work ended while its stacks were sampled: shorten --max-time, or give its command after --"
        );
    }
    let (callers, warnings) = collector.finish(1.0);
    Ok((Callers { seconds_watched: Some(time_for_entries.as_secs_f64()), ..callers }, warnings))
}

/// How to start the work whose stacks are sampled. A JVM is told to give each method a frame, and to leave its names.
pub fn context_for(benchmark: &Benchmark, context: &BenchContext) -> BenchContext {
    const VARIABLE: &str = "JAVA_TOOL_OPTIONS";
    let mut options = "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer -XX:-Inline".to_owned();
    // A server is asked for its names while it still runs.
    if !matches!(benchmark, Benchmark::Workload(case) if case.server.is_some()) {
        options += " -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
    }
    let mut context = context.clone();
    let users_own = std::env::var(VARIABLE).unwrap_or_default();
    context.measured.env.push((VARIABLE.to_owned(), format!("{options} {users_own}")));
    context
}

/// Work that spectax starts, and what is known of it from the runs that were timed and counted.
pub struct Started<'a> {
    pub bench: Box<dyn Bench>,
    pub context: &'a BenchContext,
    pub cpus: &'a [usize],
    pub counts: &'a Counts,
    /// The units of work that `counts` is for.
    pub work: f64,
}

/// Runs the work twice at least, and more often if that gives too few samples and `budget` allows.
pub fn of_started(mut started: Started, prepare: impl Fn() -> Result<()>, budget: Duration) -> Result<Found> {
    let launcher = started.context.measured.within(|| rustix::thread::gettid().as_raw_pid() as u32)?;
    let new_collector = || Collector::new(Processes::started_by(launcher), started.context.outside.clone());
    // The warm-up is followed only to remove the maps that its JVMs leave.
    let mut warming = new_collector();
    Sampler::open(Pass::Time).map_err(refusal)?.during(&mut warming, Vec::new, || started.bench.warm())??;
    warming.remove_jvm_maps();

    let (mut collector, mut work_timed) = (new_collector(), 0.0);
    for pass in [Pass::Time, Pass::Entries(started.counts)] {
        let (mut sampler, began, before) = (Sampler::open(pass).map_err(refusal)?, Instant::now(), collector.samples());
        for _ in 0..MOST_RUNS {
            prepare()?;
            let work = run_once(&mut started, &mut sampler, &mut collector).context("the run for stacks failed")?;
            if matches!(pass, Pass::Time) {
                work_timed += work;
            }
            if collector.samples() - before >= ENOUGH_SAMPLES || began.elapsed() >= LONGEST_PASS.min(budget / 2) {
                break;
            }
        }
        sampler.finish(&mut collector)?;
    }
    // Without inlining a JVM's own code is slower, which makes its calls a smaller share of the time than they really are.
    let usual_seconds = started.counts.usage.cpu_seconds() * work_timed / started.work;
    let slowdown = if collector.has_seen_jvm() { (collector.seconds_timed / usual_seconds).max(1.0) } else { 1.0 };
    Ok(collector.finish(if slowdown.is_finite() { slowdown } else { 1.0 }))
}

/// Finishes the stacks that ptrace has collected, and warns of what it cannot see. `remedy` says how to get the right to trace.
pub fn of_ptrace(mut collector: Collector, was_cut_short: bool, remedy: &str) -> Found {
    collector.name_stacks();
    collector.remove_jvm_maps();
    let (callers, mut warnings) = collector.finish(1.0);
    let message = format!(
        "ptrace sees only system calls, so page faults and context switches have no callers, and savings have no figure; {remedy}"
    );
    warnings.push(Warning::new("calls-only", message));
    if was_cut_short {
        let message = "ptrace was too slow to take stacks all through the run, so the callers are those of its beginning: \
                       raise --max-time";
        warnings.push(Warning::new("stacks-cut-short", message));
    }
    (callers, warnings)
}

/// Returns the units of work that were done.
fn run_once(started: &mut Started, sampler: &mut Sampler, collector: &mut Collector) -> Result<f64> {
    let bench = &mut started.bench;
    bench.start(started.cpus)?;
    bench.prepare()?;
    let servers = bench.processes();
    let reading =
        sampler.during(collector, || servers.iter().flat_map(|id| tree::living(*id)).collect(), || bench.run());
    collector.end_run();
    if collector.has_seen_jvm() {
        collector.name_stacks();
        collector.remove_jvm_maps();
    }
    let reading = reading??;
    bench.check()?;
    bench.stop()?;
    Ok(reading.work)
}
