//! Pairs of replicates in the order taken, kept so that a stopping rule can look at their ratio after every one.
//!
//! Taking turns cancels a change in the machine's speed, but not a change in the cost itself. What a mitigation costs
//! depends on the caches and on the neighbours, and can stay high or low for many seconds. Successive pairs are then
//! alike, and an interval that counts each as new evidence shrinks round whatever the cost happened to be. So where
//! that is seen, the interval comes from a few long batches of pairs instead.

use super::ratio::{Ratio, Spread};

/// More batches would be shorter, and so more alike. Fewer would give too wide an interval to decide anything.
const BATCHES: usize = 4;
/// By this many standard errors, successive pairs must be more alike than chance makes them. Independent pairs pass that
/// about once in forty.
const ERRORS_OF_LIKENESS: f64 = 2.0;

#[derive(Clone, Debug, Default)]
pub struct Pairs {
    /// The sums of both sides, after each pair.
    totals: Vec<[f64; 2]>,
    means: [f64; 2],
    last: [f64; 2],
    /// Of each pair's distance from the means.
    scatter: Squares,
    /// Of each pair's distance from the one before it.
    steps: Squares,
}

/// Sums of squares and products, from which the scatter of the ratio follows once the means are known.
#[derive(Clone, Copy, Debug, Default)]
struct Squares {
    under: f64,
    over: f64,
    product: f64,
}

impl Squares {
    fn add(&mut self, one: [f64; 2], other: [f64; 2]) {
        self.under += one[0] * other[0];
        self.over += one[1] * other[1];
        self.product += one[0] * other[1];
    }

    fn of_ratio(self, [under, over]: [f64; 2]) -> f64 {
        // Rounding can leave a little below zero; overflow leaves NaN, which must not become zero.
        (self.under / under.powi(2) + self.over / over.powi(2) - 2.0 * self.product / (under * over)).abs()
    }
}

fn minus(one: [f64; 2], other: [f64; 2]) -> [f64; 2] {
    [one[0] - other[0], one[1] - other[1]]
}

impl Pairs {
    pub fn of(under: &[f64], over: &[f64]) -> Self {
        let mut pairs = Self::default();
        under.iter().zip(over).for_each(|(under, over)| pairs.add(*under, *over));
        pairs
    }

    pub fn add(&mut self, under: f64, over: f64) {
        let pair = [under, over];
        if !self.totals.is_empty() {
            let step = minus(pair, self.last);
            self.steps.add(step, step);
        }
        self.last = pair;
        let so_far = self.total_of_first(self.totals.len());
        self.totals.push([so_far[0] + under, so_far[1] + over]);
        let before = minus(pair, self.means);
        self.means = [0, 1].map(|side| self.means[side] + before[side] / self.totals.len() as f64);
        self.scatter.add(before, minus(pair, self.means));
    }

    pub fn count(&self) -> u32 {
        self.totals.len() as u32
    }

    pub fn ratio(&self) -> Option<Ratio> {
        let mut ratio = self.ratio_if_independent()?;
        if let Some(spread) = &mut ratio.spread
            && self.do_neighbours_agree()
            && let Some(of_batches) = self.spread_of_batches()
            && of_batches.half_width() > spread.half_width()
        {
            *spread = of_batches;
        }
        Some(ratio)
    }

    pub fn ratio_if_independent(&self) -> Option<Ratio> {
        let count = self.totals.len() as f64;
        let error = (self.scatter.of_ratio(self.means) / (count - 1.0) / count).sqrt();
        let spread = if count > 1.0 { Some(Spread { error, freedom: count - 1.0 }) } else { None };
        Ratio::new(self.means[0], self.means[1], spread)
    }

    /// The lowest and the highest ratio of any batch, if the ratio was seen to wander.
    pub fn wander(&self) -> Option<[f64; 2]> {
        if !self.do_neighbours_agree() {
            return None;
        }
        let ratios = || self.batches().map(|[under, over]| over / under);
        Some([ratios().reduce(f64::min)?, ratios().reduce(f64::max)?])
    }

    /// Von Neumann's test: the steps between independent values have twice the variance of the values themselves.
    fn do_neighbours_agree(&self) -> bool {
        if self.totals.len() < 2 * BATCHES {
            return false;
        }
        let count = self.totals.len() as f64;
        let likeness = 1.0 - self.steps.of_ratio(self.means) / (2.0 * self.scatter.of_ratio(self.means));
        likeness > ERRORS_OF_LIKENESS * ((count - 2.0) / (count * count - 1.0)).sqrt()
    }

    fn spread_of_batches(&self) -> Option<Spread> {
        let deviations = self.batches().map(|[under, over]| over / self.means[1] - under / self.means[0]);
        Spread::of_mean(&Vec::from_iter(deviations)).filter(|spread| spread.error.is_finite())
    }

    /// The means of both sides in each batch.
    fn batches(&self) -> impl Iterator<Item = [f64; 2]> {
        (0..BATCHES).map(|batch| {
            let [start, end] = [batch, batch + 1].map(|edge| edge * self.totals.len() / BATCHES);
            minus(self.total_of_first(end), self.total_of_first(start)).map(|sum| sum / (end - start) as f64)
        })
    }

    fn total_of_first(&self, count: usize) -> [f64; 2] {
        if count == 0 { [0.0; 2] } else { self.totals[count - 1] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::ratio::Allowance;
    use crate::stats::simulation::Noise;

    const TRIALS: u64 = 1000;
    const TRUTH: f64 = 1.4;

    /// A hundred pairs on a machine that slows down. Each pair's cost keeps `memory` of the last one's error.
    fn pairs(seed: u64, memory: f64) -> Pairs {
        let (mut noise, mut pairs) = (Noise::new(seed), Pairs::default());
        let mut error = 0.03 * noise.normal();
        for place in 0..100 {
            error = memory * error + 0.03 * (1.0 - memory * memory).sqrt() * noise.normal();
            let time = 100.0 + f64::from(place);
            pairs.add(time, time * (TRUTH + error));
        }
        pairs
    }

    /// The share of the intervals that hold the truth, and their mean width.
    fn judge(memory: f64, ratio_of: fn(&Pairs) -> Option<Ratio>) -> (f64, f64) {
        let interval = |seed| ratio_of(&pairs(seed, memory)).unwrap().interval(Allowance::default()).unwrap();
        let intervals = Vec::from_iter((0..TRIALS).map(interval));
        let held = intervals.iter().filter(|[low, high]| (*low..=*high).contains(&TRUTH)).count();
        let width: f64 = intervals.iter().map(|[low, high]| high - low).sum();
        (held as f64 / TRIALS as f64, width / TRIALS as f64)
    }

    #[test]
    fn the_interval_holds_a_cost_that_wanders() {
        let (by_pairs, _) = judge(0.8, Pairs::ratio_if_independent);
        let (held, _) = judge(0.8, Pairs::ratio);
        assert!(by_pairs < 0.6 && held > 0.9, "{by_pairs} {held}");
    }

    #[test]
    fn a_steady_cost_on_a_drifting_machine_keeps_its_narrow_interval() {
        let (_, by_pairs) = judge(0.0, Pairs::ratio_if_independent);
        let (held, width) = judge(0.0, Pairs::ratio);
        assert!(held > 0.93 && width < 1.05 * by_pairs, "{held} {width} {by_pairs}");
    }
}
