//! Built-in probes.

use anyhow::{Result, bail};

use super::catalog::Entry;
use super::{Bench, Setting};

pub const ROLE: &str = "__probe";

pub fn entries() -> Vec<Entry> {
    Vec::new()
}

pub fn set_up(name: &str, _setting: &Setting) -> Result<Box<dyn Bench>> {
    bail!("there is no probe `{name}`")
}

/// The measured process's own life.
pub fn serve(_arguments: &[String]) -> Result<()> {
    bail!("there are no probes")
}
