//! The journal, summed up for the planner.

use super::inputs::Inputs;
use super::journal::{Event, JournalEntry, Reboot, SampleRecord};
use super::plan::Plan;
use super::slicing::{Audit, Manner, Turns};
use crate::bench::Warmup;
use crate::model::benchmark::{Benchmark, Pin};
use crate::model::host::Host;
use crate::model::rate;
use crate::model::results::AuditedReplicate;
use crate::stats::pairs::Pairs;
use crate::stats::summary::mean;

/// A boot is tried again after a power cut, but never in a loop.
const MOST_MISSES_IN_A_ROW: u32 = 2;

#[derive(Clone, Debug)]
pub struct ExperimentState {
    pub benchmarks: Vec<BenchmarkState>,
    pub conditions: Vec<ConditionState>,
    /// The boot that the machine should now be in.
    pub reboot: Option<Reboot>,
    pub reboots: u32,
    pub given_up: bool,
    pub extensions: u32,
}

#[derive(Clone, Debug, Default)]
pub struct BenchmarkState {
    /// One for each condition.
    pub sides: Vec<SideState>,
    pub failed: bool,
    pub seconds_spent: f64,
    /// What the last block took, for each condition in it.
    pub seconds_per_side: f64,
    /// From the first warm-up, so that every side is placed alike.
    pub pin: Option<Pin>,
    pub turns: Option<Turns>,
    /// Every replicate that was taken while the turns were sliced.
    pub audited: Vec<AuditedReplicate>,
    /// The samples of those that the audit took in whole turns.
    pub whole_turns: Vec<Vec<SampleRecord>>,
    pub inputs: Inputs,
    has_server: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SideState {
    pub next_block: u32,
    pub warmed: Option<Warmup>,
    /// The main metric, paired with the first condition's. For that one itself, paired with 1.
    pub pairs: Pairs,
    last_mean: f64,
    /// The same for the 99th percentile, where that is a result too. Otherwise it is empty.
    pub tail_pairs: Pairs,
    last_tail: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct ConditionState {
    pub fingerprint: Option<String>,
    /// What was read back in an earlier session.
    pub state: Option<Host>,
    /// Why the condition is skipped, if it is.
    pub unbootable: Option<&'static str>,
    misses_in_a_row: u32,
    /// The machine is known to boot on its defaults, so even a first miss is put down to a power cut.
    is_default: bool,
}

impl ExperimentState {
    pub fn of(plan: &Plan, entries: &[JournalEntry]) -> Self {
        let benchmark = |benchmark: &Benchmark| BenchmarkState {
            sides: vec![SideState::default(); plan.conditions.len()],
            has_server: benchmark.has_server(),
            ..BenchmarkState::default()
        };
        let mut state = Self {
            benchmarks: plan.benchmarks.iter().map(benchmark).collect(),
            conditions: plan
                .conditions
                .iter()
                .map(|condition| ConditionState { is_default: condition.words.is_empty(), ..ConditionState::default() })
                .collect(),
            reboot: None,
            reboots: 0,
            given_up: false,
            extensions: 0,
        };
        entries.iter().for_each(|entry| state.apply(&entry.event));
        state
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Rebooted(reboot) => (self.reboot, self.reboots) = (Some(*reboot), reboot.number),
            Event::BootMissed => {
                if let Some(reboot) = self.reboot.take() {
                    self.conditions[reboot.condition].miss();
                }
            }
            Event::Entered { condition, verified } => {
                if let Some(verified) = verified {
                    self.conditions[*condition].fingerprint = Some(verified.fingerprint.clone());
                    self.conditions[*condition].state = Some(verified.host.as_ref().unwrap_or(&verified.state).clone());
                }
            }
            Event::Warmup { benchmark, condition, warmed } => {
                self.benchmarks[*benchmark].sides[*condition].warmed = Some(warmed.clone())
            }
            Event::Measured { benchmark, block, seconds, readings, is_harsh } => {
                let state = &mut self.benchmarks[*benchmark];
                state.count(*block, readings);
                state.note(if *is_harsh { Manner::Harsh } else { Manner::Sliced }, *seconds, readings);
                readings.iter().for_each(|sample| self.conditions[sample.condition].misses_in_a_row = 0);
            }
            Event::Audited { benchmark, seconds, readings } => {
                self.benchmarks[*benchmark].note(Manner::Whole, *seconds, readings);
                self.benchmarks[*benchmark].whole_turns.push(readings.clone());
            }
            Event::AuditSetAside { benchmark } => self.benchmarks[*benchmark].whole_turns.clear(),
            Event::Turns { benchmark, turns } => self.benchmarks[*benchmark].change_turns(turns),
            Event::Inputs { benchmark, inputs } => self.benchmarks[*benchmark].inputs.clone_from(inputs),
            Event::Peak { .. } | Event::Resumed | Event::Redirected { .. } => {}
            Event::Extended(_) => self.extensions += 1,
            Event::Surveyed { conditions, .. } => {
                // The survey's boot measures nothing, so that the first block's order is as random as any.
                self.reboot = None;
                self.conditions.resize_with(conditions.len(), Default::default);
                self.benchmarks.iter_mut().for_each(|it| it.sides.resize_with(conditions.len(), Default::default));
            }
            Event::Failed { benchmark: Some(benchmark), .. } => self.benchmarks[*benchmark].failed = true,
            Event::Failed { benchmark: None, .. } => self.given_up = true,
        }
    }
}

impl ConditionState {
    fn miss(&mut self) {
        self.misses_in_a_row += 1;
        if self.fingerprint.is_none() && !self.is_default {
            self.unbootable = Some("the machine did not come up under it, so it was skipped");
        } else if self.misses_in_a_row >= MOST_MISSES_IN_A_ROW {
            self.unbootable = Some("the machine went down twice in a row under it, so it was skipped from then on");
        }
    }
}

impl BenchmarkState {
    pub fn has_samples(&self) -> bool {
        self.sides.iter().any(|side| side.next_block > 0)
    }

    /// One CPU, unless a warm-up showed that the job can use several.
    pub fn placement(&self) -> Pin {
        let is_parallel = self.sides.iter().filter_map(|side| side.warmed.as_ref()).any(|warmed| warmed.parallel);
        self.pin.clone().unwrap_or(if is_parallel { Pin::Anywhere } else { Pin::OneCpu })
    }

    pub fn is_sliced(&self) -> bool {
        matches!(self.turns, Some(Turns::Sliced { .. }))
    }

    /// Present while the turns are sliced.
    pub fn audit(&self) -> Option<Audit> {
        if !self.is_sliced() {
            return None;
        }
        let better = self.sides[0].warmed.as_ref()?.metrics.first()?.better;
        let warm_up = self.sides.iter().map(|side| Some(side.warmed.as_ref()?.behaviour.as_ref()?.main)).collect();
        Some(Audit::new(&self.audited, warm_up, better, self.has_server))
    }

    /// If slices are given up, any whole turns that the audit has kept become the first replicates.
    fn change_turns(&mut self, turns: &Turns) {
        let was_sliced = self.is_sliced();
        self.turns = Some(turns.clone());
        if was_sliced && !self.is_sliced() {
            for side in &mut self.sides {
                *side = SideState { warmed: side.warmed.take(), ..SideState::default() };
            }
            for (block, readings) in (0..).zip(self.whole_turns.clone()) {
                self.count(block, &readings);
            }
        }
    }

    /// Notes the time that a replicate took and, for the audit of slices, what it gave.
    fn note(&mut self, manner: Manner, seconds: f64, readings: &[SampleRecord]) {
        let values: Vec<f64> = (0..self.sides.len()).filter_map(|side| main_mean(readings, side)).collect();
        self.seconds_spent += seconds;
        if manner != Manner::Harsh {
            self.seconds_per_side = seconds / values.len().max(1) as f64;
        }
        if self.is_sliced() && values.len() == self.sides.len() {
            self.audited.push(AuditedReplicate { manner, values, seconds });
        }
    }

    fn count(&mut self, block: u32, readings: &[SampleRecord]) {
        self.pin = Some(self.placement());
        let mut fresh = Vec::new();
        for (condition, side) in self.sides.iter_mut().enumerate() {
            if let Some(mean) = main_mean(readings, condition) {
                (side.next_block, side.last_mean) = (block + 1, mean);
                side.last_tail = side.place_of_tail().and_then(|place| mean_at(place, readings, condition));
                fresh.push(condition);
            }
        }
        let (baseline_block, baseline_mean) = (self.sides[0].next_block, self.sides[0].last_mean);
        let baseline_tail = self.sides[0].last_tail;
        for (condition, side) in self.sides.iter_mut().enumerate() {
            let completes_a_pair = side.next_block == block + 1 && baseline_block == block + 1;
            if completes_a_pair && (fresh.contains(&condition) || fresh.contains(&0)) {
                side.pairs.add(if condition == 0 { 1.0 } else { baseline_mean }, side.last_mean);
                if let Some((baseline_tail, tail)) = baseline_tail.zip(side.last_tail) {
                    side.tail_pairs.add(if condition == 0 { 1.0 } else { baseline_tail }, tail);
                }
            }
        }
    }
}

impl SideState {
    /// The place of the 99th percentile among the metrics, if it is a result beside the main one.
    fn place_of_tail(&self) -> Option<usize> {
        let metrics = &self.warmed.as_ref()?.metrics;
        if !rate::is_latency(&metrics.first()?.name) {
            return None;
        }
        metrics.iter().position(|metric| metric.name == rate::P99_LATENCY)
    }
}

pub(super) fn main_mean(readings: &[SampleRecord], condition: usize) -> Option<f64> {
    mean_at(0, readings, condition)
}

/// The mean of the metric at `place`.
fn mean_at(place: usize, readings: &[SampleRecord], condition: usize) -> Option<f64> {
    let own = readings.iter().filter(|sample| sample.condition == condition);
    mean(&own.filter_map(|sample| *sample.reading.values.get(place)?).collect::<Vec<_>>())
}
