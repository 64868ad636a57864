//! Measures the peak of which a benchmark's rate is a share. That happens once, under the baseline, and goes into the
//! journal, so that every side gets the same load, also after a reboot or a `resume`.

use super::{Driver, OpenSessions};
use crate::bench::workload::peak;
use crate::bench::{Reading, Warmup};
use crate::experiment::journal::Event;
use crate::experiment::planner::{BASELINE, Block};
use crate::experiment::turn::ConditionFault;
use crate::model::benchmark::{Benchmark, Pin};
use crate::model::warning;
use crate::worker::{Fault, Reply, Request, SetUpOptions};

impl Driver<'_> {
    /// `None` if the block's benchmark waits for no peak.
    pub(super) fn find_peak(&self, block: &Block, open: &mut OpenSessions) -> Result<Option<Event>, ConditionFault> {
        let place = block.benchmark;
        let Some(flat_out) = self.plan.benchmarks[place].to_find_the_peak() else { return Ok(None) };
        let refused = |message: String| (BASELINE, Fault::Refused(message));
        if block.conditions[0] != BASELINE {
            return Err(refused("the baseline was skipped, so its peak is unknown: give the rate as a number".into()));
        }
        let (warmup, samples) = self.sample_under_baseline(place, flat_out, open)?;
        let per_second = peak::of(&warmup, &samples).map_err(|error| refused(error.to_string()))?;
        let mut most_sent = None;
        if let Some(trial) = peak::generator_trial(&self.plan.benchmarks[place], per_second) {
            // The trial overloads the generator on purpose, so its warnings say nothing about the experiment.
            let (warmup, samples) = self.sample_under_baseline(place, trial, open)?;
            most_sent = peak::most_sent(&warmup, &samples);
        }
        let warnings = warmup.warnings.into_iter().chain(samples.into_iter().flat_map(|sample| sample.warnings));
        Ok(Some(Event::Peak { benchmark: place, per_second, most_sent, warnings: warning::distinct(warnings) }))
    }

    /// A few samples of `load`, which stands in for the benchmark at `place`.
    fn sample_under_baseline(
        &self,
        place: usize,
        load: Benchmark,
        open: &mut OpenSessions,
    ) -> Result<(Warmup, Vec<Reading>), ConditionFault> {
        let mut ask = |request| open.sessions[0].call(&request, self.deadline()).map_err(|fault| (BASELINE, fault));
        let options = SetUpOptions { env: self.plan.conditions[BASELINE].env(), tries_read_only: false };
        let Reply::Warmup(warmup) = ask(Request::SetUp(place, load, options))? else {
            return Err((BASELINE, Fault::Refused("the load with no limit gave no figure".into())));
        };
        ask(Request::Start(place, self.plan.pin.clone().unwrap_or(Pin::Anywhere)))?;
        let mut samples = Vec::new();
        for _ in 0..peak::SAMPLES {
            if let Reply::Reading(reading) = ask(Request::Sample(place))? {
                samples.push(reading);
            }
        }
        // It is not torn down. The set-up that follows replaces it, and takes over its folder.
        ask(Request::Stop(place))?;
        Ok((warmup, samples))
    }
}
