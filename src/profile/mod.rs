//! Samples the stacks of measured processes.

use anyhow::{Result, bail};

use crate::bench::{Bench, Setting};

/// Wraps `bench` so that each of its readings carries the stacks sampled meanwhile.
pub fn sampled(_bench: Box<dyn Bench>, _setting: &Setting, _hertz: u32) -> Result<Box<dyn Bench>> {
    bail!("profiling is not available")
}
