//! The flags of commands that read files.

use anyhow::Result;

use crate::formats::import::Hints;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ImportFlags {}

impl ImportFlags {
    pub fn hints(&self) -> Result<Hints> {
        Ok(Hints {})
    }
}
