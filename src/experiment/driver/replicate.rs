//! The driver's way to one replicate: warming up, settling how the sides take turns, and measuring.

use std::time::{Duration, Instant};

use super::{Driver, OpenSessions};
use crate::experiment::forecast::{self, Forecast};
use crate::experiment::inputs::NamedFiles;
use crate::experiment::journal::{Event, SampleRecord};
use crate::experiment::planner::Block;
use crate::experiment::slicing::{Manner, Rhythm, Turns, choice};
use crate::experiment::turn::{ConditionFault, Interleaving};
use crate::model::benchmark::Pin;
use crate::worker::{Fault, Reply, Request, SetUpOptions};

impl Driver<'_> {
    /// Sets the benchmark up if these sessions have not met it, and collects each side's first warm-up.
    pub(super) fn set_up(
        &mut self,
        block: &Block,
        open: &mut OpenSessions,
        events: &mut Vec<Event>,
    ) -> Result<(), ConditionFault> {
        let (plan, place) = (&*self.plan, block.benchmark);
        if !open.set_up.insert(place) {
            return Ok(());
        }
        let (benchmark, state) = (&plan.benchmarks[place], &self.state.benchmarks[place]);
        if !state.has_samples() {
            self.named_files.entry(place).or_insert_with(|| NamedFiles::of(plan, place));
        }
        let tries_read_only = state.turns.is_none() && choice::needs_proof(plan, benchmark);
        for (condition, session) in block.conditions.iter().copied().zip(&mut open.sessions) {
            let options = SetUpOptions { env: plan.conditions[condition].env(), tries_read_only };
            let reply = session.call(&Request::SetUp(place, benchmark.clone(), options), self.deadline());
            let Reply::Warmup(warmed) = reply.map_err(|fault| (condition, fault))? else { continue };
            if events.is_empty() && state.sides.iter().all(|side| side.warmed.is_none()) {
                match forecast::after_first_run(plan, benchmark, &warmed, (self.clock)()) {
                    Forecast::Unremarkable => {}
                    Forecast::Long(message) => self.sink.note(&message),
                    Forecast::Impossible(message) => return Err((condition, Fault::Refused(message))),
                }
            }
            if state.sides[condition].warmed.is_none() {
                events.push(Event::Warmup { benchmark: place, condition, warmed });
            }
        }
        Ok(())
    }

    fn turns(&self, block: &Block) -> Turns {
        let state = &self.state.benchmarks[block.benchmark];
        state.turns.clone().unwrap_or_else(|| {
            let sides =
                block.conditions.iter().filter_map(|place| state.sides[*place].warmed.as_ref()?.behaviour.as_ref());
            choice::choose(self.plan, &self.plan.benchmarks[block.benchmark], &sides.collect::<Vec<_>>())
        })
    }

    /// How to take the block's replicate.
    pub(super) fn manner(&self, block: &Block) -> Manner {
        let state = &self.state.benchmarks[block.benchmark];
        let Some(audit) = state.audit() else {
            return if self.turns(block).slice_length().is_some() { Manner::Sliced } else { Manner::Whole };
        };
        // A harsh replicate takes twice as long. After the first, a usual one is better than one that is cut short.
        let seconds = Duration::from_secs_f64(2.0 * state.seconds_per_side * block.conditions.len() as f64);
        let would_be_cut_short = self.deadline().is_some_and(|deadline| Instant::now() + seconds > deadline);
        match audit.next_manner() {
            Manner::Harsh if would_be_cut_short && block.number > 1 => Manner::Sliced,
            manner => manner,
        }
    }

    /// Whether a failure in this replicate is put down to the slices, and not to the benchmark.
    pub(super) fn is_on_trial(&self, block: &Block, manner: Manner) -> bool {
        manner == Manner::Harsh || (manner == Manner::Sliced && !self.state.benchmarks[block.benchmark].has_samples())
    }

    pub(super) fn take_replicate(
        &mut self,
        block: &Block,
        manner: Manner,
        open: &mut OpenSessions,
        events: &mut Vec<Event>,
    ) -> Result<(), ConditionFault> {
        let (benchmark, turns, began) = (block.benchmark, self.turns(block), (self.clock)());
        let state = &self.state.benchmarks[benchmark];
        let (is_first, is_for_the_audit) = (state.turns.is_none(), state.is_sliced() && manner == Manner::Whole);
        // The audit's whole turns are numbered apart, so that their order is balanced too.
        let number = if is_for_the_audit { state.whole_turns.len() as u32 } else { block.number };
        let pin = self.plan.pin.clone().unwrap_or_else(|| state.placement());
        let rhythm = turns.slice_length().and_then(|length| Rhythm::new(manner, length, &pin));
        let readings = self.interleave(&Block { number, ..block.clone() }, open, pin, rhythm)?;
        let seconds = (self.clock)() - began;
        // The trial saw one run only, and a job may begin to write in a later one.
        let has_written = readings.iter().any(|sample| sample.reading.wrote_to_disk);
        let rests_on_the_trial =
            turns.slice_length().is_some() && choice::needs_proof(self.plan, &self.plan.benchmarks[benchmark]);
        if has_written && rests_on_the_trial {
            events.push(Event::Turns { benchmark, turns: choice::after_a_late_write() });
            return Ok(());
        }
        if is_first {
            events.push(Event::Turns { benchmark, turns });
        }
        events.push(if is_for_the_audit {
            Event::Audited { benchmark, seconds, readings }
        } else {
            Event::Measured { benchmark, block: number, seconds, readings, is_harsh: manner == Manner::Harsh }
        });
        Ok(())
    }

    /// The change of turns that a benchmark's audit now calls for, if any.
    pub(super) fn verdict_of_audit(&self, benchmark: usize) -> Vec<Event> {
        let state = &self.state.benchmarks[benchmark];
        let is_forced = choice::is_forced(self.plan, &self.plan.benchmarks[benchmark]);
        let time_left = self.deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let part_repeatable = time_left.map_or(1.0, |left| (left.as_secs_f64() / (self.clock)()).min(1.0));
        let Some(audit) = state.audit() else { return Vec::new() };
        // Slices that the user asked for are kept in any case, and a wide interval is no reason to doubt them.
        let drawback = if is_forced { None } else { audit.drawback(part_repeatable) };
        let failure = audit.failure().or(drawback);
        let Some(turns) = failure.and_then(|reason| state.turns.as_ref()?.after_failed_audit(reason, is_forced)) else {
            return Vec::new();
        };
        let mut events = Vec::new();
        // An audit is likeliest to fail when its whole turns happen to be steady or extreme, so an interval that is made
        // of them misses too often. They are kept only under a firm limit, which may leave no time for fresh ones.
        if turns.slice_length().is_none() && self.deadline().is_none() {
            events.push(Event::AuditSetAside { benchmark });
        }
        events.push(Event::Turns { benchmark, turns });
        events
    }

    fn interleave(
        &mut self,
        block: &Block,
        open: &mut OpenSessions,
        pin: Pin,
        rhythm: Option<Rhythm>,
    ) -> Result<Vec<SampleRecord>, ConditionFault> {
        let state = &self.state.benchmarks[block.benchmark];
        let warmups = block.conditions.iter().filter_map(|place| state.sides[*place].warmed.as_ref());
        let interleaving = Interleaving {
            plan: self.plan,
            block,
            sessions: &mut open.sessions,
            pin,
            samples_per_start: warmups.map(|warmup| warmup.samples_per_start).min().unwrap_or(1).max(1),
            rhythm,
            deadline: self.deadline(),
            pace: self.paces.entry(block.benchmark).or_default(),
            clock: self.clock,
        };
        interleaving.run()
    }
}
