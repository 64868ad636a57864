//! A machine's state, as read from inside it. Whatever could not be read is `None`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::results::Facts;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub hostname: Option<String>,
    pub architecture: Option<String>,
    pub kernel: Option<String>,
    pub command_line: Option<String>,
    pub virtualization: String,
    /// Whether page-table isolation is in force.
    pub pti: Option<bool>,
    pub cpu: Cpu,
    pub speculation: Speculation,
    pub vulnerabilities: Vec<Vulnerability>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cpu {
    pub vendor: Option<String>,
    pub model: Option<String>,
    pub microcode: Option<String>,
    pub logical_cpus: Option<usize>,
    pub pcid: Option<bool>,
    pub invpcid: Option<bool>,
}

/// The reading process's own state, in the words of /proc/self/status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Speculation {
    pub store_bypass: Option<String>,
    pub indirect_branch: Option<String>,
    /// The seccomp mode: 2 under a filter.
    pub seccomp: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vulnerability {
    pub name: String,
    pub text: String,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    NotAffected,
    Mitigated,
    Partly,
    Vulnerable,
    Unknown,
}

impl Host {
    /// The lasting details that could explain a difference between two measurements.
    pub(crate) fn facts(&self) -> Facts {
        let details = [("CPU", &self.cpu.model), ("kernel", &self.kernel)];
        details.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))).collect()
    }
}
