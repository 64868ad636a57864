//! Workloads: real applications, described in TOML.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::catalog::Entry;
use super::{Bench, Setting};
use crate::model::workload::WorkloadCase;

pub const GROUP: &str = "apps";
pub const ROLE: &str = "__tool";

pub enum Source {
    /// The name of an entry.
    BuiltIn(String),
    File(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Options {}

pub fn entries() -> Vec<Entry> {
    Vec::new()
}

pub fn load(sources: &[Source], _options: &Options) -> Result<Vec<WorkloadCase>> {
    if !sources.is_empty() {
        bail!("there are no workloads");
    }
    Ok(Vec::new())
}

pub fn set_up(case: &WorkloadCase, _setting: &Setting) -> Result<Box<dyn Bench>> {
    bail!("there is no workload `{}`", case.name)
}

/// The small tools that built-in workloads call.
pub fn serve_tool(_arguments: &[String]) -> Result<()> {
    bail!("there are no tools")
}
