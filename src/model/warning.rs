//! Warnings travel as data beside the figures that they qualify.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that a reader of the figures should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// A stable name for programs to match, such as `control-moved`.
    pub code: String,
    /// What happened and what to do about it.
    pub message: String,
}

impl Warning {
    pub(crate) fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}

/// Drops repeats and keeps the order.
pub fn distinct(warnings: impl IntoIterator<Item = Warning>) -> Vec<Warning> {
    let mut seen = std::collections::HashSet::new();
    warnings.into_iter().filter(|warning| seen.insert(warning.message.clone())).collect()
}
