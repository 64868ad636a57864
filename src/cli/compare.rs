//! `spectax compare`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::answers::{self, Compared, ThresholdFlag};
use super::import_flags::ImportFlags;
use super::output::{self, OutputArgs};
use super::{Exit, attribute, values};
use crate::analysis::comparison::{Baseline, Comparison, Gap, Options, Row, some_of};
use crate::analysis::{attribution, gate};
use crate::formats::import;
use crate::report::number::percent;

const EXAMPLES: &str = "\
Examples:
  spectax compare before.json after.json
  spectax compare versions.xlsx --baseline previous --unit s
  spectax compare wrk-off.txt wrk-on.txt --html report.html
  spectax compare old.json new.json --fail-above 5%         a gate for CI";

const PREVIOUS: &str = "previous";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Results files, tables, or the output of other benchmark tools
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The condition to compare with, or each with the one before it [default: the first]
    #[arg(long, value_name = "NAME|previous")]
    baseline: Option<String>,

    /// Exit with 1 if a benchmark is slower by more than this, or 3 if one may be, failed or is missing
    #[arg(long, value_name = "PCT", value_parser = values::percent)]
    fail_above: Option<f64>,

    #[command(flatten)]
    import: ImportFlags,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    threshold: ThresholdFlag,
}

pub fn run(args: Args) -> Result<Exit> {
    args.output.check()?;
    let results = import::read_all(&args.files, &args.import.hints()?)?;
    let is_plain = args.baseline.is_none() && args.fail_above.is_none();
    let baseline = match args.baseline {
        None => Baseline::First,
        Some(name) if name == PREVIOUS => Baseline::Previous,
        Some(name) => Baseline::Named(name),
    };
    // Under a higher threshold, a cost above the limit could be called `same`.
    let threshold_pct = args.threshold.pct.min(args.fail_above.unwrap_or(f64::INFINITY));
    answers::recall_failures(&results);
    let options = Options { baseline, threshold_pct };
    if is_plain && !attribution::attribute(&results).is_empty() {
        return attribute::deliver(&results, &options, &args.output).map(|()| Exit::Done);
    }
    let compared = Compared::new(&results, &options)?;
    if compared.comparison.rows.is_empty() {
        compared.comparison.warnings.iter().for_each(|warning| output::warn(&warning.message));
    }
    ensure!(
        !compared.comparison.rows.is_empty(),
        "the sides have no benchmark in common; `spectax show` lists what each file holds"
    );
    args.output.deliver(&compared)?;
    Ok(args.fail_above.map_or(Exit::Done, |limit| enforce(&compared.comparison, limit)))
}

fn enforce(comparison: &Comparison, limit_pct: f64) -> Exit {
    let gate = gate::check(comparison, limit_pct);
    let list = |rows: &[&Row]| {
        let named = |row: &&Row| {
            let place = place(row.system.as_deref());
            let cost = row.cost_pct.map_or_else(|| "no ratio".to_owned(), percent);
            format!("{} under {}{place} ({cost})", row.benchmark, row.candidate.condition)
        };
        some_of(&rows.iter().map(named).collect::<Vec<_>>())
    };
    if !gate.exceeded.is_empty() {
        output::error(&format!("slower by more than {limit_pct}%: {}", list(&gate.exceeded)));
    }
    if !gate.unjudged.is_empty() {
        output::error(&format!(
            "above {limit_pct}%, but too uncertain to judge: {}; take more replicates",
            list(&gate.unjudged)
        ));
    }
    if !gate.gaps.is_empty() {
        let gaps: Vec<String> = gate.gaps.iter().map(gap).collect();
        output::error(&format!(
            "there is no cost to judge for {}: measure what is missing, or take it out of the files",
            some_of(&gaps)
        ));
    }
    if gate.has_failures {
        output::error(
            "the results hold failures, so there are costs that cannot be judged: mend them and measure again",
        );
    }
    match (gate.exceeded.is_empty(), gate.has_judged_all()) {
        (false, _) => Exit::AboveLimit,
        (true, false) => Exit::Failed,
        (true, true) => Exit::Done,
    }
}

fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Benchmark { system, benchmark, candidate } => {
            format!("{benchmark} under {candidate}{}", place(system.as_deref()))
        }
        Gap::System(name) => name.as_deref().unwrap_or("a file that names no system").to_owned(),
    }
}

fn place(system: Option<&str>) -> String {
    system.map(|system| format!(" on {system}")).unwrap_or_default()
}
