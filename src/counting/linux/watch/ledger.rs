//! Keeps the books of a watch: whose each process is, and how much CPU time each owner has used.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};

use super::cgroups::{self, ServiceTimes};
use super::heirs;
use super::hierarchies::Hierarchies;
use super::names::Names;
use super::overhead::Overheads;
use super::scaling::Seen;
use super::services::Service;
use super::target::Target;
use super::windows::Window;
use crate::counting::linux::usage::{self, Snapshot, Used};
use crate::model::counts::Usage;
use crate::model::recording::{Owner, OwnerKind, Scope};
use crate::sys::tree;

/// The CPU's own counter takes an event for each thread, so it is used only for a subject with no more than this.
const FEW_THREADS: usize = 256;
/// Longer than any real line of ancestors. Numbers that were used again can make a line go round for ever.
const MOST_ANCESTORS: usize = 1000;

/// What one owner used in one period.
#[derive(Default)]
pub struct Account {
    /// By its processes' own accounts. They lack any child that ended and was not waited for.
    pub usage: Usage,
    /// The part of that CPU time which was used by children that ended.
    pub reaped_seconds: f64,
    /// Its CPU time by its cgroup's account, which misses nothing.
    pub of_cgroup: Option<Usage>,
    /// In each window in which it ran.
    pub seen: Vec<Seen>,
    /// The same for just its processes that have ended since.
    pub seen_of_ended: Vec<Seen>,
    /// Whether its work was done on CPUs that ran no process, so that no CPU time goes with it.
    pub is_of_idle_cpus: bool,
}

pub struct Ledger {
    target: Target,
    is_traced: bool,
    hierarchies: Hierarchies,
    names: Names,
    /// At the start of the period.
    processes: Snapshot,
    /// At the start of the period too: a machine's services, or else a subject that has a cgroup to itself.
    service_times: ServiceTimes,
    subject_time: Option<Usage>,
    /// Each process's first known parent. An orphan is given another, and still belongs where it came from.
    parents: HashMap<u32, u32>,
    /// The service of each process that has run in this period, looked up while the process still lived.
    services: HashMap<u32, Option<Service>>,
    /// The owner of each process of a machine that ran in the period before. One that ends unseen still belongs there.
    earlier_owners: HashMap<u32, Owner>,
    /// The processes that are known to belong to a subject.
    members: HashSet<u32>,
}

impl Account {
    fn add(&mut self, used: &Used) {
        self.usage = self.usage.plus(1.0, &used.usage);
        self.reaped_seconds += used.reaped_seconds;
    }

    /// All of its CPU time, with what tracing added.
    pub fn cpu_seconds(&self, overheads: &Overheads) -> f64 {
        if let Some(usage) = self.of_cgroup {
            return usage.cpu_seconds();
        }
        let overhead = overheads.typical();
        // A window stands for its slot, in the rest of which nothing was traced.
        let in_its_slot = |seen: &Seen| seen.slice.seconds + (seen.weight - 1.0) * seen.untraced_seconds(overhead);
        let ended: f64 = self.seen_of_ended.iter().map(in_its_slot).sum();
        let were_waited_for = self.reaped_seconds + 0.02 > ended / 2.0;
        self.usage.cpu_seconds() + if were_waited_for { 0.0 } else { ended - self.reaped_seconds }
    }
}

impl Ledger {
    pub fn open(target: Target, is_traced: bool) -> Self {
        let (processes, service_times, subject_time, parents, services, members) = Default::default();
        let (hierarchies, names) = (Hierarchies::mounted(), Names::below("/"));
        let mut ledger = Self {
            target,
            is_traced,
            hierarchies,
            names,
            processes,
            service_times,
            subject_time,
            parents,
            services,
            earlier_owners: HashMap::new(),
            members,
        };
        ledger.processes = ledger.snapshot();
        ledger.read_cgroups();
        // The name of a container that ends in the first period can be read only now.
        ledger.names.learn(ledger.service_times.services());
        ledger
    }

    pub fn scope(&self) -> Scope {
        /// The kernel gives its first PID namespace this number.
        const FIRST_NAMESPACE: u64 = 0xefff_fffc;
        if !matches!(self.target, Target::Machine) {
            return Scope::Subject;
        }
        let is_enclosed = std::fs::metadata("/proc/self/ns/pid").is_ok_and(|link| link.ino() != FIRST_NAMESPACE);
        if is_enclosed || self.processes.get(1).is_none() { Scope::PartOfMachine } else { Scope::Machine }
    }

    /// Every name that an owner which is there now may go by.
    pub fn living(&self) -> HashSet<String> {
        let programs = self.processes.iter().map(|(_, process)| process.program.clone());
        self.service_times.services().map(|service| self.names.owner(service).name).chain(programs).collect()
    }

    /// A subject's threads, if it has few.
    pub fn few_threads(&self) -> Option<Vec<u32>> {
        let threads: Vec<u32> = self.members.iter().flat_map(|id| tree::threads(*id)).take(FEW_THREADS + 1).collect();
        if threads.is_empty() || threads.len() > FEW_THREADS {
            return None;
        }
        Some(threads)
    }

    pub fn note_birth(&mut self, child: u32, parent: u32) {
        // A new thread is reported with its own process as the parent.
        if child != parent {
            self.parents.insert(child, parent);
            self.services.remove(&child);
            self.earlier_owners.remove(&child);
        }
    }

    pub fn note_processes(&mut self, window: &Window) {
        match &self.target {
            Target::Machine => {
                let new = Vec::from_iter(window.slices.keys().filter(|process| !self.services.contains_key(process)));
                self.services.extend(new.iter().map(|process| (**process, self.hierarchies.service_of(**process))));
                self.names.learn(new.into_iter().filter_map(|process| self.services[process].as_ref()));
            }
            Target::Cgroup { folder, .. } => self.members.extend(cgroups::members(folder)),
            Target::Process { .. } => {}
        }
    }

    /// Ends a period, and begins the next.
    pub fn close(&mut self, windows: &[Window]) -> Result<BTreeMap<Owner, Account>> {
        let now = self.snapshot();
        let earlier = std::mem::replace(&mut self.processes, now);
        let (earlier_services, earlier_subject) = (std::mem::take(&mut self.service_times), self.subject_time);
        self.read_cgroups();
        if let Target::Process { id, .. } = self.target {
            ensure!(
                self.processes.get(id).is_some(),
                "process {id} ended while it was watched: shorten --max-time, or give its command after --"
            );
        }
        let mut used_by = self.processes.each_since(&earlier);
        used_by.retain(|_, used| used.usage.cpu_seconds() > 0.0);
        if matches!(self.target, Target::Machine) {
            self.name_services(used_by.keys().chain(windows.iter().flat_map(|window| window.slices.keys())));
        }

        let mut accounts = BTreeMap::<Owner, Account>::new();
        if let Some(owner) = self.target.owner() {
            // There is no earlier time if the subject shared its cgroup when the period began.
            let of_cgroup = self.subject_time.zip(earlier_subject).map(|(now, before)| {
                let used = now.plus(-1.0, &before);
                // A unit that was restarted has a new cgroup, whose account began at nothing.
                if used.cpu_seconds() < -1e-3 { now } else { used }
            });
            accounts.insert(owner.clone(), Account { of_cgroup, ..Account::default() });
        }
        for (service, used) in self.service_times.since(&earlier_services) {
            accounts.entry(self.names.owner(service)).or_default().of_cgroup = Some(used);
        }
        let (mut owners, mut ended_by_heir) = (HashMap::new(), self.ended_by_heir(windows));
        for (process, mut used) in used_by {
            let Some(owner) = self.owner_of_living(process) else { continue };
            for (owner, part) in heirs::hand_back(&mut used, ended_by_heir.remove(&process).unwrap_or_default()) {
                accounts.entry(owner).or_default().add(&part);
            }
            owners.insert(process, owner.clone());
            let account = accounts.entry(owner).or_default();
            if process == std::process::id() {
                account.of_cgroup = account.of_cgroup.map(|all| all.plus(-1.0, &used.usage));
            } else {
                account.add(&used);
            }
        }
        // A service that was restarted has a new cgroup, which knows nothing of what the old one used.
        for service in self.service_times.begun_since(&earlier_services) {
            if let Some(account) = accounts.get_mut(&self.names.owner(service))
                && account.of_cgroup.is_some_and(|exact| exact.cpu_seconds() < account.usage.cpu_seconds())
            {
                account.of_cgroup = Some(account.usage);
            }
        }
        self.add_windows(windows, &mut accounts);

        if matches!(self.target, Target::Machine) {
            self.earlier_owners = owners;
        }
        self.services.clear();
        self.parents.retain(|process, _| self.processes.get(*process).is_some());
        self.members.retain(|process| self.processes.get(*process).is_some());
        Ok(accounts)
    }

    /// Finds the services of the processes that `ran`, and brings all names up to date.
    fn name_services<'a>(&mut self, ran: impl Iterator<Item = &'a u32>) {
        // One that has ended belongs with the nearest ancestor that lives, unless a window saw where it was.
        let is_alive = |process: &u32| self.processes.get(*process).is_some();
        let ran = HashSet::<u32>::from_iter(ran.copied());
        let living: HashSet<u32> = ran.into_iter().filter_map(|id| self.ancestry(id).find(is_alive)).collect();
        for process in living {
            // A window may have seen it before it was moved to its cgroup, so it is asked again.
            let service = self.hierarchies.service_of(process);
            if service.is_some() || Path::new(&format!("/proc/{process}")).exists() {
                self.services.insert(process, service);
            }
        }
        self.names.renew(self.service_times.services().chain(self.services.values().flatten()));
    }

    /// For each living process of a machine, the owners of its descendants that have ended, with the CPU time that those
    /// seem to have used.
    fn ended_by_heir(&self, windows: &[Window]) -> HashMap<u32, BTreeMap<Owner, f64>> {
        /// One that was running a moment ago and that no window has seen since gets what nobody else has a claim to.
        const UNSEEN_SECONDS: f64 = 1e-3;
        let mut by_heir = HashMap::<u32, BTreeMap<Owner, f64>>::new();
        if !matches!(self.target, Target::Machine) {
            return by_heir;
        }
        let is_alive = |process: &u32| self.processes.get(*process).is_some();
        let seen = windows
            .iter()
            .flat_map(|window| window.slices.iter().map(|(process, slice)| (process, window.weight * slice.seconds)));
        for (process, seconds) in seen.chain(self.earlier_owners.keys().map(|process| (process, UNSEEN_SECONDS))) {
            if !is_alive(process)
                && let Some(heir) = self.ancestry(*process).find(is_alive)
                && let Some(owner) = self.owner_of(*process)
            {
                *by_heir.entry(heir).or_default().entry(owner).or_default() += seconds;
            }
        }
        by_heir
    }

    fn add_windows(&self, windows: &[Window], accounts: &mut BTreeMap<Owner, Account>) {
        let mut owners = HashMap::new();
        for window in windows {
            let mut by_owner = BTreeMap::<Owner, Vec<u32>>::new();
            for process in window.slices.keys().filter(|process| **process != 0) {
                if let Some(owner) = owners.entry(*process).or_insert_with(|| self.owner_of(*process)) {
                    by_owner.entry(owner.clone()).or_default().push(*process);
                }
            }
            for (owner, mut processes) in by_owner {
                let account = accounts.entry(owner).or_default();
                account.seen.extend(Seen::of(window, &processes));
                processes.retain(|process| self.processes.get(*process).is_none());
                account.seen_of_ended.extend(Seen::of(window, &processes));
            }
        }
    }

    fn owner_of_living(&self, process: u32) -> Option<Owner> {
        if let Some(owner) = self.target.owner() {
            return if self.members.contains(&process) { Some(owner.clone()) } else { None };
        }
        let known = self.processes.get(process)?;
        Some(match self.services.get(&process) {
            Some(Some(service)) => self.names.owner(service),
            _ if known.is_kernel_thread => Owner::of_kind(OwnerKind::KernelThreads),
            _ => Owner::service(&known.program),
        })
    }

    /// A process that has ended belongs where it was seen, or else with its parent.
    fn owner_of(&self, process: u32) -> Option<Owner> {
        for process in self.ancestry(process) {
            if self.processes.get(process).is_some() {
                return self.owner_of_living(process);
            } else if self.members.contains(&process) {
                return self.target.owner().cloned();
            } else if let Some(Some(service)) = self.services.get(&process) {
                return Some(self.names.owner(service));
            } else if let Some(owner) = self.earlier_owners.get(&process) {
                return Some(owner.clone());
            }
        }
        None
    }

    fn ancestry(&self, process: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(process), |child| self.parents.get(child).copied()).take(MOST_ANCESTORS)
    }

    /// Reads the processes that matter, and brings the family tree and the members up to date.
    fn snapshot(&mut self) -> Snapshot {
        let candidates = match &self.target {
            Target::Cgroup { folder, .. } => cgroups::members(folder),
            _ => usage::processes(),
        };
        let snapshot = self.processes.renewed(&candidates);
        for (id, process) in snapshot.iter() {
            self.parents.entry(id).or_insert(process.parent);
        }
        match self.target {
            Target::Machine => return snapshot,
            Target::Cgroup { .. } => self.members.extend(candidates),
            Target::Process { id, .. } => {
                let is_member = |ancestor: u32| ancestor == id || self.members.contains(&ancestor);
                let family: Vec<u32> = candidates.into_iter().filter(|id| self.ancestry(*id).any(is_member)).collect();
                self.members.extend(family);
            }
        }
        // The windows count context switches. Without them, they are read thread by thread.
        if self.is_traced { snapshot } else { snapshot.with_switches_of(&self.members) }
    }

    /// Reads the CPU time so far of each owner that has a cgroup to itself.
    fn read_cgroups(&mut self) {
        match &self.target {
            Target::Machine => self.service_times = ServiceTimes::read(&self.hierarchies),
            Target::Cgroup { folder, .. } => self.subject_time = cgroups::time_of(&self.hierarchies, folder),
            Target::Process { id, .. } => {
                self.subject_time = cgroups::time_if_alone(&self.hierarchies, *id, &self.members);
            }
        }
    }
}
