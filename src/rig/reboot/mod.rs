//! The reboot rig.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Brief, Rig};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {}

pub fn open(_options: &Options, _brief: Brief) -> Result<Box<dyn Rig>> {
    bail!("the reboot rig is not available")
}
