//! The host rig.

use anyhow::{Result, bail};

use super::{Brief, Rig};

pub const RESTORE_ROLE: &str = "__restore";

pub fn open(_brief: Brief) -> Result<Box<dyn Rig>> {
    bail!("the host rig is not available")
}

/// Puts back any switch that a killed spectax left changed, and says which.
pub fn restore_leftovers() -> Result<Vec<String>> {
    Ok(Vec::new())
}
