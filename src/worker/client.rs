//! The experiment's side of the protocol.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{Answer, Hello, Reply, Request, VERSION, Welcome, WorkerOptions};
use crate::sys::interrupt;

/// How often a wait looks up to see whether it should go on.
const TICK: Duration = Duration::from_millis(250);

/// Why a request got no reply. After any but `Refused`, the worker is of no further use.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The worker is well, but could not do it.
    #[error("{0}")]
    Refused(String),
    /// The worker, or the machine under it, is gone.
    #[error("{0}")]
    Lost(String),
    #[error("the time limit was reached")]
    OutOfTime,
    #[error("interrupted")]
    Interrupted,
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Lost(format!("{error:#}")))
    }
}

/// A rig's chance to give up on a silent worker, called a few times a second while waiting.
pub type Watchdog<'a> = &'a mut dyn FnMut() -> Result<(), Fault>;

#[derive(Debug)]
pub struct Client {
    from_worker: BufReader<File>,
    to_worker: File,
    awaiting_reply: bool,
}

impl Client {
    pub fn new(from_worker: OwnedFd, to_worker: OwnedFd) -> Self {
        Self { from_worker: BufReader::new(from_worker.into()), to_worker: to_worker.into(), awaiting_reply: false }
    }

    pub fn greet(
        &mut self,
        options: &WorkerOptions,
        deadline: Option<Instant>,
        watchdog: Watchdog,
    ) -> Result<Welcome, Fault> {
        let hello = Hello { version: VERSION, options: serde_json::to_value(options).map_err(lost)? };
        self.exchange(&hello, deadline, watchdog)
    }

    pub fn call(&mut self, request: &Request, deadline: Option<Instant>, watchdog: Watchdog) -> Result<Reply, Fault> {
        self.exchange(request, deadline, watchdog)
    }

    /// Tells an idle worker to clean up and exit, without waiting. False if it is not listening.
    pub fn close(&mut self) -> bool {
        !self.awaiting_reply && self.send(&Request::Close).is_ok()
    }

    fn exchange<T: DeserializeOwned>(
        &mut self,
        message: &impl Serialize,
        deadline: Option<Instant>,
        watchdog: Watchdog,
    ) -> Result<T, Fault> {
        if self.awaiting_reply {
            return Err(lost("an earlier request was abandoned"));
        }
        self.send(message)?;
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            self.await_input(deadline, watchdog)?;
            let chunk = self.from_worker.fill_buf().map_err(lost)?;
            if chunk.is_empty() {
                return Err(lost("it ended without a word"));
            }
            let length = chunk.len();
            line.extend_from_slice(chunk);
            self.from_worker.consume(length);
        }
        self.awaiting_reply = false;
        serde_json::from_slice::<Answer<T>>(&line).map_err(lost)?.map_err(Fault::Refused)
    }

    fn send(&mut self, message: &impl Serialize) -> Result<(), Fault> {
        self.awaiting_reply = true;
        let line = serde_json::to_string(message).map_err(lost)? + "\n";
        self.to_worker.write_all(line.as_bytes()).map_err(lost)
    }

    fn await_input(&self, deadline: Option<Instant>, watchdog: Watchdog) -> Result<(), Fault> {
        loop {
            if interrupt::requested().is_some() {
                return Err(Fault::Interrupted);
            }
            let left = deadline.map_or(TICK, |deadline| deadline.saturating_duration_since(Instant::now()));
            let wait = Timespec::try_from(left.min(TICK)).map_err(lost)?;
            match poll(&mut [PollFd::new(self.from_worker.get_ref(), PollFlags::IN)], Some(&wait)) {
                Ok(1..) => return Ok(()),
                Ok(0) if left <= TICK && deadline.is_some() => return Err(Fault::OutOfTime),
                Ok(0) | Err(rustix::io::Errno::INTR) => watchdog()?,
                Err(errno) => return Err(lost(errno)),
            }
        }
    }
}

fn lost(cause: impl std::fmt::Display) -> Fault {
    Fault::Lost(format!("lost the worker process: {cause}"))
}
