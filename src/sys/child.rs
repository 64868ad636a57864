//! Child processes: what they used, how they ended and what they last said.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::tree;

/// How much of a program's output is kept for an error message.
pub const TAIL_BYTES: usize = 4096;
const TAIL_LINES: usize = 10;

/// A child that has ended, with the resources that it and its reaped descendants used.
#[derive(Clone, Copy, Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub timed_out: bool,
    pub wall: Duration,
    pub user: Duration,
    pub system: Duration,
    pub context_switches: u64,
    pub peak_memory_kib: u64,
}

impl Finished {
    /// What went wrong, to follow a program's name: `exited with status 1`.
    pub fn fault(&self) -> Option<String> {
        if self.timed_out {
            return Some(format!("was stopped after {:.1?} without finishing", self.wall));
        }
        (!self.status.success()).then(|| describe(self.status))
    }
}

pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal().and_then(signal_hook::low_level::signal_name)) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(signal)) => format!("was killed by {signal}"),
        (None, None) => "was killed".to_owned(),
    }
}

/// Waits for `child`, whose clock began at `started`.
pub fn reap(child: Child, started: Instant) -> io::Result<Finished> {
    let mut status = 0;
    // SAFETY: rusage is plain integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals, and nothing else waits for this child.
    while unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let wall = started.elapsed();
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Finished {
        status: ExitStatus::from_raw(status),
        timed_out: false,
        wall,
        user: time(usage.ru_utime),
        system: time(usage.ru_stime),
        context_switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
        peak_memory_kib: usage.ru_maxrss as u64 / if cfg!(target_os = "macos") { 1024 } else { 1 },
    })
}

/// A child that is ended, with all that it started, when this is dropped.
#[derive(Debug)]
pub struct Running(pub Child);

impl Running {
    /// The exit status, if the child ends within `patience`.
    pub fn wait_for(&mut self, patience: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        loop {
            match self.0.try_wait() {
                Ok(None) if started.elapsed() < patience => {
                    std::thread::sleep(
                        (started.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(20)),
                    );
                }
                ended => return ended.ok().flatten(),
            }
        }
    }

    /// Asks the child to end, and waits up to `patience` for it.
    pub fn ask_to_end(&mut self, signal: Signal, patience: Duration) -> Option<ExitStatus> {
        if matches!(self.0.try_wait(), Ok(None)) {
            tree::send(self.0.id(), signal);
        }
        self.wait_for(patience)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once the child is reaped, its id may be somebody else's.
        if matches!(self.0.try_wait(), Ok(None)) {
            tree::end(self.0.id(), Duration::ZERO);
            let _ = self.0.wait();
        }
    }
}

/// The last lines of `output`, indented on lines of their own, to end an error message with.
pub fn last_words(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(&output[output.len().saturating_sub(TAIL_BYTES)..]);
    let lines: Vec<&str> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].iter().map(|line| format!("\n  | {line}")).collect()
}

/// [`last_words`] of a log file.
pub fn last_words_in(mut log: &File) -> String {
    let mut tail = Vec::new();
    let length = log.metadata().map_or(0, |metadata| metadata.len());
    let _ =
        log.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES as u64))).and_then(|_| log.read_to_end(&mut tail));
    last_words(&tail)
}
