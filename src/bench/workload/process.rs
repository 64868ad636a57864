//! A started command: when and how it ended, and what it printed.
//!
//! Output is kept in memory, so that a program's last words survive a full disk.

use std::io::{PipeReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::sys::child::{self, Running};
use crate::sys::launcher::Launcher;
use crate::sys::tree;

const KEPT_BYTES: usize = 1 << 20;
/// A background process may hold the pipe open for ever.
const TIME_TO_DRAIN: Duration = Duration::from_secs(1);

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
    output: Arc<Mutex<Vec<u8>>>,
    drained: Receiver<()>,
}

impl Process {
    pub fn start(launcher: &Launcher, mut command: Command, cpus: &[usize]) -> Result<Self> {
        let (reader, writer) = std::io::pipe().context("cannot make a pipe")?;
        // Servers open /dev/stderr anew, possibly as another user.
        let _ = rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o666));
        command.stdout(writer.try_clone().context("cannot make a pipe")?).stderr(writer);
        let output = Arc::default();
        let drained = collect(reader, Arc::clone(&output))?;
        let started = Instant::now();
        let running = launcher.spawn(command, cpus)?;
        let ending = await_end(Pid::from_child(&running.0), started)?;
        Ok(Self { running, ending, ended: None, output, drained })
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
        self.wait_for(TIME_TO_DRAIN);
    }

    /// Standard output and error, as far as they have come.
    pub fn output(&self) -> String {
        if self.ended.is_some() {
            let _ = self.drained.recv_timeout(TIME_TO_DRAIN);
        }
        let bytes = self.output.lock().unwrap_or_else(PoisonError::into_inner);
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

/// The receiver is disconnected when the pipe has been read to its end.
fn collect(mut pipe: PipeReader, output: Arc<Mutex<Vec<u8>>>) -> Result<Receiver<()>> {
    let (reading, drained) = channel();
    std::thread::Builder::new().spawn(move || {
        let _reading = reading;
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            let mut kept = output.lock().unwrap_or_else(PoisonError::into_inner);
            kept.extend_from_slice(&buffer[..length]);
            if let Some(excess) = kept.len().checked_sub(2 * KEPT_BYTES) {
                kept.drain(..excess + KEPT_BYTES);
            }
        }
    })?;
    Ok(drained)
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
