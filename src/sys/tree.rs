//! Who descends from whom, as /proc tells it. Without /proc, a process has no descendants.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use super::clock;

/// The fields of /proc/PID/stat that spectax uses on every system.
pub struct Stat {
    pub state: char,
    parent: u32,
    session: u32,
    birth: u64,
    /// With that of reaped children.
    pub cpu_time: Duration,
    pub resident_bytes: u64,
}

/// Makes orphaned descendants children of this process, so that daemons stay inside its tree.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Renames this process, so that `killall spectax` leaves it alive to clean up.
pub fn rename(name: &std::ffi::CStr) {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(name);
    #[cfg(not(target_os = "linux"))]
    let _ = name;
}

/// Those of `root` and its descendants that are alive, parents before their children.
pub fn living(root: u32) -> Vec<u32> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children(*parent));
        next += 1;
    }
    found.retain(|process| stat(*process).is_some_and(|stat| stat.state != 'Z'));
    found
}

pub fn descendants(root: u32) -> Vec<u32> {
    living(root).into_iter().filter(|process| *process != root).collect()
}

pub fn in_session(leader: u32) -> Vec<u32> {
    numbered_entries("/proc").filter(|process| stat(*process).is_some_and(|stat| stat.session == leader)).collect()
}

pub fn threads(process: u32) -> impl Iterator<Item = u32> {
    numbered_entries(&format!("/proc/{process}/task"))
}

/// Whether any two of `processes` have the same parent, as the stages of a pipeline do.
pub fn has_siblings(processes: &[u32]) -> bool {
    let mut parents = HashSet::new();
    processes.iter().filter_map(|process| stat(*process)).any(|stat| !parents.insert(stat.parent))
}

/// Whether a process has more than one thread, or once had, however briefly.
pub fn has_had_threads(process: u32) -> bool {
    // The CPU time of a process includes that of threads which have ended. Its first thread is read last, so a
    // process that never had another cannot seem to have used more than that thread.
    let of_all = clock::cpu_time_of(process);
    let statistics = fs::read_to_string(format!("/proc/{process}/schedstat")).unwrap_or_default();
    let nanoseconds = statistics.split(' ').next().and_then(|time| time.parse().ok());
    // A kernel that does not keep these statistics prints zeros.
    let of_first = nanoseconds.filter(|time| *time > 0).map(Duration::from_nanos);
    threads(process).count() > 1 || of_all.zip(of_first).is_some_and(|(of_all, of_first)| of_all > of_first)
}

/// When a process started, in clock ticks: tells it from a later one with the same id.
pub fn birth(process: u32) -> Option<u64> {
    stat(process).map(|stat| stat.birth)
}

pub fn is_alive(process: u32, birth: u64) -> bool {
    stat(process).is_some_and(|stat| stat.birth == birth && stat.state != 'Z')
}

pub fn send(process: u32, signal: Signal) {
    // It may have ended already, which is what the caller wants.
    let _ = pid(process).map(|process| kill_process(process, signal));
}

pub fn send_to_process_group(leader: u32, signal: Signal) {
    let _ = pid(leader).map(|leader| kill_process_group(leader, signal));
}

/// Collects a child that has ended, and that nothing else will wait for.
pub fn reap(child: u32) {
    let _ = pid(child).map(|child| waitpid(Some(child), WaitOptions::NOHANG));
}

pub(super) fn pid(process: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(process).ok()?)
}

/// Those that have ended too, until they are reaped.
pub fn children(parent: u32) -> Vec<u32> {
    let listed = |thread: u32| fs::read_to_string(format!("/proc/{parent}/task/{thread}/children"));
    let lists: Vec<String> = threads(parent).flat_map(listed).collect();
    if lists.is_empty() && stat(parent).is_some() {
        // Not every kernel is built with these lists.
        let is_child = |process: &u32| stat(*process).is_some_and(|stat| stat.parent == parent);
        return numbered_entries("/proc").filter(is_child).collect();
    }
    lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).collect()
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[cfg(target_os = "linux")]
pub fn stat(process: u32) -> Option<Stat> {
    let stat: procfs::process::Stat = super::proc::read(process, "stat")?;
    let ticks = (stat.utime + stat.stime).saturating_add_signed(stat.cutime + stat.cstime);
    Some(Stat {
        state: stat.state,
        parent: stat.ppid as u32,
        session: stat.session as u32,
        birth: stat.starttime,
        cpu_time: Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64),
        resident_bytes: stat.rss * procfs::page_size(),
    })
}

#[cfg(not(target_os = "linux"))]
pub fn stat(_process: u32) -> Option<Stat> {
    None
}
