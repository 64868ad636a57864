//! Sums of money, as people read them.

use crate::bill::money::Money;

use super::number::{plain, quantity};

/// What the lost CPUs come to in a year, and what that assumes. `None` if the cost is unknown. A few `watched_seconds`
/// stand for the whole year, so the sum must not be quoted without them.
pub fn sentences(money: &Money, is_floor: bool, watched_seconds: f64) -> Option<String> {
    let (best, [low, high]) = money.a_year.zip(money.a_year_range)?;
    let amount = |sum| amount(sum, &money.currency);
    let sum = if is_floor || high.is_infinite() {
        format!("at least {} a year, and perhaps {}", amount(low), amount(best))
    } else {
        format!("about {} a year ({} to {})", amount(best), amount(low), amount(high))
    };
    let price = with_currency(&money.cpu_hour.to_string(), &money.currency);
    let watch = quantity(watched_seconds, "s");
    Some(format!(
        "At {price} for a CPU-hour, that is {sum}, going by a watch of {watch}. This assumes {}.",
        money.assumes
    ))
}

/// To two significant digits, since a modelled cost is known no better, and with no fractions.
pub fn amount(sum: f64, currency: &str) -> String {
    let step = 10_f64.powf((sum.abs().log10().floor() - 1.0).max(0.0));
    let rounded = (sum / step).round() * step + 0.0;
    let digits = if rounded.abs() < 1000.0 { format!("{rounded:.0}") } else { plain(rounded) };
    with_currency(&digits, currency)
}

/// A sign goes before the number, and a code after it.
fn with_currency(number: &str, currency: &str) -> String {
    if currency.ends_with(char::is_alphabetic) { format!("{number} {currency}") } else { format!("{currency}{number}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_claims_two_digits() {
        let sums = [(0.0, ""), (3.4, "€"), (876.0, "$"), (123_456.0, "EUR")].map(|(sum, sign)| amount(sum, sign));
        assert_eq!(sums, ["0", "€3", "$880", "120,000 EUR"]);
    }
}
