//! Decides the next step from the plan and the journal. Pure: no clock, no rig, no I/O.

use super::journal::Reboot;
use super::order;
use super::plan::{Goal, LEAST_PAIRS, Plan, TimeLimit};
use super::state::{BenchmarkState, ExperimentState};
use crate::model::benchmark::Benchmark;
use crate::model::results::{Stop, is_control};
use crate::rig::RigKind;
use crate::stats::pairs::Pairs;
use crate::stats::ratio::{Allowance, Spread};

/// Under a firm limit, the rounds that every benchmark gets before the slow ones must share the time.
const FIRST_ROUNDS: u32 = 3;
/// A ladder ends once all that is still on costs less than this part of the total.
const SMALL_PART: f64 = 0.1;
/// Its place among any experiment's conditions.
pub const BASELINE: usize = 0;
/// Its place among an update's conditions.
pub const OLD_KERNEL: usize = 0;
const CONDITION_STREAM: u64 = u64::MAX;
const BENCHMARK_STREAM: u64 = u64::MAX - 1;

#[derive(Clone, Debug, PartialEq)]
pub enum NextStep {
    /// Boot into a condition, which ends this process.
    Reboot(Reboot),
    /// Read the state of this boot, which is of an update's old kernel.
    Survey,
    Measure(Block),
    Finish(Stop),
}

/// One replicate of one benchmark for each of some conditions.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub benchmark: usize,
    pub number: u32,
    pub conditions: Vec<usize>,
}

/// The conditions now being compared, and the block at which they began.
struct StagePlanner<'a> {
    plan: &'a Plan,
    state: &'a ExperimentState,
    conditions: Vec<usize>,
    first_block: u32,
}

pub fn next_step(plan: &Plan, state: &ExperimentState, elapsed: f64) -> NextStep {
    if state.given_up || state.benchmarks.iter().all(|benchmark| benchmark.failed) {
        return NextStep::Finish(Stop::Failed);
    }
    if plan.kernel_to_survey.is_some() {
        return match state.conditions[OLD_KERNEL].unbootable {
            Some(_) => NextStep::Finish(Stop::Failed),
            None => way_into(plan, state, 0, OLD_KERNEL, elapsed).unwrap_or(NextStep::Survey),
        };
    }
    let is_ladder = plan.design.ladder().is_some();
    for (conditions, number) in plan.stages().into_iter().zip(0..) {
        let planned = conditions.len();
        let conditions: Vec<usize> =
            conditions.into_iter().filter(|place| state.conditions[*place].unbootable.is_none()).collect();
        if conditions.len() < planned.min(2) || (is_ladder && conditions[0] != 0) {
            return NextStep::Finish(Stop::Failed);
        }
        let stage = StagePlanner { plan, state, conditions, first_block: number * plan.stopping.least };
        if let Some(step) = stage.next_step(elapsed) {
            return step;
        }
        // No step can be taken from a rung that did not boot.
        if is_ladder && stage.conditions.len() < planned {
            return NextStep::Finish(Stop::Failed);
        }
        if is_ladder && stage.leaves_little_on() {
            break;
        }
    }
    NextStep::Finish(if matches!(plan.stopping.goal, Goal::Precision(_)) { Stop::Precision } else { Stop::Replicates })
}

/// `None` if no reboot stands between the machine and this block's turn of this condition.
fn way_into(plan: &Plan, state: &ExperimentState, block: u32, condition: usize, elapsed: f64) -> Option<NextStep> {
    let is_there = state.reboot.is_some_and(|reboot| (reboot.block, reboot.condition) == (block, condition));
    let there_and_back = elapsed + 2.0 * plan.rig_info.seconds_to_enter;
    (plan.rig_info.reboots() && !is_there).then(|| match plan.stopping.limit {
        TimeLimit::Firm(limit) if there_and_back > limit => NextStep::Finish(Stop::TimeLimit),
        _ => NextStep::Reboot(Reboot { number: state.reboots + 1, block, condition }),
    })
}

impl StagePlanner<'_> {
    /// `None` once every benchmark has reached its goal.
    fn next_step(&self, elapsed: f64) -> Option<NextStep> {
        let mut open: Vec<usize> =
            (0..self.plan.benchmarks.len()).filter(|place| self.is_open(&self.state.benchmarks[*place])).collect();
        if open.is_empty() {
            return None;
        }
        open.retain(|place| self.has_time_for(&self.state.benchmarks[*place], elapsed));
        let Some(block) = self.choose_block(&open) else { return Some(NextStep::Finish(Stop::TimeLimit)) };
        way_into(self.plan, self.state, block.number, block.conditions[0], elapsed).or(Some(NextStep::Measure(block)))
    }

    fn choose_block(&self, open: &[usize]) -> Option<Block> {
        let Plan { seed, stopping, rig_info, .. } = self.plan;
        let state_of = |place: &usize| &self.state.benchmarks[*place];
        let block = open.iter().map(|place| self.next_block(state_of(place))).min()?;
        let takes_turns = rig_info.kind == RigKind::SideBySide;
        if takes_turns
            && matches!(stopping.goal, Goal::Precision(_))
            && self.conditions.len() > 1
            && block >= if matches!(stopping.limit, TimeLimit::Firm(_)) { FIRST_ROUNDS } else { stopping.least }
        {
            // Rows that still need precision share the time equally, so a slow one cannot starve the rest.
            let benchmark =
                *open.iter().min_by(|a, b| state_of(a).seconds_spent.total_cmp(&state_of(b).seconds_spent))?;
            return Some(Block {
                benchmark,
                number: self.next_block(state_of(&benchmark)),
                conditions: self.conditions.clone(),
            });
        }
        let groups: Vec<Vec<usize>> = if takes_turns {
            vec![self.conditions.clone()]
        } else {
            let order = self.order_of_conditions(block - self.first_block);
            order.into_iter().filter(|place| self.conditions.contains(place)).map(|place| vec![place]).collect()
        };
        let benchmarks = order::balanced(*seed, BENCHMARK_STREAM, block.into(), self.plan.benchmarks.len());
        groups.into_iter().find_map(|conditions| {
            let is_due =
                |place: &&usize| open.contains(place) && state_of(place).sides[conditions[0]].next_block <= block;
            Some(Block { benchmark: *benchmarks.iter().find(is_due)?, number: block, conditions })
        })
    }

    /// All conditions are ordered, so that skipping one does not reshuffle the others.
    fn order_of_conditions(&self, round: u32) -> Vec<usize> {
        let order =
            |round: u32| order::balanced(self.plan.seed, CONDITION_STREAM, round.into(), self.plan.conditions.len());
        let mut rates = self.plan.benchmarks.iter().filter_map(Benchmark::fixed_rate);
        if rates.all(|rate| rate.flat_out.is_none()) {
            return order(round);
        }
        // The other sides need the baseline's peak, so it goes first. It swaps places with the first condition in every
        // round, which keeps the order balanced and takes no extra boot.
        let first = order(0)[0];
        let swapped = |place| match place {
            BASELINE => first,
            _ if place == first => BASELINE,
            _ => place,
        };
        order(round).into_iter().map(swapped).collect()
    }

    fn next_block(&self, benchmark: &BenchmarkState) -> u32 {
        let blocks = self.conditions.iter().map(|place| benchmark.sides[*place].next_block);
        blocks.min().unwrap_or_default().max(self.first_block)
    }

    fn replicates(&self, benchmark: &BenchmarkState) -> u32 {
        self.next_block(benchmark) - self.first_block
    }

    fn is_mid_block(&self, benchmark: &BenchmarkState) -> bool {
        self.conditions.iter().any(|place| benchmark.sides[*place].next_block > self.next_block(benchmark))
    }

    fn is_open(&self, benchmark: &BenchmarkState) -> bool {
        let replicates = self.replicates(benchmark);
        if benchmark.failed {
            return false;
        }
        let lacks_replicates = match self.plan.stopping.goal {
            Goal::Replicates(count) => replicates < count,
            Goal::Precision(goal) => {
                replicates < LEAST_PAIRS.max(self.plan.stopping.least)
                    || self.is_mid_block(benchmark)
                    || !self.is_precise(benchmark, goal)
            }
        };
        lacks_replicates || awaits_its_audit(benchmark)
    }

    fn is_precise(&self, benchmark: &BenchmarkState, goal: f64) -> bool {
        let compared = &self.conditions[usize::from(self.conditions.len() > 1)..];
        let audit = benchmark.audit();
        compared.iter().all(|place| {
            let side = &benchmark.sides[*place];
            let leeway = audit.as_ref().map_or(0.0, |audit| audit.leeway(*place));
            let is_narrow = |pairs: &Pairs| {
                // A lone condition's answer is a mean, whose interval takes its replicates to be independent.
                let ratio = if self.conditions.len() > 1 { pairs.ratio() } else { pairs.ratio_if_independent() };
                let spread = ratio.and_then(|ratio| ratio.spread);
                spread.is_some_and(|spread| is_within(spread.after_extensions(self.state.extensions), goal - leeway))
            };
            is_narrow(&side.pairs) && (side.tail_pairs.count() == 0 || is_narrow(&side.tail_pairs))
        })
    }

    fn has_time_for(&self, benchmark: &BenchmarkState, elapsed: f64) -> bool {
        let sides = if self.plan.rig_info.kind == RigKind::SideBySide { self.conditions.len() } else { 1 };
        let fits = elapsed + benchmark.seconds_per_side * sides as f64 <= self.plan.stopping.limit.seconds_to_measure();
        let is_owed = || {
            self.replicates(benchmark) < self.plan.stopping.least
                || self.is_mid_block(benchmark)
                || awaits_its_audit(benchmark)
        };
        fits || (matches!(self.plan.stopping.limit, TimeLimit::Stretching(_)) && is_owed())
    }

    fn leaves_little_on(&self) -> bool {
        let excess = |ratio: f64| ratio.max(ratio.recip()) - 1.0;
        let lowest = self.conditions[self.conditions.len() - 1];
        let benchmarks = self.plan.benchmarks.iter().zip(&self.state.benchmarks);
        benchmarks.filter(|(benchmark, state)| !state.failed && !is_control(benchmark.name())).all(|(_, state)| {
            let total = state.sides[1].pairs.ratio().map_or(0.0, |ratio| excess(ratio.value));
            let small = (self.plan.threshold_pct / 100.0).max(SMALL_PART * total);
            let interval = state.sides[lowest].pairs.ratio().and_then(|ratio| ratio.interval(Allowance::default()));
            interval.is_some_and(|ends| ends.into_iter().all(|end| excess(end) <= small))
        })
    }
}

fn awaits_its_audit(benchmark: &BenchmarkState) -> bool {
    benchmark.audit().is_some_and(|audit| audit.wants_whole_turns())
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
pub fn seconds_left(plan: &Plan, state: &ExperimentState, elapsed: f64) -> f64 {
    let live = || state.benchmarks.iter().filter(|benchmark| !benchmark.failed);
    let until = |replicates: u32| -> f64 {
        let stages = plan.stages();
        let sides_left = |benchmark: &BenchmarkState| {
            let done: u32 = benchmark.sides.iter().map(|side| side.pairs.count()).sum();
            (stages.concat().len() as f64 * f64::from(replicates) - f64::from(done)).max(0.0)
        };
        let booting = live().map(sides_left).fold(0.0, f64::max)
            * if plan.rig_info.boots { plan.rig_info.seconds_to_enter } else { 0.0 };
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
