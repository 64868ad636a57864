//! The flags of the reboot rig.

use anyhow::Result;

use crate::rig::reboot::Options;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct RebootFlags {}

impl RebootFlags {
    pub fn options(&self) -> Result<Options> {
        Ok(Options {})
    }
}
