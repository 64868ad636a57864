//! Units: which way is better, and how to convert between spellings of one quantity.

use super::results::Better;

const SECONDS: [(&str, f64); 6] = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0)];

/// The length of a unit of time, in seconds.
pub fn seconds(unit: &str) -> Option<f64> {
    SECONDS.iter().find(|(name, _)| *name == unit).map(|(_, seconds)| *seconds)
}

/// Which way is better, where the unit tells.
pub fn direction(unit: &str) -> Option<Better> {
    if seconds(unit).is_some() {
        return Some(Better::Lower);
    }
    (unit.ends_with("/s") || matches!(unit, "tps" | "score")).then_some(Better::Higher)
}

/// What to multiply a value in `from` by to get it in `to`; `None` for different quantities.
pub fn factor(from: &str, to: &str) -> Option<f64> {
    if from == to {
        return Some(1.0);
    }
    Some(seconds(from)? / seconds(to)?)
}
