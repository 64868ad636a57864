//! A bill, as it is printed and stored. A range with no upper end has infinity there, which JSON holds as `null`.

use serde::{Deserialize, Deserializer, Serialize};

use super::beside::Beside;
use super::callers::ByCaller;
use super::delay::EqualDelay;
use super::published::Source;
use crate::model::counts::{Method, Stretch};
use crate::model::mitigation_set::MitigationSet;
use crate::model::results::Basis;
use crate::model::warning::Warning;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Estimate {
    pub basis: Basis,
    pub subject: String,
    /// When the work was recorded, in RFC 3339. Typical work has no such time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made: Option<String>,
    pub prices: PriceSource,
    pub counts: CountSummary,
    /// Extra time for the same work: elapsed time for a run, CPU time for watched processes.
    pub cost_pct: Option<f64>,
    #[serde(deserialize_with = "optional_range")]
    pub cost_range_pct: Option<[f64; 2]>,
    /// On a busy machine, the range for the run as it was timed. The range above then holds the cost on a quiet one too.
    #[serde(default, deserialize_with = "optional_range", skip_serializing_if = "Option::is_none")]
    pub as_timed_range_pct: Option<[f64; 2]>,
    /// Dearest first. They sum to the cost.
    pub shares: Vec<Share>,
    pub items: Vec<Item>,
    /// Dearest first.
    pub calls: Vec<CallCost>,
    pub tips: Vec<String>,
    pub left_out: Vec<String>,
    #[serde(default)]
    pub equal_delay: Option<EqualDelay>,
    #[serde(flatten)]
    pub gaps: Gaps,
    #[serde(flatten)]
    pub beside: Beside,
    /// Present if the recording has callers.
    #[serde(flatten)]
    pub by_caller: Option<ByCaller>,
    pub warnings: Vec<Warning>,
}

/// The flaws of which the billed machine should have spoken and did not. What it pays for them is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gaps {
    pub missing_lines: Vec<String>,
    /// The flaws against which it runs something that spectax does not know. What that costs is unknown too.
    pub unknown_lines: Vec<String>,
    /// Both in whole sentences, with what the other lines hide.
    pub missing_lines_note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountSummary {
    pub syscalls: u64,
    pub context_switches: u64,
    pub page_faults: u64,
    pub kernel_returns: u64,
    pub kernel_indirect_calls: u64,
    /// Whether the CPU counted the returns. Otherwise they come from exact counts for each kind of call.
    pub returns_by_hardware: bool,
    /// Whether there were more system calls than were counted. Every range then lacks its upper end.
    pub floor: bool,
    /// Whether the counts by name are scaled up from a part of the calls.
    pub names_sampled: bool,
    pub method: Method,
    pub per: Stretch,
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// How many CPUs it was allowed to use, where that is known.
    pub cpus: Option<usize>,
    pub kernel_share_pct: Option<f64>,
    pub working_set_bytes: u64,
    #[serde(default, deserialize_with = "optional_range")]
    pub kernel_returns_range: Option<[f64; 2]>,
    /// The share of the kernel's time that the counted events explain. The rest is billed by its time.
    pub kernel_time_explained_pct: Option<f64>,
    /// What `sendmmsg` and `recvmmsg` carried. This and the counts below are unknown where they could not be traced.
    pub batched_messages: Option<u64>,
    pub io_uring_operations: Option<u64>,
    pub interrupts: Option<u64>,
    pub packets: Option<u64>,
    pub disk_requests: Option<u64>,
    pub vm_exits: Option<u64>,
    /// Where the counts are scaled up from windows: those in which it ran, and their share of its CPU time.
    pub windows: Option<u32>,
    pub seen_pct: Option<f64>,
}

/// One mitigation's part of the cost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    /// As `attribute` names it.
    pub mitigation: MitigationSet,
    /// As people name it.
    pub title: String,
    /// The boot parameters that switch it off.
    pub parameter: String,
    pub protects: String,
    /// The kernel's words for what it leaves open although it is paid for, such as "no microcode".
    #[serde(default)]
    pub incomplete: Option<String>,
    pub price: Source,
    pub cost_pct: f64,
    #[serde(deserialize_with = "range")]
    pub cost_range_pct: [f64; 2],
}

/// One kind of event's part of the cost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub what: String,
    pub count: Option<u64>,
    pub cost_pct: Option<f64>,
    #[serde(deserialize_with = "optional_range")]
    pub cost_range_pct: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallCost {
    pub name: String,
    pub count: u64,
    /// Its share of what all system calls cost.
    pub share_pct: f64,
    /// The part of its own cost that goes on getting into the kernel and out again.
    #[serde(default)]
    pub entry_pct: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "lowercase")]
pub enum PriceSource {
    /// The mitigations that this kernel runs, against none.
    #[serde(rename = "price")]
    Today,
    /// Those that another machine runs, against none.
    Machine {
        cpu: Option<String>,
    },
    Experiment {
        baseline: String,
        candidate: String,
    },
}

/// What a change in the bill does to some work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// A run that is bound by its CPU gets slower or faster.
    Speed,
    /// A run that waits for much of its time uses more or less CPU time, and may end when it did before.
    CpuTimeOfARun,
    /// A run whose threads work side by side, with CPUs to spare, uses more or less CPU time. Its length changes only if
    /// the thread that pays is one that the others wait for, which the counts do not show.
    CpuTimeInParallel,
    /// A service does as much work as it is given, with more or less CPU time.
    CpuTime,
}

impl CountSummary {
    pub fn effect(&self) -> Effect {
        const MOST_WAITING: f64 = 0.2;
        match self.per {
            Stretch::Watch => Effect::CpuTime,
            Stretch::Run if self.waiting_share() > MOST_WAITING => Effect::CpuTimeOfARun,
            Stretch::Run if self.is_parallel_with_cpus_to_spare() => Effect::CpuTimeInParallel,
            Stretch::Run => Effect::Speed,
        }
    }

    fn is_parallel_with_cpus_to_spare(&self) -> bool {
        // One thread can seem to use a little more than one CPU, since the two times come from different clocks.
        const MOST_CPUS_OF_ONE_THREAD: f64 = 1.05;
        const FULL_SHARE: f64 = 0.9;
        let busy_cpus = self.cpu_seconds / self.seconds;
        let fills_its_cpus = self.cpus.is_some_and(|cpus| busy_cpus >= FULL_SHARE * cpus as f64);
        busy_cpus > MOST_CPUS_OF_ONE_THREAD && !fills_its_cpus
    }

    /// The least share of its time for which the work used no CPU.
    pub fn waiting_share(&self) -> f64 {
        (1.0 - self.cpu_seconds / self.seconds).max(0.0)
    }

    /// The counts that any work has, and then those of work that is no system call of its own.
    pub fn by_kind(&self) -> [(&'static str, Option<u64>); 10] {
        [
            ("system calls", Some(self.syscalls)),
            ("context switches", Some(self.context_switches)),
            ("page faults", Some(self.page_faults)),
            ("returns in the kernel", Some(self.kernel_returns)),
            ("io_uring operations", self.io_uring_operations),
            ("messages in batches", self.batched_messages),
            ("device interrupts", self.interrupts),
            ("packets from other hosts", self.packets),
            ("disk requests", self.disk_requests),
            ("exits of a guest", self.vm_exits),
        ]
    }
}

fn range<'a, D: Deserializer<'a>>(stored: D) -> Result<[f64; 2], D::Error> {
    Deserialize::deserialize(stored).map(open_ended)
}

fn optional_range<'a, D: Deserializer<'a>>(stored: D) -> Result<Option<[f64; 2]>, D::Error> {
    Ok(Option::deserialize(stored)?.map(open_ended))
}

fn open_ended([low, high]: [Option<f64>; 2]) -> [f64; 2] {
    [low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY)]
}
