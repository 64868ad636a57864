//! Derives the results from a plan and its journal.

use std::collections::BTreeMap;

use super::continuity;
use super::journal::{Event, JournalEntry, SampleRecord};
use super::plan::Plan;
use super::planner::BASELINE;
use super::slicing::Turns;
use super::state::{BenchmarkState, ExperimentState};
use super::throttling::{self, Times};
use crate::model::attachment::{self, Attachment};
use crate::model::benchmark::{Benchmark, PEAK_MEMORY, Pin, WALL_TIME};
use crate::model::rate::{self, FixedRate};
use crate::model::results::{
    ConditionRecord, ExperimentRecord, Failure, QuotaRecord, Results, Run, Sample, Series, Stop,
};
use crate::model::warning::{self, WORK_ELSEWHERE};
use crate::rig::RigChoice;

pub fn derive(plan: &Plan, entries: &[JournalEntry], stop: Stop) -> Results {
    let state = ExperimentState::of(plan, entries);
    let mut builder = ResultsBuilder::new(plan, &state);
    entries.iter().for_each(|entry| builder.apply(&entry.event));
    builder.note_what_is_missing(stop);
    builder.drop_partly_known_memory();
    builder.note_turns();
    builder.note_rates();
    builder.add_leeway();
    builder.allow_for_throttled_waits();
    let ResultsBuilder { mut run, series, boots, throttled_seconds, .. } = builder;
    run.series = series.into_values().collect();
    run.attachments = attachment::merged(run.attachments);
    // Where a condition covers the machine, it covers a daemon too.
    run.warnings
        .retain(|warning| warning.code != WORK_ELSEWHERE || matches!(plan.rig, RigChoice::Process | RigChoice::Vm(_)));
    run.warnings.extend(continuity::changes_of_speed(plan, entries));
    run.warnings = warning::distinct(run.warnings);
    let slice_ms = |(benchmark, state): (&Benchmark, &BenchmarkState)| {
        Some((benchmark.name().to_owned(), state.turns.as_ref()?.slice_length()?.as_micros() as f64 / 1000.0))
    };
    run.experiment = Some(ExperimentRecord {
        spectax_version: env!("CARGO_PKG_VERSION").to_owned(),
        arguments: plan.arguments.clone(),
        started: humantime::format_rfc3339_seconds(plan.started).to_string(),
        seconds: entries.last().map_or(0.0, |entry| entry.at),
        rig: plan.rig_info.name.clone(),
        seed: plan.seed,
        boots,
        stop,
        design: plan.design.clone(),
        slice_ms: plan.benchmarks.iter().zip(&state.benchmarks).filter_map(slice_ms).collect(),
        audits: plan
            .benchmarks
            .iter()
            .zip(&state.benchmarks)
            .filter(|(_, state)| !state.audited.is_empty())
            .map(|(benchmark, state)| (benchmark.name().to_owned(), state.audited.clone()))
            .collect(),
        cpu_quota: plan.cpu_quota.map(|cpus| QuotaRecord { cpus, throttled_seconds }),
        extensions: state.extensions,
    });
    Results { runs: vec![run] }
}

struct ResultsBuilder<'a> {
    plan: &'a Plan,
    state: &'a ExperimentState,
    run: Run,
    /// By benchmark, metric and condition, which is the order to store them in.
    series: BTreeMap<(usize, usize, usize), Series>,
    boots: u32,
    throttled_seconds: f64,
    /// By benchmark and condition, for the benchmarks whose main metric is their wall time.
    times: BTreeMap<(usize, usize), Times>,
    /// Each condition's latest boot.
    boot_of: Vec<Option<u32>>,
}

impl<'a> ResultsBuilder<'a> {
    fn new(plan: &'a Plan, state: &'a ExperimentState) -> Self {
        let asked = plan.conditions.iter().map(|condition| ConditionRecord {
            name: condition.name.clone(),
            words: condition.words.clone(),
            facts: plan.facts.clone(),
            ..ConditionRecord::default()
        });
        let run = Run {
            id: Some(plan.id.clone()),
            label: plan.label.clone(),
            system: plan.host.hostname.clone(),
            host: Some(plan.host.clone()),
            conditions: asked.collect(),
            warnings: plan.notes.clone(),
            ..Run::default()
        };
        // A journal of version 1 does not count the survey from which its ladder was planned.
        let surveyed = plan.design.ladder().is_some() && plan.rig_info.has_guests();
        Self {
            plan,
            state,
            run,
            series: BTreeMap::new(),
            throttled_seconds: 0.0,
            times: BTreeMap::new(),
            boots: plan.surveys.max(surveyed.into()),
            boot_of: vec![None; plan.conditions.len()],
        }
    }

    fn apply(&mut self, event: &Event) {
        match event {
            Event::Rebooted(_) => self.boots += 1,
            Event::Turns { benchmark, turns: Turns::Whole { .. } } => self.give_up_slices(*benchmark),
            Event::BootMissed | Event::Resumed | Event::Turns { .. } | Event::Audited { .. } | Event::Inputs { .. } => {
            }
            Event::AuditSetAside { .. } | Event::Extended(_) | Event::Redirected { .. } | Event::Surveyed { .. } => {}
            Event::Entered { condition, verified } => {
                if self.plan.rig_info.boots {
                    self.boots += u32::from(self.plan.rig_info.has_guests());
                    self.boot_of[*condition] = Some(self.boots);
                }
                if let Some(verified) = verified {
                    let record = &mut self.run.conditions[*condition];
                    record.verified = Some(verified.state.clone());
                    record.verified_host.clone_from(&verified.host);
                    record.facts.extend(verified.facts.clone());
                    self.run.warnings.extend(verified.warnings.clone());
                }
            }
            Event::Peak { warnings, .. } => self.run.warnings.extend(warnings.clone()),
            Event::Warmup { condition, warmed, .. } => {
                self.run.conditions[*condition].facts.extend(warmed.facts.clone());
                self.run.warnings.extend(warmed.warnings.clone());
            }
            Event::Measured { benchmark, block, readings, .. } => {
                readings.iter().for_each(|sample| self.take(*benchmark, *block, sample))
            }
            Event::Failed { benchmark, condition, message } => self.fail(*benchmark, *condition, message),
        }
    }

    fn take(&mut self, benchmark: usize, block: u32, SampleRecord { condition, at, reading }: &SampleRecord) {
        let state = &self.state.benchmarks[benchmark];
        let (name, condition_name) = (self.plan.benchmarks[benchmark].name(), &self.plan.conditions[*condition].name);
        let metrics = state.sides[*condition].warmed.iter().flat_map(|warmed| &warmed.metrics);
        for (place, (metric, value)) in metrics.zip(&reading.values).enumerate() {
            let Some(value) = value.filter(|value| value.is_finite()) else { continue };
            let series = self.series.entry((benchmark, place, *condition)).or_insert_with(|| {
                // Pinning changes times, so two runs that were placed differently should say so.
                let placement = describe(self.plan.pin.as_ref().unwrap_or(&state.placement()));
                self.run.conditions[*condition].facts.insert(format!("CPUs for {name}"), placement);
                Series {
                    condition: condition_name.clone(),
                    benchmark: name.to_owned(),
                    metric: metric.clone(),
                    basis: self.plan.rig_info.basis,
                    samples: Vec::new(),
                    rounding: 0.0,
                    leeway: 0.0,
                }
            });
            if place == 0 && metric.name == WALL_TIME {
                let times = self.times.entry((benchmark, *condition)).or_default();
                times.counted += value;
                times.throttled += reading.throttled;
            }
            let at = Some((at * 1e6).round() / 1e6);
            series.samples.push(Sample {
                value,
                replicate: block,
                block: Some(block),
                boot: self.boot_of[*condition],
                work: Some(reading.work),
                at,
            });
        }
        self.run.attachments.extend(reading.attachments.iter().map(|content| Attachment {
            condition: condition_name.clone(),
            benchmark: name.to_owned(),
            replicate: block,
            work: reading.work,
            content: content.clone(),
        }));
        self.run.warnings.extend(reading.warnings.clone());
        self.throttled_seconds += reading.throttled;
    }

    /// Puts any whole turns that the audit kept in the place of the sliced samples. A benchmark that was never sliced has neither.
    fn give_up_slices(&mut self, benchmark: usize) {
        let state = &self.state.benchmarks[benchmark];
        if state.audited.is_empty() {
            return;
        }
        self.series.retain(|(own, ..), _| *own != benchmark);
        self.times.retain(|(own, _), _| *own != benchmark);
        for (block, readings) in (0..).zip(&state.whole_turns) {
            readings.iter().for_each(|sample| self.take(benchmark, block, sample));
        }
    }

    fn add_leeway(&mut self) {
        for ((benchmark, _, condition), series) in &mut self.series {
            if let Some(audit) = self.state.benchmarks[*benchmark].audit()
                && series.metric.name != PEAK_MEMORY
            {
                series.leeway = audit.leeway(*condition);
            }
        }
    }

    fn allow_for_throttled_waits(&mut self) {
        const WORTH_A_WARNING: f64 = 0.01;
        for (&(benchmark, condition), candidate) in &self.times {
            let sides = &self.state.benchmarks[benchmark].sides;
            let mut behaviours = sides.iter().filter_map(|side| side.warmed.as_ref()?.behaviour.as_ref());
            if condition == BASELINE || !behaviours.any(throttling::may_hide_a_wait) {
                continue;
            }
            let Some(baseline) = self.times.get(&(benchmark, BASELINE)) else { continue };
            let Some(series) = self.series.get_mut(&(benchmark, 0, condition)) else { continue };
            let leeway = throttling::leeway(*baseline, *candidate);
            series.leeway += leeway;
            if leeway > WORTH_A_WARNING {
                self.run.warnings.push(throttling::warning(self.plan.benchmarks[benchmark].title()));
            }
        }
    }

    /// A command's peak memory is unknown while it is small, so the runs that gave one are only its largest.
    fn drop_partly_known_memory(&mut self) {
        let counts: BTreeMap<_, _> = self.series.iter().map(|(key, series)| (*key, series.samples.len())).collect();
        self.series.retain(|(benchmark, _, condition), series| {
            let runs = counts.get(&(*benchmark, 0, *condition));
            series.metric.name != PEAK_MEMORY || runs == Some(&series.samples.len())
        });
    }

    /// Slices change absolute figures, so they are a fact in which two runs may differ.
    fn note_turns(&mut self) {
        for (benchmark, state) in self.plan.benchmarks.iter().zip(&self.state.benchmarks) {
            let Some(turns) = state.turns.as_ref().filter(|_| !matches!(benchmark, Benchmark::Probe(_))) else {
                continue;
            };
            let fact = if turns.slice_length().is_some() { "in slices" } else { "whole" };
            for record in &mut self.run.conditions {
                record.facts.insert(format!("turns for {}", benchmark.name()), fact.to_owned());
            }
            self.run.warnings.extend(turns.warning(benchmark.title()));
        }
    }

    /// Latencies can be compared only at the same rate.
    fn note_rates(&mut self) {
        for benchmark in &self.plan.benchmarks {
            let Some(words) = benchmark.fixed_rate().and_then(FixedRate::in_words) else { continue };
            self.run.warnings.extend(benchmark.fixed_rate().and_then(|rate| rate.warning(benchmark.name())));
            for record in &mut self.run.conditions {
                record.facts.insert(rate::fact_name(benchmark.name()), words.clone());
            }
        }
    }

    fn note_what_is_missing(&mut self, stop: Stop) {
        for (place, condition) in self.state.conditions.iter().enumerate() {
            if let Some(reason) = condition.unbootable {
                self.fail(None, Some(place), reason);
            }
        }
        for (place, benchmark) in self.state.benchmarks.iter().enumerate() {
            let sides_measured = benchmark.sides.iter().filter(|side| side.next_block > 0).count();
            if stop == Stop::TimeLimit && !benchmark.failed && sides_measured < self.plan.conditions.len().min(2) {
                self.fail(Some(place), None, "the time limit came before its first replicate was in: raise --max-time");
            }
        }
    }

    fn fail(&mut self, benchmark: Option<usize>, condition: Option<usize>, message: &str) {
        self.run.failures.push(Failure {
            condition: condition.map(|place| self.plan.conditions[place].name.clone()),
            benchmark: benchmark.map(|place| self.plan.benchmarks[place].name().to_owned()),
            message: message.to_owned(),
        });
    }
}

fn describe(pin: &Pin) -> String {
    match pin {
        Pin::OneCpu => "one".to_owned(),
        Pin::Anywhere => "all".to_owned(),
        Pin::Cpus(cpus) => cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
    }
}
