//! A workload, ready to run.

use serde::{Deserialize, Serialize};

/// One benchmark of a workload file, with its parameters settled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadCase {
    pub name: String,
}
