//! What the kernel accounts for anyway, read without touching the processes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use procfs::process::{Io, Stat, Status};

use crate::model::counts::{Transfers, Usage};
use crate::sys::proc::read;
use crate::sys::{clock, tree};

/// A process with more threads than this has only some of their context switches read, since each takes a file.
const MOST_THREADS: usize = 256;
/// /proc gives times in hundredths of a second, and a sum of several is rounded down more than once.
const ROUNDING_SECONDS: f64 = 0.02;

/// Some processes at one moment.
#[derive(Default)]
pub struct Snapshot(BTreeMap<u32, ProcessUsage>);

#[derive(Clone, Default)]
pub struct ProcessUsage {
    pub parent: u32,
    pub program: String,
    pub is_kernel_thread: bool,
    birth: u64,
    /// With that of the children that it has waited for.
    usage: Usage,
    /// The CPU time of its own threads, to the nanosecond.
    own_time: Duration,
    /// The CPU time of the children that it has waited for.
    reaped_seconds: f64,
    /// Context switches by thread. Those of a thread that has ended are lost.
    switches: BTreeMap<u32, f64>,
}

/// What a process has used between two snapshots.
#[derive(Clone, Copy, Default)]
pub struct Used {
    /// With that of the children that it has waited for.
    pub usage: Usage,
    /// Their part of the CPU time.
    pub reaped_seconds: f64,
}

impl Snapshot {
    pub fn take(processes: &[u32]) -> Self {
        Self::default().renewed(processes).with_switches_of(processes)
    }

    /// A later snapshot. A process that has not run since is not read again, so idle ones cost one call each.
    pub fn renewed(&self, processes: &[u32]) -> Self {
        let read = |id: u32| {
            let own_time = clock::cpu_time_of(id)?;
            match self.0.get(&id) {
                Some(known) if known.own_time == own_time => Some((id, known.clone())),
                _ => Some((id, process(id, own_time)?)),
            }
        };
        Self(processes.iter().copied().filter_map(read).collect())
    }

    pub fn with_switches_of<'a>(mut self, processes: impl IntoIterator<Item = &'a u32>) -> Self {
        let of_thread = |thread: u32| {
            let status: Status = read(thread, "status")?;
            Some((thread, (status.voluntary_ctxt_switches? + status.nonvoluntary_ctxt_switches?) as f64))
        };
        for id in processes {
            if let Some(process) = self.0.get_mut(id) {
                process.switches = tree::threads(*id).take(MOST_THREADS).filter_map(of_thread).collect();
            }
        }
        self
    }

    pub fn get(&self, process: u32) -> Option<&ProcessUsage> {
        self.0.get(&process)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &ProcessUsage)> {
        self.0.iter().map(|(id, process)| (*id, process))
    }

    pub fn since(&self, earlier: &Self) -> Usage {
        self.each_since(earlier).values().fold(Usage::default(), |sum, used| sum.plus(1.0, &used.usage))
    }

    /// What each process has used since `earlier`, with what its children did meanwhile if it waited for them.
    pub fn each_since(&self, earlier: &Self) -> BTreeMap<u32, Used> {
        // A new process may have been given an old one's number.
        let lives_on =
            |id: &u32| self.0.get(id).zip(earlier.0.get(id)).is_some_and(|(now, then)| now.birth == then.birth);
        let newborn = ProcessUsage::default();
        let mut all = BTreeMap::new();
        for (id, now) in &self.0 {
            let before = if lives_on(id) { &earlier.0[id] } else { &newborn };
            let since = |(thread, switches): (&u32, &f64)| switches - before.switches.get(thread).unwrap_or(&0.0);
            let context_switches = now.switches.iter().map(since).sum();
            let usage = Usage { context_switches, ..now.usage.plus(-1.0, &before.usage) };
            all.insert(*id, Used { usage, reaped_seconds: now.reaped_seconds - before.reaped_seconds });
        }
        // A parent that waits for a child inherits the child's whole life, and part of that came before `earlier`.
        for (id, ended) in earlier.0.iter().filter(|(id, _)| !lives_on(id)) {
            let line = std::iter::successors(Some(*id), |id| earlier.0.get(id).map(|process| process.parent));
            let heir = line.take(earlier.0.len()).find(lives_on);
            let Some(used) = heir.and_then(|heir| all.get_mut(&heir)) else { continue };
            let was_waited_for = used.reaped_seconds + ROUNDING_SECONDS >= ended.usage.cpu_seconds()
                && used.usage.page_faults >= ended.usage.page_faults;
            if was_waited_for {
                used.usage = used.usage.plus(-1.0, &ended.usage);
                used.reaped_seconds -= ended.usage.cpu_seconds();
            }
        }
        all
    }
}

/// Every process that /proc shows.
pub fn processes() -> Vec<u32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The packets that have come in by any device but loopback.
pub fn packets_received() -> f64 {
    let devices = procfs::net::dev_status().unwrap_or_default();
    devices.values().filter(|device| device.name != "lo").map(|device| device.recv_packets as f64).sum()
}

/// All the children that this process has waited for. Reading it adds a few reads of its own.
pub fn of_reaped_children() -> Usage {
    // SAFETY: rusage is plain integers, for which zero is valid, and getrusage only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let with_children = Usage {
        user_seconds: seconds(usage.ru_utime),
        system_seconds: seconds(usage.ru_stime),
        context_switches: (usage.ru_nvcsw + usage.ru_nivcsw) as f64,
        page_faults: (usage.ru_minflt + usage.ru_majflt) as f64,
        resident_bytes: usage.ru_maxrss as f64 * 1024.0,
        bytes_from_disk: usage.ru_inblock as f64 * 512.0,
        transfers: read("self", "io").map(transfers),
        ..Usage::default()
    };
    with_children.plus(-1.0, &Usage { transfers: read("thread-self", "io").map(transfers), ..Usage::default() })
}

fn process(id: u32, own_time: Duration) -> Option<ProcessUsage> {
    const KERNEL_THREAD: u32 = 0x0020_0000;
    let (stat, io): (Stat, Option<Io>) = (read_short(id, "stat")?, read_short(id, "io"));
    let seconds = |ticks: f64| ticks / procfs::ticks_per_second() as f64;
    let reaped_seconds = seconds((stat.cutime + stat.cstime) as f64);
    let system_seconds = seconds(stat.stime as f64 + stat.cstime as f64);
    let usage = Usage {
        page_faults: (stat.minflt + stat.cminflt + stat.majflt + stat.cmajflt) as f64,
        user_seconds: own_time.as_secs_f64() + reaped_seconds - system_seconds,
        system_seconds,
        resident_bytes: (stat.rss * procfs::page_size()) as f64,
        bytes_from_disk: io.map_or(0.0, |io| io.read_bytes as f64),
        transfers: io.map(transfers),
        ..Usage::default()
    };
    Some(ProcessUsage {
        parent: stat.ppid.cast_unsigned(),
        is_kernel_thread: stat.flags & KERNEL_THREAD != 0,
        birth: stat.starttime,
        program: stat.comm,
        usage,
        own_time,
        reaped_seconds,
        switches: BTreeMap::new(),
    })
}

/// Reads a small file in one call. A machine has thousands of these, and reading each to its end takes twice as long.
fn read_short<T: procfs::FromRead>(process: u32, file: &str) -> Option<T> {
    let mut bytes = [0; 2048];
    let length = File::open(format!("/proc/{process}/{file}")).ok()?.read(&mut bytes).ok()?;
    T::from_read(String::from_utf8_lossy(&bytes[..length]).as_bytes()).ok()
}

fn transfers(io: Io) -> Transfers {
    let [reads, writes, bytes_read, bytes_written] = [io.syscr, io.syscw, io.rchar, io.wchar].map(|count| count as f64);
    Transfers { reads, writes, bytes_read, bytes_written }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(processes: &[(u32, u32, f64)]) -> Snapshot {
        let process = |&(id, parent, page_faults): &(u32, u32, f64)| {
            (id, ProcessUsage { parent, usage: Usage { page_faults, ..Usage::default() }, ..ProcessUsage::default() })
        };
        Snapshot(processes.iter().map(process).collect())
    }

    #[test]
    fn processes_that_come_and_go_add_only_what_they_did_meanwhile() {
        // 11 is reaped by 10, which inherits its 50 faults. 20 is reaped by an outsider. 30 is new.
        let earlier = snapshot(&[(10, 1, 100.0), (11, 10, 50.0), (20, 1, 900.0)]);
        let now = snapshot(&[(10, 1, 157.0), (30, 1, 3.0)]);
        assert_eq!(now.since(&earlier).page_faults, 10.0);
        assert_eq!(now.each_since(&earlier)[&10].usage.page_faults, 7.0);
    }

    #[test]
    fn a_child_that_nobody_waited_for_takes_nothing_from_its_parent() {
        let earlier = snapshot(&[(10, 1, 100.0), (11, 10, 50.0)]);
        assert_eq!(snapshot(&[(10, 1, 104.0)]).since(&earlier).page_faults, 4.0);
    }
}
