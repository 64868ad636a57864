//! Takes the number that a workload's pattern captures from a command's output.
//!
//! Many programs pick the unit that suits each time, and print `950ms` for one run, `1.2s` for the next and `1m2.5s` for a
//! third. The bare numbers would make the slowest run the fastest, so a time is read together with its units.

use std::ops::Range;
use std::sync::LazyLock;

use anstream::adapter::strip_str;
use anyhow::{Context, Result, ensure};
use regex_lite::Regex;

use crate::formats::workload::pattern;
use crate::model::unit;

const MULTIPLES: [(&str, f64); 4] = [("k", 1e3), ("K", 1e3), ("M", 1e6), ("G", 1e9)];

/// A number, and the word after it.
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\d*\.?\d+(?:[eE][+-]?\d+)?)[ \t]*[(\[]?([A-Za-zµμ]+)").expect("the pattern is valid")
});

/// One number with its unit, such as the `1m` or the `2.5s` of `1m2.5s`.
struct TimePart {
    place: Range<usize>,
    number: f64,
    seconds_in_unit: f64,
}

/// The number in the last match, since progress lines come before the result. A time is given in `wanted_unit`.
pub fn captured(text: &str, wanted_unit: &str, output: &str) -> Result<Option<f64>> {
    let Some(found) = pattern(text)?.captures_iter(output).last().and_then(|found| found.get(1)) else {
        return Ok(None);
    };
    let before = output[..found.start()].rsplit('\n').next().unwrap_or_default();
    let after = output[found.end()..].split('\n').next().unwrap_or_default();
    let [before, written, after] = [before, found.as_str(), after].map(|piece| strip_str(piece).to_string());
    let written = written.trim();
    if let Some(seconds_in_wanted) = unit::seconds(wanted_unit) {
        let (line, place) = (format!("{before}{written}{after}"), before.len()..before.len() + written.len());
        let parts = time_at(&line, place).with_context(|| format!("`{text}` captured `{written}`"))?;
        if !parts.is_empty() {
            return Ok(Some(parts.iter().map(|part| part.number * (part.seconds_in_unit / seconds_in_wanted)).sum()));
        }
    }
    let is_cut_short = after.strip_prefix(['e', 'E']).is_some_and(|power| {
        power.strip_prefix(['+', '-']).unwrap_or(power).starts_with(|digit: char| digit.is_ascii_digit())
    });
    ensure!(!is_cut_short, "`{text}` captured `{written}` without the exponent that follows it: capture that too");
    number(written).map(Some).with_context(|| {
        format!("`{text}` captured `{written}`, which is not a number: capture only digits, with a point for decimals")
    })
}

fn number(written: &str) -> Option<f64> {
    let with_multiple = MULTIPLES.iter().find_map(|(suffix, size)| Some((written.strip_suffix(suffix)?, *size)));
    let (digits, multiple) = with_multiple.unwrap_or((written, 1.0));
    digits.trim_end().parse().ok().map(|number: f64| number * multiple).filter(|number| number.is_finite())
}

/// The parts of the time that starts at or runs through `captured`. There are none if that is a bare number.
fn time_at(line: &str, captured: Range<usize>) -> Result<Vec<TimePart>> {
    let mut parts = time_parts(line);
    let Some(mut first) = parts.iter().position(|part| part.place.start == captured.start) else {
        return Ok(Vec::new());
    };
    let mut last = first;
    // `1m2.5s` is one time. `1s 200ms` may be two in a row of a table, unless the pattern captures both.
    let are_one = |larger: &TimePart, smaller: &TimePart| {
        let between = &line[larger.place.end..smaller.place.start];
        let is_whole = !line[larger.place.clone()].contains('.');
        if !is_whole
            || larger.seconds_in_unit <= smaller.seconds_in_unit
            || between.len() > 1
            || !between.trim().is_empty()
        {
            return Ok(false);
        }
        let are_both_captured = captured.contains(&larger.place.start) && captured.contains(&smaller.place.start);
        let both = &line[larger.place.start..smaller.place.end];
        ensure!(
            between.is_empty() || are_both_captured,
            "`{both}` may be one time or two: if it is one, capture all of it"
        );
        Ok(true)
    };
    while first > 0 && are_one(&parts[first - 1], &parts[first])? {
        first -= 1;
    }
    while last + 1 < parts.len() && are_one(&parts[last], &parts[last + 1])? {
        last += 1;
    }
    ensure!(captured.end <= parts[last].place.end + 1, "that is more than one time: capture only one");
    Ok(parts.drain(first..=last).collect())
}

fn time_parts(line: &str) -> Vec<TimePart> {
    // In `avg 7 min 3 max 9`, the word `min` is the label of the next number.
    let is_min_a_label = line.to_lowercase().contains("max");
    let mut parts: Vec<TimePart> = Vec::new();
    for amount in AMOUNT.captures_iter(line) {
        let (Some(whole), Ok(number)) = (amount.get(0), amount[1].parse::<f64>()) else { continue };
        let Some(seconds_in_unit) = unit::seconds(if &amount[2] == "m" { "min" } else { &amount[2] }) else { continue };
        if number.is_finite() && !(amount[2].eq_ignore_ascii_case("min") && is_min_a_label) {
            parts.push(TimePart { place: whole.range(), number, seconds_in_unit });
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    const NUMBER: &str = r"took ([\d.]+)";

    #[test]
    fn a_time_is_read_with_the_units_that_are_printed_with_it() {
        for (text, output, milliseconds) in [
            (NUMBER, "took 950ms", 950.0),
            (NUMBER, "took 2 seconds", 2000.0),
            (NUMBER, "took 1.5 (s)", 1500.0),
            (NUMBER, "took 1.5\x1b[0m s", 1500.0),
            (NUMBER, "took 1.5 min", 90_000.0),
            (NUMBER, "took 1m2.5s", 62_500.0),
            (r"([\d.]+)s", "real 1m2.5s", 62_500.0),
            (r"took (.+)", "took 1s 200ms", 1200.0),
            (NUMBER, "took 1.50s 300.00ms 2.00s", 1500.0),
            (NUMBER, "took 7", 7.0),
            (NUMBER, "took 7\ns", 7.0),
            (NUMBER, "took 7 samples", 7.0),
            (NUMBER, "took 7 min 3 max 9", 7.0),
        ] {
            assert_eq!(captured(text, "ms", output).unwrap(), Some(milliseconds), "{output}");
        }
        assert_eq!(captured(NUMBER, "jobs/s", "took 7 s").unwrap(), Some(7.0));
    }

    #[test]
    fn what_may_be_only_a_part_of_the_figure_is_refused() {
        for (text, output, cause) in [
            (NUMBER, "took 1s 200ms", "one time or two"),
            (r"took (.+)", "took 5ms 7ms", "more than one time"),
            (r"took (\S+)", "took 1,200ms", "not a number"),
            (NUMBER, "took 9.5e5", "exponent"),
        ] {
            let error = format!("{:#}", captured(text, "ms", output).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
