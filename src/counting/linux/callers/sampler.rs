//! Runs the sampling: has the kernel copy the stack at some of the events on each CPU, and hands the copies to the collector.
//!
//! The events belong to CPUs and not to processes. A process's own event would start counting afresh in every child, and
//! so never see the calls with which each child begins. Samples of other processes are dropped, and never unwound.
//!
//! A fixed period would meet the same call of a loop again and again. So each event is sampled in stretches, each with a
//! prime period of its own. The kernel counts every event of a stretch, and the samples that came through share that count.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, SampleFlag};

use super::collector::{Collector, STACK_BYTES, Sample};
use super::reports::{self, Kind};
use super::strangers::Strangers;
use crate::counting::linux::probes::Probe;
use crate::counting::linux::ring::{self, Content, Ring};
use crate::model::counts::{self, Counts};
use crate::profile::linux::records::{self, Record};
use crate::sys::clock;

/// It is a prime, so that it does not keep step with a program's timers.
const CLOCK_PERIOD_NS: u64 = 400_009;
/// A machine with more CPUs than this has its clock sampled less often on each.
const CPUS_AT_FULL_RATE: usize = 16;
/// A longer run is sampled less often, so that its samples still fit into memory.
const SECONDS_AT_FULL_RATE: f64 = 10.0;
const BETWEEN_DRAINS: Duration = Duration::from_millis(2);
const LARGEST_RING_BYTES: usize = 16 << 20;
const SAMPLES_IN_A_STRETCH: u32 = 64;
/// All CPUs together take no more samples than this many busy ones would.
const MOST_BUSY_CPUS: f64 = 5.0;

#[derive(Clone, Copy)]
pub enum Pass<'a> {
    /// Samples the clock.
    Time,
    /// Samples the ways into the kernel, of which the work is expected to take about this many.
    Entries(&'a Counts),
}

pub struct Sampler {
    cpus: Vec<Cpu>,
    /// The threads to keep out of each kind of source, in the same order as a CPU's `sources`.
    strangers: Vec<Strangers>,
    /// For how long it has been sampling.
    time: Duration,
}

struct Cpu {
    number: usize,
    ring: Ring,
    /// Births, execs and new code have a buffer of their own, so that a flood of samples cannot push them out.
    changes: perf_event::Sampler,
    sources: Vec<Source>,
}

/// One kind of event on one CPU.
struct Source {
    kind: Kind,
    event: Counter,
    /// Events a second, as the bill's counts foretell.
    expected_rate: f64,
    /// Events a second, as the last stretch had them.
    rate: f64,
    stretch: Stretch,
}

/// A run of samples that were taken with the same period.
#[derive(Default)]
struct Stretch {
    /// The collector's number for its samples' weight, once it has one.
    weight: Option<usize>,
    samples: u32,
    began: Duration,
    count_before: u64,
    /// After a change of period the kernel reports the very next event. That sample is dropped, because it would favour
    /// the calls that follow a pause.
    skips_next: bool,
}

enum Item {
    Change(Record),
    /// A tracepoint's sample comes with the index of its source and the kernel's id for its thread. [`Strangers`] needs
    /// both if the sample turns out to be another process's.
    Sample(Sample, Option<(usize, u32)>),
}

impl Sampler {
    pub fn open(pass: Pass) -> io::Result<Self> {
        let kinds = match pass {
            Pass::Time => {
                let thinning = ring::on_each_cpu(|_, _| Ok(()))?.len().div_ceil(CPUS_AT_FULL_RATE) as u64;
                vec![(Kind::Clock { period_ns: CLOCK_PERIOD_NS * thinning }, 0.0)]
            }
            Pass::Entries(Counts { calls, usage, stretch, .. }) => {
                let seconds = usage.seconds_on_one_cpu().max(1e-6);
                let is_long_run = *stretch == counts::Stretch::Run && usage.elapsed_seconds > SECONDS_AT_FULL_RATE;
                let seconds =
                    if is_long_run { seconds * SECONDS_AT_FULL_RATE / usage.elapsed_seconds } else { seconds };
                let (tracepoint, state_at) = Probe::find("sched/sched_switch", "prev_state")?;
                vec![
                    (Kind::Call(Probe::all()?[0]), calls.total / seconds),
                    (Kind::PageFault, usage.page_faults / seconds),
                    (Kind::Switch { tracepoint, state_at }, usage.context_switches / seconds),
                ]
            }
        };
        let cpus = ring::on_each_cpu(|number, cpus| {
            let owner = ring::builder(Software::DUMMY).any_pid().one_cpu(number).build()?;
            let ring = Ring::new(owner, Ring::share_of(8 * LARGEST_RING_BYTES, cpus))?;
            let mut sources = Vec::new();
            for &(kind, expected_rate) in &kinds {
                let event = kind.open(number, period_for(kind, expected_rate), &ring)?;
                sources.push(Source { kind, event, expected_rate, rate: 0.0, stretch: Stretch::default() });
            }
            let mut changes = Builder::new(Software::DUMMY);
            changes.any_pid().one_cpu(number).mmap(true).comm(true).task(true).clockid(Clock::MONOTONIC);
            changes.sample(SampleFlag::TID | SampleFlag::TIME).sample_id_all(true);
            Ok(Cpu { number, ring, changes: changes.build()?.sampled(128 << 10)?, sources })
        })?;
        Ok(Self { cpus, strangers: kinds.iter().map(|_| Strangers::default()).collect(), time: Duration::ZERO })
    }

    /// Samples while `work` runs. `running` lists the processes to follow that are there already.
    pub fn during<T>(
        &mut self,
        collector: &mut Collector,
        running: impl FnOnce() -> Vec<u32>,
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        // Changes are recorded first, so that none falls between this and the look at /proc.
        self.cpus.iter_mut().try_for_each(|cpu| cpu.changes.enable())?;
        running().into_iter().for_each(|process| collector.follow(process));
        self.sources().try_for_each(|source| source.event.enable()).context("cannot start sampling stacks")?;
        let done = AtomicBool::new(false);
        let (outcome, read) = std::thread::scope(|threads| {
            let reader = threads.spawn(|| self.read_until(&done, collector));
            let outcome = work();
            done.store(true, Ordering::Relaxed);
            (outcome, reader.join())
        });
        read.map_err(|_| anyhow!("the thread that reads stacks failed"))?.context("cannot read the stacks")?;
        Ok(outcome)
    }

    /// Gives the last samples their weights.
    pub fn finish(mut self, collector: &mut Collector) -> io::Result<()> {
        let time = self.time;
        self.sources().try_for_each(|source| source.end_stretch(time, collector))
    }

    fn sources(&mut self) -> impl Iterator<Item = &mut Source> {
        self.cpus.iter_mut().flat_map(|cpu| &mut cpu.sources)
    }

    fn read_until(&mut self, done: &AtomicBool, collector: &mut Collector) -> io::Result<()> {
        let (began, time_before, mut pending) = (Instant::now(), self.time, Vec::new());
        // If this thread waits long for a CPU, buffers overflow and descriptors are closed before they are looked up. So it
        // asks for a high priority, and goes on without one if that is refused.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -15);
        while !done.load(Ordering::Relaxed) {
            std::thread::sleep(BETWEEN_DRAINS);
            // A process can load a library on one CPU and be sampled on another, so records must be sorted across CPUs. All
            // records from before this moment are in the buffers now, and only those are handed over.
            let settled = clock::now().as_nanos() as u64;
            self.time = time_before + began.elapsed();
            for place in 0..self.cpus.len() {
                self.cpus[place].drain(&mut pending, collector);
                self.renew_stretches(place, &mut pending, collector)?;
            }
            self.hand_over(&mut pending, settled, collector);
            for place in 0..self.strangers.len() {
                if self.strangers[place].take_change() {
                    self.shut_out_strangers(place, &mut pending, collector)?;
                }
            }
        }
        self.sources().try_for_each(|source| source.event.disable())?;
        for cpu in &mut self.cpus {
            cpu.changes.disable()?;
            cpu.drain(&mut pending, collector);
        }
        self.hand_over(&mut pending, u64::MAX, collector);
        Ok(())
    }

    /// Gives the collector all that happened up to `settled`, in order.
    fn hand_over(&mut self, pending: &mut Vec<(u64, Item)>, settled: u64, collector: &mut Collector) {
        pending.sort_by_key(|(time, _)| *time);
        collector.look_at_files_anew();
        for (_, item) in pending.drain(..pending.partition_point(|(time, _)| *time <= settled)) {
            match item {
                Item::Change(change) => collector.note(change),
                Item::Sample(sample, origin) => {
                    if collector.follows(sample.process) {
                        collector.take(&sample);
                    } else if let Some((place, thread)) = origin {
                        self.strangers[place].note_sample(thread);
                    }
                }
            }
        }
    }

    /// Replaces one source on every CPU with one that has the latest filter.
    fn shut_out_strangers(
        &mut self,
        place: usize,
        pending: &mut Vec<(u64, Item)>,
        collector: &mut Collector,
    ) -> io::Result<()> {
        for cpu in &mut self.cpus {
            let Source { kind, expected_rate, .. } = cpu.sources[place];
            let event = kind.open(cpu.number, period_for(kind, expected_rate), &cpu.ring)?;
            self.strangers[place].keep_out_of(&event)?;
            cpu.sources[place].event.disable()?;
            cpu.drain(pending, collector);
            let source = &mut cpu.sources[place];
            source.end_stretch(self.time, collector)?;
            (source.event, source.rate, source.stretch.count_before) = (event, 0.0, 0);
            source.event.enable()?;
        }
        Ok(())
    }

    /// Gives a new period to each source of one CPU whose stretch is full.
    fn renew_stretches(
        &mut self,
        cpu: usize,
        pending: &mut Vec<(u64, Item)>,
        collector: &mut Collector,
    ) -> io::Result<()> {
        for place in 0..self.cpus[cpu].sources.len() {
            let source = &mut self.cpus[cpu].sources[place];
            if source.stretch.samples < SAMPLES_IN_A_STRETCH || matches!(source.kind, Kind::Clock { .. }) {
                continue;
            }
            source.event.disable()?;
            self.cpus[cpu].drain(pending, collector);
            self.cpus[cpu].sources[place].end_stretch(self.time, collector)?;
            let on_all_cpus: f64 = self.cpus.iter().map(|cpu| cpu.sources[place].rate).sum();
            let source = &mut self.cpus[cpu].sources[place];
            let period =
                period_for(source.kind, source.rate.max(source.expected_rate).max(on_all_cpus / MOST_BUSY_CPUS));
            ring::set_period(&source.event, period)?;
            source.stretch.skips_next = period > 1;
            source.event.enable()?;
        }
        Ok(())
    }
}

impl Cpu {
    fn drain(&mut self, pending: &mut Vec<(u64, Item)>, collector: &mut Collector) {
        while let Some(record) = self.changes.next_record() {
            pending.extend(records::decode(&record).map(|(time, change)| (time, Item::Change(change))));
        }
        let sources = &mut self.sources;
        self.ring.drain_at_most(2 * LARGEST_RING_BYTES / STACK_BYTES, |record| {
            let Content::Sample { source, in_kernel, report } = record.content else { return };
            let Some(place) = sources.iter().position(|known| known.event.id() == source) else { return };
            let source = &mut sources[place];
            if std::mem::take(&mut source.stretch.skips_next) {
                return;
            }
            source.stretch.samples += 1;
            let first_weight = if let Kind::Clock { period_ns } = source.kind { period_ns as f64 / 1e9 } else { 1.0 };
            let weight = *source.stretch.weight.get_or_insert_with(|| collector.new_weight(first_weight));
            if let Some((cause, rest)) = source.kind.decode(record.process, in_kernel, report) {
                // Copying a stack causes page faults in spectax, which are sampled too. Copying their stacks would never end.
                let snapshot = if collector.may_follow(record.process) { reports::snapshot(rest) } else { None };
                let sample = Sample { process: record.process, thread: record.thread, cause, snapshot, weight };
                pending.push((
                    record.nanoseconds,
                    Item::Sample(sample, source.kind.thread(report).map(|thread| (place, thread))),
                ));
            }
        });
    }
}

impl Source {
    fn end_stretch(&mut self, time: Duration, collector: &mut Collector) -> io::Result<()> {
        let count = self.event.read()?;
        let events = count.saturating_sub(self.stretch.count_before) as f64;
        // The clock's count includes idle time, so its samples keep the weight of one period each.
        if let Some(weight) = self.stretch.weight
            && !matches!(self.kind, Kind::Clock { .. })
        {
            collector.set_weight(weight, (events / f64::from(self.stretch.samples)).max(1.0));
        }
        self.rate = events / time.saturating_sub(self.stretch.began).max(BETWEEN_DRAINS).as_secs_f64();
        self.stretch = Stretch { began: time, count_before: count, ..Stretch::default() };
        Ok(())
    }
}

/// How many events to let pass for each sample, on one CPU. Rare events are all sampled. Otherwise the period is a random
/// prime, so that it is unlikely to keep step with a loop in the program.
fn period_for(kind: Kind, events_a_second: f64) -> u64 {
    const SMALLEST: f64 = 11.0;
    let samples_a_second = match kind {
        Kind::Clock { period_ns } => return period_ns,
        Kind::Switch { .. } => 1000.0,
        Kind::Call(_) | Kind::PageFault => 4000.0,
    };
    let wanted = events_a_second / samples_a_second;
    if wanted <= 2.0 {
        return 1;
    }
    let start = ((0.7 * wanted).max(SMALLEST) * (1.0 + fastrand::f64())) as u64;
    ring::prime_from(start)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn periods_vary_and_share_no_factor_with_a_round_loop() {
        assert_eq!(period_for(Kind::PageFault, 500.0), 1);
        for rate in [1e4, 1e5, 1e7] {
            let periods: HashSet<u64> = (0..300).map(|_| period_for(Kind::PageFault, rate)).collect();
            assert!(periods.len() >= 4 && periods.iter().all(|period| (2..=10).all(|factor| period % factor != 0)));
        }
    }
}
