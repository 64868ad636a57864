//! Carries out one turn: fresh processes under each condition, alternating in short slices.

use std::time::Instant;

use super::journal::Taken;
use super::order;
use super::plan::Plan;
use super::planner::Turn;
use crate::model::benchmark::Pin;
use crate::rig::Session;
use crate::worker::{Fault, Reply, Request};

/// A fault, and the condition under which it came.
pub type Blamed = (usize, Fault);

pub struct Alternation<'a> {
    pub plan: &'a Plan,
    pub turn: &'a Turn,
    /// One for each of the turn's conditions.
    pub sessions: &'a mut [Box<dyn Session>],
    pub pin: Pin,
    pub samples_per_start: u32,
    pub deadline: Option<Instant>,
    pub clock: &'a dyn Fn() -> f64,
}

impl Alternation<'_> {
    pub fn run(mut self) -> Result<Vec<Taken>, Blamed> {
        let benchmark = self.turn.benchmark;
        let seconds = self.plan.seconds_in_a_boot(&self.plan.benchmarks[benchmark]) * self.sessions.len() as f64;
        let until = (self.clock)() + seconds;
        let mut readings = Vec::new();
        let mut round = u64::from(self.turn.block) * u64::from(self.samples_per_start);
        loop {
            let first_order = self.order(round);
            self.ask_each(&first_order, &Request::Start(benchmark, self.pin.clone()))?;
            for _ in 0..self.samples_per_start {
                for side in self.order(round) {
                    readings.push(self.sample(side)?);
                }
                round += 1;
            }
            self.ask_each(&first_order, &Request::Stop(benchmark))?;
            if (self.clock)() >= until {
                return Ok(readings);
            }
        }
    }

    fn order(&self, round: u64) -> Vec<usize> {
        order::balanced(self.plan.seed, self.turn.benchmark as u64, round, self.sessions.len())
    }

    fn sample(&mut self, side: usize) -> Result<Taken, Blamed> {
        let condition = self.turn.conditions[side];
        let at = (self.clock)();
        match self.ask(side, &Request::Sample(self.turn.benchmark))? {
            Reply::Reading(reading) if reading.values.first().is_some_and(|main| main.is_some_and(f64::is_finite)) => {
                Ok(Taken { condition, at, reading })
            }
            _ => Err((condition, Fault::Refused("the benchmark gave no figure".to_owned()))),
        }
    }

    fn ask_each(&mut self, sides: &[usize], request: &Request) -> Result<(), Blamed> {
        sides.iter().try_for_each(|side| self.ask(*side, request).map(drop))
    }

    fn ask(&mut self, side: usize, request: &Request) -> Result<Reply, Blamed> {
        self.sessions[side].call(request, self.deadline).map_err(|fault| (self.turn.conditions[side], fault))
    }
}
