//! Keeps the busiest threads of other processes out of a tracepoint's samples.
//!
//! The samples on a CPU are rationed. Beside a neighbour that makes millions of calls, a quiet service would get none.

use std::collections::{HashMap, VecDeque};
use std::ffi::CString;
use std::io;
use std::os::fd::AsRawFd;

use perf_event::Counter;

/// A thread is shut out once it has taken this many samples.
const TOLERATED_SAMPLES: u32 = 24;
/// The kernel goes through the list at every event, so it is kept short.
const MOST_SHUT_OUT: usize = 48;

/// Threads are known here by the ids that tracepoints give, which are those of the host and not of a container.
#[derive(Default)]
pub struct Strangers {
    samples: HashMap<u32, u32>,
    shut_out: VecDeque<u32>,
    has_changed: bool,
}

impl Strangers {
    pub fn note_sample(&mut self, thread: u32) {
        let samples = self.samples.entry(thread).or_default();
        *samples += 1;
        if *samples >= TOLERATED_SAMPLES && !self.shut_out.contains(&thread) {
            self.shut_out.push_front(thread);
            self.shut_out.truncate(MOST_SHUT_OUT);
            self.samples.remove(&thread);
            self.has_changed = true;
        }
    }

    /// Whether more have been shut out since this was last asked.
    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// Gives `event` a filter, so that it neither samples nor counts those threads. An event accepts only one filter in its
    /// life, so it must be a new one.
    pub fn keep_out_of(&self, event: &Counter) -> io::Result<()> {
        let terms = Vec::from_iter(self.shut_out.iter().map(|thread| format!("common_pid != {thread}")));
        let filter = CString::new(terms.join(" && "))?;
        let set_filter = libc::_IOW::<*const libc::c_char>(b'$'.into(), 6);
        // SAFETY: PERF_EVENT_IOC_SET_FILTER reads one string, which outlives the call.
        match unsafe { libc::ioctl(event.as_raw_fd(), set_filter, filter.as_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
