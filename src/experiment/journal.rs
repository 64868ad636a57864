//! What has happened so far. A journal only grows. Conditions and benchmarks are places in the plan.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use super::plan::{Plan, Stopping};
use super::slicing::Turns;
use crate::bench::{Reading, Warmup};
use crate::model::condition::Condition;
use crate::model::design::Update;
use crate::model::warning::Warning;
use crate::rig::Verified;
use crate::sys::file::Consent;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    /// Seconds of the experiment's time used.
    pub at: f64,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// The machine is about to reboot.
    #[serde(rename = "departed")]
    Rebooted(Reboot),
    /// The machine was not in the boot that the last reboot asked for.
    #[serde(rename = "missed")]
    BootMissed,
    /// A session began. Its state is kept the first time.
    Entered { condition: usize, verified: Option<Box<Verified>> },
    /// The baseline's peak, of which this benchmark's rate is a share. It comes before the benchmark's warm-ups.
    Peak {
        benchmark: usize,
        per_second: f64,
        /// The most that the generator of the fixed rate sent in a second, where another program found the peak.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        most_sent: Option<f64>,
        warnings: Vec<Warning>,
    },
    /// The first warm-up of a benchmark under a condition.
    #[serde(rename = "warmed")]
    Warmup { benchmark: usize, condition: usize, warmed: Warmup },
    /// One replicate for each condition that took turns.
    Measured {
        benchmark: usize,
        block: u32,
        seconds: f64,
        readings: Vec<SampleRecord>,
        /// Whether it was taken in harsh slices.
        #[serde(default)]
        is_harsh: bool,
    },
    /// A sliced benchmark's replicate in whole turns, for its audit. It can count only if the slices are given up.
    Audited { benchmark: usize, seconds: f64, readings: Vec<SampleRecord> },
    /// The audit has failed, and its whole turns are not to count either.
    AuditSetAside { benchmark: usize },
    /// How a benchmark's sides take turns. It comes before the first replicate, and again if the audit fails.
    Turns { benchmark: usize, turns: Turns },
    /// The files that a benchmark's first replicate read.
    Inputs { benchmark: usize, inputs: Inputs },
    /// The user saw the results and asked for more. This rule replaces the plan's.
    Extended(Stopping),
    /// Another process took over, perhaps with another environment.
    Resumed,
    /// `resume` named another file for the results.
    Redirected { output: PathBuf },
    /// The old kernel's state has been read, so an update's steps are known. These replace the plan's.
    Surveyed { update: Update, conditions: Vec<Condition> },
    /// With a benchmark, that benchmark is given up. Without, the experiment is.
    Failed { benchmark: Option<usize>, condition: Option<usize>, message: String },
}

impl Event {
    pub fn amend(&self, plan: &mut Plan) {
        match self {
            Self::Peak { benchmark, per_second, most_sent, .. } => {
                plan.benchmarks[*benchmark].set_peak(*per_second, *most_sent)
            }
            Self::Extended(stopping) => plan.stopping = *stopping,
            Self::Redirected { output } => (plan.output, plan.output_consent) = (output.clone(), Consent::default()),
            Self::Surveyed { update, conditions } => plan.complete(update.clone(), conditions.clone()),
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reboot {
    /// Counts from 1.
    pub number: u32,
    pub block: u32,
    pub condition: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleRecord {
    pub condition: usize,
    pub at: f64,
    pub reading: Reading,
}
