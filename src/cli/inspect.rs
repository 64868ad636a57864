//! `spectax inspect`.

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::output::{self, Answer, OutputArgs};
use crate::analysis::advice;
use crate::host;
use crate::model::host::Host;
use crate::model::warning::Warning;
use crate::report::document::Document;
use crate::report::inspect;

const EXAMPLES: &str = "\
Examples:
  spectax inspect
  spectax inspect --format json
  spectax inspect --root sosreport-db1/     a copy of another machine's /proc and /sys";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Read the proc/ and sys/ folders under DIR instead of this machine
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,
}

struct Inspection {
    host: Host,
    advice: Vec<Warning>,
}

pub fn run(args: Args) -> Result<Exit> {
    args.output.check()?;
    let host = args.root.as_deref().map_or_else(|| Ok(host::live()), host::copied)?;
    args.output.deliver(&Inspection { advice: advice::advise(&host), host })?;
    Ok(Exit::Done)
}

impl Answer for Inspection {
    fn title(&self) -> &str {
        "Mitigations"
    }

    fn document(&self) -> Document {
        inspect::document(&self.host, &self.advice)
    }

    fn json(&self) -> Result<String> {
        output::json(&inspect::json(&self.host, &self.advice)?)
    }

    fn csv(&self) -> Result<String> {
        inspect::csv(&self.host)
    }
}
