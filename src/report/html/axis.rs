//! A linear scale with round ticks.
//!
//! Positions are in per cent of the chart, so a chart stretches to any width while its text keeps its size.

use crate::report::number::plain;

/// Five labels fit a phone.
const MOST_STEPS: f64 = 4.0;

pub struct Axis {
    low: f64,
    high: f64,
    step: f64,
    /// Writes a tick's label, given the decimals that tell ticks apart.
    label: fn(f64, usize) -> String,
}

pub struct Tick {
    pub at: f64,
    pub label: String,
    pub is_zero: bool,
}

impl Axis {
    /// Covers the finite values, and ends on ticks.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        let margin = if high - low > high.abs() * 1e-9 { 0.0 } else { (high.abs() * 0.01).max(f64::from(high == 0.0)) };
        let (low, high) = (if low == 0.0 { low } else { low - margin }, high + margin);
        let step = round_step((high - low) / MOST_STEPS);
        Self { low: (low / step).floor() * step, high: (high / step).ceil() * step, step, label: number }
    }

    /// Covers the values and zero, as bars need, and wastes no room beyond them.
    pub fn from_zero(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values.into_iter().chain([0.0]));
        let high = if low == high { 1.0 } else { high };
        let margin = (high - low) * 0.02;
        let step = round_step((high - low) / (MOST_STEPS + 0.5));
        Self { low: if low < 0.0 { low - margin } else { low }, high: high + margin, step, label: number }
    }

    pub fn in_per_cent(self) -> Self {
        Self { label: |value, decimals| format!("{}%", number(value, decimals)), ..self }
    }

    pub fn in_signed_per_cent(self) -> Self {
        let label = |value, decimals| format!("{}{}%", if value > 0.0 { "+" } else { "" }, number(value, decimals));
        Self { label, ..self }
    }

    pub fn covers(&self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// From 0 to 100. What lies outside is put on the edge.
    pub fn at(&self, value: f64) -> f64 {
        let place = (value - self.low) / (self.high - self.low);
        if place.is_nan() { 0.0 } else { tidy(100.0 * place.clamp(0.0, 1.0)) }
    }

    pub fn ticks(&self) -> Vec<Tick> {
        const SLACK: f64 = 1e-6;
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let first = (self.low / self.step - SLACK).ceil();
        // Adding to a negative zero makes it a plain one.
        let values = (0..=2 * MOST_STEPS as u32).map(|place| (first + f64::from(place)) * self.step);
        values
            .take_while(|value| value.is_finite() && *value <= self.high + SLACK * self.step)
            .map(|value| Tick { at: self.at(value), label: (self.label)(value, decimals), is_zero: value == 0.0 })
            .collect()
    }
}

impl Tick {
    /// Labels near an edge turn inwards, so that they stay inside the chart.
    pub fn anchor(&self) -> &'static str {
        match self.at {
            ..3.0 => "start",
            ..95.0 => "middle",
            _ => "end",
        }
    }
}

/// Two decimals of a per cent are finer than a pixel.
pub fn tidy(position: f64) -> f64 {
    (position * 100.0).round() / 100.0
}

/// The least and the greatest of the finite values.
pub fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let ends = values.into_iter().filter(|value| value.is_finite()).map(|value| (value, value));
    ends.reduce(|(low, high), (value, _)| (low.min(value), high.max(value))).unwrap_or_default()
}

/// The least of 1, 2 or 5 times a power of ten that is no smaller.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

fn number(value: f64, decimals: usize) -> String {
    match decimals {
        _ if value == 0.0 => "0".to_owned(),
        0 if value.abs() >= 1000.0 => plain(value),
        0..=6 => format!("{value:.decimals$}"),
        _ => format!("{value:.2e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<String> {
        axis.ticks().into_iter().map(|tick| tick.label).collect()
    }

    #[test]
    fn ticks_are_round_and_tell_each_other_apart() {
        assert_eq!(labels(&Axis::around([30.11, 30.19])), ["30.10", "30.15", "30.20"]);
        assert_eq!(labels(&Axis::from_zero([2100.0])), ["0", "500", "1,000", "1,500", "2,000"]);
        assert_eq!(labels(&Axis::from_zero([-12.0, 21.0]).in_signed_per_cent()), ["-10%", "0%", "+10%", "+20%"]);
    }

    #[test]
    fn any_values_land_on_the_chart() {
        let awkward = [0.0, -0.0, 5.0, -3.0, 1e-320, f64::MAX, f64::MIN, f64::INFINITY, f64::NAN];
        for values in awkward.iter().flat_map(|one| awkward.map(|other| [*one, other])) {
            for axis in [Axis::around(values), Axis::from_zero(values)] {
                assert!(values.iter().all(|value| (0.0..=100.0).contains(&axis.at(*value))), "{values:?}");
                assert!(labels(&axis).iter().all(|label| !label.contains("NaN") && !label.contains("inf")));
            }
        }
    }
}
