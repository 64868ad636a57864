//! Opens the best sampling events that this machine allows, one for each CPU, and reads them.

use std::io::{self, PipeReader};
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result, anyhow};
use perf_event::events::{Hardware, Software};
use perf_event::{Builder, SampleFlag, Sampler};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::permission;
use super::records::{Record, ReorderBuffer};
use crate::model::attachment::Trigger;
use crate::sys::affinity;

/// Small enough that two workers fit in what an ordinary user may lock for each CPU.
const USER_RING_BYTES: usize = 128 << 10;
const ROOT_RING_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug)]
pub struct SamplingMode {
    pub trigger: Trigger,
    pub kernel: bool,
    /// Whether the event stays on a CPU, instead of following the launcher's descendants.
    whole_cpus: bool,
}

/// Best first. A timer that follows a process is reprogrammed at every context switch, and never
/// fires in one that ends within a period, so a timer on each CPU is preferred.
const MODES: [SamplingMode; 4] = [
    SamplingMode { trigger: Trigger::Cycles, kernel: true, whole_cpus: false },
    SamplingMode { trigger: Trigger::CpuClock, kernel: true, whole_cpus: true },
    SamplingMode { trigger: Trigger::CpuClock, kernel: true, whole_cpus: false },
    SamplingMode { trigger: Trigger::CpuClock, kernel: false, whole_cpus: false },
];

pub struct Events {
    pub mode: SamplingMode,
    rings: Vec<Sampler>,
}

impl Events {
    /// Covers at least all that the thread `launcher` starts from now on.
    pub fn open(launcher: u32, allowed_cpus: &[usize], hertz: u32) -> Result<Self> {
        // A measured program may move itself to any CPU.
        let online = std::fs::read_to_string("/sys/devices/system/cpu/online").ok();
        let cpus = online.and_then(|list| affinity::parse_list(list.trim())).unwrap_or_else(|| allowed_cpus.to_vec());
        let ring_bytes = if rustix::process::geteuid().is_root() { ROOT_RING_BYTES } else { USER_RING_BYTES };
        let mut refusal = io::Error::from(io::ErrorKind::Unsupported);
        for mode in MODES.into_iter().filter(|mode| mode.trigger != Trigger::Cycles || cycles_are_counted()) {
            let mut builder = mode.builder(launcher, hertz);
            builder.wakeup_watermark(ring_bytes / 4);
            match cpus.iter().map(|cpu| builder.one_cpu(*cpu).build()).collect::<io::Result<Vec<_>>>() {
                Ok(counters) => {
                    let rings: io::Result<_> = counters.into_iter().map(|event| event.sampled(ring_bytes)).collect();
                    return Ok(Self { mode, rings: rings.context(permission::NO_LOCKED_MEMORY)? });
                }
                Err(error) => refusal = error,
            }
        }
        Err(anyhow!(permission::refusal(&refusal, hertz)))
    }

    /// Samples while `work` runs, and gives `take` the records in order of time.
    ///
    /// Also returns the nanoseconds that one tick of a sample's period stands for.
    pub fn record<T>(&mut self, take: impl FnMut(Record) + Send, work: impl FnOnce() -> T) -> Result<(T, f64)> {
        let before = self.ticks_and_nanoseconds()?;
        let (ended, working) = io::pipe()?;
        self.rings.iter_mut().try_for_each(|ring| ring.enable()).context("cannot start sampling")?;
        let (outcome, read) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| read_until(&ended, &mut self.rings, take));
            let outcome = work();
            drop(working);
            (outcome, reader.join())
        });
        read.map_err(|_| anyhow!("the thread that reads samples failed"))?.context("cannot read the samples")?;
        let after = self.ticks_and_nanoseconds()?;
        let (ticks, nanoseconds) = (after.0.saturating_sub(before.0), after.1.saturating_sub(before.1));
        Ok((outcome, if ticks > 0 { nanoseconds as f64 / ticks as f64 } else { 1.0 }))
    }

    /// The cycles counted so far, and the time in which they were. Both are zero for a clock, whose ticks are nanoseconds.
    fn ticks_and_nanoseconds(&mut self) -> io::Result<(u64, u64)> {
        if self.mode.trigger != Trigger::Cycles {
            return Ok((0, 0));
        }
        self.rings.iter_mut().try_fold((0, 0), |(ticks, nanoseconds), ring| {
            let read = ring.read_count_and_time()?;
            Ok((ticks + read.count, nanoseconds + read.time_running))
        })
    }
}

impl SamplingMode {
    fn builder(self, launcher: u32, hertz: u32) -> Builder<'static> {
        let mut builder = match self.trigger {
            Trigger::Cycles => Builder::new(Hardware::CPU_CYCLES),
            _ => Builder::new(Software::CPU_CLOCK),
        };
        if self.whole_cpus {
            builder.any_pid().exclude_idle(true);
        } else {
            builder.observe_pid(launcher.cast_signed()).inherit(true);
        }
        // Some PMUs refuse any exclusion, and the hypervisor's time is part of the cost.
        builder.exclude_kernel(!self.kernel).exclude_hv(!self.kernel).sample_frequency(hertz.into());
        // Newer kernels refuse an ordinary user the kernel's stacks, even where no sample can have one.
        builder.exclude_callchain_kernel(!self.kernel);
        builder.sample(SampleFlag::TID | SampleFlag::TIME | SampleFlag::PERIOD | SampleFlag::CALLCHAIN);
        // These records name the code of a process that is gone by the time its samples are read.
        builder.mmap(true).comm(true).task(true).sample_id_all(true);
        builder
    }
}

/// Some hypervisors offer a cycle counter that never moves.
fn cycles_are_counted() -> bool {
    let counted = Builder::new(Hardware::CPU_CYCLES).enabled(true).build().and_then(|mut counter| counter.read());
    counted.is_ok_and(|cycles| cycles > 0)
}

/// Sleeps until a ring is a quarter full, so that it takes next to nothing from the benchmark.
fn read_until(ended: &PipeReader, rings: &mut [Sampler], mut take: impl FnMut(Record)) -> io::Result<()> {
    let mut buffer = ReorderBuffer::default();
    while !wait(ended, rings)? {
        buffer.drain(rings);
        buffer.settled().for_each(&mut take);
    }
    rings.iter_mut().try_for_each(|ring| ring.disable())?;
    buffer.drain(rings);
    buffer.rest().for_each(take);
    Ok(())
}

/// Waits until a ring needs reading or the work has ended, and returns whether it has ended.
fn wait(ended: &PipeReader, rings: &[Sampler]) -> io::Result<bool> {
    // SAFETY: each descriptor is owned by a ring that is borrowed for as long as this function runs.
    let rings: Vec<_> = rings.iter().map(|ring| unsafe { BorrowedFd::borrow_raw(ring.as_raw_fd()) }).collect();
    let mut watched = vec![PollFd::new(ended, PollFlags::IN)];
    watched.extend(rings.iter().map(|ring| PollFd::new(ring, PollFlags::IN)));
    match poll(&mut watched, None) {
        Ok(_) | Err(Errno::INTR) => Ok(!watched[0].revents().is_empty()),
        Err(error) => Err(error.into()),
    }
}
