//! What `perf bench` prints.

use anyhow::Result;

use super::collector::{Collector, SeriesKey};
use super::load::{each_line, last_digit, leading_number};
use super::{Importer, ReadContext, quote, settings};
use crate::model::results::{Better, Metric};

/// perf picks the unit that suits each result, so one slow run has another than the rest. All are given in the largest.
/// These are its units with how many of each make that one. Its multiples are of 1,024.
const RATE_UNITS: [(&str, u32); 4] = [("GB/sec", 1), ("MB/sec", 1 << 10), ("KB/sec", 1 << 20), ("bytes/sec", 1 << 30)];

pub(super) const FORMAT: Importer<str> = Importer { name: "perf-bench", recognises, read };

fn recognises(text: &str) -> bool {
    text.contains("# Running ") && text.lines().any(|line| benchmark_of(line.trim()).is_some())
}

/// Reads `# Running 'sched/pipe' benchmark:`, which under `all` has no quotes.
fn benchmark_of(line: &str) -> Option<&str> {
    let (name, _) = line.strip_prefix("# Running ")?.split_once(" benchmark")?;
    Some(name.trim_matches('\'')).filter(|name| name.contains('/'))
}

#[derive(Default)]
struct Test<'a> {
    name: String,
    heading: &'a str,
    /// The remarks that say how much work it does.
    load: Vec<String>,
    figures: Vec<Figure<'a>>,
}

struct Figure<'a> {
    metric: Metric,
    printed: &'a str,
    /// What brings the printed number to the metric's unit.
    factor: f64,
}

impl<'a> Figure<'a> {
    fn new(name: &str, unit: &str, better: Better, printed: &'a str) -> Self {
        Self { metric: Metric::new(name, unit, better), printed, factor: 1.0 }
    }

    /// Absent unless `unit` is one of bytes each second.
    fn of_memory(printed: &'a str, unit: &str) -> Option<Self> {
        let (_, in_the_largest) = RATE_UNITS.iter().find(|(name, _)| *name == unit)?;
        // A slip in perf's format puts a `d` after a number of kilobytes.
        let figure = Self::new("throughput", "GB/s", Better::Higher, printed.trim_end_matches('d'));
        Some(Self { factor: f64::from(*in_the_largest).recip(), ..figure })
    }
}

fn read(text: &str, _: ReadContext, collector: &mut Collector) -> Result<()> {
    let (mut tests, mut benchmark) = (Vec::<Test>::new(), "");
    let mut heading = "";
    each_line(text, |line| {
        if let Some(name) = benchmark_of(line) {
            benchmark = name;
            tests.push(Test { name: name.to_owned(), heading, ..Test::default() });
        } else if let Some(function) = line.strip_prefix("# function '").and_then(|rest| rest.split('\'').next()) {
            tests.pop_if(|test| test.name == benchmark);
            tests.push(Test { name: format!("{benchmark} {function}"), heading, ..Test::default() });
        } else if let Some(words) = settings::heading(line)
            && tests.last().is_none_or(|test| !test.figures.is_empty())
        {
            heading = words;
        } else if let Some(test) = tests.last_mut() {
            test.read(line, collector);
        }
        Ok(())
    })?;
    let has_headings = tests.iter().any(|test| test.heading != tests[0].heading);
    for Test { name, heading, load, figures } in tests.into_iter().filter(|test| !test.name.ends_with("/all")) {
        if figures.is_empty() {
            collector.note("run-errors", "skipped benchmarks that gave no result", &quote(&name));
        }
        let settings = settings::line("load", &load.join("; "))
            + &settings::line("heading", if has_headings { heading } else { "" });
        let key = SeriesKey { settings: &settings, ..SeriesKey::of(&name) };
        for Figure { metric, printed, factor } in figures {
            collector.last_digit = last_digit(printed).map(|digit| digit * factor);
            collector.add(key, &metric, leading_number(printed)? * factor);
        }
    }
    Ok(())
}

impl<'a> Test<'a> {
    fn read(&mut self, line: &'a str, collector: &mut Collector) {
        let lower = |name, unit, printed| Figure::new(name, unit, Better::Lower, printed);
        let higher = |name: &str, unit, printed| Figure::new(name, unit, Better::Higher, printed);
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            // Once the result has been read, a line that starts with `#` is root's prompt and not a remark.
            ["#", ref words @ ..] | ["Run", "summary", _, _, ref words @ ..] if self.figures.is_empty() => {
                // Addresses differ from run to run.
                let lasting = words.iter().filter(|word| !word.starts_with("0x"));
                self.load.push(lasting.copied().collect::<Vec<_>>().join(" "));
            }
            ["Total", "time:", seconds, "[sec]"] => self.figures.push(lower("total time", "s", seconds)),
            // This figure is printed after the total time. It is put first, because it has more digits and does not
            // depend on the number of loops.
            [time, "usecs/op"] => self.figures.insert(0, lower("time", "µs", time)),
            [rate, unit] if unit.ends_with("B/sec") || unit == "bytes/sec" => {
                self.figures.extend(Figure::of_memory(rate, unit))
            }
            [cycles, "cycles/byte"] => self.figures.push(lower("cycles a byte", "cycles", cycles)),
            ["Averaged", rate, "operations/sec", ..] => self.figures.push(higher("throughput", "ops/s", rate)),
            ["Averaged", count, kind, "operations", ..] => {
                self.figures.push(higher(&format!("{kind} operations"), "count", count))
            }
            ["Wokeup" | "Requeued" | "Awoke" | "Avg", .., "in", time, "ms", _] => {
                self.figures.push(lower("time", "ms", time))
            }
            // These are single threads and rounds, which the result sums up.
            [first, ..] if first.starts_with('[') => {}
            _ if self.figures.is_empty() => collector.skip_line(line),
            _ => {}
        }
    }
}
