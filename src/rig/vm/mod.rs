//! The vm rig.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Brief, Rig};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {}

pub fn open(_options: &Options, _brief: Brief) -> Result<Box<dyn Rig>> {
    bail!("the vm rig is not available")
}

pub const GUEST_ROLE: &str = "__guest";

/// The life of process 1 in a guest.
pub fn serve_guest(_arguments: &[String]) -> Result<()> {
    bail!("the vm rig is not available")
}
