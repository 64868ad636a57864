//! `spectax resume`.

use anyhow::{Result, bail};

use super::answers::{Described, ThresholdFlag};
use super::conduct::Conductor;
use super::output::{self, OutputArgs};
use super::{Exit, attribute, journals};
use crate::analysis::hotspots;
use crate::report::experiment;
use crate::rig::{Kind, reboot};

const EXAMPLES: &str = "\
Examples:
  spectax resume                  after Ctrl-C or a crash
  spectax resume 19e3c371 --html report.html";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The experiment, from `spectax status` [default: the latest]
    id: Option<String>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(mut args: Args) -> Result<Exit> {
    args.output.check()?;
    let stored = journals::find(args.id.as_deref(), "resume")?;
    if let Some(driver) = stored.driver {
        bail!("experiment {} is already running, as process {driver}", stored.plan.id);
    }
    if stored.plan.traits.kind == Kind::EndsProcess && reboot::hand_over(&stored.plan.id)? {
        if args.output.html.is_some() {
            output::warn("--html does not reach the service: give it to `spectax compare` once the results are in");
        }
        output::note(&format!(
            "systemd carries on with experiment {}, as in its other boots. The results will be in {}; \
             `journalctl -u spectax-resume` has the log.",
            stored.plan.id,
            stored.plan.output.display()
        ));
        return Ok(Exit::Done);
    }
    args.output.html = args.output.html.map(std::path::absolute).transpose()?.or(stored.plan.page.clone());
    let conductor = Conductor::resuming(&stored.path)?;
    output::note(&experiment::intention(&stored.plan));
    conductor.conduct(&|results| match stored.plan.conditions.len() {
        _ if stored.plan.profile_hz.is_some() => args.output.deliver(&hotspots::of_results(results)),
        1 => args.output.deliver(&Described::new(results)),
        _ => attribute::deliver(results, &ThresholdFlag { pct: stored.plan.threshold_pct }.options(), &args.output),
    })
}
