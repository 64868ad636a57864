//! Runs a command or a workload: first untraced for its time, then again to count its calls, and last for its stacks.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::callers::{self, Collector, Started};
use super::descendants::{self, Descendants};
use super::probes::why_not_traced;
use super::ptrace;
use super::returns::ReturnCounter;
use super::tally::Tally;
use super::tracer::{TraceTarget, Tracer};
use super::usage::{self, Snapshot};
use crate::bench::{self, Bench, BenchContext, Reading, named_files};
use crate::counting::{CountError, CountRequest, Counted};
use crate::model::benchmark::{Benchmark, Pin, UserCommand};
use crate::model::counts::{Calls, Counts, Transfers, Usage};
use crate::model::results::Metric;
use crate::model::unit;
use crate::model::warning::{self, FLOOR, SET_ID, Warning};
use crate::profile::linux::processes::Processes;
use crate::stats::summary::median;
use crate::sys::launcher::Launcher;
use crate::sys::switches::Switches;
use crate::sys::{affinity, file, tree};

/// The kernel's share is sampled at timer ticks, so it takes this long to settle.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);
const MOST_RUNS: usize = 200;

pub fn count(request: &CountRequest) -> Result<Counted> {
    let CountRequest { ref benchmark, timed_runs, budget, ref scratch, callers: wants_callers } = *request;
    if wants_callers {
        callers::check_architecture().map_err(|error| CountError::Refused(error.to_string()))?;
    }
    let context = BenchContext {
        measured: Launcher::new(&Switches::default())?,
        outside: Launcher::new(&Switches::default())?,
        cpus: affinity::usual(),
        scratch: scratch.to_owned(),
        sample_time: Duration::from_millis(100),
        profiling: false,
        tries_read_only: false,
    };
    let benchmark = &bench::workload::peak::settled(benchmark, &context)?;
    let started = Instant::now();
    let mut timed = time(benchmark, &context, |runs| match timed_runs {
        Some(wanted) => runs >= wanted as usize,
        // A first run from a cold disk can take many times as long as the one that is counted.
        None if runs == 1 => started.elapsed() >= budget / 2,
        None => runs >= MOST_RUNS || started.elapsed() >= TIME_TO_SETTLE.min(budget / 4),
    })?;
    let is_command = matches!(benchmark, Benchmark::Command(_));
    let is_server = matches!(benchmark, Benchmark::Workload(case) if case.server.is_some());
    let target = if is_command { TraceTarget::NextProgram } else { TraceTarget::ThisThread };
    let tracer = context.measured.within(move || Tracer::open(target))?;
    let remedy = tracer.as_ref().err().map(why_not_traced).unwrap_or_default();
    let (mut hidden, mut ptraced) = (None, None);
    let counted = match (tracer, benchmark) {
        (Ok(tracer), _) => {
            let (calls, traced) = trace(benchmark, &context, tracer, &timed)?;
            // /proc forgets the switches of a server's processes and threads once they end.
            if is_server {
                timed.usage.context_switches = traced.context_switches;
            }
            hidden = Some(traced.hidden);
            Ok(calls)
        }
        (Err(_), Benchmark::Command(command)) => {
            timed.warnings.extend(set_id(benchmark));
            prepare(benchmark, &context)?;
            let budget = || budget.saturating_sub(started.elapsed()).max(budget / 4);
            let counted = ptrace::count(command, budget());
            if wants_callers {
                let cause = |error: &anyhow::Error| format!("--callers cannot take stacks: {error:#}, and {remedy}");
                let calls = counted.as_ref().map_err(|error| CountError::Refused(cause(error)))?;
                prepare(benchmark, &context)?;
                let context = callers::context_for(benchmark, &context);
                let mut collector = Collector::new(Processes::default(), context.outside.clone());
                let was_cut_short =
                    ptrace::take_stacks(command, &context.measured.env, calls.total, budget(), &mut collector)?;
                ptraced = Some(callers::of_ptrace(collector, was_cut_short, &remedy));
            }
            counted
        }
        (Err(_), _) => bail!(CountError::Refused(format!("counting with -b needs tracepoints, and {remedy}"))),
    };
    let (calls, floor) = cross_check(counted, timed.usage.transfers, &remedy)?;
    let (most_queued_seconds, busy) = crowding(&timed.usage, context.cpus.len()).unzip();
    let warnings = warning::distinct(timed.warnings.into_iter().chain(floor).chain(busy));
    let ticks_per_second = super::ticks_per_second();
    let mut counts = Counts {
        usage: timed.usage.not_negative(),
        calls,
        packets_beside: (timed.packets - hidden.as_ref().map_or(0.0, |hidden| hidden.packets)).max(0.0),
        hidden,
        most_queued_seconds: most_queued_seconds.unwrap_or_default(),
        cpus: Some(context.cpus.len()),
        kernel_time_samples: timed.runs * timed.usage.cpu_seconds() * ticks_per_second,
        ticks_per_second,
        warnings,
        is_server,
        ..Counts::default()
    };
    let found = match ptraced {
        None if wants_callers => {
            let context = &callers::context_for(benchmark, &context);
            let bench = bench::set_up(&unprepared(benchmark), context)?;
            let work = Started { bench, context, cpus: &timed.cpus, counts: &counts, work: timed.work };
            Some(callers::of_started(work, || prepare(benchmark, context), budget.saturating_sub(started.elapsed()))?)
        }
        found => found,
    };
    let (callers, warnings) = found.unzip();
    counts.warnings.extend(warnings.into_iter().flatten());
    Ok(Counted { counts, callers })
}

/// One typical sample.
struct Timed {
    usage: Usage,
    work: f64,
    /// Those that came from other hosts meanwhile.
    packets: f64,
    /// How many samples it is the mean of.
    runs: f64,
    cpus: Vec<usize>,
    warnings: Vec<Warning>,
}

fn time(benchmark: &Benchmark, context: &BenchContext, is_enough: impl Fn(usize) -> bool) -> Result<Timed> {
    let launcher = context.measured.within(|| rustix::thread::gettid().as_raw_pid() as u32)?;
    let mut returns = ReturnCounter::open(&[launcher], &crate::host::live().cpu);
    let mut descendants = Descendants::of(launcher);
    let mut bench = bench::set_up(&unprepared(benchmark), context)?;
    let warmed = bench.warm()?;
    let pin = if warmed.parallel { Pin::Anywhere } else { Pin::OneCpu };
    let cpus = affinity::resolve(&pin, &context.cpus)?;
    // A latency says nothing of how long a load ran.
    let main =
        warmed.metrics.first().filter(|main| benchmark.fixed_rate().is_none() && !main.name.ends_with("latency"));
    let (mut samples, mut warnings) = (Vec::new(), warmed.warnings);
    let packets_before = usage::packets_received();
    while samples.is_empty() || !is_enough(samples.len()) {
        prepare(benchmark, context)?;
        bench.start(&cpus)?;
        let (usage, reading) = observe(bench.as_mut(), main, cpus.len(), returns.as_mut(), descendants.as_mut())?;
        samples.push((usage, reading.work));
        warnings.extend(reading.warnings);
        bench.stop()?;
    }
    let packets = (usage::packets_received() - packets_before) / samples.len() as f64;
    // The first run fills the caches. Where there is time for no other, that hardly matters.
    let samples = &samples[usize::from(samples.len() > 1)..];
    let share = 1.0 / samples.len() as f64;
    let mean = samples.iter().fold(Usage::default(), |sum, (usage, _)| sum.plus(share, usage));
    let elapsed: Vec<f64> = samples.iter().map(|(usage, _)| usage.elapsed_seconds).collect();
    let usage = within(mean, median(&elapsed).unwrap_or_default(), cpus.len());
    let work = samples.iter().map(|(_, work)| share * work).sum();
    Ok(Timed { usage, work, packets, runs: samples.len() as f64, cpus, warnings })
}

/// One sample's usage and reading. A server's load generator is left out.
fn observe(
    bench: &mut dyn Bench,
    main: Option<&Metric>,
    cpus: usize,
    mut returns: Option<&mut ReturnCounter>,
    mut descendants: Option<&mut Descendants>,
) -> Result<(Usage, Reading)> {
    let servers = bench.processes();
    let family =
        || -> Vec<u32> { servers.iter().flat_map(|id| tree::descendants(*id)).chain(servers.clone()).collect() };
    bench.prepare()?;
    let mut returns_so_far = || returns.as_mut()?.read();
    let mut all_so_far = || descendants.as_mut()?.usage();
    let (returns_before, all_before) = (returns_so_far(), all_so_far());
    let (earlier, reaped, started) = (Snapshot::take(&family()), usage::of_reaped_children(), Instant::now());
    let reading = bench.run()?;
    let elapsed = started.elapsed().as_secs_f64();
    let usage = if servers.is_empty() {
        usage::of_reaped_children().plus(-1.0, &reaped)
    } else {
        Snapshot::take(&family()).since(&earlier)
    };
    let usage = match all_so_far().zip(all_before) {
        Some((now, before)) => descendants::completed(usage, now.plus(-1.0, &before)),
        None => usage,
    };
    let usage =
        Usage { kernel_returns: returns_so_far().zip(returns_before).map(|(now, before)| now - before), ..usage };
    bench.check()?;
    let part = main.and_then(|main| timed_part(main, &reading)).filter(|part| *part <= elapsed);
    Ok((within(Usage { elapsed_seconds: elapsed, ..usage }, part.unwrap_or(elapsed), cpus), reading))
}

/// Leaves out the CPU time that cannot have fitted into `seconds`, and so went on starting up or on a stray slow run.
fn within(usage: Usage, seconds: f64, cpus: usize) -> Usage {
    let busy_cpus = (usage.cpu_seconds() / usage.elapsed_seconds).min(cpus as f64).max(1.0);
    let share = (seconds * busy_cpus / usage.cpu_seconds()).min(1.0);
    let [user_seconds, system_seconds] = [usage.user_seconds, usage.system_seconds].map(|time| time * share);
    Usage { elapsed_seconds: seconds, user_seconds, system_seconds, ..usage }
}

/// The seconds that the main metric covers, without the starting up and checking around them.
fn timed_part(main: &Metric, reading: &Reading) -> Option<f64> {
    let value = (*reading.values.first()?)?;
    let per_unit_of_work = if main.unit.ends_with("/s") { value.recip() } else { value * unit::seconds(&main.unit)? };
    Some(per_unit_of_work * reading.work).filter(|seconds| *seconds > 0.0)
}

fn trace(benchmark: &Benchmark, context: &BenchContext, mut tracer: Tracer, timed: &Timed) -> Result<(Calls, Tally)> {
    prepare(benchmark, context)?;
    let mut bench = bench::set_up(&unprepared(benchmark), context)?;
    bench.warm()?;
    bench.start(&timed.cpus)?;
    bench.prepare()?;
    let (reading, traced) = tracer.during(|| bench.run())?;
    let reading = reading?;
    bench.check()?;
    bench.stop()?;
    // A sample of fixed length does less work when it is traced.
    let scale = if reading.work > 0.0 { timed.work / reading.work } else { 1.0 };
    // A slower server also finds more requests waiting each time, and so makes fewer calls for each.
    let calls = Calls { names_are_sampled: traced.names_are_sampled, ..traced.tally.calls() };
    let is_server = matches!(benchmark, Benchmark::Workload(case) if case.server.is_some());
    let of_calls = if is_server { calls.scale_to(timed.usage.transfers) } else { None };
    Ok((calls.scaled(of_calls.unwrap_or(scale)), traced.tally.scaled(scale)))
}

/// Falls back on the reads and writes of the timed runs where the count cannot be the whole.
fn cross_check(counted: Result<Calls>, transfers: Option<Transfers>, remedy: &str) -> Result<(Calls, Option<Warning>)> {
    let floor = transfers.map(Calls::floor);
    let least = floor.as_ref().map_or(0.0, |floor| floor.total);
    let (calls, cause) = match counted {
        Ok(calls) if calls.is_floor => (
            if least > calls.total { floor.unwrap_or(calls) } else { calls },
            format!("ptrace was too slow to follow the whole run, so raise --max-time; {remedy}"),
        ),
        Ok(calls) if calls.total >= least / 2.0 => return Ok((calls, None)),
        Ok(calls) => (
            floor.unwrap_or(calls),
            "the counted run did far less than the timed ones; it may be set-user-ID, or need --prepare".to_owned(),
        ),
        Err(error) => {
            let cause = format!("{error:#}, and /proc shows only reads and writes; {remedy}");
            (floor.ok_or(error).context("cannot count the command's system calls")?, cause)
        }
    };
    Ok((calls, Some(Warning::new(FLOOR, format!("the count is a floor, and so is the cost: {cause}")))))
}

/// A command with no runs but those asked for, so that only its own usage is seen.
fn unprepared(benchmark: &Benchmark) -> Benchmark {
    match benchmark {
        Benchmark::Command(command) => {
            Benchmark::Command(UserCommand { prepare: None, warmup_runs: 0, ..command.clone() })
        }
        other => other.clone(),
    }
}

fn prepare(benchmark: &Benchmark, context: &BenchContext) -> Result<()> {
    let Benchmark::Command(command @ UserCommand { prepare: Some(line), .. }) = benchmark else { return Ok(()) };
    let shell = UserCommand { argv: ["sh", "-c", line].map(str::to_owned).to_vec(), ..command.clone() };
    let outside = BenchContext { measured: context.outside.clone(), ..context.clone() };
    let ran = bench::set_up(&unprepared(&Benchmark::Command(shell)), &outside)?.sample();
    ran.map(drop).context("--prepare failed")
}

fn set_id(benchmark: &Benchmark) -> Option<Warning> {
    let program = named_files::of(benchmark, Path::new("."), &[]).into_iter().find(|path| file::raises_rights(path))?;
    let cause = format!("{} is set-id, and ptrace denies it its rights", program.display());
    Some(Warning::new(SET_ID, format!("{cause}, so the counted run may do other work: run spectax as root")))
}

/// On a busy machine: the most seconds for which the work can have queued for a CPU, and a warning. Such waiting cannot be
/// told from waiting for anything else.
fn crowding(usage: &Usage, cpus: usize) -> Option<(f64, Warning)> {
    const WAITING_ABOVE: f64 = 1.25;
    let text = std::fs::read_to_string("/proc/loadavg").ok()?;
    let fields: Vec<&str> = text.split([' ', '/']).collect();
    let number = |place: usize| fields.get(place)?.parse::<f64>().ok();
    // The average lags a minute behind, so the threads that can run at this moment count too.
    let load = number(0)?.max(number(3)?);
    if load <= cpus as f64 || usage.elapsed_seconds <= WAITING_ABOVE * usage.cpu_seconds() {
        return None;
    }
    // At worst, all the other threads share the work's own CPU.
    let queued = (usage.cpu_seconds() * load).min(usage.elapsed_seconds - usage.cpu_seconds());
    let message = format!(
        "the machine is busy (load {load:.1} on {cpus} CPUs), so the range is wider: the work's waiting may have been for a CPU"
    );
    Some((queued, Warning::new(warning::BUSY, message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cpu_time_that_fits_into_the_timed_part_is_kept() {
        let kept = |user_seconds| {
            within(Usage { elapsed_seconds: 4.0, user_seconds, ..Usage::default() }, 2.0, 2).cpu_seconds()
        };
        assert_eq!([0.0, 1.0, 3.0, 6.0, 9.0].map(kept), [0.0, 1.0, 2.0, 3.0, 4.0]);
    }
}
