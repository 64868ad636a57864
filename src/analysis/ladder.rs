//! Which mitigations are active on a machine, and the order in which to switch them off.

use anyhow::{Result, bail};

use crate::model::condition::Condition;
use crate::model::host::Host;
use crate::model::results::Ladder;

/// The ladder for `host`, and its conditions: everything off, the defaults, then one for each rung.
pub fn plan(_host: &Host) -> Result<(Ladder, Vec<Condition>)> {
    bail!("attribution is not available")
}
