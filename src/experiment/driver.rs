//! Carries out the planner's steps on a rig, and journals what happens.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::continuity;
use super::journal::{Departure, Entry, Event, Journal};
use super::plan::{Plan, TimeLimit};
use super::planner::{self, Step, Turn};
use super::tally::Tally;
use super::turn::{Alternation, Blamed};
use crate::model::condition::Condition;
use crate::model::results::Stop;
use crate::model::verification;
use crate::rig::{Kind, NotEntered, Rig, Session, Verified, Visit};
use crate::worker::{Fault, Reply, Request};

/// Why this process has no more to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished(Stop),
    /// The machine is about to boot, and the next process carries on.
    Departed(Departure),
}

/// What is about to happen. It is reported between timed slices, never during one.
pub struct Progress<'a> {
    pub benchmark: &'a str,
    pub replicate: u32,
    pub booting: bool,
    pub elapsed: f64,
    pub seconds_left: f64,
}

pub struct Driver<'a> {
    plan: &'a Plan,
    journal: &'a mut dyn Journal,
    rig: &'a mut dyn Rig,
    /// Seconds of the experiment's time used.
    clock: &'a dyn Fn() -> f64,
    tally: Tally,
    stay: Option<Stay>,
}

/// The sessions that are alive, which a restart loses and the driver then makes again.
struct Stay {
    conditions: Vec<usize>,
    /// The block that these sessions are good for, where each block needs its own boots.
    block: Option<u32>,
    sessions: Vec<Box<dyn Session>>,
    set_up: BTreeSet<usize>,
}

impl<'a> Driver<'a> {
    pub fn new(plan: &'a Plan, journal: &'a mut dyn Journal, rig: &'a mut dyn Rig, clock: &'a dyn Fn() -> f64) -> Self {
        Self { plan, tally: Tally::of(plan, journal.entries()), journal, rig, clock, stay: None }
    }

    /// Fails only if the journal cannot be written.
    pub fn run(mut self, watcher: &mut dyn FnMut(Progress)) -> Result<Ending> {
        loop {
            if let Some(ending) = self.step(watcher)? {
                return Ok(ending);
            }
        }
    }

    pub fn step(&mut self, watcher: &mut dyn FnMut(Progress)) -> Result<Option<Ending>> {
        let elapsed = (self.clock)();
        match planner::next_step(self.plan, &self.tally, elapsed) {
            Step::Finish(stop) => Ok(Some(Ending::Finished(stop))),
            Step::Depart(departure) => self.depart(departure),
            Step::Measure(turn) => {
                let block = self.plan.traits.boots.then_some(turn.block);
                self.stay.take_if(|stay| (&stay.conditions, stay.block) != (&turn.conditions, block));
                let mut report = |driver: &Self, booting| {
                    let seconds_left = planner::seconds_left(driver.plan, &driver.tally, elapsed);
                    watcher(Progress {
                        benchmark: driver.plan.benchmarks[turn.benchmark].name(),
                        replicate: turn.block + 1,
                        booting,
                        elapsed,
                        seconds_left,
                    });
                };
                if self.stay.is_none() {
                    report(self, block.is_some());
                    if let ending @ Some(_) = self.enter(&turn, block)? {
                        return Ok(ending);
                    }
                }
                report(self, false);
                self.measure(&turn)
            }
        }
    }

    fn depart(&mut self, departure: Departure) -> Result<Option<Ending>> {
        self.stay = None;
        self.record(Event::Departed(departure))?;
        let visit = Visit {
            number: departure.number,
            conditions: &[&self.plan.conditions[departure.condition]],
            deadline: self.deadline(),
        };
        match self.rig.depart(visit) {
            Ok(()) => Ok(Some(Ending::Departed(departure))),
            Err(error) => self.fail(None, Some(departure.condition), error.into()),
        }
    }

    fn enter(&mut self, turn: &Turn, block: Option<u32>) -> Result<Option<Ending>> {
        let conditions: Vec<&Condition> = turn.conditions.iter().map(|place| &self.plan.conditions[*place]).collect();
        let visit = Visit { number: self.tally.departures, conditions: &conditions, deadline: self.deadline() };
        let sessions = match self.rig.enter(visit) {
            Ok(sessions) => sessions,
            Err(NotEntered::Elsewhere) => return self.record(Event::Missed).map(|()| None),
            Err(NotEntered::Failed(side, fault)) => {
                return self.fail(None, side.map(|side| turn.conditions[side]), fault);
            }
        };
        for (condition, session) in turn.conditions.iter().copied().zip(&sessions) {
            if self.plan.traits.kind == Kind::EndsProcess
                && let Some(message) =
                    continuity::why_broken(self.plan, &self.tally, condition, &session.verified().state)
            {
                return self.fail(None, Some(condition), Fault::Refused(message));
            }
            let has_news =
                self.tally.conditions[condition].fingerprint.is_none() || !session.verified().warnings.is_empty();
            self.record(Event::Entered {
                condition,
                verified: has_news.then(|| Box::new(session.verified().clone())),
            })?;
            if let Some(message) = self.comes_out_like_another(condition, session.verified()) {
                return self.fail(None, Some(condition), Fault::Refused(message));
            }
        }
        self.stay = Some(Stay { conditions: turn.conditions.clone(), block, sessions, set_up: BTreeSet::new() });
        Ok(None)
    }

    /// Measuring two such conditions would report 0% for a switch that did nothing.
    fn comes_out_like_another(&self, place: usize, verified: &Verified) -> Option<String> {
        let words = |place: usize| BTreeSet::from_iter(&self.plan.conditions[place].words);
        // A ladder's lower rungs may rightly leave nothing on.
        let must_differ =
            |other: usize| words(other) != words(place) && (self.plan.ladder.is_none() || other + place == 1);
        let is_twin = |other: &usize| {
            must_differ(*other) && self.tally.conditions[*other].fingerprint.as_ref() == Some(&verified.fingerprint)
        };
        let twin = (0..self.plan.conditions.len()).find(is_twin)?;
        Some(verification::why_same(&self.plan.conditions[twin], &self.plan.conditions[place], &verified.state))
    }

    fn measure(&mut self, turn: &Turn) -> Result<Option<Ending>> {
        let Some(mut stay) = self.stay.take() else { return Ok(None) };
        let mut outcome = Ok(());
        if stay.set_up.insert(turn.benchmark) {
            outcome = self.set_up(turn, &mut stay)?;
        }
        let measured = outcome.and_then(|()| self.alternate(turn, &mut stay));
        match measured {
            Ok(event) => {
                self.stay = Some(stay);
                self.record(event).map(|()| None)
            }
            Err((condition, fault @ Fault::Refused(_))) => {
                let deadline = self.deadline();
                let is_clean = stay
                    .sessions
                    .iter_mut()
                    .all(|session| session.call(&Request::TearDown(turn.benchmark), deadline).is_ok());
                self.stay = is_clean.then_some(stay);
                self.fail(Some(turn.benchmark), Some(condition), fault)
            }
            // A lost worker is cheap to replace. A lost guest would cost a boot for each benchmark.
            Err((condition, fault)) => {
                self.fail((!self.plan.traits.boots).then_some(turn.benchmark), Some(condition), fault)
            }
        }
    }

    fn set_up(&mut self, turn: &Turn, stay: &mut Stay) -> Result<Result<(), Blamed>> {
        let benchmark = turn.benchmark;
        let request = Request::SetUp(benchmark, self.plan.benchmarks[benchmark].clone());
        for (condition, session) in turn.conditions.iter().copied().zip(&mut stay.sessions) {
            let is_new = self.tally.benchmarks[benchmark].cells[condition].warmed.is_none();
            match session.call(&request, self.deadline()) {
                Ok(Reply::Warmed(warmed)) if is_new => self.record(Event::Warmed { benchmark, condition, warmed })?,
                Ok(_) => {}
                Err(fault) => return Ok(Err((condition, fault))),
            }
        }
        Ok(Ok(()))
    }

    fn alternate(&self, turn: &Turn, stay: &mut Stay) -> Result<Event, Blamed> {
        let tally = &self.tally.benchmarks[turn.benchmark];
        let samples = turn
            .conditions
            .iter()
            .filter_map(|place| tally.cells[*place].warmed.as_ref())
            .map(|warmed| warmed.samples_per_start);
        let alternation = Alternation {
            plan: self.plan,
            turn,
            sessions: &mut stay.sessions,
            pin: self.plan.pin.clone().unwrap_or_else(|| tally.placement()),
            samples_per_start: samples.min().unwrap_or(1).max(1),
            deadline: self.deadline(),
            clock: self.clock,
        };
        let began = (self.clock)();
        let readings = alternation.run()?;
        Ok(Event::Measured { benchmark: turn.benchmark, block: turn.block, seconds: (self.clock)() - began, readings })
    }

    fn fail(&mut self, benchmark: Option<usize>, condition: Option<usize>, fault: Fault) -> Result<Option<Ending>> {
        match fault {
            Fault::OutOfTime => Ok(Some(Ending::Finished(Stop::TimeLimit))),
            Fault::Interrupted => Ok(Some(Ending::Finished(Stop::Interrupted))),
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
        self.tally.absorb(&event);
        self.journal.append(Entry { at: (self.clock)(), event })
    }
}
