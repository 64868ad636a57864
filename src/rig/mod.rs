//! Rigs put a machine into a condition and give an experiment a worker there.

mod delay;
pub mod host;
pub mod local;
mod process;
pub mod reboot;
pub mod vm;

use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::benchmark::Benchmark;
use crate::model::condition::Condition;
use crate::model::host::Host;
use crate::model::results::{Basis, Facts};
use crate::model::warning::Warning;
use crate::sys::guardian::Guardian;
use crate::worker::{Fault, Reply, Request};

/// A rig and its options, as stored in a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RigChoice {
    Process,
    Host,
    Vm(vm::Options),
    Reboot(reboot::Options),
}

/// What a rig is asked to serve.
#[derive(Clone, Copy)]
pub struct Brief<'a> {
    /// The experiment's id.
    pub id: &'a str,
    pub benchmarks: &'a [Benchmark],
    pub profile_hz: Option<u32>,
    pub guardian: &'a Guardian,
}

/// Checks what the rig needs, and changes nothing yet.
pub fn open(choice: &RigChoice, brief: Brief) -> Result<Box<dyn Rig>> {
    match choice {
        RigChoice::Process => Ok(Box::new(process::ProcessRig::new(brief))),
        RigChoice::Host => host::open(brief),
        RigChoice::Vm(options) => vm::open(options, brief),
        RigChoice::Reboot(options) => reboot::open(options, brief),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Sessions in several conditions live at once, and take turns.
    SideBySide,
    /// The machine is in one condition at a time.
    OneAtATime,
    /// Getting into a condition ends this process, and a later one carries on.
    EndsProcess,
}

/// All that a planner knows of a rig.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traits {
    pub name: String,
    pub kind: Kind,
    /// Whether a condition needs a boot, which is then the replicate.
    pub boots: bool,
    pub basis: Basis,
    /// The likely time to get into one condition.
    pub seconds_to_enter: f64,
}

/// One stay in one condition, or in several side by side.
#[derive(Clone, Copy, Debug)]
pub struct Visit<'a> {
    /// Counts departures on a rig that ends the process, so that it can recognise the boot it asked for.
    pub number: u32,
    pub conditions: &'a [&'a Condition],
    pub deadline: Option<Instant>,
}

/// Why a visit could not begin.
#[derive(Debug)]
pub enum NotEntered {
    /// The machine is not in the boot that [`Rig::depart`] asked for.
    Elsewhere,
    /// The condition at this place in the visit, if one is to blame, and the fault.
    Failed(Option<usize>, Fault),
}

pub trait Rig {
    fn traits(&self) -> Traits;

    /// Refuses a word that this rig cannot apply, naming the rig that can. Returns what the user
    /// should know about measuring these conditions here.
    fn accept(&mut self, conditions: &[Condition]) -> Result<Vec<Warning>>;

    /// The state under the default condition, from which an attribution is planned.
    fn survey(&mut self, _deadline: Option<Instant>) -> Result<Host, Fault> {
        Ok(crate::host::live())
    }

    /// For [`Kind::EndsProcess`]: arranges the visit's boot and sets it off. The caller then exits.
    fn depart(&mut self, _visit: Visit) -> Result<()> {
        Ok(())
    }

    /// One session for each of the visit's conditions, each read back and found to be in force.
    /// The sessions of the previous visit have been dropped.
    fn enter(&mut self, visit: Visit) -> Result<Vec<Box<dyn Session>>, NotEntered>;

    /// Puts the machine back on its defaults. Called once the results are saved.
    fn restore(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A worker in a verified condition. Dropping it ends the worker and all that it started.
pub trait Session {
    fn verified(&self) -> &Verified;

    fn call(&mut self, request: &Request, deadline: Option<Instant>) -> Result<Reply, Fault>;
}

/// What was read back from inside a condition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verified {
    pub state: Host,
    /// Equal for two conditions exactly when the rig can tell that they came out the same.
    pub fingerprint: String,
    pub facts: Facts,
    pub warnings: Vec<Warning>,
}
