//! A bill by caller, as it is printed and stored. Every share is of the whole bill.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ByCaller {
    /// Dearest first. With `unattributed`, their shares sum to 100.
    pub callers: Vec<Caller>,
    pub unattributed: Vec<Remainder>,
    /// Whether nothing has a price on this machine, so that the shares are of the entries to the kernel.
    pub callers_by_count: bool,
    pub stacks_sampled: u64,
    /// The dearest files and sockets.
    pub files: Vec<BusyFile>,
    pub batching: Vec<Batching>,
    /// In folded form, for a flame graph.
    pub stacks: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub function: String,
    /// A system call, `page fault` or `context switch`.
    pub call: String,
    pub share_pct: f64,
    /// Half of the share's 95% interval. It covers only the error of sampling, and not that of the model.
    pub error_points: f64,
    pub count: u64,
    /// The program or library. Absent for code that was compiled at run time.
    pub file: Option<String>,
}

/// A part of the bill for which no function can be named.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remainder {
    pub code: String,
    pub what: String,
    pub share_pct: f64,
    /// What the user can do to get a name for it.
    pub remedy: Option<String>,
    /// How its share divides among the calls, dearest first. It is empty for a part that has no stacks.
    #[serde(default)]
    pub calls: Vec<NamelessCall>,
}

/// The calls of one name that were made by code that has no name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamelessCall {
    pub call: String,
    pub count: u64,
    pub share_pct: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BusyFile {
    /// Absent for those that were closed before they could be looked up.
    pub name: Option<String>,
    pub kind: Option<String>,
    pub calls: u64,
    /// What a call asks to move, where its arguments say so. Reads from sockets and pipes are left out.
    pub bytes_each: Option<f64>,
    pub share_pct: f64,
}

/// What moving more at once would do for one function's reads or writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batching {
    /// Absent if it has no name.
    pub function: Option<String>,
    pub call: String,
    /// Absent if the calls keep their size in memory that no sample held.
    pub bytes_each: Option<f64>,
    pub share_pct: f64,
    /// Present where a buffer would not help.
    pub obstacle: Option<Obstacle>,
    pub at_once: Option<u32>,
    /// The part of the work's time that would go, on the machine where it was recorded. It holds all the time of the
    /// calls that go, and not only their mitigations'. It is CPU time, so only work that is bound by its CPU is sure to
    /// end that much sooner.
    pub saving_pct: Option<f64>,
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    Synced,
    Scattered,
    Direct,
    RequestReply,
    Waiting,
    ShortLived,
    Datagrams,
    Large,
    Empty,
}
