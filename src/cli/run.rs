//! `spectax run`.

use anyhow::Result;

use super::Exit;
use super::answers::{Described, ThresholdFlag};
use super::measure::{Measurement, Subject};
use super::measure_flags::MeasureFlags;
use super::output::OutputArgs;
use super::rig_flags::RigFlags;

const EXAMPLES: &str = "\
Examples:
  spectax run -b syscalls -b os -o before.json       then update, and do the same for after.json
  spectax compare before.json after.json
  spectax run --label patched --prepare 'make clean' -- make -j8";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Name the machine's state. Runs with the same label are replicates [default: the file's name]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    label: Option<String>,

    #[command(flatten)]
    measure: MeasureFlags,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    threshold: ThresholdFlag,
}

pub fn run(args: Args) -> Result<Exit> {
    let measurement = Measurement {
        subject: Subject::AsItStands { label: args.label },
        flags: &args.measure,
        rig: &RigFlags::default(),
        output: &args.output,
        threshold_pct: args.threshold.pct,
        profile_hz: None,
    };
    measurement.run(&|results| args.output.deliver(&Described::new(results)))
}
