//! The flags of the vm rig.

use anyhow::Result;

use crate::rig::vm::Options;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct VmFlags {}

impl VmFlags {
    pub fn options(&self) -> Result<Options> {
        Ok(Options {})
    }
}
