//! Ends a process together with everything that it started.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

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

/// Ends `root`, its descendants and its process group. Descendants get `grace` to tidy up.
pub fn end(root: u32, grace: Duration) {
    // A stopped root starts nothing new, and still adopts orphans.
    send(root, Signal::STOP);
    end_descendants(root, grace);
    if let Some(group) = pid(root) {
        let _ = kill_process_group(group, Signal::KILL);
    }
    send(root, Signal::KILL);
}

pub fn end_descendants(root: u32, grace: Duration) {
    end_all(|| descendants(root), grace);
}

/// Ends what a session's leader left running when it died, and which is nobody's descendant now.
pub fn end_session(leader: u32, grace: Duration) {
    let is_member = |process: &u32| stat(*process).is_some_and(|stat| stat.session == leader && !stat.zombie);
    let family = |member: u32| [vec![member], descendants(member)].concat();
    end_all(|| numbered_entries("/proc").filter(is_member).flat_map(family).collect(), grace);
}

fn end_all(living: impl Fn() -> Vec<u32>, grace: Duration) {
    const UNKILLABLE_AFTER: Duration = Duration::from_secs(5);
    if !grace.is_zero() {
        living().into_iter().for_each(|process| send(process, Signal::TERM));
    }
    let started = Instant::now();
    loop {
        let left = living();
        if left.is_empty() || started.elapsed() > grace + UNKILLABLE_AFTER {
            return;
        }
        if started.elapsed() >= grace {
            // Frozen first, so that none forks a child that outlives it unseen.
            left.iter().for_each(|process| send(*process, Signal::STOP));
            living().into_iter().rev().for_each(|process| send(process, Signal::KILL));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The living descendants of `root`, parents before their children.
pub fn descendants(root: u32) -> Vec<u32> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children(*parent));
        next += 1;
    }
    found.into_iter().skip(1).filter(|process| stat(*process).is_some_and(|stat| !stat.zombie)).collect()
}

/// When a process started, in clock ticks: tells it from a later one with the same id.
pub fn birth(process: u32) -> Option<u64> {
    stat(process).map(|stat| stat.birth)
}

pub fn send(process: u32, signal: Signal) {
    if let Some(process) = pid(process) {
        // It may have ended already, which is what the caller wants.
        let _ = kill_process(process, signal);
    }
}

fn pid(process: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(process).ok()?)
}

fn children(parent: u32) -> Vec<u32> {
    let listed = |thread: u32| fs::read_to_string(format!("/proc/{parent}/task/{thread}/children"));
    if listed(parent).is_err() {
        // Not every kernel is built with these lists.
        let is_child = |process: &u32| stat(*process).is_some_and(|stat| stat.parent == parent);
        return numbered_entries("/proc").filter(is_child).collect();
    }
    let lists: Vec<String> = numbered_entries(&format!("/proc/{parent}/task")).flat_map(listed).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).collect()
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

struct Stat {
    zombie: bool,
    parent: u32,
    session: u32,
    birth: u64,
}

fn stat(process: u32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{process}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    Some(Stat {
        zombie: *fields.first()? == "Z",
        parent: fields.get(1)?.parse().ok()?,
        session: fields.get(3)?.parse().ok()?,
        birth: fields.get(19)?.parse().ok()?,
    })
}
