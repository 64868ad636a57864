//! Warnings travel as data beside the figures that they qualify.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const WORK_ELSEWHERE: &str = "work-elsewhere";
pub const INPUT_DROPPED: &str = "input-dropped";
pub const LEFT_BEHIND: &str = "left-behind";
pub const SET_ID: &str = "set-id";
pub const PROGRAM_MISSING: &str = "program-missing";
pub const SLICES_FORCED: &str = "slices-forced";
pub const GUEST_DIFFERS: &str = "guest-differs";
pub const THROTTLED: &str = "throttled";
pub const RESUMED_OTHERWISE: &str = "resumed-otherwise";
pub const BUSY: &str = "busy";
pub const FLOOR: &str = "floor";

/// The warnings that what was measured is not what was meant, each with its words for a headline.
const DOUBTS: [(&str, &str); 8] = [
    (WORK_ELSEWHERE, "the work seems to be done elsewhere, by a process that was not measured"),
    (INPUT_DROPPED, "the command ran without its input"),
    (LEFT_BEHIND, "work went on in the background, untimed"),
    (SET_ID, "a set-id program lost its rights"),
    (PROGRAM_MISSING, "a program that the command calls is missing"),
    (SLICES_FORCED, "slices were forced on a job that they misjudge"),
    (THROTTLED, "a CPU quota held the job back, and its own clock counted that time"),
    (RESUMED_OTHERWISE, "the job ran at quite another speed after it was resumed"),
];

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

/// The doubts among `warnings`, in a few words each.
pub fn doubts(warnings: &[Warning]) -> Vec<&'static str> {
    let is_raised = |code: &str| warnings.iter().any(|warning| warning.code == code);
    DOUBTS.into_iter().filter(|(code, _)| is_raised(code)).map(|(_, words)| words).collect()
}

/// Drops repeats and keeps the order.
pub fn distinct(warnings: impl IntoIterator<Item = Warning>) -> Vec<Warning> {
    let mut seen = std::collections::HashSet::new();
    warnings.into_iter().filter(|warning| seen.insert(warning.message.clone())).collect()
}
