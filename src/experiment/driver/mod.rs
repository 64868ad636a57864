//! Carries out the planner's steps on a rig, and journals what happens.

mod peak;
mod replicate;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::inputs::NamedFiles;
use super::journal::{Event, JournalEntry, Reboot};
use super::plan::{Plan, TimeLimit};
use super::planner::{self, Block, NextStep, OLD_KERNEL};
use super::slicing::Turns;
use super::state::ExperimentState;
use super::store::Journal;
use super::{Sink, continuity};
use crate::analysis::update;
use crate::model::condition::Condition;
use crate::model::rate::FixedRate;
use crate::model::results::Stop;
use crate::model::verification;
use crate::rig::{EnterError, EnterRequest, Rig, Session, Verified};
use crate::worker::{Fault, Request};

/// Why this process has no more to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverExit {
    Finished(Stop),
    /// The machine is about to boot, and the next process carries on.
    Rebooted(Reboot),
}

/// What is about to happen. It is reported between samples, never during one.
pub struct Progress<'a> {
    pub benchmark: &'a str,
    pub replicate: u32,
    pub booting: bool,
    pub elapsed: f64,
    pub seconds_left: f64,
}

/// A resumed experiment failed at what it had done before. Nothing is journalled, so it can be resumed again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Obstacle(String);

pub struct Driver<'a> {
    sink: &'a mut dyn Sink,
    plan: &'a mut Plan,
    journal: &'a mut Journal,
    rig: &'a mut dyn Rig,
    /// Seconds of the experiment's time used.
    clock: &'a dyn Fn() -> f64,
    state: ExperimentState,
    open: Option<OpenSessions>,
    /// The benchmarks that have samples from an earlier process, and none yet from this one.
    unproven: BTreeSet<usize>,
    /// By benchmark, until its first replicate is in.
    named_files: BTreeMap<usize, NamedFiles>,
    /// By benchmark. See [`super::slicing::Dealer::pace`].
    paces: BTreeMap<usize, Vec<f64>>,
}

/// The sessions that are alive, which a restart loses and the driver then makes again.
struct OpenSessions {
    conditions: Vec<usize>,
    /// The block that these sessions are good for, where each block needs its own boots.
    boot: Option<u32>,
    sessions: Vec<Box<dyn Session>>,
    set_up: BTreeSet<usize>,
}

impl<'a> Driver<'a> {
    pub fn new(
        plan: &'a mut Plan,
        journal: &'a mut Journal,
        rig: &'a mut dyn Rig,
        clock: &'a dyn Fn() -> f64,
        sink: &'a mut dyn Sink,
    ) -> Self {
        let state = ExperimentState::of(plan, &journal.entries);
        // Across reboots nobody is there to mend anything, and the machine must get its defaults back.
        let is_live = |place: usize| state.benchmarks[place].has_samples() && !state.benchmarks[place].failed;
        let is_unproven = |place: &usize| is_live(*place) && !plan.rig_info.reboots();
        let unproven = (0..plan.benchmarks.len()).filter(is_unproven).collect();
        Self {
            sink,
            plan,
            state,
            journal,
            rig,
            clock,
            open: None,
            unproven,
            named_files: BTreeMap::new(),
            paces: BTreeMap::new(),
        }
    }

    /// Fails on an [`Obstacle`], or if a journal that a reboot depends on cannot be written.
    pub fn run(mut self) -> Result<DriverExit> {
        loop {
            if let Some(ending) = self.step()? {
                return Ok(ending);
            }
        }
    }

    pub fn step(&mut self) -> Result<Option<DriverExit>> {
        let elapsed = (self.clock)();
        match planner::next_step(self.plan, &self.state, elapsed) {
            NextStep::Finish(stop) => Ok(Some(DriverExit::Finished(stop))),
            NextStep::Reboot(reboot) => self.reboot(reboot),
            NextStep::Survey => self.survey(),
            NextStep::Measure(block) => {
                let boot = self.plan.rig_info.boots.then_some(block.number);
                self.open.take_if(|open| (&open.conditions, open.boot) != (&block.conditions, boot));
                let report = |driver: &mut Self, booting| {
                    let seconds_left = planner::seconds_left(driver.plan, &driver.state, elapsed);
                    driver.sink.progress(&Progress {
                        benchmark: driver.plan.benchmarks[block.benchmark].name(),
                        replicate: block.number + 1,
                        booting,
                        elapsed,
                        seconds_left,
                    });
                };
                if self.open.is_none() {
                    report(self, boot.is_some());
                    if let ending @ Some(_) = self.enter(&block.conditions, boot)? {
                        return Ok(ending);
                    }
                }
                report(self, false);
                self.measure(&block)
            }
        }
    }

    fn reboot(&mut self, reboot: Reboot) -> Result<Option<DriverExit>> {
        self.open = None;
        self.record(Event::Rebooted(reboot))?;
        let request = EnterRequest {
            number: reboot.number,
            conditions: &[&self.plan.conditions[reboot.condition].without_env()],
            deadline: self.deadline(),
        };
        match self.rig.reboot(request) {
            Ok(()) => Ok(Some(DriverExit::Rebooted(reboot))),
            Err(error) => self.fail(None, Some(reboot.condition), error.into()),
        }
    }

    fn survey(&mut self) -> Result<Option<DriverExit>> {
        let (Some(kernel), Some(old)) = (&self.plan.kernel_to_survey, &self.state.conditions[OLD_KERNEL].state) else {
            return self.enter(&[OLD_KERNEL], None);
        };
        let (update, conditions) = update::plan(kernel, old, &self.plan.host);
        self.record(Event::Surveyed { update, conditions }).map(|()| None)
    }

    fn enter(&mut self, places: &[usize], boot: Option<u32>) -> Result<Option<DriverExit>> {
        let all = self.plan.rig_conditions();
        let conditions: Vec<&Condition> = places.iter().map(|place| &all[*place]).collect();
        let request = EnterRequest { number: self.state.reboots, conditions: &conditions, deadline: self.deadline() };
        let sessions = match self.rig.enter(request) {
            Ok(sessions) => sessions,
            Err(EnterError::WrongBoot) => return self.record(Event::BootMissed).map(|()| None),
            Err(EnterError::Failed(side, fault)) => {
                return self.fail(None, side.map(|side| places[side]), fault);
            }
        };
        for (condition, session) in places.iter().copied().zip(&sessions) {
            if self.plan.rig_info.reboots()
                && let Some(message) = continuity::why_broken(
                    self.plan,
                    &self.state,
                    condition,
                    session.verified().host.as_ref().unwrap_or(&session.verified().state),
                )
            {
                return self.fail(None, Some(condition), Fault::Refused(message));
            }
            let has_news =
                self.state.conditions[condition].fingerprint.is_none() || !session.verified().warnings.is_empty();
            self.record(Event::Entered {
                condition,
                verified: has_news.then(|| Box::new(session.verified().clone())),
            })?;
            if let Some(message) = self.comes_out_like_another(condition, session.verified()) {
                return self.fail(None, Some(condition), Fault::Refused(message));
            }
        }
        self.open = Some(OpenSessions { conditions: places.to_vec(), boot, sessions, set_up: BTreeSet::new() });
        Ok(None)
    }

    /// Measuring two such conditions would report 0% for a switch that did nothing.
    fn comes_out_like_another(&self, place: usize, verified: &Verified) -> Option<String> {
        let words = |place: usize| BTreeSet::from_iter(self.plan.conditions[place].without_env().words);
        // The conditions that split a total may rightly leave nothing on, so only the total's two must differ.
        let must_differ = |other: usize| {
            let is_the_total = matches!((other, place), (0, 1) | (1, 0));
            words(other) != words(place) && (is_the_total || !self.plan.design.splits_a_total())
        };
        let is_twin = |other: &usize| {
            must_differ(*other) && self.state.conditions[*other].fingerprint.as_ref() == Some(&verified.fingerprint)
        };
        let twin = (0..self.plan.conditions.len()).find(is_twin)?;
        Some(verification::why_same(&self.plan.conditions[twin], &self.plan.conditions[place], &verified.state))
    }

    fn measure(&mut self, block: &Block) -> Result<Option<DriverExit>> {
        let Some(mut open) = self.open.take() else { return Ok(None) };
        let benchmark = block.benchmark;
        let mut events = Vec::new();
        let peak = self.find_peak(block, &mut open);
        if let Ok(Some(event)) = &peak {
            self.record(event.clone())?;
            let chosen = &self.plan.benchmarks[benchmark];
            let rate = chosen.fixed_rate().and_then(FixedRate::in_words).unwrap_or_default();
            self.sink.note(&format!("The rate for {} is {rate}.", chosen.name()));
        }
        let set_up = peak.and_then(|_| self.set_up(block, &mut open, &mut events));
        events.drain(..).try_for_each(|event| self.record(event))?;
        let manner = self.manner(block);
        let is_trial = set_up.is_ok() && self.is_on_trial(block, manner);
        let measured = set_up.and_then(|()| self.take_replicate(block, manner, &mut open, &mut events));
        events.drain(..).try_for_each(|event| self.record(event))?;
        match measured {
            Ok(()) => {
                self.open = Some(open);
                self.unproven.remove(&benchmark);
                for event in self.verdict_of_audit(benchmark) {
                    self.record(event)?;
                }
                if self.state.benchmarks[benchmark].has_samples()
                    && let Some(named) = self.named_files.remove(&benchmark)
                {
                    self.record(Event::Inputs { benchmark, inputs: named.untouched() })?;
                }
                Ok(None)
            }
            // It ran well alone, in its warm-up. The sessions may be in mid-run, so they are dropped.
            Err((_, Fault::Refused(message))) if is_trial && !self.unproven.contains(&benchmark) => {
                let reason =
                    format!("failed while two copies ran at once ({})", message.lines().next().unwrap_or_default());
                self.record(Event::Turns { benchmark, turns: Turns::Whole { reason: Some(reason) } }).map(|()| None)
            }
            Err((condition, fault @ Fault::Refused(_))) => {
                let deadline = self.deadline();
                let is_clean = open
                    .sessions
                    .iter_mut()
                    .all(|session| session.call(&Request::TearDown(block.benchmark), deadline).is_ok());
                self.open = is_clean.then_some(open);
                self.fail(Some(block.benchmark), Some(condition), fault)
            }
            // A lost worker is cheap to replace. A lost guest would cost a boot for each benchmark.
            Err((condition, fault)) => {
                self.fail((!self.plan.rig_info.boots).then_some(block.benchmark), Some(condition), fault)
            }
        }
    }

    fn fail(&mut self, benchmark: Option<usize>, condition: Option<usize>, fault: Fault) -> Result<Option<DriverExit>> {
        let has_worked_before = benchmark.map_or(!self.unproven.is_empty(), |place| self.unproven.contains(&place));
        match fault {
            Fault::OutOfTime => Ok(Some(DriverExit::Finished(Stop::TimeLimit))),
            Fault::Interrupted => Ok(Some(DriverExit::Finished(Stop::Interrupted))),
            Fault::Refused(message) | Fault::Lost(message) if has_worked_before => Err(Obstacle(message).into()),
            Fault::Refused(message) | Fault::Lost(message) => {
                self.record(Event::Failed { benchmark, condition, message }).map(|()| None)
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let limit @ TimeLimit::Firm(_) = self.plan.stopping.limit else { return None };
        Instant::now()
            .checked_add(Duration::try_from_secs_f64((limit.seconds_to_measure() - (self.clock)()).max(0.0)).ok()?)
    }

    fn record(&mut self, event: Event) -> Result<()> {
        event.amend(self.plan);
        self.state.apply(&event);
        match self.journal.append(JournalEntry { at: (self.clock)(), event }) {
            Err(error) if !self.plan.rig_info.reboots() => {
                self.sink.warn(&format!("{error:#}; measuring goes on, but cannot be resumed"));
                self.journal.remove();
                Ok(())
            }
            written => written,
        }
    }
}
