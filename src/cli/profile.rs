//! `spectax profile`.

use std::cell::Cell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::measure::{Measurement, Subject};
use super::measure_flags::MeasureFlags;
use super::output::{self, Answer, OutputArgs};
use super::rig_flags::{On, RigFlags};
use crate::analysis::comparison;
use crate::analysis::hotspots::{self, Hotspots, Imported};
use crate::formats::{folded, import};
use crate::model::condition::Condition;
use crate::model::results::Results;
use crate::model::warning::Warning;
use crate::report::document::Document;
use crate::report::{self, html};
use crate::sys::file::{self, IfExists};

/// Low, because a sample can cost 30 µs in a virtual machine, and prime, so as not to keep step with a timer.
const DEFAULT_HERTZ: u32 = 199;

/// Flags that mean nothing for stacks that were sampled already.
const MEASURING: [&str; 12] = [
    "conditions",
    "benchmarks",
    "argv",
    "rate",
    "on",
    "dry_run",
    "precision",
    "replicates",
    "max_time",
    "seed",
    "pin",
    "results_file",
];

const EXAMPLES: &str = "\
Examples:
  sudo spectax profile default ssbd -- ./my-job
  sudo spectax profile default syscall_delay=500ns -b nginx --html nginx.html -o nginx.json
  spectax profile --on vm nopti pti=on -b redis
  spectax profile --from nginx.json --write-folded stacks      saved results, for other tools
  spectax profile --folded before.folded after.folded --work 1336579,987231";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The baseline and the candidate: kernel parameters, or `default`; NAME:words labels one
    #[arg(value_name = "COND", num_args = 2, action = clap::ArgAction::Set, required_unless_present_any = ["folded", "from"])]
    conditions: Vec<String>,

    /// Samples for each second of CPU time
    #[arg(long, value_name = "HZ", default_value_t = DEFAULT_HERTZ, value_parser = clap::value_parser!(u32).range(1..=25_000))]
    rate: u32,

    /// Measure nothing: show the profile in this results file
    #[arg(long, value_name = "FILE", conflicts_with_all = MEASURING, conflicts_with = "folded")]
    from: Option<PathBuf>,

    /// Measure nothing: compare two files of folded stacks
    #[arg(long, value_names = ["A", "B"], num_args = 2, action = clap::ArgAction::Set, conflicts_with_all = MEASURING)]
    folded: Vec<PathBuf>,

    /// The requests, or other units of work, that each of those two files covers [default: the same]
    #[arg(long, value_name = "N,M", value_parser = two_amounts, requires = "folded", conflicts_with_all = ["conditions", "from"])]
    work: Option<[f64; 2]>,

    /// Also write each side's folded stacks into this folder
    #[arg(long, value_name = "DIR", conflicts_with = "folded")]
    write_folded: Option<PathBuf>,

    #[command(flatten)]
    measure: MeasureFlags,

    #[command(flatten)]
    rig: RigFlags,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    args.output.check()?;
    if let [baseline, candidate] = &args.folded[..] {
        args.output.deliver(&compare_folded([baseline, candidate], args.work)?)?;
        return Ok(Exit::Done);
    }
    ensure!(
        args.write_folded.is_none() || !matches!(args.rig.on, On::Reboot),
        "--write-folded does not last through reboots: leave it out, and afterwards run \
         `spectax profile --from RESULTS --write-folded DIR`"
    );
    let is_incomplete = Cell::new(false);
    let report = |results: &Results| {
        let found = hotspots::of_results(results);
        is_incomplete.set(found.is_incomplete());
        args.output.deliver(&found)?;
        args.write_folded.as_deref().map_or(Ok(()), |folder| write_folded(&found, folder))
    };
    if let Some(folder) = args.write_folded.as_deref().filter(|_| !args.rig.dry_run) {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        file::check_writable(&folder.join("stacks.folded"), IfExists::Replace)?;
    }
    let exit = match &args.from {
        Some(path) => report(&saved_profile(path)?).map(|()| Exit::Done)?,
        None => Measurement {
            subject: Subject::Conditions(Condition::parse_all(&args.conditions)?),
            flags: &args.measure,
            rig: &args.rig,
            output: &args.output,
            threshold_pct: comparison::Options::default().threshold_pct,
            profile_hz: Some(args.rate),
        }
        .run(&report)?,
    };
    Ok(if exit == Exit::Done && is_incomplete.get() { Exit::Failed } else { exit })
}

fn saved_profile(path: &Path) -> Result<Results> {
    let results = import::read_all(&[path.to_owned()], &import::Hints::default())?;
    ensure!(
        results.runs.iter().any(|run| !run.attachments.is_empty() && run.conditions.len() > 1),
        "{} holds no stacks: make it with `spectax profile COND COND -o FILE`",
        path.display()
    );
    Ok(results)
}

fn compare_folded(paths: [&Path; 2], work: Option<[f64; 2]>) -> Result<Hotspots> {
    let stems = paths.map(|path| path.file_stem().unwrap_or_default().display().to_string());
    let read = |side: usize| -> Result<Imported> {
        let name = if stems[0] == stems[1] { paths[side].display().to_string() } else { stems[side].clone() };
        Ok(Imported { name, stacks: folded::read(paths[side])?, work: work.map(|work| work[side]) })
    };
    hotspots::of_imported([read(0)?, read(1)?])
}

/// Both sides are scaled to the baseline's work, so that any tool can subtract one from the other.
fn write_folded(found: &Hotspots, folder: &Path) -> Result<()> {
    let mut taken = HashSet::new();
    for profile in found.profiles.iter().filter(|profile| profile.growth_pct().is_some()) {
        let benchmark = profile.benchmark.as_deref().unwrap_or_default();
        let mut stem = benchmark.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        if !taken.insert(stem.clone()) {
            stem = format!("{stem}.{}", taken.len());
            taken.insert(stem.clone());
        }
        for (role, side) in ["baseline", "candidate"].into_iter().zip(profile.sides()) {
            let text = folded::write(&side.folded(), profile.baseline.work / side.work);
            file::write_atomically(&folder.join(format!("{stem}.{role}.folded")), text.as_bytes(), IfExists::Replace)?;
        }
    }
    if !taken.is_empty() {
        output::note(&format!("Folded stacks written to {}", folder.display()));
    }
    Ok(())
}

fn two_amounts(text: &str) -> Result<[f64; 2], &'static str> {
    let amount = |text: &str| text.trim().parse().ok().filter(|amount: &f64| amount.is_normal() && *amount > 0.0);
    let amounts = text.split_once(',').and_then(|(first, second)| Some([amount(first)?, amount(second)?]));
    amounts.ok_or("give two numbers above 0, such as 1336579,987231")
}

impl Answer for Hotspots {
    fn title(&self) -> &str {
        "Where the extra time goes"
    }

    fn document(&self) -> Document {
        report::profile::document(self)
    }

    fn json(&self) -> Result<String> {
        output::json(self)
    }

    fn csv(&self) -> Result<String> {
        report::profile::csv(self)
    }

    fn html(&self) -> Result<String> {
        let figures = report::profile::flame::figures(self)?;
        html::document_with_figures(self.title(), &self.document(), &figures, &self.warnings)
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}
