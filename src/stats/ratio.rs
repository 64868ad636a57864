//! The ratio of two means, with a delta-method t interval on its logarithm.
//!
//! Means, and not medians or trimmed means, because a cost that falls on the slowest runs is still paid.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::pairs::Pairs;
use super::summary::{mean, variance};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    /// Absent with a single replicate, or a ratio of zero.
    pub spread: Option<Spread>,
}

/// A standard error and its degrees of freedom. For a ratio, the error is relative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub error: f64,
    pub freedom: f64,
}

/// How far to move each end of a log interval outwards, for errors that replicates do not show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    pub below: f64,
    pub above: f64,
}

impl Spread {
    /// The spread of the mean of `values`, in their own unit.
    pub fn of_mean(values: &[f64]) -> Option<Self> {
        Some(Self { error: (variance(values)? / values.len() as f64).sqrt(), freedom: (values.len() - 1) as f64 })
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { error: self.error * factor.abs(), ..self }
    }

    /// The spread of a sum or difference of independent terms (Welch and Satterthwaite).
    pub fn plus(self, other: Self) -> Self {
        let error = self.error.hypot(other.error);
        let weight = |term: Self| (term.error / error).powi(4) / term.freedom;
        let freedom = if error > 0.0 { 1.0 / (weight(self) + weight(other)) } else { self.freedom + other.freedom };
        Self { error, freedom }
    }

    /// This, or a spread whose interval has the given half-width, whichever is wider.
    pub fn at_least(self, half_width: f64) -> Self {
        let certain = Self { error: 1.0, freedom: f64::MAX };
        if half_width <= self.error || half_width <= self.half_width() {
            self
        } else {
            certain.scaled(half_width / certain.half_width())
        }
    }

    /// A spread whose interval reaches `leeway` further on each side.
    pub fn widened_by(self, leeway: f64) -> Self {
        if leeway > 0.0 { self.at_least(self.half_width() + leeway) } else { self }
    }

    /// Widened for a result that was extended after it had been seen, as in a group-sequential trial: the first
    /// extension may miss one time in 100, and each later one half as often. So all of them add under 2% to the 5%.
    pub fn after_extensions(self, extensions: u32) -> Self {
        if extensions == 0 {
            return self;
        }
        let Some(t) = self.distribution() else { return self };
        let miss = 0.02 / 2_f64.powi(extensions.min(30) as i32);
        self.scaled(t.inverse_cdf(1.0 - miss / 2.0) / t.inverse_cdf(0.975))
    }

    /// Half the width of the 95% interval.
    pub fn half_width(self) -> f64 {
        self.half_width_missing(0.05)
    }

    /// Half the width of the interval that misses the truth with this chance.
    pub fn half_width_missing(self, chance: f64) -> f64 {
        self.error * self.distribution().map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - chance / 2.0))
    }

    fn distribution(self) -> Option<StudentsT> {
        // Beyond this, t is normal to three places, and its quantile is slow to find.
        const MOST_FREEDOM: f64 = 5000.0;
        StudentsT::new(0.0, 1.0, self.freedom.min(MOST_FREEDOM)).ok()
    }
}

impl Ratio {
    /// `over ÷ under` for replicates that took turns: `under[i]` is paired with `over[i]`, in the order taken.
    pub fn paired(under: &[f64], over: &[f64]) -> Option<Self> {
        Pairs::of(under, over).ratio()
    }

    /// `over ÷ under` for independent replicates.
    pub fn independent(under: &[f64], over: &[f64]) -> Option<Self> {
        let (under_mean, over_mean) = (mean(under)?, mean(over)?);
        let spreads = Spread::of_mean(under).zip(Spread::of_mean(over));
        Self::new(
            under_mean,
            over_mean,
            spreads.map(|(under, over)| under.scaled(1.0 / under_mean).plus(over.scaled(1.0 / over_mean))),
        )
    }

    pub(super) fn new(under: f64, over: f64, spread: Option<Spread>) -> Option<Self> {
        let value = over / under;
        let spread = spread.filter(|spread| value > 0.0 && spread.error.is_finite());
        if under > 0.0 && over >= 0.0 && value.is_finite() { Some(Self { value, spread }) } else { None }
    }

    /// The 95% interval.
    pub fn interval(self, allowance: Allowance) -> Option<[f64; 2]> {
        let half = self.spread?.half_width();
        let ends = [self.value * (-half - allowance.below).exp(), self.value * (half + allowance.above).exp()];
        if ends[1].is_finite() { Some(ends) } else { None }
    }

    /// The two-sided p-value against a ratio of 1, counting only what lies beyond the allowance.
    pub fn p_value(self, allowance: Allowance) -> Option<f64> {
        let spread = self.spread?;
        let log = self.value.ln();
        let excess = if log > 0.0 { log - allowance.below } else { -log - allowance.above };
        if excess <= 0.0 {
            return Some(1.0);
        }
        let t = excess / spread.error;
        if t.is_finite() { Some(2.0 * spread.distribution()?.sf(t)) } else { Some(0.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNDER: [f64; 4] = [90.0, 100.0, 110.0, 100.0];

    fn close(a: f64, b: f64) -> bool {
        (a - b).abs() < 1e-3
    }

    #[test]
    fn pairing_cancels_what_both_sides_share() {
        let over = UNDER.map(|value| value * 1.1);
        let [low, high] = Ratio::paired(&UNDER, &over).unwrap().interval(Allowance::default()).unwrap();
        assert!(close(low, 1.1) && close(high, 1.1));

        // Each mean has a relative error of 0.0408, and t(6) is 2.447.
        let [low, high] = Ratio::independent(&UNDER, &over).unwrap().interval(Allowance::default()).unwrap();
        assert!(close(low, 0.9551) && close(high, 1.2669), "{low} {high}");
    }

    #[test]
    fn the_test_and_the_interval_agree() {
        let ratio = Ratio::paired(&UNDER, &[110.0, 115.0, 135.0, 119.0]).unwrap();
        let [low, _] = ratio.interval(Allowance::default()).unwrap();
        assert!(close(ratio.p_value(Allowance { below: low.ln(), above: 0.0 }).unwrap(), 0.05));
        assert_eq!(ratio.p_value(Allowance { below: 0.5, above: 0.0 }), Some(1.0));
    }

    #[test]
    fn what_cannot_be_known_is_absent() {
        assert_eq!(Ratio::paired(&[1.0], &[2.0]), Some(Ratio { value: 2.0, spread: None }));
        assert_eq!(Ratio::independent(&[0.0, 0.0], &[1.0, 2.0]), None);
        assert_eq!(Ratio::independent(&[1.0, 2.0], &[0.0, 0.0]).unwrap().spread, None);
        assert_eq!(Ratio::paired(&[1e300, 2e300], &[1e300, 3e300]).unwrap().spread, None);
    }
}
