//! The one stored form of measurements. Its layout is the results file format.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attachment::Attachment;
use super::design::Design;
use super::host::Host;
use super::warning::Warning;

/// Named details of a set-up (program versions, the file system) that should match between sides.
pub type Facts = BTreeMap<String, String>;

/// Any number of runs. Results merge by concatenation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    pub(crate) runs: Vec<Run>,
}

/// One invocation of spectax, or one system's part of an imported file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// Tells runs apart. Only runs that spectax measured have one.
    pub id: Option<String>,
    /// The name given with `--label`.
    pub label: Option<String>,
    /// The machine's name.
    pub system: Option<String>,
    /// The machine on which spectax ran, before any condition was applied.
    pub host: Option<Host>,
    pub experiment: Option<ExperimentRecord>,
    /// The first is the baseline.
    pub conditions: Vec<ConditionRecord>,
    /// A benchmark's main metric comes first among its series.
    pub series: Vec<Series>,
    pub attachments: Vec<Attachment>,
    pub failures: Vec<Failure>,
    pub warnings: Vec<Warning>,
    /// What `spectax estimate --format json` prints, in a file that its `-o` saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<serde_json::Value>,
    /// The counts that `estimate -o` or `top -o` saved, which `--recording` reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recording: Option<serde_json::Value>,
    /// Whether the last condition of the table that it was imported from has no values.
    #[serde(skip)]
    pub(crate) ends_with_empty_condition: bool,
}

impl Run {
    /// The same metric of the same benchmark under another condition.
    pub(crate) fn series_like(&self, like: &Series, condition: &str) -> Option<&Series> {
        self.series.iter().find(|series| {
            series.condition == condition && series.benchmark == like.benchmark && series.metric == like.metric
        })
    }

    /// The state that was read back from inside a condition.
    pub(crate) fn state_under(&self, condition: &str) -> Option<&Host> {
        self.conditions.iter().find(|record| record.name == condition)?.verified.as_ref()
    }

    /// An imported run has no design of its own, and is there to be compared.
    pub(crate) fn design(&self) -> &Design {
        self.experiment.as_ref().map_or(&Design::Comparison, |record| &record.design)
    }

    pub(crate) fn extensions(&self) -> u32 {
        self.experiment.as_ref().map_or(0, |record| record.extensions)
    }
}

/// How a run was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExperimentRecord {
    pub spectax_version: String,
    /// The arguments given to spectax.
    pub arguments: Vec<String>,
    /// RFC 3339, in UTC.
    pub started: String,
    pub seconds: f64,
    pub rig: String,
    pub seed: u64,
    pub boots: u32,
    pub stop: Stop,
    #[serde(default)]
    pub design: Design,
    /// The length of a slice, for each benchmark whose sides took turns in slices.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub slice_ms: BTreeMap<String, f64>,
    /// Every replicate of each benchmark that began in slices, whether or not it counts towards the answer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub audits: BTreeMap<String, Vec<AuditedReplicate>>,
    /// Present if a cgroup limited the CPU time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_quota: Option<QuotaRecord>,
    /// How often replicates were added after the results had been seen. Each time widens the intervals.
    #[serde(default)]
    pub extensions: u32,
}

impl ExperimentRecord {
    /// What followed `--`, as a shell line.
    pub(crate) fn command(&self) -> Option<String> {
        let start = self.arguments.iter().position(|argument| argument == "--")? + 1;
        Some(super::benchmark::shell_line(&self.arguments[start..]))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditedReplicate {
    pub manner: Manner,
    /// The main metric under each condition.
    pub values: Vec<f64>,
    /// How long it took in all.
    pub seconds: f64,
}

/// How the sides took turns in one replicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Manner {
    /// Each ran alone, from its start to its end.
    Whole,
    Sliced,
    /// In slices of half the length, with all sides stopped for half of the time.
    Harsh,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaRecord {
    /// How many CPUs the quota could keep busy.
    pub cpus: f64,
    /// For how long it held timed runs back. That time is not in their figures.
    pub throttled_seconds: f64,
}

/// Why measuring ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    /// Every interval was as narrow as asked.
    Precision,
    /// The count fixed beforehand was reached.
    Replicates,
    TimeLimit,
    Interrupted,
    /// A failure left nothing to measure.
    Failed,
}

/// A condition as it was asked for and as it was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConditionRecord {
    pub name: String,
    pub words: Vec<String>,
    /// The state read back from inside the condition.
    pub verified: Option<Host>,
    /// Where the condition covers a guest and its host, the state read back from the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verified_host: Option<Host>,
    pub facts: Facts,
}

/// All samples of one metric of one benchmark under one condition, in the order taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub condition: String,
    pub benchmark: String,
    pub metric: Metric,
    pub basis: Basis,
    pub samples: Vec<Sample>,
    /// How far the logarithm of its ratio to the first condition may be off, for what an audit of slices could not
    /// rule out. Each end of an interval moves out by this much.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub leeway: f64,
    /// What the last digit of an imported figure is worth.
    #[serde(skip)]
    pub rounding: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub better: Better,
}

impl Metric {
    pub fn new(name: &str, unit: &str, better: Better) -> Self {
        Self { name: name.to_owned(), unit: unit.to_owned(), better }
    }
}

/// The direction in which a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    /// Times, counts and sizes.
    Lower,
    /// Rates and scores.
    Higher,
}

/// What a figure rests on, from the firmest to the least firm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// Timed on hardware.
    Measured,
    /// Timed under software emulation, which says nothing about hardware.
    Emulated,
    /// Predicted from counts and prices.
    Modelled,
}

impl Basis {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Emulated => "emulated",
            Self::Modelled => "modelled",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub value: f64,
    /// Samples that share a replicate are not independent.
    pub replicate: u32,
    /// Replicates of different conditions that share a block took turns, and are paired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<u32>,
    /// Units of work done: calls, requests or runs of a command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<f64>,
    /// Seconds into the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<f64>,
}

/// Something that gave no number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub condition: Option<String>,
    /// Absent when the condition itself failed.
    pub benchmark: Option<String>,
    /// The cause on one line, then any last words of the program.
    pub message: String,
}

pub fn is_zero(value: &f64) -> bool {
    *value == 0.0
}

/// The control never enters the kernel, so it shows how far the machine itself moved.
pub fn is_control(benchmark: &str) -> bool {
    benchmark.starts_with("empty/")
}
