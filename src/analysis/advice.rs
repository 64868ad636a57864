//! Advice on a machine's state.

use crate::model::host::Host;
use crate::model::warning::Warning;

/// What makes timings on this machine unsteady, as warnings for a measuring command.
pub fn noise(_host: &Host) -> Vec<Warning> {
    Vec::new()
}
