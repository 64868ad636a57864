//! `--fail-above` for bills: a limit on the bill itself, or on how far it rose.
//!
//! The limit is held against the likeliest figure, as it is for measured costs. A bill that may be of any size can
//! exceed a limit, but it never passes one.

use super::Bill;
use super::figures::PriceSource;
use crate::model::counts::Stretch;
use crate::model::gate::GateVerdict;
use crate::model::missing_lines::{is_list_cut_short, missing_lines};
use crate::model::warning;

#[derive(Debug, Default)]
pub struct BillGate {
    pub exceeded: Vec<Excess>,
    /// Each bill that cannot be judged, by name.
    pub unjudged: Vec<(String, Unknown)>,
    /// Whether a bill below the limit has a range that reaches above it.
    pub is_unsure: bool,
}

/// A bill in per cent, or its rise in points, that is above the limit.
#[derive(Debug)]
pub struct Excess {
    pub name: String,
    pub size: f64,
    /// Whether the true size may be larger still, by any amount.
    pub is_floor: bool,
}

/// Why a bill may be far larger than its figure.
#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    NoEstimate,
    Floor,
    /// The description of the machine lacks lines that its kernel must have printed.
    FlawsMissing,
    MitigationNotKnown,
    /// The machine was so busy that waiting for a CPU may have diluted the bill enough to change the verdict.
    Diluted,
    /// Two watches of the same service differ by as much as the rise.
    WithinScatter,
    /// Both the recording and the CPU are others than the baseline's, so a change may come from either.
    OtherMachine,
    /// What was counted may not be the work that was meant.
    Doubts(Vec<&'static str>),
}

impl BillGate {
    pub fn verdict(&self) -> GateVerdict {
        if !self.exceeded.is_empty() {
            GateVerdict::Failed
        } else if self.unjudged.is_empty() {
            GateVerdict::Passed
        } else {
            GateVerdict::CouldNotJudge
        }
    }

    /// Holds the part of a bill that lies above `start` against `limit`.
    fn judge(&mut self, name: &str, bill: &Bill, unknown: Option<Unknown>, start: f64, limit: f64) {
        let is_floor = is_floor(bill);
        let figure = if is_floor { bill.estimate.cost_range_pct.map(|[low, _]| low) } else { bill.estimate.cost_pct };
        match (figure, unknown) {
            (Some(figure), _) if figure - start > limit => {
                self.exceeded.push(Excess { name: name.to_owned(), size: figure - start, is_floor });
            }
            (_, Some(unknown)) => self.leave_unjudged(name, unknown),
            _ if is_diluted(bill) && bill.estimate.cost_range_pct.is_some_and(|[_, high]| high - start > limit) => {
                self.leave_unjudged(name, Unknown::Diluted);
            }
            _ => {}
        }
    }

    fn leave_unjudged(&mut self, name: &str, unknown: Unknown) {
        if self.unjudged.iter().all(|(known, _)| known != name) {
            self.unjudged.push((name.to_owned(), unknown));
        }
    }
}

/// Whether any of the named bills is above `limit_pct`.
pub fn check_sizes(bills: &[(String, Bill)], limit_pct: f64) -> BillGate {
    let mut gate = BillGate::default();
    for (name, bill) in bills {
        gate.judge(name, bill, unknown(bill).or_else(|| lacks_flaws(bill)), 0.0, limit_pct);
        gate.is_unsure |= bill.estimate.cost_range_pct.is_some_and(|[_, high]| high > limit_pct);
    }
    gate
}

/// Whether in any pair of named bills the second is more than `limit_points` above the first.
pub fn check_rises(pairs: &[[&(String, Bill); 2]], limit_points: f64) -> BillGate {
    let mut gate = BillGate::default();
    for [(baseline_name, baseline), (name, candidate)] in pairs {
        // Two bills that leave out the same flaws can still be set against each other.
        let are_alike = missing_lines(&baseline.host) == missing_lines(&candidate.host)
            && baseline.estimate.gaps.unknown_lines == candidate.estimate.gaps.unknown_lines;
        let doubt = |bill| if are_alike { unknown(bill) } else { unknown(bill).or_else(|| lacks_flaws(bill)) };
        let start = baseline.estimate.cost_pct.unwrap_or_default();
        // A diluted baseline may truly lie at the top of its range, and then a rise is no more than the dilution.
        let highest_start = baseline.estimate.cost_range_pct.map_or(start, |[_, high]| high);
        let rise_may_be_false = is_diluted(baseline)
            && candidate.estimate.cost_pct.is_some_and(|cost| (start..highest_start).contains(&(cost - limit_points)));
        match doubt(baseline) {
            None if is_of_another_recording(baseline, candidate)
                && baseline.host.cpu.model != candidate.host.cpu.model =>
            {
                gate.leave_unjudged(name, Unknown::OtherMachine)
            }
            None if rise_may_be_false => gate.leave_unjudged(baseline_name, Unknown::Diluted),
            Some(unknown) => gate.leave_unjudged(baseline_name, unknown),
            None if may_be_scatter(baseline, candidate, limit_points) => {
                gate.leave_unjudged(name, Unknown::WithinScatter)
            }
            None => gate.judge(name, candidate, doubt(candidate), start, limit_points),
        }
    }
    gate
}

/// Whether the bill rose by more than the limit, but by no more beyond it than a second watch of the same work could.
fn may_be_scatter(baseline: &Bill, candidate: &Bill, limit_points: f64) -> bool {
    /// How many times the bill of one watch another of the same work may be. On a noisy machine, 1.4 has been seen.
    const SCATTER: f64 = 1.5;
    let (before, after) = (&baseline.estimate, &candidate.estimate);
    let is_another_watch = after.counts.per == Stretch::Watch && is_of_another_recording(baseline, candidate);
    let Some((start, end)) = before.cost_pct.zip(after.cost_pct) else { return false };
    is_another_watch && !is_floor(candidate) && end - start > limit_points && end - start * SCATTER <= limit_points
}

/// One recording that is billed for two machines has the same counts in both bills.
fn is_of_another_recording(baseline: &Bill, candidate: &Bill) -> bool {
    baseline.estimate.counts.cpu_seconds != candidate.estimate.counts.cpu_seconds
}

/// Where no mitigation runs there is nothing to pay, however many calls went uncounted.
fn is_floor(bill: &Bill) -> bool {
    bill.estimate.counts.floor && bill.estimate.cost_range_pct != Some([0.0, 0.0])
}

fn is_diluted(bill: &Bill) -> bool {
    bill.estimate.warnings.iter().any(|warning| warning.code == warning::BUSY)
}

fn unknown(bill: &Bill) -> Option<Unknown> {
    let doubts = warning::doubts(&bill.estimate.warnings);
    if bill.estimate.cost_pct.is_none() {
        Some(Unknown::NoEstimate)
    } else if is_floor(bill) {
        Some(Unknown::Floor)
    } else if !doubts.is_empty() {
        Some(Unknown::Doubts(doubts))
    } else {
        None
    }
}

/// Why there may be mitigations that run and are not in the bill.
fn lacks_flaws(bill: &Bill) -> Option<Unknown> {
    if !bill.estimate.gaps.unknown_lines.is_empty() {
        return Some(Unknown::MitigationNotKnown);
    }
    // A running kernel lists all that it mitigates, so only a description can be cut short.
    let is_described = matches!(bill.estimate.prices, PriceSource::Machine { .. });
    (is_described && is_list_cut_short(&bill.host)).then_some(Unknown::FlawsMissing)
}
