//! `spectax resume`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::gate_flag::GateFlag;
use super::output::{self, OutputArgs, ThresholdFlag};
use super::progress::Terminal;
use super::{Exit, measure, values};
use crate::experiment::plan::StoppingOptions;
use crate::experiment::{Experiment, recovery};
use crate::formats::results_file;
use crate::report::answer::{self, ComparisonAnswer};

const EXAMPLES: &str = "\
Examples:
  spectax resume                  after Ctrl-C or a crash
  spectax resume 19e3c371 --html report.html
  spectax resume results.json --replicates 40     add to a finished experiment

Each addition widens the intervals a little, since the results were seen before more were asked for.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The experiment's id, from `spectax status`, or its results file [default: the latest]
    id: Option<String>,

    /// Add replicates until each side has this many: twice the present number at least
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    replicates: Option<u32>,

    /// Add replicates until every 95% interval is this narrow on each side
    #[arg(long, value_name = "PCT", value_parser = values::positive_percent, conflicts_with = "replicates")]
    precision: Option<f64>,

    /// Add replicates for at most this long
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    max_time: Option<Duration>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(mut args: Args) -> Result<Exit> {
    args.output.check()?;
    // Resuming changes folder.
    let page = args.output.html.map(std::path::absolute).transpose()?;
    let named_file =
        args.id.as_deref().filter(|name| Path::new(name).is_file()).map(std::path::absolute).transpose()?;
    let terminal = &mut Terminal::default();
    let precision = args.precision.map(|pct| pct / 100.0);
    let more = StoppingOptions { precision, replicates: args.replicates, max_time: args.max_time };
    let stored = recovery::find_to_resume(args.id.as_deref(), more.is_any_given(), terminal)?;
    let Some(mut experiment) = Experiment::resume(stored, more, terminal)? else {
        if page.is_some() {
            output::warn("--html does not reach the service: give it to `spectax compare` once the results are in");
        }
        return Ok(Exit::Done);
    };
    // Results that were moved or renamed are completed where they are now.
    if let Some(moved_to) = named_file.filter(|path| results_file::holds_only_run(path, &experiment.plan.id)) {
        experiment.redirect(moved_to)?;
    }
    let plan = experiment.plan.clone();
    args.output.html = page.or(plan.page);
    // `--force` covers only a page that this command line names, and that was settled when its path was checked.
    args.output.page_consent.get_or_init(|| plan.page_consent);
    let options = ThresholdFlag { pct: plan.threshold_pct }.options();
    let gate = GateFlag { limit_pct: plan.fail_above_pct };
    measure::finish(experiment, &|results| match gate.limit_pct {
        Some(_) => gate.answer(&ComparisonAnswer::new(results, &options)?, &args.output),
        None => args.output.answer(answer::as_designed(results, &options)?.as_ref()),
    })
}
