//! A started command: when and how it ended, and what it printed.
//!
//! Output is kept in memory, so that a program's last words survive a full disk.

use std::io::{ErrorKind, PipeReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::sys::child::{self, Running};
use crate::sys::launcher::Launcher;
use crate::sys::tree;

const KEPT_BYTES: usize = 1 << 20;
const TIME_TO_DIE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub wall: Duration,
}

pub struct Process {
    /// Stays unreaped until this is dropped, so that its id and its group's cannot be reused.
    running: Running,
    ending: Receiver<Ended>,
    ended: Option<Ended>,
    output: Arc<Output>,
}

impl Process {
    pub fn start(launcher: &Launcher, mut command: Command, cpus: &[usize]) -> Result<Self> {
        let (reader, writer) = std::io::pipe().context("cannot make a pipe")?;
        // Servers open /dev/stderr anew, possibly as another user.
        let _ = rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o666));
        command.stdout(writer.try_clone().context("cannot make a pipe")?).stderr(writer);
        let output = Output::collect(reader)?;
        let started = Instant::now();
        let running = launcher.spawn(command, cpus)?;
        let ending = await_end(Pid::from_child(&running.0), started)?;
        Ok(Self { running, ending, ended: None, output })
    }

    pub fn id(&self) -> u32 {
        self.running.0.id()
    }

    /// This process and its descendants.
    pub fn family(&self) -> Vec<u32> {
        [vec![self.id()], tree::descendants(self.id())].concat()
    }

    /// The CPU time that this process and its descendants have used, where /proc tells.
    pub fn cpu_time(&self) -> Option<Duration> {
        let ticks = self.family().into_iter().filter_map(cpu_ticks).reduce(|sum, ticks| sum + ticks)?;
        Some(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
    }

    pub fn wait_for(&mut self, patience: Duration) -> Option<Ended> {
        self.ended = self.ended.or_else(|| self.ending.recv_timeout(patience).ok());
        self.ended
    }

    pub fn signal_group(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.running.0), signal);
    }

    /// Kills it, its descendants and what is left of its group.
    pub fn kill(&mut self) {
        tree::end(self.id(), Duration::ZERO);
        self.wait_for(TIME_TO_DIE);
    }

    /// Standard output and error, as far as they have come.
    pub fn output(&self) -> String {
        let (bytes, _) = self.output.catch_up();
        // Progress displays end their lines with a bare return.
        String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n")
    }

    pub fn last_words(&self) -> String {
        child::last_words(self.output().as_bytes())
    }
}

/// User and system time, with that of reaped children.
fn cpu_ticks(process: u32) -> Option<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4).map(|ticks| ticks.parse::<u64>().ok()).sum()
}

struct Output {
    pipe: PipeReader,
    kept: Mutex<Vec<u8>>,
}

impl Output {
    fn collect(pipe: PipeReader) -> Result<Arc<Self>> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let output = Arc::new(Self { pipe, kept: Mutex::default() });
        let shared = Arc::clone(&output);
        std::thread::Builder::new().spawn(move || {
            while shared.catch_up().1 {
                let _ = poll(&mut [PollFd::new(&shared.pipe, PollFlags::IN)], None);
            }
        })?;
        Ok(output)
    }

    /// All that has been written so far, and whether more may come. It never waits for the pipe to
    /// close, which a background process can put off for ever.
    fn catch_up(&self) -> (MutexGuard<'_, Vec<u8>>, bool) {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let is_open = match (&self.pipe).take(KEPT_BYTES as u64).read_to_end(&mut kept) {
            Ok(length) => length == KEPT_BYTES,
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        };
        if let Some(excess) = kept.len().checked_sub(2 * KEPT_BYTES) {
            kept.drain(..excess + KEPT_BYTES);
        }
        (kept, is_open)
    }
}

fn await_end(child: Pid, started: Instant) -> Result<Receiver<Ended>> {
    let (tell, ending) = channel();
    std::thread::Builder::new().spawn(move || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        if let Ok(Some(end)) = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(child), options)) {
            let raw = end.terminating_signal().unwrap_or_else(|| end.exit_status().unwrap_or(1) << 8);
            let _ = tell.send(Ended { status: ExitStatus::from_raw(raw), wall: started.elapsed() });
        }
    })?;
    Ok(ending)
}
