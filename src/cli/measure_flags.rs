//! The flags that every measuring command takes.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::output::OutputArgs;
use super::values;
use super::workload_flags::WorkloadFlags;
use crate::bench::{self, catalog};
use crate::experiment::plan::StoppingOptions;
use crate::experiment::{Question, Spec};
use crate::model::benchmark::{Benchmark, Pin, Slicing, UserCommand};
use crate::model::condition::Condition;
use crate::model::warning::{INPUT_DROPPED, Warning};
use crate::rig::RigChoice;
use crate::sys::{file, input};

const DEFAULT_GROUP: &str = "syscalls";
const DEFAULT_WARMUP_RUNS: u32 = 1;
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default, clap::Args)]
pub struct MeasureFlags {
    /// A benchmark's name, a glob, a group (syscalls, os, apps) or a TOML file; may be repeated [default: syscalls, unless a command is given]
    #[arg(short = 'b', long = "bench", value_name = "BENCH", help_heading = "Measuring")]
    pub benchmarks: Vec<String>,

    /// Stop when every 95% interval is this narrow on each side [default: 1%]
    #[arg(long, value_name = "PCT", value_parser = values::positive_percent, conflicts_with = "replicates", help_heading = "Measuring")]
    pub precision: Option<f64>,

    /// Take exactly this many replicates (boots, where conditions need them) a side
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000), help_heading = "Measuring")]
    pub replicates: Option<u32>,

    /// Bound the whole invocation: 1500ms, 60s, 2h [default: follows from the plan]
    #[arg(long, value_name = "TIME", value_parser = values::duration, help_heading = "Measuring")]
    pub max_time: Option<Duration>,

    /// Repeat an earlier experiment's random order
    #[arg(long, help_heading = "Measuring")]
    pub seed: Option<u64>,

    /// Run on these CPUs, or anywhere [default: one CPU, unless parts of the job work side by side]
    #[arg(long, value_name = "CPUS|none", value_parser = values::pin, help_heading = "Measuring")]
    pub pin: Option<Pin>,

    /// Let the sides take turns in slices within a run: wherever that is sound, never, or every TIME. Giving it lets two copies of a command run at once [default: where that is known to be harmless]
    #[arg(long, value_name = "auto|off|TIME", help_heading = "Measuring")]
    pub slice: Option<Slicing>,

    /// Save the results here [default: a new file under ~/.local/state/spectax]
    #[arg(short = 'o', long = "output", value_name = "FILE", help_heading = "Output")]
    pub results_file: Option<PathBuf>,

    #[command(flatten)]
    pub command: CommandFlags,

    #[command(flatten)]
    pub workloads: WorkloadFlags,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Your command")]
pub struct CommandFlags {
    /// A shell line to run, untimed, before every run of the command
    #[arg(long, value_name = "LINE", requires = "argv")]
    prepare: Option<String>,

    /// Untimed runs before measuring [default: 1]
    #[arg(long, value_name = "N", requires = "argv")]
    warmup: Option<u32>,

    /// Give up on a run that takes longer than this [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = values::duration, requires = "argv")]
    timeout: Option<Duration>,

    /// Give every run this file as its standard input [default: none]
    #[arg(long, value_name = "FILE", value_parser = values::input_file, requires = "argv")]
    input: Option<PathBuf>,

    /// Send its output to a pipe: tar and grep skip work when it goes to /dev/null
    #[arg(long, requires = "argv")]
    pipe_output: bool,

    /// The command to measure. It runs without a shell; use `sh -c '...'` for one
    #[arg(last = true, value_name = "CMD")]
    argv: Vec<String>,
}

impl MeasureFlags {
    /// The specification of an experiment on the process rig.
    pub fn spec(&self, question: Question, output: &OutputArgs, threshold_pct: f64) -> Result<Spec> {
        self.spec_for(self.command.user_command(), question, output, threshold_pct)
    }

    pub fn spec_for(
        &self,
        command: Option<UserCommand>,
        question: Question,
        output: &OutputArgs,
        threshold_pct: f64,
    ) -> Result<Spec> {
        let began = Instant::now();
        output.check()?;
        let sets_path = |condition: &Condition| condition.value("env.PATH").is_some();
        let conditions = match &question {
            Question::Conditions(conditions) | Question::Profile { conditions, .. } => &conditions[..],
            _ => &[],
        };
        if !conditions.iter().any(sets_path) {
            command.as_ref().map_or(Ok(()), check_program)?;
        }
        let default = [DEFAULT_GROUP.to_owned()];
        let patterns = if self.benchmarks.is_empty() && command.is_none() { &default[..] } else { &self.benchmarks };
        let mut selection = catalog::select(patterns, &self.workloads.options()?)?;
        selection.notes.extend(command.as_ref().and_then(dropped_input));
        command.map_or(Ok(()), |command| selection.add(Benchmark::Command(command)))?;
        let precision = self.precision.map(|pct| pct / 100.0);
        Ok(Spec {
            began,
            arguments: super::arguments(),
            question,
            selection,
            rig: RigChoice::Process,
            stopping: StoppingOptions { precision, replicates: self.replicates, max_time: self.max_time },
            seed: self.seed,
            pin: self.pin.clone(),
            slice: self.slice,
            threshold_pct,
            fail_above_pct: None,
            output: self.results_file.clone(),
            page: output.html.clone(),
            force: output.force,
            dry_run: false,
        })
    }
}

impl CommandFlags {
    pub fn user_command(&self) -> Option<UserCommand> {
        (!self.argv.is_empty()).then(|| UserCommand {
            argv: self.argv.clone(),
            prepare: self.prepare.clone(),
            warmup_runs: self.warmup.unwrap_or(DEFAULT_WARMUP_RUNS),
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            pipe_output: self.pipe_output,
            input: self.input.clone(),
        })
    }
}

fn check_program(command: &UserCommand) -> Result<()> {
    let program = &command.argv[0];
    // --prepare may be what builds the program.
    if command.prepare.is_some() || file::find_program(program).is_some() {
        return Ok(());
    }
    let advice = match (Path::new(program).is_file(), program.contains('/')) {
        (true, true) => "it is not executable; run `chmod +x` on it",
        (true, false) => "it is not on PATH; put ./ before a program in this folder",
        _ if program.contains(char::is_whitespace) => "give its words unquoted, or use sh -c '...'",
        _ => "there is no such program; check its name and PATH",
    };
    bail!("cannot run `{program}`: {advice}")
}

pub fn dropped_input(command: &UserCommand) -> Option<Warning> {
    let message = "standard input holds data, but the command runs many times, and each time on empty input: give \
                   it a file with --input FILE, or redirect from /dev/null if it needs none";
    if command.input.is_none() && input::has_data() {
        return Some(Warning::new(INPUT_DROPPED, message));
    }
    bench::names_a_pipe(command)
}
