//! Intervals and verdicts: the allowance for drift, Holm's correction and the threshold.

use serde::Serialize;

use super::{Row, percent_of};
use crate::stats::holm;
use crate::stats::ratio::Allowance;

/// Separate runs of an unchanged machine differ by this much even when the control holds still.
const BASE_DRIFT: f64 = 0.02;
const DRIFT_PER_CONTROL_MOVEMENT: f64 = 1.5;

/// What a row's interval allows one to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Significantly worse, by at least the threshold.
    Slower,
    /// Significantly better, by at least the threshold.
    Faster,
    /// The whole interval lies inside the threshold.
    Same,
    /// The interval is too wide to say.
    Inconclusive,
    /// A side has one replicate, so there is no interval.
    Unreplicated,
}

impl Verdict {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Same => "same",
            Self::Inconclusive => "inconclusive",
            Self::Unreplicated => "unreplicated",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Remedy {
    /// About this many replicates a side.
    Replicate { replicates: u64 },
    /// The allowance for drift is what keeps it open: use `ab`, or several runs a side.
    Interleave,
    /// The cost is too close to the threshold for any likely number of replicates.
    RaiseThreshold,
    /// A side is zero, or mostly zeros, so no number of replicates gives a ratio with an interval.
    MeasureMoreWork,
}

/// Widens the intervals of rows that compare separate runs. If the control got slower, the other benchmarks may have
/// slowed for no reason too, so the lower end moves down. If it got faster, the upper end moves up.
pub fn allow_for_drift(rows: &mut [Row]) {
    let controls = rows.iter().filter(|row| row.is_control() && row.main).filter_map(|row| row.ratio);
    let (slowed, sped_up) = controls
        .map(|ratio| ratio.value.ln())
        .fold((0.0, 0.0), |(up, down): (f64, f64), log| (up.max(log), down.max(-log)));
    let allowance = Allowance {
        below: BASE_DRIFT + DRIFT_PER_CONTROL_MOVEMENT * slowed,
        above: BASE_DRIFT + DRIFT_PER_CONTROL_MOVEMENT * sped_up,
    };
    rows.iter_mut().for_each(|row| row.drift = row.drift.and(Some(allowance)));
}

pub fn judge(rows: &mut [Row], threshold_pct: f64) {
    for is_result in [true, false] {
        let mut family: Vec<&mut Row> = rows.iter_mut().filter(|row| row.is_result() == is_result).collect();
        let p_values: Vec<_> = family.iter().map(|row| row.ratio?.p_value(row.drift.unwrap_or_default())).collect();
        let tests = p_values.iter().flatten().count();
        for (row, significant) in family.iter_mut().zip(holm::significant(&p_values)) {
            row.cost_ci_pct = row
                .ratio
                .and_then(|ratio| ratio.interval(row.drift.unwrap_or_default()))
                .map(|ends| ends.map(percent_of));
            row.verdict = verdict(row, significant, threshold_pct);
            row.remedy = (row.verdict == Verdict::Inconclusive).then(|| remedy(row, tests, threshold_pct)).flatten();
        }
    }
}

fn verdict(row: &Row, significant: bool, threshold_pct: f64) -> Verdict {
    match row.cost_pct.zip(row.cost_ci_pct) {
        None if row.baseline.n.min(row.candidate.n) < 2 => Verdict::Unreplicated,
        Some((cost, _)) if significant && cost >= threshold_pct => Verdict::Slower,
        Some((cost, _)) if significant && cost <= -threshold_pct => Verdict::Faster,
        Some((_, [low, high])) if -threshold_pct <= low && high <= threshold_pct => Verdict::Same,
        _ => Verdict::Inconclusive,
    }
}

/// Works out what would settle an open verdict. It supposes that the estimate stays put, and that the interval shrinks
/// as 1/√n.
fn remedy(row: &Row, tests: usize, threshold_pct: f64) -> Option<Remedy> {
    const MOST_WORTH_NAMING: f64 = 100_000.0;
    if row.cost_ci_pct.is_none() && [&row.baseline, &row.candidate].iter().any(|side| side.replicates.contains(&0.0)) {
        return Some(Remedy::MeasureMoreWork);
    }
    if row.drift.is_some() {
        return Some(Remedy::Interleave);
    }
    let error = row.ratio?.spread?.error;
    let (distance, threshold) = (row.movement(), (threshold_pct / 100.0).ln_1p());
    // A close bound on the normal quantile that Holm's first step asks for.
    let corrected_quantile = (2.0 * (tests as f64 / holm::ALPHA).ln()).sqrt();
    let error_needed = if distance < threshold { (threshold - distance) / 2.0 } else { distance / corrected_quantile };
    let replicates = row.baseline.n.min(row.candidate.n) as f64;
    let needed = (replicates * (error / error_needed).powi(2)).max(2.0 * replicates);
    if needed > MOST_WORTH_NAMING {
        return Some(Remedy::RaiseThreshold);
    }
    let step = 10_f64.powf(needed.log10().floor());
    Some(Remedy::Replicate { replicates: ((needed / step).ceil() * step) as u64 })
}
