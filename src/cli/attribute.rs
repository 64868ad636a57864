//! `spectax attribute`.

use anyhow::{Result, ensure};

use super::Exit;
use super::answers::{Compared, ThresholdFlag};
use super::measure::{Measurement, Subject};
use super::measure_flags::MeasureFlags;
use super::output::{self, Answer, OutputArgs};
use super::rig_flags::{On, RigFlags};
use crate::analysis::attribution::{self, Attribution};
use crate::analysis::comparison::Options;
use crate::model::results::Results;
use crate::model::warning::Warning;
use crate::report;
use crate::report::document::{Document, Tone};

const EXAMPLES: &str = "\
Examples:
  spectax attribute --on vm --dry-run -b getpid/raw      the steps, and how long they would take
  spectax attribute --on vm -b getpid/raw -- ./my-job
  sudo spectax attribute --on reboot -b nginx";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    measure: MeasureFlags,

    #[command(flatten)]
    rig: RigFlags,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    threshold: ThresholdFlag,
}

pub fn run(args: Args) -> Result<Exit> {
    ensure!(
        matches!(args.rig.on, On::Vm | On::Reboot),
        "`attribute` switches mitigations at boot: add --on vm (guests, no root) or --on reboot (this machine)"
    );
    let measurement = Measurement {
        subject: Subject::Ladder,
        flags: &args.measure,
        rig: &args.rig,
        output: &args.output,
        threshold_pct: args.threshold.pct,
        profile_hz: None,
    };
    measurement.run(&|results| deliver(results, &args.threshold.options(), &args.output))
}

/// Prints the attribution of a run that went down a ladder, or the comparison of any other results.
pub fn deliver(results: &Results, options: &Options, output: &OutputArgs) -> Result<()> {
    let (Some(attribution), [_]) = (attribution::attribute(results).pop(), &results.runs[..]) else {
        return output.deliver(&Compared::new(results, options)?);
    };
    let ends = attribution::top_stage(results);
    let mut total = Compared::new(&ends, options)?;
    total.comparison.warnings.extend(attribution.warnings.clone());
    output.deliver(&Attributed { results, total, attribution })
}

struct Attributed<'a> {
    results: &'a Results,
    /// Everything on against everything off.
    total: Compared<'a>,
    attribution: Attribution,
}

impl Answer for Attributed<'_> {
    fn document(&self) -> Document {
        let mut document = report::comparison::document(&self.total.comparison);
        if let Some(ending) = self.results.runs.first().and_then(report::experiment::ending) {
            document.paragraph(Tone::Quiet.of(ending));
        }
        document.append(report::attribution::document(&self.attribution));
        document
    }

    fn json(&self) -> Result<String> {
        let mut answer: serde_json::Value = serde_json::from_str(&self.total.json()?)?;
        report::attribution::add_to_json(&mut answer, &self.attribution);
        output::json(&answer)
    }

    fn csv(&self) -> Result<String> {
        report::attribution::csv(&self.attribution)
    }

    fn html(&self) -> Result<String> {
        report::html::comparison(&self.total.comparison, self.results, &super::arguments())
    }

    fn warnings(&self) -> &[Warning] {
        self.total.warnings()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::ladder;
    use crate::experiment::plan::Wishes;
    use crate::experiment::simulated::{SimulatedRig, Weather};
    use crate::model::condition::Condition;
    use crate::model::host::Host;
    use crate::rig::Kind;

    /// With PTI on, buffer clearing costs twice as much. The other two cost nothing.
    fn true_time(condition: &Condition) -> f64 {
        let is_on = |switch: &str| f64::from(!condition.words.iter().any(|word| word == switch));
        100.0 + 60.0 * is_on("nopti") + 15.0 * is_on("mds=off") * (1.0 + is_on("nopti"))
    }

    fn simulate(kind: Kind, seed: u64) -> Attribution {
        let host = Host::with_lines(&[
            ("meltdown", "Mitigation: PTI"),
            ("mds", "Mitigation: Clear CPU buffers; SMT disabled"),
            ("spectre_v1", "Mitigation: usercopy/swapgs barriers"),
            ("spectre_v2", "Mitigation: Retpolines"),
        ]);
        let rig = SimulatedRig::new(kind, true, seed, true_time);
        rig.machine.borrow_mut().weather = Weather { per_boot: 0.002, per_sample: 0.005, ..Weather::default() };
        let mut plan = rig.plan(&["default", "default"], &["job"], Wishes::default());
        let (ladder, conditions) = ladder::plan(&host).unwrap();
        (plan.ladder, plan.conditions) = (Some(ladder), conditions);
        plan.settle_stopping(Wishes { replicates: Some(4), ..Wishes::default() });
        attribution::attribute(&rig.run(&plan)).remove(0)
    }

    #[test]
    fn a_simulated_ladder_recovers_each_step_and_stops_when_nothing_is_left() {
        const TRIALS: u64 = 100;
        for kind in [Kind::SideBySide, Kind::EndsProcess] {
            let mut covered = [0; 3];
            for seed in 0..TRIALS {
                let shares = simulate(kind, seed).splits.remove(0).shares;
                let names: Vec<&str> = shares.iter().map(|share| share.mitigation.as_str()).collect();
                assert_eq!(names, ["pti", "mds", attribution::REMAINDER]);
                for ((share, truth), covered) in shares.iter().zip([75.0, 15.0, 0.0]).zip(&mut covered) {
                    let [low, high] = share.cost.cost_ci_pct.unwrap();
                    *covered += u64::from((low..=high).contains(&truth));
                }
            }
            assert!(covered.iter().all(|covered| covered * 100 >= TRIALS * 88), "{covered:?}");
        }
    }
}
