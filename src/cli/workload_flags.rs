//! The flags of workloads.

use anyhow::Result;

use crate::bench::workload::Options;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct WorkloadFlags {}

impl WorkloadFlags {
    pub fn options(&self) -> Result<Options> {
        Ok(Options {})
    }
}
