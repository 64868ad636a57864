//! How much a program asked of the kernel over one stretch of its work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::warning::Warning;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Whether a load generator ran beside it, and was not counted.
    pub is_server: bool,
    pub stretch: Stretch,
    /// What the work uses when nothing traces it.
    pub usage: Usage,
    pub calls: Calls,
    /// Absent where the kernel could not be traced.
    pub hidden: Option<HiddenWork>,
    /// Packets from other hosts that came while none of its threads ran. Some of them may have been for it.
    pub packets_beside: f64,
    /// On a busy machine, the most of its elapsed time that can have gone on waiting for a CPU.
    #[serde(default)]
    pub most_queued_seconds: f64,
    /// How many CPUs it was allowed to use. This is known only for work that spectax started.
    #[serde(default)]
    pub cpus: Option<usize>,
    /// The number of samples from which the CPU time was split into user and kernel time.
    pub kernel_time_samples: f64,
    /// Present where the counts are scaled up from windows.
    pub sampling: Option<Sampling>,
    /// How often the timer interrupts a busy CPU.
    pub ticks_per_second: f64,
    /// The kernel's returns and indirect calls, where they are known beforehand.
    pub branches: Option<[f64; 2]>,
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

/// What was seen of some work that was traced only in short windows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// The windows in which it ran.
    pub windows: u32,
    /// The part of its CPU time that fell into them.
    pub seen_share: f64,
    /// The true counts may be larger or smaller by this factor.
    pub error_factor: f64,
}

/// The kernel's work that is no system call of its own: it hides inside one, or happens outside any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HiddenWork {
    /// io_uring's operations, each named `read`, `write`, `send`, `receive`, `nop`, or as the call that does the same.
    pub ring_operations: BTreeMap<String, f64>,
    /// The bytes that those moved.
    pub ring_bytes: f64,
    /// Those of devices. The timer's are worked out from the CPU time.
    pub interrupts: f64,
    /// Those that were received. A packet on loopback is part of the call that sent it, and is not among them.
    pub packets: f64,
    pub disk_requests: f64,
    /// A virtual machine's exits to the kernel.
    pub guest_exits: f64,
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
    /// What had to be fetched from storage, since it was not in memory.
    pub bytes_from_disk: f64,
    /// Where the CPU has a counter for them.
    pub kernel_returns: Option<f64>,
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
    /// Parts of those in `by_name`.
    pub variants: Vec<CallVariant>,
    /// Whether the names are scaled up from a part of the calls.
    pub names_are_sampled: bool,
    pub method: Method,
    /// Whether there were more calls than were counted.
    pub is_floor: bool,
}

/// The calls of one name whose arguments send them down one path in the kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallVariant {
    pub name: String,
    /// What its descriptor was open on (`file`, `device`, `pipe`, `tcp`, `udp`, `unix`, `event`), or what its flags
    /// asked for (`create`, `lock`, `thread`, `vfork`, `run-guest`). It is empty if the descriptor had been closed.
    pub variant: String,
    pub calls: f64,
    /// The bytes that were asked for, where an argument gives them. A read may get fewer.
    pub bytes: f64,
    /// What the calls carried in all, for those that take a batch: messages, or requests for I/O.
    pub batched: f64,
}

/// The calls that /proc counts as reads, and as writes.
pub const READS: [&str; 5] = ["read", "pread64", "readv", "preadv", "preadv2"];
pub const WRITES: [&str; 5] = ["write", "pwrite64", "writev", "pwritev", "pwritev2"];
/// The calls that /proc counts as both a read and a write.
pub const COPIES: [&str; 3] = ["sendfile", "sendfile64", "copy_file_range"];
/// The calls that /proc does not count, although they move data.
pub const RECEIVES: [&str; 3] = ["recvfrom", "recvmsg", "recvmmsg"];
pub const SENDS: [&str; 3] = ["sendto", "sendmsg", "sendmmsg"];
/// These wait until a file's data is on the disk.
pub const SYNCS: [&str; 3] = ["fsync", "fdatasync", "sync_file_range"];
/// The variant of `ioctl` that enters a virtual machine, and returns when that needs its monitor.
pub const RUN_GUEST: &str = "run-guest";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Tracepoints,
    Ptrace,
    Proc,
}

impl Counts {
    /// The times that a virtual machine went on from the kernel to its monitor, such as QEMU.
    pub fn monitor_exits(&self) -> f64 {
        self.calls.variants.iter().filter(|call| call.variant == RUN_GUEST).map(|call| call.calls).sum()
    }

    pub fn guest_exits(&self) -> f64 {
        self.hidden.as_ref().map_or(0.0, |hidden| hidden.guest_exits).max(self.monitor_exits())
    }
}

impl HiddenWork {
    /// Adds `weight` times `other`.
    pub fn add(&mut self, weight: f64, other: &Self) {
        for (name, operations) in &other.ring_operations {
            *self.ring_operations.entry(name.clone()).or_default() += weight * operations;
        }
        self.ring_bytes += weight * other.ring_bytes;
        self.interrupts += weight * other.interrupts;
        self.packets += weight * other.packets;
        self.disk_requests += weight * other.disk_requests;
        self.guest_exits += weight * other.guest_exits;
    }

    pub fn all_ring_operations(&self) -> f64 {
        self.ring_operations.values().fold(0.0, |sum, operations| sum + operations)
    }
}

impl Usage {
    pub fn cpu_seconds(&self) -> f64 {
        self.user_seconds + self.system_seconds
    }

    /// The time that the work takes on one CPU: its CPU time, or the elapsed time if waiting makes that longer.
    pub fn seconds_on_one_cpu(&self) -> f64 {
        self.cpu_seconds().max(self.elapsed_seconds)
    }

    /// A difference between two readings can fall below zero, as when a process stops showing its counts.
    pub fn not_negative(&self) -> Self {
        let least = |count: f64| count.max(0.0);
        Self {
            user_seconds: least(self.user_seconds),
            system_seconds: least(self.system_seconds),
            context_switches: least(self.context_switches),
            page_faults: least(self.page_faults),
            bytes_from_disk: least(self.bytes_from_disk),
            transfers: self.transfers.map(|transfers| Transfers {
                reads: least(transfers.reads),
                writes: least(transfers.writes),
                bytes_read: least(transfers.bytes_read),
                bytes_written: least(transfers.bytes_written),
            }),
            ..*self
        }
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
            bytes_from_disk: sum(self.bytes_from_disk, other.bytes_from_disk),
            kernel_returns: self
                .kernel_returns
                .or(other.kernel_returns)
                .map(|_| sum(self.kernel_returns.unwrap_or_default(), other.kernel_returns.unwrap_or_default())),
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
            ..Self::default()
        }
    }

    pub fn scaled(mut self, factor: f64) -> Self {
        self.total *= factor;
        self.by_name.values_mut().for_each(|calls| *calls *= factor);
        for variant in &mut self.variants {
            variant.calls *= factor;
            variant.bytes *= factor;
            variant.batched *= factor;
        }
        self
    }

    /// Adds the calls of some other work.
    pub fn add(&mut self, other: &Self) {
        self.total += other.total;
        for (name, calls) in &other.by_name {
            *self.by_name.entry(name.clone()).or_default() += calls;
        }
        self.variants.extend_from_slice(&other.variants);
        self.names_are_sampled |= other.names_are_sampled;
    }

    pub fn named(&self, names: &[&str]) -> f64 {
        names.iter().filter_map(|name| self.by_name.get(*name)).sum()
    }

    /// The factor that scales these traced calls up to an untraced run, in which /proc counted `transfers`.
    ///
    /// Tracing slows a busy program, so this is more accurate than the ratio of the two times. It is absent if too few
    /// of the calls are reads and writes.
    pub fn scale_to(&self, transfers: Option<Transfers>) -> Option<f64> {
        let traced = self.named(&READS) + self.named(&WRITES) + 2.0 * self.named(&COPIES);
        let untraced = transfers.map(|transfers| transfers.reads + transfers.writes)?;
        (traced > 0.25 * self.total && untraced > 0.0).then(|| untraced / traced)
    }
}
