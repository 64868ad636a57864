//! The clock by which measured processes are timed. It reads the same in every process of a machine.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Safe to call between fork and exec.
pub fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// The CPU time that all threads of this process have used.
#[cfg(target_os = "linux")]
pub fn own_cpu_seconds() -> f64 {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().as_secs_f64()
}

/// The CPU time of all threads of a process, living and ended. Anyone may ask until it is reaped, and the answer is exact.
#[cfg(target_os = "linux")]
pub fn cpu_time_of(process: u32) -> Option<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each call fills in the live local that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(process.cast_signed(), &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    if is_read { Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32)) } else { None }
}

#[cfg(not(target_os = "linux"))]
pub fn cpu_time_of(_process: u32) -> Option<Duration> {
    None
}
