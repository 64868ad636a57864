//! A load at a fixed rate, whose result is latency.

use serde::{Deserialize, Serialize};

use super::warning::Warning;
use super::workload::Measure;

/// The key of a workload file, the parameter for `--set`, and the placeholder.
pub const RATE: &str = "rate";
/// The value of `rate` that asks for no limit.
pub const FLAT_OUT: &str = "max";
pub const MEDIAN_LATENCY: &str = "median latency";
pub const P99_LATENCY: &str = "p99 latency";

const HIGHEST: u64 = 1_000_000_000;
/// A generator that sends less than this part of the peak is the limit. A smaller gap may be noise.
const WEAK_GENERATOR: f64 = 0.75;
/// The most that a weak generator is asked for, as a part of what it can send. Nearer to its limit, the latency would
/// be mostly that of its own queue.
const GENERATORS_LOAD: f64 = 0.6;

/// A rate as the user asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rate {
    PerSecond(u64),
    PctOfPeak(f64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedRate {
    pub asked: Rate,
    /// For a share of the peak: the load that finds the peak.
    pub flat_out: Option<Measure>,
    /// The baseline's peak, for each second, once it has been measured.
    pub peak: Option<f64>,
    /// The most that the generator of the fixed rate sent in a second, where another program found the peak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_sent: Option<f64>,
}

impl Rate {
    /// `None` for a load with no limit.
    pub fn parse(text: &str) -> Result<Option<Self>, &'static str> {
        if text == FLAT_OUT {
            return Ok(None);
        }
        let rate = match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|pct| *pct > 0.0 && *pct <= 100.0).map(Self::PctOfPeak),
            None => text.parse().ok().filter(|count| (1..=HIGHEST).contains(count)).map(Self::PerSecond),
        };
        rate.map(Some).ok_or(
            "takes a whole number of requests a second, such as 2000, a share of the peak up to 100%, such as 50%, or max",
        )
    }
}

impl FixedRate {
    /// `None` while the peak of which it is a share is unknown.
    pub fn per_second(&self) -> Option<u64> {
        match self.asked {
            Rate::PerSecond(count) => Some(count),
            Rate::PctOfPeak(pct) => {
                let rate = self.lowered().unwrap_or(self.peak? * pct / 100.0);
                Some((rate.round() as u64).max(1))
            }
        }
    }

    /// The rate that takes the place of a share which is more than the generator can send with ease.
    fn lowered(&self) -> Option<f64> {
        let (Rate::PctOfPeak(pct), Some(peak), Some(most_sent)) = (self.asked, self.peak, self.most_sent) else {
            return None;
        };
        let with_ease = GENERATORS_LOAD * most_sent;
        (most_sent < WEAK_GENERATOR * peak && with_ease < peak * pct / 100.0).then_some(with_ease)
    }

    /// Says that the load is lighter than was asked for, if it is.
    pub fn warning(&self, benchmark: &str) -> Option<Warning> {
        let (rate, peak, most_sent) = (self.lowered()?, self.peak?, self.most_sent?);
        let message = format!(
            "{benchmark} peaks at {peak:.0} a second, but the generator of its fixed rate sends only {most_sent:.0}, so \
             the rate was lowered to {rate:.0}, and a cost may show less than at the load that you asked for: give the \
             generator more CPUs (--pin leaves it all that the server does not get), or another machine (--load-from)"
        );
        Some(Warning::new("rate-lowered", message))
    }

    /// Such as `5000 a second (50% of the baseline's peak)`.
    pub fn in_words(&self) -> Option<String> {
        let share = match self.asked {
            Rate::PerSecond(_) => String::new(),
            Rate::PctOfPeak(pct) => match self.lowered() {
                Some(rate) => format!(
                    " ({:.0}% of the baseline's peak, since {pct}% is too much for the load generator)",
                    100.0 * rate / self.peak?
                ),
                None => format!(" ({pct}% of the baseline's peak)"),
            },
        };
        Some(format!("{} a second{share}", self.per_second()?))
    }
}

/// Whether a benchmark with this main metric has latency as its result, as under a fixed rate. Its 99th percentile is
/// then a result too. This goes by the name, so that it also holds for samples that were read back or imported.
pub fn is_latency(main_metric: &str) -> bool {
    main_metric.ends_with("latency")
}

/// The name under which results keep a benchmark's rate among their facts.
pub fn fact_name(benchmark: &str) -> String {
    format!("rate for {benchmark}")
}

/// Whether two such facts give the same number. What follows the number only says how it was chosen.
pub fn is_same_fact(one: &str, other: &str) -> bool {
    one.split(' ').next() == other.split(' ').next()
}

/// Whether a figure in this unit is a number of requests, or the like, for each second.
pub fn is_per_second(unit: &str) -> bool {
    unit.ends_with("/s") || ["rps", "qps", "tps"].contains(&unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_lowered_only_for_a_generator_that_is_far_too_weak_for_it() {
        let rate = |pct, most_sent| {
            let rate = FixedRate { asked: Rate::PctOfPeak(pct), flat_out: None, peak: Some(1000.0), most_sent };
            (rate.per_second().unwrap(), rate.warning("job").is_some())
        };
        assert_eq!(rate(50.0, None), (500, false));
        assert_eq!(rate(90.0, Some(950.0)), (900, false));
        assert_eq!(rate(10.0, Some(200.0)), (100, false));
        assert_eq!(rate(50.0, Some(200.0)), (120, true));
    }
}
