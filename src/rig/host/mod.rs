//! The host rig: the switches that root can move while the machine runs.

mod journal;
mod switches;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use self::journal::Journal;
use super::local::{LocalSession, LocalWorker};
use super::{Brief, Kind, NotEntered, Rig, Session, Traits, Visit};
use crate::model::condition::Condition;
use crate::model::mitigation;
use crate::model::warning::Warning;
use crate::sys::guardian::{Duty, Guardian, Watch};
use crate::sys::own_binary;
use crate::sys::switches::Switches;
use crate::worker::{self, Fault};

pub const RESTORE_ROLE: &str = "__restore";

pub fn open(brief: Brief) -> Result<Box<dyn Rig>> {
    ensure!(cfg!(target_os = "linux"), "--on host needs Linux");
    Ok(Box::new(HostRig {
        root: "/".into(),
        guardian: brief.guardian.clone(),
        profile_hz: brief.profile_hz,
        held: None,
    }))
}

/// Refuses to begin without root.
pub fn preflight() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "--on host needs root: use sudo");
    Ok(())
}

/// Puts back any switch that a killed spectax left changed, and says which.
pub fn restore_leftovers() -> Result<Vec<String>> {
    restore_under(Path::new("/"))
}

fn restore_under(root: &Path) -> Result<Vec<String>> {
    if !Journal::exists(root) {
        return Ok(Vec::new());
    }
    Journal::take(root)?.map_or_else(|| Ok(Vec::new()), |journal| journal.restore())
}

struct HostRig {
    root: PathBuf,
    guardian: Guardian,
    profile_hz: Option<u32>,
    /// In this order, so that the switches are back before the guardian is relieved.
    held: Option<(Journal, Watch)>,
}

impl HostRig {
    fn journal(&mut self) -> Result<&Journal> {
        let held = match self.held.take() {
            Some(held) => held,
            None => {
                preflight()?;
                let journal = Journal::take(&self.root)?
                    .context("another spectax is moving this machine's switches: wait for it to finish")?;
                (journal, self.guardian.watch(Duty::Run { role: RESTORE_ROLE.into(), arguments: Vec::new() })?)
            }
        };
        Ok(&self.held.insert(held).0)
    }

    fn session(&mut self, condition: &Condition, deadline: Option<Instant>) -> Result<LocalSession, Fault> {
        let applied = switches::wanted(&self.root, condition).and_then(|wanted| self.journal()?.apply(&wanted));
        applied.map_err(|error| Fault::Refused(format!("{error:#}")))?;
        let worker = LocalWorker {
            command: own_binary(worker::ROLE)?,
            scratch: self.guardian.scratch()?,
            switches: Switches::default(),
            profile_hz: self.profile_hz,
        };
        let mut session = worker.start(&self.guardian, deadline)?;
        session.verified.fingerprint = format!("{:?}", switches::read_all(&self.root));
        Ok(session)
    }
}

impl Rig for HostRig {
    fn traits(&self) -> Traits {
        let basis = crate::host::live().basis();
        Traits { name: "host".into(), kind: Kind::OneAtATime, boots: false, basis, seconds_to_enter: 1.0 }
    }

    fn accept(&mut self, conditions: &[Condition]) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        for condition in conditions {
            switches::wanted(&self.root, condition)?;
            let losses = mitigation::protections_off(&condition.words).into_iter();
            warnings.extend(losses.map(|loss| {
                Warning::new("protections-off", format!("while it is measured, and for the whole machine, {loss}"))
            }));
        }
        Ok(warnings)
    }

    fn enter(&mut self, visit: Visit) -> Result<Vec<Box<dyn Session>>, NotEntered> {
        self.journal().map_err(|error| NotEntered::Failed(None, Fault::Refused(format!("{error:#}"))))?;
        let mut sessions: Vec<Box<dyn Session>> = Vec::new();
        if let Some(condition) = visit.conditions.first() {
            let session =
                self.session(condition, visit.deadline).map_err(|fault| NotEntered::Failed(Some(0), fault))?;
            sessions.push(Box::new(session));
        }
        Ok(sessions)
    }

    fn restore(&mut self) -> Result<()> {
        self.held.take().map_or(Ok(()), |held| held.0.restore().map(drop))
    }
}
