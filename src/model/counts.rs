//! How much a program asked of the kernel over one stretch of its work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::warning::Warning;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub stretch: Stretch,
    /// From the pass in which nothing was traced.
    pub usage: Usage,
    pub calls: Calls,
    /// How often the timer interrupts a busy CPU.
    pub ticks_per_second: f64,
    pub warnings: Vec<Warning>,
}

/// What the figures cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stretch {
    /// One run of a command, or one sample of a workload.
    #[default]
    Run,
    /// The time for which running processes were watched.
    Watch,
}

/// What the kernel accounts for anyway, over all threads and children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub elapsed_seconds: f64,
    pub user_seconds: f64,
    pub system_seconds: f64,
    pub context_switches: f64,
    pub page_faults: f64,
    /// The resident memory of the largest process, which bounds its working set.
    pub resident_bytes: f64,
    pub transfers: Option<Transfers>,
}

/// Calls that read or write, which are the only ones that /proc counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transfers {
    pub reads: f64,
    pub writes: f64,
    pub bytes_read: f64,
    pub bytes_written: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub total: f64,
    /// May add up to less than the total, where names could not be had.
    pub by_name: BTreeMap<String, f64>,
    /// Whether the names are scaled up from a part of the calls.
    pub names_are_sampled: bool,
    pub method: Method,
    /// Whether there were more calls than were counted.
    pub is_floor: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Tracepoints,
    Ptrace,
    Proc,
}

impl Usage {
    pub fn cpu_seconds(&self) -> f64 {
        self.user_seconds + self.system_seconds
    }

    /// Adds `weight` times `other`. Memory is a level and not a count, so the larger one stays.
    pub fn plus(&self, weight: f64, other: &Self) -> Self {
        let sum = |mine: f64, theirs: f64| mine + weight * theirs;
        Self {
            elapsed_seconds: sum(self.elapsed_seconds, other.elapsed_seconds),
            user_seconds: sum(self.user_seconds, other.user_seconds),
            system_seconds: sum(self.system_seconds, other.system_seconds),
            context_switches: sum(self.context_switches, other.context_switches),
            page_faults: sum(self.page_faults, other.page_faults),
            resident_bytes: self.resident_bytes.max(other.resident_bytes),
            transfers: self.transfers.or(other.transfers).map(|_| {
                let [mine, theirs] = [self, other].map(|usage| usage.transfers.unwrap_or_default());
                Transfers {
                    reads: sum(mine.reads, theirs.reads),
                    writes: sum(mine.writes, theirs.writes),
                    bytes_read: sum(mine.bytes_read, theirs.bytes_read),
                    bytes_written: sum(mine.bytes_written, theirs.bytes_written),
                }
            }),
        }
    }
}

impl Calls {
    pub fn floor(transfers: Transfers) -> Self {
        let by_name = [("read", transfers.reads), ("write", transfers.writes)];
        Self {
            total: transfers.reads + transfers.writes,
            by_name: by_name.into_iter().filter(|(_, calls)| *calls > 0.0).map(|(name, n)| (name.into(), n)).collect(),
            method: Method::Proc,
            is_floor: true,
            names_are_sampled: false,
        }
    }

    pub fn scaled(mut self, factor: f64) -> Self {
        self.total *= factor;
        self.by_name.values_mut().for_each(|calls| *calls *= factor);
        self
    }
}
