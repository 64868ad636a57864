//! Reads figures from a measured command's output, and refuses those of a run that went wrong.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::capture::captured;
use super::shell::Completed;
use crate::formats::import::{self, LoadReport, apachebench, oha, pgbench, redis_benchmark, sysbench, wrk};
use crate::formats::workload::pattern;
use crate::model::benchmark::WALL_TIME;
use crate::model::results::{Better, Metric};
use crate::model::unit;
use crate::model::workload::{Measure, Reader};
use crate::sys::child;

const GENERATORS: [&str; 4] = ["wrk", "pgbench", "-benchmark", "sysbench"];

#[derive(Debug, PartialEq)]
pub struct Figures {
    /// The main metric comes first, and always has a value.
    pub values: Vec<(Metric, Option<f64>)>,
    pub work: f64,
    pub timing: Timing,
}

impl Figures {
    /// The value in the unit of `metric`, since a tool may choose another unit for each run.
    pub fn value_of(&self, metric: &Metric) -> Option<f64> {
        let (read, value) = self.values.iter().find(|(read, _)| read.name == metric.name)?;
        Some((*value)? * unit::factor(&read.unit, &metric.unit)?)
    }
}

/// Whose clock the main metric comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    WallTime,
    /// A load generator's rate, over these last seconds of its life.
    Rate(f64),
    FixedRate,
    SelfTimed,
}

/// `has_rate` says whether the workload's `rate` is in force.
pub fn read(measure: &Measure, has_rate: bool, completed: &Completed) -> Result<Figures> {
    figures(measure, has_rate, completed)
        .map_err(|error| anyhow!("{error:#}{}", child::last_words(completed.output.as_bytes())))
}

fn figures(measure: &Measure, has_rate: bool, Completed { finished, output }: &Completed) -> Result<Figures> {
    if let Some(expected) = &measure.expect {
        ensure!(pattern(expected)?.is_match(output), "the output does not match `{expected}`");
    }
    let is_limited = !has_rate && has_a_limiting_flag(&measure.command);
    let of_load = |reports| of_load(reports, is_limited);
    let of_tool = |format| {
        let values =
            import::figures(format, output)?.into_iter().map(|(metric, value)| (metric, Some(value))).collect();
        anyhow::Ok(Figures { values, work: 1.0, timing: Timing::SelfTimed })
    };
    let mut figures = match measure.reader {
        None => Figures { values: Vec::new(), work: 1.0, timing: Timing::SelfTimed },
        Some(Reader::WallTime) => Figures {
            values: vec![(Metric::new(WALL_TIME, "s", Better::Lower), Some(finished.wall.as_secs_f64()))],
            work: 1.0,
            timing: Timing::WallTime,
        },
        Some(Reader::Wrk) => of_load(wrk::reports(output)?)?,
        Some(Reader::Oha) => of_load(oha::reports(output)?)?,
        Some(Reader::Pgbench) => of_load(pgbench::reports(output)?)?,
        Some(Reader::RedisBenchmark) => of_load(redis_benchmark::reports(output)?)?,
        Some(Reader::Ab) => of_load(apachebench::reports(output)?)?,
        Some(Reader::Sysbench) => of_load(sysbench::reports(output)?)?,
        Some(Reader::Fio) => of_tool("fio")?,
        Some(Reader::PerfBench) => of_tool("perf-bench")?,
        Some(Reader::PerfStat) => of_tool("perf-stat")?,
        Some(Reader::Jmh) => of_tool("jmh")?,
    };
    for own in &measure.patterns {
        let name = &own.metric.name;
        ensure!(
            figures.values.iter().all(|(known, _)| known.name != *name),
            "the reader gives `{name}` too: rename it"
        );
        let value = captured(&own.pattern, &own.metric.unit, output)?;
        ensure!(
            value.is_some() || !figures.values.is_empty(),
            "no {name}: the output does not match `{}`",
            own.pattern
        );
        figures.values.push((own.metric.clone(), value));
    }
    if let Some(work) = &measure.work {
        figures.work = captured(work, "", output)?.with_context(|| format!("the output does not match `{work}`"))?;
    }
    if let Some((metric, Some(value))) = figures.values.first() {
        ensure!(*value > 0.0, "the {} is {value} {}, so no work was measured", metric.name, metric.unit);
    }
    ensure!(figures.work > 0.0, "the command says that it did no work");
    Ok(figures)
}

/// A file need not use the key `rate`, and some generators say nothing of a limit that they were given.
fn has_a_limiting_flag(command: &str) -> bool {
    let is_limit = |word: &str| {
        word.strip_prefix("-R").is_some_and(|rate| !rate.starts_with(char::is_alphabetic))
            || word.starts_with("--rate")
            || word.starts_with("--rps")
    };
    command.split_whitespace().skip_while(|word| !GENERATORS.iter().any(|name| word.contains(name))).any(is_limit)
}

fn of_load(mut reports: Vec<LoadReport>, is_limited: bool) -> Result<Figures> {
    let [report] = &mut reports[..] else {
        bail!("the load generator printed {} reports: run one test, and give each other a [[case]]", reports.len())
    };
    if let Some(errors) = &report.errors {
        bail!("the load generator met errors: {errors}");
    }
    report.is_fixed_rate |= is_limited;
    // Percentiles say more than the mean does.
    report.mean_latency.take_if(|_| report.values.len() > 1 && !report.is_fixed_rate);
    let values: Vec<_> = report.figures().into_iter().map(|(metric, value)| (metric, Some(value))).collect();
    ensure!(
        values.len() > 1 || !report.is_fixed_rate,
        "at a fixed rate latency is the result, and the load generator printed none"
    );
    let timing = match (report.values.first(), report.operations) {
        _ if report.is_fixed_rate => Timing::FixedRate,
        (Some((_, rate)), Some(operations)) => Timing::Rate(operations / rate),
        _ => Timing::SelfTimed,
    };
    Ok(Figures { values, work: report.operations.unwrap_or(1.0), timing })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::sys::process::Finished;

    fn read_with(keys: &str, output: &str) -> Result<Figures> {
        let workload = crate::formats::workload::parse(&format!("format = 1\n[measure]\ncommand = 'x'\n{keys}"), "t")?;
        read(
            workload.cases[0].loads.flat_out.as_ref().unwrap(),
            false,
            &Completed {
                finished: Finished { wall: Duration::from_secs(1), ..Finished::default() },
                output: output.into(),
            },
        )
    }

    const METRICS: &str = r"metric = [
        { name = 'rate', unit = 'jobs/s', pattern = '^rate (\S+)$' },
        { name = 'tail', unit = 'ms', pattern = 'tail (\S+)' },
    ]";

    #[test]
    fn the_last_match_counts_and_only_the_main_metric_must_be_there() {
        let figures = read_with(METRICS, "rate 1\nrate 2.5e1\n").unwrap();
        assert_eq!(Vec::from_iter(figures.values.iter().map(|(_, value)| *value)), [Some(25.0), None]);
    }

    #[test]
    fn a_figure_is_given_in_the_unit_that_the_warm_up_had() {
        let figures = read_with(METRICS, "rate 2\ntail 1500").unwrap();
        let value_in = |unit| figures.value_of(&Metric::new("tail", unit, Better::Lower));
        assert_eq!([value_in("ms"), value_in("s"), value_in("MB")], [Some(1500.0), Some(1.5), None]);
    }

    #[test]
    fn output_without_a_sound_figure_is_a_failure() {
        for (keys, output, cause) in [
            (METRICS, "tail 3", "no rate"),
            (METRICS, "rate 0", "no work was measured"),
            (METRICS, "rate NaN", "not a number"),
            (METRICS, "rate 1,500", "not a number"),
            (r"work = '([\d.]+)\S* jobs'", "9.5e5 jobs", "exponent"),
            ("expect = '^ok$'", "not ok", "does not match"),
            (r"work = '(\d+) jobs'", "0 jobs", "did no work"),
            ("reader = 'redis-benchmark'", "GET: 5 requests per second\n  | SET: 4 requests per second", "2 reports"),
        ] {
            let error = read_with(keys, output).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains(output.lines().next().unwrap()), "{error}");
        }
    }
}
