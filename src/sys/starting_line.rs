//! Lets a forked child note the moment at which it turns into the measured program.
//!
//! A child started by `posix_spawn` shares its parent's memory until it execs, and the kernel then
//! reports the parent's size as the child's peak. A fork has a far smaller floor, but takes longer,
//! so the clock starts in the child, once the fork is over.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

/// Lives in memory that parent and child share.
#[derive(Debug)]
pub struct StartingLine {
    nanoseconds: AtomicU64,
}

impl StartingLine {
    /// Good for one child at a time. It is never freed, so make few.
    pub fn new() -> io::Result<&'static Self> {
        // SAFETY: a fresh mapping is aligned, zeroed and never unmapped, and zero is a valid atomic.
        unsafe {
            let page = mmap_anonymous(
                std::ptr::null_mut(),
                size_of::<Self>(),
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::SHARED,
            )?;
            Ok(&*page.cast::<Self>())
        }
    }

    /// Has the child of `command` mark this line, with its time counted from `origin`.
    pub fn attach(&'static self, command: &mut Command, origin: Instant) {
        let mark = move || {
            self.nanoseconds.store(origin.elapsed().as_nanos() as u64, Ordering::Relaxed);
            Ok(())
        };
        // SAFETY: `mark` only reads the clock, and neither locks nor allocates.
        unsafe { command.pre_exec(mark) };
    }

    pub fn crossed_after(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Ordering::Relaxed))
    }
}
