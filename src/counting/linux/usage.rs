//! What the kernel accounts for anyway, read without touching the processes.

use std::collections::BTreeMap;
use std::fs;

use crate::model::counts::{Transfers, Usage};

/// Some processes at one moment. A process's figures include the children that it has waited for.
pub struct Snapshot {
    processes: BTreeMap<u32, Process>,
    /// Context switches by thread. Those of a thread that has ended are lost.
    switches: BTreeMap<u32, f64>,
}

struct Process {
    parent: u32,
    usage: Usage,
}

impl Snapshot {
    pub fn take(processes: &[u32]) -> Self {
        let switches = |thread: u32| {
            let status = read(&format!("/proc/{thread}/status"))?;
            Some((thread, field(&status, "voluntary_ctxt_switches")? + field(&status, "nonvoluntary_ctxt_switches")?))
        };
        Self {
            processes: processes.iter().filter_map(|id| Some((*id, process(*id)?))).collect(),
            switches: threads(processes).into_iter().filter_map(switches).collect(),
        }
    }

    pub fn since(&self, earlier: &Self) -> Usage {
        let now = self.processes.values().fold(Usage::default(), |sum, process| sum.plus(1.0, &process.usage));
        let still_counted = earlier.processes.iter().filter(|(id, _)| self.includes(**id, earlier));
        let usage = still_counted.fold(now, |sum, (_, process)| sum.plus(-1.0, &process.usage));
        let switches = self.switches.iter().map(|(thread, now)| now - earlier.switches.get(thread).unwrap_or(&0.0));
        Usage { context_switches: switches.sum(), ..usage }
    }

    /// Whether an earlier process's figures are in this snapshot, as its own or an ancestor's.
    fn includes(&self, id: u32, earlier: &Self) -> bool {
        let line = std::iter::successors(Some(id), |id| earlier.processes.get(id).map(|process| process.parent));
        line.take(earlier.processes.len()).any(|id| self.processes.contains_key(&id))
    }
}

pub fn threads(processes: &[u32]) -> Vec<u32> {
    let entries = processes.iter().flat_map(|id| fs::read_dir(format!("/proc/{id}/task"))).flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The process to which a thread belongs. A process's id is that of its first thread.
pub fn process_of(thread: u32) -> Option<u32> {
    field(&read(&format!("/proc/{thread}/status"))?, "Tgid").map(|id| id as u32)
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
        transfers: transfers("self"),
        ..Usage::default()
    };
    with_children.plus(-1.0, &Usage { transfers: transfers("thread-self"), ..Usage::default() })
}

fn process(id: u32) -> Option<Process> {
    let stat = read(&format!("/proc/{id}/stat"))?;
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    // Numbered as in proc_pid_stat(5), where the field after the name is the third.
    let sum = |numbers: &[usize]| numbers.iter().map(|at| fields.get(at - 3)?.parse::<f64>().ok()).sum::<Option<f64>>();
    let ticks = rustix::param::clock_ticks_per_second() as f64;
    let usage = Usage {
        page_faults: sum(&[10, 11, 12, 13])?,
        user_seconds: sum(&[14, 16])? / ticks,
        system_seconds: sum(&[15, 17])? / ticks,
        resident_bytes: sum(&[24])? * rustix::param::page_size() as f64,
        transfers: transfers(&id.to_string()),
        ..Usage::default()
    };
    Some(Process { parent: sum(&[4])? as u32, usage })
}

fn transfers(process: &str) -> Option<Transfers> {
    let io = read(&format!("/proc/{process}/io"))?;
    Some(Transfers {
        reads: field(&io, "syscr")?,
        writes: field(&io, "syscw")?,
        bytes_read: field(&io, "rchar")?,
        bytes_written: field(&io, "wchar")?,
    })
}

/// A process's name need not be UTF-8.
fn read(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The number on a line such as `syscr: 12` or `user_usec 12`.
pub fn field(text: &str, name: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix([':', ' '])?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(processes: &[(u32, u32, f64)]) -> Snapshot {
        let process = |&(id, parent, page_faults): &(u32, u32, f64)| {
            (id, Process { parent, usage: Usage { page_faults, ..Usage::default() } })
        };
        Snapshot { processes: processes.iter().map(process).collect(), switches: BTreeMap::new() }
    }

    #[test]
    fn processes_that_come_and_go_add_only_what_they_did_meanwhile() {
        // 11 is reaped by 10, which inherits its 50 faults. 20 is reaped by an outsider. 30 is new.
        let earlier = snapshot(&[(10, 1, 100.0), (11, 10, 50.0), (20, 1, 900.0)]);
        let now = snapshot(&[(10, 1, 157.0), (30, 1, 3.0)]);
        assert_eq!(now.since(&earlier).page_faults, 10.0);
    }
}
