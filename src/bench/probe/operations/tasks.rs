//! Starting threads, processes and programs.

use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::ptr::{null, null_mut};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::{Operation, check, each_round};
use crate::bench::probe::ROLE;
use crate::sys::own_binary;

/// Given in place of a probe's name, makes this binary the program that `launch-program` runs.
pub const EXIT_AT_ONCE: &str = "exit";

/// How often this process has been made to give up the CPU.
pub fn preemptions() -> io::Result<u64> {
    let mut usage = MaybeUninit::uninit();
    // SAFETY: getrusage fills `usage` in when it succeeds.
    unsafe {
        check(libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) == 0)?;
        Ok(usage.assume_init().ru_nivcsw as u64)
    }
}

pub fn create_thread() -> io::Result<Operation> {
    extern "C" fn nothing(_: *mut c_void) -> *mut c_void {
        null_mut()
    }
    let succeeded = |errno| if errno == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(errno)) };
    Ok(each_round(move || {
        let mut thread = MaybeUninit::uninit();
        // SAFETY: the thread touches nothing, and is joined only if it was created.
        unsafe {
            succeeded(libc::pthread_create(thread.as_mut_ptr(), null(), nothing, null_mut()))?;
            succeeded(libc::pthread_join(thread.assume_init(), null_mut()))
        }
    }))
}

pub fn create_process() -> io::Result<Operation> {
    Ok(each_round(|| {
        let ended = waitpid(Some(fork(|| true)?), WaitOptions::empty())?;
        exited_well(ended.is_some_and(|(_, status)| status.exit_status() == Some(0)))
    }))
}

/// Runs this binary, the one program that every machine and guest is sure to have.
pub fn launch() -> io::Result<Operation> {
    let mut program = own_binary(ROLE).map_err(io::Error::other)?;
    program.arg(EXIT_AT_ONCE);
    Ok(each_round(move || exited_well(program.status()?.success())))
}

fn exited_well(well: bool) -> io::Result<()> {
    if well { Ok(()) } else { Err(io::Error::other("a child process failed")) }
}

/// Runs `life` in a child, which succeeds if that returns true.
fn fork(life: impl FnOnce() -> bool) -> io::Result<Pid> {
    // SAFETY: a measured process has a single thread, so its child may do anything.
    let id = unsafe { libc::fork() };
    check(id >= 0)?;
    match Pid::from_raw(id) {
        Some(child) => Ok(child),
        // SAFETY: _exit only ends the child, without running the parent's destructors.
        None => unsafe { libc::_exit(i32::from(!life())) },
    }
}

/// A process that a probe talks to. It is ended when this is dropped.
pub struct Partner(Pid);

impl Partner {
    /// Repeats `turn` in a new process until it fails. That process keeps only the files in
    /// `kept`, so that each side sees the end of its input when the other dies.
    pub fn start(kept: &[RawFd], mut turn: impl FnMut() -> io::Result<()>) -> io::Result<Self> {
        /// No probe opens more files than this.
        const FILES: RawFd = 32;
        let highest = kept.iter().max().map_or(0, |highest| highest + FILES);
        let life = || {
            for file in (0..highest).filter(|file| !kept.contains(file)) {
                // SAFETY: the child uses only the kept files, and drops nothing before it exits.
                unsafe { libc::close(file) };
            }
            while turn().is_ok() {}
            true
        };
        fork(life).map(Self)
    }
}

impl Drop for Partner {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
        let _ = waitpid(Some(self.0), WaitOptions::empty());
    }
}
