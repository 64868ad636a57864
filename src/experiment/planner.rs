//! Decides the next step from the plan and the journal. Pure: no clock, no rig, no I/O.

use super::journal::Departure;
use super::order;
use super::plan::{Goal, LEAST_PAIRS, Plan, TimeLimit};
use super::tally::{BenchmarkTally, Tally};
use crate::model::results::{Stop, is_control};
use crate::rig::Kind;
use crate::stats::ratio::{Allowance, Spread};

const CONDITION_STREAM: u64 = u64::MAX;
const BENCHMARK_STREAM: u64 = u64::MAX - 1;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Boot into a condition, which ends this process.
    Depart(Departure),
    Measure(Turn),
    Finish(Stop),
}

/// One replicate of one benchmark for each of some conditions.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub benchmark: usize,
    pub block: u32,
    pub conditions: Vec<usize>,
}

/// The conditions now being compared, and the block at which they began.
struct Stage<'a> {
    plan: &'a Plan,
    tally: &'a Tally,
    conditions: Vec<usize>,
    first_block: u32,
}

pub fn next_step(plan: &Plan, tally: &Tally, elapsed: f64) -> Step {
    if tally.given_up || tally.benchmarks.iter().all(|benchmark| benchmark.failed) {
        return Step::Finish(Stop::Failed);
    }
    for (conditions, number) in plan.stages().into_iter().zip(0..) {
        let wanted = conditions.len().min(2);
        let conditions: Vec<usize> =
            conditions.into_iter().filter(|place| tally.conditions[*place].unbootable.is_none()).collect();
        if conditions.len() < wanted {
            return Step::Finish(Stop::Failed);
        }
        let stage = Stage { plan, tally, conditions, first_block: number * plan.stopping.least };
        if let Some(step) = stage.next_step(elapsed) {
            return step;
        }
        if plan.ladder.is_some() && stage.sides_are_the_same() {
            break;
        }
    }
    Step::Finish(if matches!(plan.stopping.goal, Goal::Precision(_)) { Stop::Precision } else { Stop::Replicates })
}

impl Stage<'_> {
    /// `None` once every benchmark has reached its goal.
    fn next_step(&self, elapsed: f64) -> Option<Step> {
        let mut open: Vec<usize> =
            (0..self.plan.benchmarks.len()).filter(|place| self.is_open(&self.tally.benchmarks[*place])).collect();
        if open.is_empty() {
            return None;
        }
        open.retain(|place| self.has_time_for(&self.tally.benchmarks[*place], elapsed));
        let Some(turn) = self.next_turn(&open) else { return Some(Step::Finish(Stop::TimeLimit)) };
        let is_there =
            |departure: Departure| (departure.block, departure.condition) == (turn.block, turn.conditions[0]);
        if self.plan.traits.kind == Kind::EndsProcess && !self.tally.departure.is_some_and(is_there) {
            let departure =
                Departure { number: self.tally.departures + 1, block: turn.block, condition: turn.conditions[0] };
            let room_to_boot = !matches!(self.plan.stopping.limit, TimeLimit::Firm(limit) if elapsed + 2.0 * self.plan.traits.seconds_to_enter > limit);
            return Some(if room_to_boot { Step::Depart(departure) } else { Step::Finish(Stop::TimeLimit) });
        }
        Some(Step::Measure(turn))
    }

    fn next_turn(&self, open: &[usize]) -> Option<Turn> {
        let Plan { seed, stopping, traits, .. } = self.plan;
        let tally_of = |place: &usize| &self.tally.benchmarks[*place];
        let block = open.iter().map(|place| self.next_block(tally_of(place))).min()?;
        let takes_turns = traits.kind == Kind::SideBySide;
        if takes_turns
            && matches!(stopping.goal, Goal::Precision(_))
            && self.conditions.len() > 1
            && block >= stopping.least
        {
            // Rows that still need precision share the time equally, so a slow one cannot starve the rest.
            let benchmark =
                *open.iter().min_by(|a, b| tally_of(a).seconds_spent.total_cmp(&tally_of(b).seconds_spent))?;
            return Some(Turn {
                benchmark,
                block: self.next_block(tally_of(&benchmark)),
                conditions: self.conditions.clone(),
            });
        }
        let visits: Vec<Vec<usize>> = if takes_turns {
            vec![self.conditions.clone()]
        } else {
            // Ordered among all conditions, so that skipping one does not reshuffle the others.
            let order =
                order::balanced(*seed, CONDITION_STREAM, (block - self.first_block).into(), self.plan.conditions.len());
            order.into_iter().filter(|place| self.conditions.contains(place)).map(|place| vec![place]).collect()
        };
        let benchmarks = order::balanced(*seed, BENCHMARK_STREAM, block.into(), self.plan.benchmarks.len());
        visits.into_iter().find_map(|conditions| {
            let is_due =
                |place: &&usize| open.contains(place) && tally_of(place).cells[conditions[0]].next_block <= block;
            Some(Turn { benchmark: *benchmarks.iter().find(is_due)?, block, conditions })
        })
    }

    fn next_block(&self, benchmark: &BenchmarkTally) -> u32 {
        let blocks = self.conditions.iter().map(|place| benchmark.cells[*place].next_block);
        blocks.min().unwrap_or_default().max(self.first_block)
    }

    fn replicates(&self, benchmark: &BenchmarkTally) -> u32 {
        self.next_block(benchmark) - self.first_block
    }

    fn is_mid_block(&self, benchmark: &BenchmarkTally) -> bool {
        self.conditions.iter().any(|place| benchmark.cells[*place].next_block > self.next_block(benchmark))
    }

    fn is_open(&self, benchmark: &BenchmarkTally) -> bool {
        let replicates = self.replicates(benchmark);
        !benchmark.failed
            && match self.plan.stopping.goal {
                Goal::Replicates(count) => replicates < count,
                Goal::Precision(goal) => {
                    replicates < LEAST_PAIRS || self.is_mid_block(benchmark) || !self.is_precise(benchmark, goal)
                }
            }
    }

    fn is_precise(&self, benchmark: &BenchmarkTally, goal: f64) -> bool {
        let compared = &self.conditions[usize::from(self.conditions.len() > 1)..];
        compared.iter().all(|place| {
            benchmark.cells[*place]
                .pairs
                .ratio()
                .and_then(|ratio| ratio.spread)
                .is_some_and(|spread| is_within(spread, goal))
        })
    }

    fn has_time_for(&self, benchmark: &BenchmarkTally, elapsed: f64) -> bool {
        let sides = if self.plan.traits.kind == Kind::SideBySide { self.conditions.len() } else { 1 };
        let fits = elapsed + benchmark.seconds_per_side * sides as f64 <= self.plan.stopping.limit.seconds_to_measure();
        let is_owed = self.replicates(benchmark) < self.plan.stopping.least || self.is_mid_block(benchmark);
        fits || (is_owed && matches!(self.plan.stopping.limit, TimeLimit::Stretching(_)))
    }

    fn sides_are_the_same(&self) -> bool {
        let threshold = self.plan.threshold_pct / 100.0;
        let benchmarks = self.plan.benchmarks.iter().zip(&self.tally.benchmarks);
        benchmarks.filter(|(benchmark, tally)| !tally.failed && !is_control(benchmark.name())).all(|(_, tally)| {
            let interval =
                tally.cells[self.conditions[1]].pairs.ratio().and_then(|ratio| ratio.interval(Allowance::default()));
            interval.is_some_and(|[low, high]| 1.0 / (1.0 + threshold) <= low && high <= 1.0 + threshold)
        })
    }
}

/// Stopping at the first narrow interval favours samples that happen to look steady, whose intervals
/// then miss too often. So the goal must hold with the error taken one of its own deviations higher.
fn is_within(spread: Spread, goal: f64) -> bool {
    const LEAST_QUANTILE: f64 = 1.96;
    let cautious = spread.scaled(1.0 + (2.0 * spread.freedom).sqrt().recip());
    // The first test only spares the search for a t quantile.
    LEAST_QUANTILE * cautious.error <= goal && cautious.half_width() <= goal
}

/// The likely seconds until the experiment ends.
pub fn seconds_left(plan: &Plan, tally: &Tally, elapsed: f64) -> f64 {
    let live = || tally.benchmarks.iter().filter(|benchmark| !benchmark.failed);
    let until = |replicates: u32| -> f64 {
        let stages = plan.stages();
        let sides_left = |benchmark: &BenchmarkTally| {
            let done: u32 = benchmark.cells.iter().map(|cell| cell.pairs.count()).sum();
            (stages.concat().len() as f64 * f64::from(replicates) - f64::from(done)).max(0.0)
        };
        let booting = live().map(sides_left).fold(0.0, f64::max)
            * if plan.traits.boots { plan.traits.seconds_to_enter } else { 0.0 };
        booting + live().map(|benchmark| sides_left(benchmark) * benchmark.seconds_per_side).sum::<f64>()
    };
    let to_limit = (plan.stopping.limit.seconds_to_measure() - elapsed).max(0.0);
    let to_goal = match plan.stopping.goal {
        Goal::Replicates(count) if live().all(|benchmark| benchmark.pin.is_some()) => until(count).min(to_limit),
        _ => to_limit,
    };
    match plan.stopping.limit {
        TimeLimit::Firm(_) => to_goal,
        TimeLimit::Stretching(_) => to_goal.max(until(plan.stopping.least)),
    }
}
