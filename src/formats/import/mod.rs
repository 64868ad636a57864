//! Reads any supported file into Results, telling the format from the content.

mod load;
pub mod pgbench;
pub mod redis_benchmark;
pub mod wrk;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use self::load::LoadReport;
use super::results_file;
use crate::model::results::Results;

/// What the user says about files that do not say it themselves.
#[derive(Clone, Debug, Default)]
pub struct Hints {}

/// Reads and merges `paths`. A file that names no condition is one condition, named after it.
pub fn read_all(paths: &[PathBuf], _hints: &Hints) -> Result<Results> {
    let mut results = Results::default();
    for path in paths {
        let read = || results_file::parse(&std::fs::read(path)?);
        results.runs.extend(read().with_context(|| path.display().to_string())?.runs);
    }
    Ok(results)
}
