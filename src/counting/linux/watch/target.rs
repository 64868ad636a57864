//! What a watcher watches.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use procfs::process::Status;

use super::hierarchies::Hierarchies;
use super::{cgroups, lookup};
use crate::counting::ProcessSet;
use crate::model::recording::Owner;
use crate::sys::proc;

pub enum Target {
    /// Every service, each by itself.
    Machine,
    /// A process and its descendants.
    Process { owner: Owner, id: u32 },
    /// The processes in a cgroup and below it.
    Cgroup { owner: Owner, folder: PathBuf },
}

impl Target {
    pub fn of(set: &ProcessSet, name: String) -> Result<Self> {
        let owner = Owner::service(name);
        match set {
            ProcessSet::Process(id) => {
                let thread = proc::read::<Status>(id, "status")
                    .with_context(|| format!("there is no process {id}: `pgrep -o NAME` finds one by name"))?;
                Ok(Self::Process { owner, id: thread.tgid.cast_unsigned() })
            }
            ProcessSet::Cgroup(path) => {
                let hierarchies = Hierarchies::mounted();
                let folder = lookup::cgroup(path, &hierarchies)?;
                if cgroups::members(&folder).is_empty() {
                    let events = std::fs::read_to_string(folder.join("cgroup.events")).unwrap_or_default();
                    ensure!(events.contains("populated 1"), "the cgroup {} has no processes", folder.display());
                    bail!(
                        "the processes of the cgroup {} are hidden in another PID namespace: run spectax on the host",
                        folder.display()
                    );
                }
                Ok(Self::Cgroup { owner: Owner { cgroup: hierarchies.path_of(&folder), ..owner }, folder })
            }
        }
    }

    /// One process that stands for a subject. `None` for a machine.
    pub fn first_process(&self) -> Option<u32> {
        match self {
            Self::Machine => None,
            Self::Process { id, .. } => Some(*id),
            Self::Cgroup { folder, .. } => cgroups::members(folder).first().copied(),
        }
    }

    /// All of a subject's processes at this moment. A machine has none.
    pub fn processes(&self) -> Vec<u32> {
        match self {
            Self::Machine => Vec::new(),
            Self::Process { id, .. } => crate::sys::tree::living(*id),
            Self::Cgroup { folder, .. } => cgroups::members(folder),
        }
    }

    /// `None` for a machine, whose work has many owners.
    pub fn owner(&self) -> Option<&Owner> {
        match self {
            Self::Machine => None,
            Self::Process { owner, .. } | Self::Cgroup { owner, .. } => Some(owner),
        }
    }
}
