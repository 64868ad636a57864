//! Keeps the samples of the processes that are followed, each with its stack unwound and its descriptor looked up.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexSet;

use super::files::Files;
use super::sites::{self, Observation};
use super::{Found, vectors};
use crate::counting::linux::probes::Syscall;
use crate::counting::linux::tally;
use crate::counting::linux::variant::{self, Descriptors};
use crate::model::callers::{self, Callers, Entry, Function, Nameless, Stack};
use crate::model::warning::Warning;
use crate::profile::linux::processes::{Processes, STARTING};
use crate::profile::linux::records::Record;
use crate::profile::linux::unwind::{Snapshot, Unwinder, Walk};
use crate::sys::launcher::Launcher;
use crate::sys::tree;

/// How much of a stack is copied. The C library and the JVM each keep a buffer of 8 KiB on it while they write.
pub const STACK_BYTES: usize = 16 << 10;

/// The calls whose fourth argument is a place in the file.
const AT_AN_OFFSET: [&str; 6] = ["pread64", "pwrite64", "preadv", "pwritev", "preadv2", "pwritev2"];

pub struct Sample {
    pub process: u32,
    pub thread: u32,
    pub cause: Cause,
    /// Absent for a 32-bit process, and for a thread that is ending.
    pub snapshot: Option<Snapshot>,
    /// An index from [`Collector::new_weight`], since the number of events that a sample stands for may be known only
    /// later. The weight of a sample of the clock is in seconds.
    pub weight: usize,
}

#[derive(Clone, Copy)]
pub enum Cause {
    Clock { in_kernel: bool },
    Call(Syscall),
    PageFault,
    Switch { is_wait: bool },
}

pub struct Collector {
    unwinder: Unwinder,
    files: Files,
    /// The stacks that have no names yet, each with its program. Naming moves them to the end of `stacks`, so each is
    /// already referred to by the index that it will have there.
    walks: IndexSet<(usize, Walk)>,
    stacks: Vec<Stack>,
    functions: IndexSet<Function>,
    weights: Vec<f64>,
    observations: Vec<Observation>,
    /// For each sample of the clock, its stack and whether it fell in the kernel.
    ticks: Vec<(usize, bool)>,
    /// The CPU time that those stand for.
    pub seconds_timed: f64,
    /// How many runs of the work have ended.
    runs: usize,
    has_lost_changes: bool,
    own_process: u32,
    strangers: HashSet<u32>,
}

impl Collector {
    /// `launcher` starts the tool that asks a JVM for its names.
    pub fn new(processes: Processes, launcher: Launcher) -> Self {
        Self {
            unwinder: Unwinder::new(processes, launcher),
            files: Files::default(),
            walks: IndexSet::new(),
            stacks: Vec::new(),
            functions: IndexSet::new(),
            weights: Vec::new(),
            observations: Vec::new(),
            ticks: Vec::new(),
            seconds_timed: 0.0,
            runs: 0,
            has_lost_changes: false,
            own_process: std::process::id(),
            strangers: HashSet::new(),
        }
    }

    pub fn follow(&mut self, process: u32) {
        self.strangers.remove(&process);
        self.unwinder.processes.follow(process);
    }

    /// Whether `process` is part of the work. The answer holds only once all earlier forks and execs have been noted.
    /// spectax itself is never part of it, even if it runs in the cgroup that is watched.
    pub fn follows(&mut self, process: u32) -> bool {
        let is_followed = process != self.own_process && self.unwinder.processes.program(process).is_some();
        if !is_followed {
            self.strangers.insert(process);
        }
        is_followed
    }

    /// Whether a sample that has just come is worth keeping until [`Self::follows`] can be asked.
    pub fn may_follow(&self, process: u32) -> bool {
        process != self.own_process && !self.strangers.contains(&process)
    }

    pub fn note(&mut self, change: Record) {
        self.has_lost_changes |= change == Record::Dropped;
        if let Record::Forked { process, .. } = change {
            self.strangers.remove(&process);
        }
        self.unwinder.processes.note(change);
    }

    pub fn new_weight(&mut self, events: f64) -> usize {
        self.weights.push(events);
        self.weights.len() - 1
    }

    pub fn set_weight(&mut self, weight: usize, events: f64) {
        self.weights[weight] = events;
    }

    /// Makes the next samples look their descriptors up again, since those may have been closed and reused.
    pub fn look_at_files_anew(&mut self) {
        self.files.next_round();
    }

    pub fn end_run(&mut self) {
        self.runs += 1;
        self.files.next_run();
    }

    pub fn take(&mut self, sample: &Sample) {
        let Some(program) = self.unwinder.processes.program(sample.process) else { return };
        let walk = match (&sample.snapshot, sample.cause) {
            // Whatever was running when it was preempted is not to blame.
            (None, _) | (_, Cause::Switch { is_wait: false }) => Walk::default(),
            // Until its exec, a child runs spectax's code, which is not followed.
            _ if self.unwinder.processes.texts[program] == STARTING => Walk::EMPTY_AND_WHOLE,
            (Some(snapshot), _) => self.unwinder.walk(sample.process, snapshot),
        };
        let stack = self.stacks.len() + self.walks.insert_full((program, walk)).0;
        let (mut file, mut descriptor, mut bytes, mut offset) = (None, None, 0.0, None);
        let entry = match sample.cause {
            Cause::Clock { in_kernel } => {
                self.seconds_timed += self.weights[sample.weight];
                return self.ticks.push((stack, in_kernel));
            }
            Cause::PageFault => Entry::PageFault,
            Cause::Switch { is_wait: true } => Entry::Wait,
            Cause::Switch { is_wait: false } => Entry::Preemption,
            Cause::Call(call) => {
                let name = tally::name(&call).map_or_else(|| format!("syscall_{}", call.number), str::to_owned);
                if sites::takes_a_file(&name) {
                    let number = call.arguments[0] as u32;
                    descriptor = Some(number);
                    file = Some(self.files.of(call.process, number, &self.unwinder.processes.texts[program]));
                }
                let variant = match file {
                    Some(file) if sites::is_transfer(&name) => self.files.get(file).kind.clone(),
                    _ => variant::of(&name, &call, &mut Descriptors::default()).unwrap_or_default().to_owned(),
                };
                bytes = variant::bytes(&name, &call);
                if let Some(snapshot) = &sample.snapshot
                    && let Some(listed) = vectors::bytes(&name, &call, snapshot)
                {
                    bytes = listed;
                }
                // An offset of -1 tells `preadv2` and `pwritev2` to go on from the file's own position.
                if AT_AN_OFFSET.contains(&name.as_str()) && call.arguments[3] != u64::MAX {
                    offset = Some(call.arguments[3]);
                }
                Entry::Call { name, variant }
            }
        };
        self.observations.push(Observation {
            stack,
            entry,
            file,
            descriptor,
            bytes,
            offset,
            thread: sample.thread,
            run: self.runs,
            weight: sample.weight,
        });
    }

    pub fn samples(&self) -> usize {
        self.observations.len() + self.ticks.len()
    }

    pub fn has_seen_jvm(&self) -> bool {
        self.unwinder.processes.texts.iter().any(|text| text.ends_with("/libjvm.so"))
    }

    /// Names the stacks so far. This must happen while a Java server still runs, since it is asked for its names, and before
    /// [`Self::remove_jvm_maps`].
    pub fn name_stacks(&mut self) {
        let programs =
            Vec::from_iter(self.walks.iter().map(|(program, _)| self.unwinder.processes.texts[*program].clone()));
        let mut namer = self.unwinder.namer();
        for ((_, walk), program) in self.walks.drain(..).zip(programs) {
            let functions = namer.functions(&walk).into_iter().map(|function| self.functions.insert_full(function).0);
            self.stacks.push(Stack { program, functions: functions.collect(), is_whole: walk.is_whole });
        }
    }

    /// Removes the lists of names that JVMs left as they ended, because spectax had told them to.
    pub fn remove_jvm_maps(&self) {
        let processes = &self.unwinder.processes;
        for process in processes.ids().filter(|id| processes.libjvm(*id).is_some() && tree::birth(*id).is_none()) {
            let _ = std::fs::remove_file(format!("/tmp/perf-{process}.map"));
        }
    }

    /// `slowdown` is how many times its usual CPU time the work took while the clock was sampled.
    pub fn finish(mut self, slowdown: f64) -> Found {
        self.name_stacks();
        self.unwinder.clean_up();
        sites::fill_in_files(&mut self.observations, &self.stacks, &mut self.files);
        sites::join_passing_ports(&mut self.observations, &mut self.files);
        let sites = sites::of(&self.observations, &self.weights, &self.stacks, &self.files);
        let functions = Vec::from_iter(self.functions);
        let mut origins = BTreeMap::new();
        for site in &sites {
            if let Err(Nameless::Stripped { path, .. }) = callers::caller(&site.stack, &functions) {
                origins.entry(path).or_insert_with_key(|path| self.unwinder.origin_of(path));
            }
        }
        let mut callers = Callers { functions, sites, times: None, seconds_watched: None, origins };
        callers.times = sites::times(&callers, &self.ticks, &self.stacks, slowdown);
        let mut warnings = Vec::new();
        if self.has_lost_changes {
            let message = "processes started faster than they could be followed, so the callers of some are missing, and \
                           the others' shares may be too high: run it on a quieter machine";
            warnings.push(Warning::new("stacks-lost", message));
        }
        (callers, warnings)
    }
}
