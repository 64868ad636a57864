//! Raw samples as CSV, one a line, in a form that `compare` reads back to the same answer.

use anyhow::{Result, bail};

use crate::model::results::Results;

pub fn write(_results: &Results) -> Result<String> {
    bail!("CSV is not available")
}
