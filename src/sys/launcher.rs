//! Starts children inside a process condition while the rest of spectax stays outside it.
//!
//! Speculation controls, seccomp filters and affinity belong to a thread and are inherited. So
//! one thread takes them on and does nothing but start children. Unlike switching after a fork,
//! this keeps the cost of switching out of every timed run.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::child::{self, Finished, Running};
use super::starting_line::StartingLine;
use super::switches::Switches;
use super::{affinity, tree};

type Job = Box<dyn FnOnce() + Send>;

const THREAD_GONE: &str = "the launcher thread has ended";

#[derive(Clone, Debug)]
pub struct Launcher {
    jobs: Sender<Job>,
    line: &'static StartingLine,
}

impl Launcher {
    pub fn new(switches: &Switches) -> Result<Self> {
        let (jobs, queue) = channel::<Job>();
        std::thread::Builder::new().spawn(move || queue.into_iter().for_each(|job| job()))?;
        let launcher = Self { jobs, line: StartingLine::new()? };
        let switches = switches.clone();
        launcher.within(move || switches.apply_to_this_thread())??;
        Ok(launcher)
    }

    /// Runs `job` on the thread that is inside the condition.
    pub fn within<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        self.submit(job).recv().context(THREAD_GONE)
    }

    /// Starts `command` on `cpus`, in a process group of its own.
    pub fn spawn(&self, mut command: Command, cpus: &[usize]) -> Result<Running> {
        let cpus = cpus.to_vec();
        self.within(move || {
            affinity::confine(&cpus)?;
            start(&mut command).map(Running)
        })?
    }

    /// Runs and times `command` on `cpus`. After `timeout` it is ended, with its descendants.
    pub fn run(&self, mut command: Command, cpus: &[usize], timeout: Duration) -> Result<Finished> {
        let cpus = cpus.to_vec();
        let id = Arc::new(AtomicU32::new(0));
        let shared_id = Arc::clone(&id);
        let line = self.line;
        let outcome = self.submit(move || {
            affinity::confine(&cpus)?;
            let origin = Instant::now();
            line.attach(&mut command, origin);
            let child = start(&mut command)?;
            shared_id.store(child.id(), Ordering::Relaxed);
            Ok(child::reap(child, origin + line.crossed_after())?)
        });
        let mut patience = timeout;
        let mut timed_out = false;
        loop {
            match outcome.recv_timeout(patience) {
                Err(RecvTimeoutError::Timeout) => {
                    timed_out = true;
                    patience = Duration::from_millis(100);
                    if let id @ 1.. = id.load(Ordering::Relaxed) {
                        tree::end(id, Duration::ZERO);
                    }
                }
                ended => {
                    let finished: Result<Finished> = ended.context(THREAD_GONE)?;
                    return Ok(Finished { timed_out, ..finished? });
                }
            }
        }
    }

    fn submit<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
        let (answer, outcome) = channel();
        // A failed send drops `answer`, which the receiver reports.
        let _ = self.jobs.send(Box::new(move || drop(answer.send(job()))));
        outcome
    }
}

fn start(command: &mut Command) -> Result<std::process::Child> {
    command.process_group(0).spawn().with_context(|| format!("cannot start `{}`", command.get_program().display()))
}
