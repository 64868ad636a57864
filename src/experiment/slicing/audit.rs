//! Whether a sliced benchmark's cost can be believed. Pure.
//!
//! No list of the ways in which slices mislead is complete. But a true cost does not depend on how it is sliced, and a
//! false one does. So some replicates are [`Manner::Harsh`], which makes more of whatever slices do to a job, and is
//! precise even on a noisy machine. A few more are [`Manner::Whole`], which is rough but cannot mislead.

use super::Manner;
use crate::model::results::{AuditedReplicate, Better};
use crate::stats::ratio::Spread;
use crate::stats::summary::{mean, variance};

/// One sliced replicate in this many is harsh.
const HARSH_EVERY: usize = 4;
/// There is one whole replicate at the start, and another for this many sliced ones.
const WHOLE_EVERY: usize = 6;
/// Whole turns of a short job are cheap, so it gets one for each sliced replicate, up to this many or this long in all.
const MOST_CHEAP_WHOLE: usize = 10;
const CHEAP_SECONDS: f64 = 2.0;
/// Whole turns that seem to disagree are repeated until there are this many, or twice as many as are cheap.
const MOST_WHOLE_ON_SUSPICION: usize = 6;
/// With fewer, one disturbed run could pass for a disagreement.
const LEAST_WHOLE_TO_JUDGE: usize = 3;
/// The same holds for harsh replicates. They are far steadier, so one more settles it.
const LEAST_HARSH_TO_JUDGE: usize = 2;
/// A smaller disagreement goes into the interval, which is still narrower than that of whole turns.
const TOLERANCE: f64 = 0.01;
/// The chances that a test fails sound slices. They are small because the tests are repeated after every replicate.
const FALSE_ALARM_OF_HARSH: f64 = 0.002;
const FALSE_ALARM_OF_WHOLE: f64 = 0.004;
/// The leeway is added to an interval that already allows for noise, so it needs only a part of its own. These are the
/// smallest parts with which the simulated worst case is held nine times in ten.
const PART_OF_NOISE_IN_COST: f64 = 0.9;
const PART_OF_NOISE_IN_CHANGE: f64 = 0.7;

/// Every figure is the logarithm of a time, and every list of them has one for each side.
pub struct Audit {
    sliced: Vec<Vec<f64>>,
    harsh: Vec<Vec<f64>>,
    whole: Vec<Vec<f64>>,
    /// A whole turn too, but cold and watched, so it can only raise a suspicion or allay one.
    warm_up: Option<Vec<f64>>,
    has_server: bool,
    seconds_in_whole_turns: f64,
}

/// By how much one manner's mean exceeds that of the usual slices.
#[derive(Clone, Copy)]
struct Difference {
    size: f64,
    spread: Spread,
}

impl Difference {
    fn exceeds(self, tolerance: f64, false_alarm: f64) -> bool {
        self.size.abs() > tolerance && self.size.abs() > self.spread.half_width_missing(false_alarm)
    }
}

/// How wrong slices can be, in terms of what they show. The worst case is a cost that is all waiting, because a wait
/// goes on while its side is stopped, and only the part during which that side runs is counted.
struct WorstCase {
    error_per_cost: f64,
    /// For each unit by which harsh slices change the cost.
    error_per_change: f64,
}

impl WorstCase {
    /// The more sides there are, the longer each is stopped, and the more of a wait is hidden.
    fn among(sides: usize) -> Self {
        /// The second replicate is already harsh, so a short experiment has more than one in [`HARSH_EVERY`].
        const HARSH_PART: f64 = 1.0 / 3.0;
        let in_usual = 1.0 / sides as f64;
        let in_harsh = in_usual / 2.0;
        let counted = (1.0 - HARSH_PART) * in_usual + HARSH_PART * in_harsh;
        let hidden = 1.0 - counted;
        Self { error_per_cost: hidden / counted, error_per_change: hidden / (in_usual - in_harsh) }
    }
}

impl Audit {
    /// About how much longer a number of replicates takes with its audit than without.
    pub const TIME_FACTOR: f64 = 1.5;

    /// `warm_up` has each side's main metric in its warm-up, if there was one.
    pub fn new(replicates: &[AuditedReplicate], warm_up: Option<Vec<f64>>, better: Better, has_server: bool) -> Self {
        let sign = if better == Better::Lower { 1.0 } else { -1.0 };
        let log_times = |values: &[f64]| values.iter().map(|value| sign * value.ln()).collect();
        let taken =
            |manner| replicates.iter().filter(|it| it.manner == manner).map(|it| log_times(&it.values)).collect();
        Self {
            sliced: taken(Manner::Sliced),
            harsh: taken(Manner::Harsh),
            whole: taken(Manner::Whole),
            warm_up: warm_up.as_deref().map(log_times),
            has_server,
            seconds_in_whole_turns: replicates
                .iter()
                .filter(|it| it.manner == Manner::Whole)
                .map(|it| it.seconds)
                .sum(),
        }
    }

    /// How to take the next replicate.
    pub fn next_manner(&self) -> Manner {
        if self.wants_whole_turns() {
            Manner::Whole
        } else if self.harsh.len() * HARSH_EVERY < self.counted() || self.wants_a_harsh_one_repeated() {
            Manner::Harsh
        } else {
            Manner::Sliced
        }
    }

    /// While this holds, the benchmark is not finished, however many replicates it has.
    pub fn wants_whole_turns(&self) -> bool {
        if self.sliced.is_empty() {
            return false;
        }
        let (taken, seconds) = (self.whole.len(), self.seconds_in_whole_turns);
        let is_cheap = taken < self.counted().min(MOST_CHEAP_WHOLE) && seconds < CHEAP_SECONDS;
        if taken <= self.counted() / WHOLE_EVERY || is_cheap {
            return true;
        }
        // Further slices may allay a suspicion too, so whole turns keep only a step ahead of them.
        if taken > self.counted() {
            return false;
        }
        let may_repeat =
            taken < MOST_WHOLE_ON_SUSPICION || (taken < 2 * MOST_CHEAP_WHOLE && seconds < 2.0 * CHEAP_SECONDS);
        may_repeat && (self.runs_unlike_alone() || self.candidates().any(|side| self.suspicion(side).is_some()))
    }

    /// Why the slices cannot be believed, worded to follow "because it".
    pub fn failure(&self) -> Option<String> {
        let tests = self.candidates().len() as f64;
        for side in self.candidates() {
            let against = |difference: Difference, manner: &str| {
                let cost = mean(&costs(&self.sliced, side))?;
                let [usual, other] = [cost, cost + difference.size].map(|log| 100.0 * log.exp_m1());
                Some(format!("cost {usual:+.1}% in slices but {other:+.1}% {manner}"))
            };
            if self.harsh.len() >= LEAST_HARSH_TO_JUDGE
                && let Some(harsh) = self.harsh_disagreement(side)
            {
                return against(harsh, "in shorter slices with longer stops, and a true cost would not depend on that");
            }
            if self.whole.len() >= LEAST_WHOLE_TO_JUDGE
                && let Some(whole) = self.whole_change(&costs(&self.whole, side), side)
                && whole.exceeds(TOLERANCE, FALSE_ALARM_OF_WHOLE / tests)
            {
                return against(whole, "when each side ran alone");
            }
        }
        if self.gains_from_stops() {
            return Some(
                "ran faster the longer it was stopped, as a job does that waits or watches the clock".to_owned(),
            );
        }
        if self.whole.len() >= 2 && self.counted() >= 2 && self.runs_unlike_alone() {
            return Some("ran at quite another speed beside a copy of itself than alone".to_owned());
        }
        None
    }

    /// Why slices that can be believed are still better given up, worded like a [`failure`](Self::failure). There is
    /// time to take `part_repeatable` of the replicates so far again, in whole turns.
    pub fn drawback(&self, part_repeatable: f64) -> Option<String> {
        self.leaves_more_open_than_whole_turns(part_repeatable)
            .then(|| "varies so much with how it is sliced that whole turns are more precise".to_owned())
    }

    /// How far each end of the log interval of this side's cost must move out, for what has not been ruled out.
    pub fn leeway(&self, side: usize) -> f64 {
        let counted = [costs(&self.sliced, side), costs(&self.harsh, side)].concat();
        let Some(cost) = mean(&counted) else { return 0.0 };
        let worst = WorstCase::among(self.candidates().end);
        // Sides that behave alike are distorted alike, so the cost itself bounds an error that the audit did not see.
        // Noise may have made the cost look smaller than it is.
        let noise_in_cost = Spread::of_mean(&counted).map_or(0.0, |spread| spread.error);
        let most_unseen = worst.error_per_cost * (cost.abs() + PART_OF_NOISE_IN_COST * noise_in_cost);
        let of_harsh = self.harsh_change(side).map_or(most_unseen, |change| {
            let (size, noise) = (change.size.abs(), change.spread.half_width());
            let seen = (size.powi(2) - noise.powi(2)).max(0.0).sqrt();
            let possible = size + PART_OF_NOISE_IN_CHANGE * noise;
            (worst.error_per_change * possible).min(most_unseen).max(worst.error_per_change * seen)
        });
        match self.suspicion(side) {
            Some(size) if self.whole.len() >= LEAST_WHOLE_TO_JUDGE => of_harsh.max(size.abs()),
            _ => of_harsh,
        }
    }

    fn counted(&self) -> usize {
        self.sliced.len() + self.harsh.len()
    }

    /// The sides that are set against the first.
    fn candidates(&self) -> std::ops::Range<usize> {
        1..self.sliced.first().map_or(1, Vec::len)
    }

    fn harsh_change(&self, side: usize) -> Option<Difference> {
        pooled_difference(&costs(&self.sliced, side), &costs(&self.harsh, side))
    }

    /// The change that harsh slices make, if it is more than chance would explain.
    fn harsh_disagreement(&self, side: usize) -> Option<Difference> {
        let false_alarm = FALSE_ALARM_OF_HARSH / self.candidates().len() as f64;
        self.harsh_change(side).filter(|change| change.exceeds(TOLERANCE, false_alarm))
    }

    /// Until it has been, the disagreement goes into the leeway.
    fn wants_a_harsh_one_repeated(&self) -> bool {
        self.harsh.len() < LEAST_HARSH_TO_JUDGE && self.candidates().any(|side| self.harsh_disagreement(side).is_some())
    }

    /// Judged by the scatter of `whole` itself, which is far larger than that of slices.
    fn whole_change(&self, whole: &[f64], side: usize) -> Option<Difference> {
        let (sliced, of_whole) = (costs(&self.sliced, side), Spread::of_mean(whole)?);
        let spread = Spread::of_mean(&sliced).map_or(of_whole, |of_sliced| of_whole.plus(of_sliced));
        Some(Difference { size: mean(whole)? - mean(&sliced)?, spread })
    }

    /// By how much whole turns differ from the slices, if that is more than chance would usually explain.
    fn suspicion(&self, side: usize) -> Option<f64> {
        const ERRORS_BY_OWN_SCATTER: f64 = 3.0;
        const ERRORS_BY_THE_MACHINE: f64 = 2.5;
        let (whole, sliced) = (costs(&self.whole, side), costs(&self.sliced, side));
        let size = mean(&whole)? - mean(&sliced)?;
        let stands_out = |whole: &[f64]| {
            self.whole_change(whole, side).is_some_and(|it| it.size.abs() > ERRORS_BY_OWN_SCATTER * it.spread.error)
        };
        let with_warm_up = [whole.clone(), costs(self.warm_up.as_slice(), side)].concat();
        let is_steady = stands_out(if whole.len() < LEAST_WHOLE_TO_JUDGE { &with_warm_up } else { &whole });
        let is_beyond_the_machine =
            self.foreseen_variance_of_whole_turns(side).zip(variance(&sliced)).is_some_and(|(of_a_pair, cost)| {
                size.abs()
                    > ERRORS_BY_THE_MACHINE * (of_a_pair / whole.len() as f64 + cost / sliced.len() as f64).sqrt()
            });
        (size.abs() > TOLERANCE && (is_steady || is_beyond_the_machine)).then_some(size)
    }

    /// The variance that the cost would have in whole turns. The sliced replicates show how far the machine's speed
    /// wanders, and a whole pair meets that twice.
    fn foreseen_variance_of_whole_turns(&self, side: usize) -> Option<f64> {
        let (level, cost) = (variance(&levels(&self.sliced))?, variance(&costs(&self.sliced, side))?);
        let seen = variance(&costs(&self.whole, side)).unwrap_or_default();
        Some((2.0 * level + cost).max(seen))
    }

    /// Whether the leeway alone is wider than the interval that whole replicates can still reach.
    fn leaves_more_open_than_whole_turns(&self, part_repeatable: f64) -> bool {
        const LEAST_REPLICATES: usize = 4;
        if self.counted() < LEAST_REPLICATES || self.wants_a_harsh_one_repeated() {
            return false;
        }
        let repeatable = part_repeatable * self.counted() as f64;
        let (mut leeway, mut in_whole_turns) = (0.0, 0.0);
        for side in self.candidates() {
            let Some(half_width) = self.half_width_in_whole_turns(side, repeatable) else { return false };
            in_whole_turns += half_width.max(TOLERANCE);
            leeway += self.leeway(side);
        }
        leeway > in_whole_turns
    }

    /// Half the interval that whole turns would give, in the time that `repeatable` sliced replicates take.
    fn half_width_in_whole_turns(&self, side: usize, repeatable: f64) -> Option<f64> {
        const LEAST_TO_GO_BY_WHOLE_TURNS: usize = 8;
        /// A forecast from a few replicates is rough, so slices are given up on it only if they lose by this factor.
        const MARGIN_OF_FORECAST: f64 = 2.0;
        let taken = self.whole.len() as f64;
        if self.counted() >= LEAST_TO_GO_BY_WHOLE_TURNS && self.whole.len() > LEAST_WHOLE_TO_JUDGE {
            let narrowing = (taken / repeatable.max(taken)).sqrt();
            return Some(Spread::of_mean(&costs(&self.whole, side))?.half_width() * narrowing);
        }
        // A long job has few whole turns until its time is nearly up, and by then it is too late to change. Whole
        // turns need no audit, so more of them fit. The leeway is that of the replicates so far, so no more are counted.
        let replicates = (taken + repeatable * Self::TIME_FACTOR).min(self.counted() as f64);
        if replicates < LEAST_WHOLE_TO_JUDGE as f64 {
            return None;
        }
        let error = (self.foreseen_variance_of_whole_turns(side)? / replicates).sqrt();
        Some(MARGIN_OF_FORECAST * Spread { error, freedom: replicates - 1.0 }.half_width())
    }

    /// Stops cannot make real work faster. This shows a clock that cuts every side short, and so leaves no cost.
    fn gains_from_stops(&self) -> bool {
        const LEAST_GAIN: f64 = 0.1;
        pooled_difference(&levels(&self.sliced), &levels(&self.harsh))
            .is_some_and(|change| change.size < 0.0 && change.exceeds(LEAST_GAIN, FALSE_ALARM_OF_HARSH))
    }

    /// Whether some side's time in slices is far from all that it took alone, as when the copies share their work or
    /// wait for each other.
    fn runs_unlike_alone(&self) -> bool {
        let near = if self.has_server { 0.6..1.7 } else { 0.8..1.4 };
        (0..self.candidates().end).any(|side| {
            let is_near = |alone: &Vec<f64>| {
                self.sliced.iter().chain(&self.harsh).any(|sliced| near.contains(&(sliced[side] - alone[side]).exp()))
            };
            !self.sliced.is_empty() && !self.whole.iter().chain(&self.warm_up).any(is_near)
        })
    }
}

/// The log ratio of `side` to the first side, in each replicate.
fn costs(replicates: &[Vec<f64>], side: usize) -> Vec<f64> {
    replicates.iter().map(|times| times[side] - times[0]).collect()
}

/// The mean log time of all sides, in each replicate.
fn levels(replicates: &[Vec<f64>]) -> Vec<f64> {
    replicates.iter().filter_map(|times| mean(times)).collect()
}

/// For two groups that scatter about alike, of which one may have a single member.
fn pooled_difference(usual: &[f64], other: &[f64]) -> Option<Difference> {
    let size = mean(other)? - mean(usual)?;
    let squares = |group: &[f64]| variance(group).unwrap_or_default() * (group.len() - 1) as f64;
    let [usual_count, other_count] = [usual.len() as f64, other.len() as f64];
    let freedom = usual_count + other_count - 2.0;
    let error = ((squares(usual) + squares(other)) / freedom * (usual_count.recip() + other_count.recip())).sqrt();
    (freedom > 0.0).then_some(Difference { size, spread: Spread { error, freedom } })
}
