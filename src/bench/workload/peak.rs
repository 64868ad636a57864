//! The peak of a workload whose rate is a share of it.

use anyhow::{Context, Result, ensure};

use crate::bench::{self, BenchContext, Reading, Warmup};
use crate::formats::workload::template;
use crate::model::benchmark::Benchmark;
use crate::model::rate::{RATE, is_per_second};
use crate::model::workload::WorkloadCase;
use crate::stats::summary::median;

/// The peak is the median of this many samples, so that one bad second does not set the rate of a whole experiment.
pub const SAMPLES: usize = 3;

/// The peak that these samples of the load with no limit show, for each second.
pub fn of(warmup: &Warmup, samples: &[Reading]) -> Result<f64> {
    let main = warmup.metrics.first().context("the load with no limit gave no figure")?;
    ensure!(
        is_per_second(&main.unit),
        "a share of the peak needs a main metric such as req/s, and not `{}` in {}: give the rate as a number",
        main.name,
        main.unit
    );
    let rates: Vec<f64> = samples.iter().filter_map(|sample| *sample.values.first()?).collect();
    median(&rates).context("the load with no limit gave no figure")
}

/// The load of the fixed rate, told to send as much as `peak`, with nothing to hold it to that. It shows how much that
/// generator can send: oha needs more CPU time for a request than wrk does, and may not keep up with a fast server.
/// `None` where one program does both jobs, or where there is no server to load.
pub fn generator_trial(benchmark: &Benchmark, peak: f64) -> Option<Benchmark> {
    let Benchmark::Workload(case) = benchmark else { return None };
    let flat_out = case.fixed_rate.as_ref()?.flat_out.as_ref()?;
    if case.server.is_none()
        || template::first_program(&flat_out.command) == template::first_program(&case.measure.command)
    {
        return None;
    }
    let mut trial = WorkloadCase { fixed_rate: None, ..(**case).clone() };
    trial.constants.insert(RATE.to_owned(), format!("{:.0}", peak.max(1.0)));
    Some(Benchmark::Workload(Box::new(trial)))
}

/// The rate that these samples of a [`generator_trial`] reached.
pub fn most_sent(warmup: &Warmup, samples: &[Reading]) -> Option<f64> {
    let place = warmup.metrics.iter().position(|metric| is_per_second(&metric.unit))?;
    median(&Vec::from_iter(samples.iter().filter_map(|sample| *sample.values.get(place)?)))
}

/// `benchmark` with any peak that it waits for measured here and now. An experiment has its baseline's worker do that.
pub fn settled(benchmark: &Benchmark, context: &BenchContext) -> Result<Benchmark> {
    let sample = |load: &Benchmark| -> Result<(Warmup, Vec<Reading>)> {
        let mut bench = bench::set_up(load, context)?;
        let warmup = bench.warm()?;
        bench.start(&context.cpus)?;
        let samples = (0..SAMPLES).map(|_| bench.sample()).collect::<Result<Vec<_>>>()?;
        bench.stop()?;
        Ok((warmup, samples))
    };
    let mut settled = benchmark.clone();
    if let Some(flat_out) = benchmark.to_find_the_peak() {
        let (warmup, samples) = sample(&flat_out)?;
        let peak = of(&warmup, &samples)?;
        let trial = generator_trial(benchmark, peak).as_ref().map(sample).transpose()?;
        settled.set_peak(peak, trial.and_then(|(warmup, samples)| most_sent(&warmup, &samples)));
    }
    Ok(settled)
}
