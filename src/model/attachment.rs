//! What a run holds besides samples.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub condition: String,
    pub benchmark: String,
    pub replicate: u32,
    /// The units of work done while this was recorded.
    pub work: f64,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Content {
    Stacks(Stacks),
}

/// Sampled call stacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stacks {
    /// Frames from the root, joined by `;`, and the weight of that stack.
    pub folded: BTreeMap<String, f64>,
}
