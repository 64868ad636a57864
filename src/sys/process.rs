//! A command, server or load generator that a launcher started: how it is timed, watched and ended.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;

use super::group::Group;
use super::{child, clock, tree};

const TIME_TO_DIE: Duration = Duration::from_secs(5);
/// A fork touches a few more pages after it has noted its size, and the kernel counts pages in batches.
const GROWTH_BEFORE_EXEC_KIB: u64 = 512;

/// Ended, with all that it started, if it is dropped while it runs.
pub struct Process {
    id: u32,
    started: Duration,
    /// The memory that it had as a fork of spectax.
    forked_kib: u64,
    exit: Receiver<Exit>,
    exited: Option<Exit>,
    reaped: Option<Finished>,
}

/// What the launcher saw as a process ended.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub at: Duration,
    /// How long a CPU quota held its cgroup back meanwhile, summed over the CPUs.
    pub throttled: Duration,
    /// How many CPUs the process could use.
    pub cpus: usize,
}

impl Exit {
    /// The part of `wall` for which the process stood still.
    fn stood_still(self, wall: Duration, cpu_time: Duration) -> Duration {
        if self.throttled.is_zero() {
            return Duration::ZERO;
        }
        // A job that keeps two CPUs busy is throttled on both, and so counts each moment twice.
        let busy_cpus = (cpu_time + self.throttled).div_duration_f64(wall).max(1.0);
        let least_running_time = cpu_time / self.cpus.max(1) as u32;
        self.throttled.div_f64(busy_cpus).min(wall.saturating_sub(least_running_time))
    }
}

/// A process that has ended, with the resources that it and its reaped descendants used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Finished {
    pub status: ExitStatus,
    pub timed_out: bool,
    /// When it began, by [`clock::now`].
    pub started: Duration,
    pub wall: Duration,
    /// The part of `wall` for which a CPU quota held it back.
    pub throttled: Duration,
    pub user: Duration,
    pub system: Duration,
    pub context_switches: u64,
    /// Whether it changed a file on a disk. The kernel keeps no such count for files in memory.
    pub wrote_to_disk: bool,
    /// Unknown for a program that is no larger than the fork of spectax from which it began.
    pub peak_memory_kib: Option<u64>,
}

impl Finished {
    /// What went wrong, to follow a program's name: `exited with status 1`. `flag` raises the time-out.
    pub fn fault(&self, flag: &str) -> Option<String> {
        if self.timed_out {
            return Some(format!("was stopped after {:.1?} without finishing ({flag} allows more)", self.wall));
        }
        (!self.status.success()).then(|| child::describe(self.status))
    }

    /// The wall time, less what a CPU quota took.
    pub fn running_time(&self) -> Duration {
        self.wall.saturating_sub(self.throttled)
    }

    pub fn cpu_time(&self) -> Duration {
        self.user + self.system
    }
}

impl Process {
    pub(super) fn new(id: u32, started: Duration, forked_kib: u64, exit: Receiver<Exit>) -> Self {
        Self { id, started, forked_kib, exit, exited: None, reaped: None }
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn group(&self) -> Group {
        Group::Tree(self.id)
    }

    pub fn has_exited(&self) -> bool {
        self.exited.is_some()
    }

    pub fn elapsed(&self) -> Duration {
        self.exited.map_or_else(clock::now, |exit| exit.at).saturating_sub(self.started)
    }

    /// Waits for the end, or kills it after `timeout`. Meanwhile `watch` looks at it, last of all
    /// just before it is reaped, and says when to look next.
    pub fn finish(mut self, timeout: Duration, mut watch: impl FnMut(&Self) -> Result<Duration>) -> Result<Finished> {
        loop {
            let interval = watch(&self)?;
            if self.exited.is_some() {
                return Ok(self.reap());
            }
            let left = timeout.saturating_sub(self.elapsed());
            if !self.exits_within(interval.min(left)) && left.is_zero() {
                self.kill();
                return Ok(Finished { timed_out: true, wall: timeout, ..Finished::default() });
            }
        }
    }

    pub fn wait_for(&mut self, patience: Duration) -> Option<Finished> {
        self.exits_within(patience).then(|| self.reap())
    }

    /// Signals it and the children that have not left its process group.
    pub fn signal(&self, signal: Signal) {
        tree::send_to_process_group(self.id, signal);
    }

    pub fn kill(&mut self) {
        // Once it is reaped, its id may be somebody else's.
        if self.reaped.is_none() {
            self.group().end(Duration::ZERO);
            self.wait_for(TIME_TO_DIE);
        }
    }

    fn exits_within(&mut self, patience: Duration) -> bool {
        self.exited = self.exited.or_else(|| self.exit.recv_timeout(patience).ok());
        self.exited.is_some()
    }

    fn reap(&mut self) -> Finished {
        let (id, started, wall) = (self.id as libc::pid_t, self.started, self.elapsed());
        *self.reaped.get_or_insert_with(|| {
            let mut status = -1;
            // SAFETY: rusage is plain integers, for which zero is valid, and both pointers are to
            // live locals. The child has exited, so the call does not block.
            let usage = unsafe {
                let mut usage: libc::rusage = std::mem::zeroed();
                libc::wait4(id, &mut status, 0, &mut usage);
                usage
            };
            let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
            let (user, system) = (time(usage.ru_utime), time(usage.ru_stime));
            Finished {
                status: ExitStatus::from_raw(status),
                timed_out: false,
                started,
                wall,
                throttled: self.exited.map(|exit| exit.stood_still(wall, user + system)).unwrap_or_default(),
                user,
                system,
                context_switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
                wrote_to_disk: usage.ru_oublock > 0,
                peak_memory_kib: Some(peak_memory_kib(&usage))
                    .filter(|peak| *peak > self.forked_kib + GROWTH_BEFORE_EXEC_KIB),
            }
        })
    }
}

pub(super) fn peak_memory_kib(usage: &libc::rusage) -> u64 {
    usage.ru_maxrss as u64 / if cfg!(target_os = "macos") { 1024 } else { 1 }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttled_time_is_counted_once_however_many_cpus_met_it() {
        let stood_still = |throttled, cpus, cpu_time| {
            let exit = Exit { at: Duration::ZERO, throttled: Duration::from_millis(throttled), cpus };
            exit.stood_still(Duration::from_secs(1), Duration::from_millis(cpu_time)).as_millis()
        };
        assert_eq!(stood_still(500, 1, 500), 500, "one busy thread");
        assert_eq!(stood_still(100, 1, 200), 100, "one that also sleeps");
        assert_eq!(stood_still(3000, 8, 1000), 750, "four busy threads");
        assert_eq!(stood_still(900, 1, 500), 500, "another process was throttled on another CPU");
    }
}
