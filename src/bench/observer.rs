//! Watches one run from outside, to learn what its figure covers and whether slices would misjudge it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::model::warning::{SET_ID, WORK_ELSEWHERE, Warning};
use crate::sys::activity::{self, Activity};
use crate::sys::process::{Finished, Process};
use crate::sys::switches::Switches;
use crate::sys::{file, memory, tree};

const LEAST_INTERVAL: Duration = Duration::from_millis(1);
/// A look takes time, in which work can pass from one process to another unseen.
const LOOKS_TO_CALL_IT_IDLE: usize = 3;
/// From this share of a run spent waiting for another process, the figure is more that one's than its own.
const ELSEWHERE_FROM: f64 = 0.3;

/// How a run spent its time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Behaviour {
    pub seconds: f64,
    /// The value of the main metric.
    pub main: f64,
    /// Shares of the run in which none of its processes wanted a CPU.
    pub disk_share: f64,
    pub peer_share: f64,
    pub sleep_share: f64,
    pub threads: usize,
    /// Whether parts of it work side by side, so that it would behave otherwise on one CPU.
    pub is_parallel: bool,
    /// Its resident memory, as a share of what the machine had to spare.
    pub memory_share: f64,
    pub is_set_id: bool,
    /// Why its figure cannot be had in slices, while its clock goes on: `times itself`.
    pub needs_own_clock: Option<String>,
    /// Whether it was seen to do nothing but read and compute.
    pub is_read_only: bool,
    /// What showed that it does more: `writes to out.txt`.
    pub side_effect: Option<String>,
}

pub struct Observer {
    /// The worker's descendants that have no part in this run.
    bystanders: Vec<u32>,
    /// The measured processes, where a load generator runs beside them.
    server: Vec<u32>,
    switches: Switches,
    spare_memory: Option<u64>,
    looks: Vec<(Activity, Duration)>,
    last_look: Duration,
    threads: usize,
    /// Whether a process had several threads, or several children at once.
    has_helpers: bool,
    resident_bytes: u64,
    programs: BTreeSet<PathBuf>,
    switches_were_undone: bool,
}

impl Observer {
    /// Made just before the run. It may end too soon for its programs to be seen, so `named` lists the likely ones.
    pub fn new(switches: &Switches, server: Vec<u32>, named: BTreeSet<PathBuf>) -> Self {
        let mut bystanders = tree::descendants(std::process::id());
        bystanders.retain(|process| !server.contains(process));
        Self {
            bystanders,
            server,
            switches: switches.clone(),
            spare_memory: memory::available(),
            looks: Vec::new(),
            last_look: Duration::ZERO,
            threads: 1,
            has_helpers: false,
            resident_bytes: 0,
            programs: named,
            switches_were_undone: false,
        }
    }

    /// Returns the time until the next look.
    pub fn look(&mut self, process: &Process) -> Duration {
        let (began, elapsed) = (Instant::now(), process.elapsed());
        let members = self.members();
        // A process that has just ended is no member, but it still shows whether it had threads.
        self.has_helpers = self.has_helpers
            || tree::has_siblings(&members)
            || members.iter().chain([&process.id()]).any(|id| tree::has_had_threads(*id));
        if process.has_exited() || members.is_empty() {
            return LEAST_INTERVAL.max(elapsed / 100);
        }
        let mut looks = (0..LOOKS_TO_CALL_IT_IDLE).map(|_| activity::of(&self.members()));
        let first = looks.next().unwrap_or(Activity::Running);
        let is_idle = first != Activity::Running && looks.all(|again| again != Activity::Running);
        let activity = if is_idle && self.members() == members { first } else { Activity::Running };
        self.looks.push((activity, elapsed - std::mem::replace(&mut self.last_look, elapsed)));

        self.threads = self.threads.max(members.iter().map(|id| tree::threads(*id).count()).sum());
        let resident = members.iter().filter_map(|id| tree::stat(*id)).map(|stat| stat.resident_bytes).sum();
        self.resident_bytes = self.resident_bytes.max(resident);
        for id in if self.server.is_empty() { &members } else { &self.server } {
            self.programs.extend(std::fs::read_link(format!("/proc/{id}/exe")));
            self.switches_were_undone |= self.switches.were_undone_by(*id);
        }
        LEAST_INTERVAL.max(elapsed / 100).max(began.elapsed() * 5)
    }

    fn members(&self) -> Vec<u32> {
        let mut members = tree::descendants(std::process::id());
        members.retain(|process| !self.bystanders.contains(process));
        members
    }

    pub fn behaviour(&self, run: &Finished) -> Behaviour {
        let resident = self.resident_bytes.max(run.peak_memory_kib.unwrap_or_default() * 1024);
        Behaviour {
            seconds: run.running_time().as_secs_f64(),
            main: run.running_time().as_secs_f64(),
            disk_share: self.share_of(Activity::WaitingForDisk, run),
            peer_share: self.share_of(Activity::WaitingForPeer, run),
            sleep_share: self.share_of(Activity::Sleeping, run),
            threads: self.threads,
            is_parallel: self.is_parallel(run),
            memory_share: self.spare_memory.map_or(0.0, |spare| resident as f64 / spare.max(1) as f64),
            is_set_id: self.set_id_program().is_some(),
            ..Behaviour::default()
        }
    }

    /// A helper, such as a garbage collector, may use little CPU. On one CPU it would still delay the work that it
    /// normally runs beside, and that changes the cost. Processes that pass work to and fro get faster there instead.
    fn is_parallel(&self, run: &Finished) -> bool {
        // The constant terms allow for starting up, in which a parent and its child overlap for a moment.
        let used_a_second_cpu = run.cpu_time() > run.running_time().mul_f64(1.02) + Duration::from_micros(500);
        let switches_often = run.context_switches as f64 > 1000.0 * run.wall.as_secs_f64() + 100.0;
        self.has_helpers || used_a_second_cpu || (self.threads > 1 && switches_often)
    }

    /// `title` names what was run.
    pub fn warnings(&self, title: &str, run: &Finished) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if self.server.is_empty() && self.share_of(Activity::WaitingForPeer, run) >= ELSEWHERE_FROM {
            let message = format!(
                "{title} mostly waits for a process that spectax did not start, such as a daemon or a server, whose \
                 work is neither counted nor under the condition: start that server from a workload file, watch it \
                 with `estimate --pid`, or use --on reboot"
            );
            warnings.push(Warning::new(WORK_ELSEWHERE, message));
        }
        if self.switches_were_undone {
            let message =
                format!("{title} switched speculation back on, and so ran outside the condition: use --on vm");
            warnings.push(Warning::new(WORK_ELSEWHERE, message));
        }
        if let Some(program) = self.set_id_program().filter(|_| self.switches.deny_new_rights()) {
            let message = format!(
                "{} is set-id, and `syscall_delay` denies it its rights, so {title} may do other work under that \
                 condition: run spectax as the user that the program would become",
                program.display()
            );
            warnings.push(Warning::new(SET_ID, message));
        }
        warnings
    }

    fn set_id_program(&self) -> Option<&PathBuf> {
        self.programs.iter().find(|program| file::raises_rights(program))
    }

    fn share_of(&self, activity: Activity, run: &Finished) -> f64 {
        let times: Vec<Duration> = self.looks.iter().filter(|look| look.0 == activity).map(|look| look.1).collect();
        // One look may have met a process that was just ending.
        let share = if times.len() < 2 { 0.0 } else { times.iter().sum::<Duration>().div_duration_f64(run.wall) };
        // A lone thread cannot have waited while it used the CPU.
        if self.threads == 1 {
            share.min((1.0 - run.cpu_time().div_duration_f64(run.running_time())).max(0.0))
        } else {
            share
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges a run of one second in which no helper was seen.
    fn is_parallel(processes: usize, cpu_milliseconds: u64, context_switches: u64) -> bool {
        let observer = Observer::new(&Switches::default(), Vec::new(), BTreeSet::new());
        let (wall, user) = (Duration::from_secs(1), Duration::from_millis(cpu_milliseconds));
        Observer { threads: processes, ..observer }.is_parallel(&Finished {
            wall,
            user,
            context_switches,
            ..Finished::default()
        })
    }

    #[test]
    fn processes_are_parallel_if_they_overlap_or_pass_work_to_and_fro() {
        assert!(!is_parallel(2, 1000, 50), "a shell waits for its child");
        assert!(is_parallel(2, 1080, 50), "a child works beside its parent for a while");
        assert!(is_parallel(2, 600, 30_000), "they take turns");
        assert!(!is_parallel(1, 600, 30_000), "a lone process waits for its disk");
    }
}
