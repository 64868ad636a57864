//! The user's own command as a benchmark. Every run is a fresh process, and so a replicate.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::leftovers::Leftovers;
use super::observer::{Behaviour, Observer};
use super::{Bench, BenchContext, Reading, Span, Warmup, named_files, pipeline};
use crate::host;
use crate::model::benchmark::{Benchmark, PEAK_MEMORY, UserCommand, WALL_TIME};
use crate::model::results::{Better, Facts, Metric};
use crate::model::warning::{INPUT_DROPPED, PROGRAM_MISSING, Warning};
use crate::sys::inherited::{self, Descriptor, Unread};
use crate::sys::output::Output;
use crate::sys::process::Finished;
use crate::sys::read_only::ReadOnlyTrial;

/// One pipeful. What the worker holds raises the floor of every child's peak memory.
const KEPT_BYTES: usize = 1 << 16;
const TITLE: &str = "the command";
const CONTEXT_SWITCHES: usize = 3;

pub struct CommandBench {
    command: UserCommand,
    context: BenchContext,
    cpus: Vec<usize>,
    output: Output,
    errors: Output,
    inherited: Vec<Descriptor>,
    has_run: bool,
}

/// How one run differs from the rest.
#[derive(Clone, Copy)]
struct RunOptions<'a> {
    pipe_output: bool,
    timeout: Duration,
    is_observed: bool,
    trial: Option<&'a ReadOnlyTrial>,
}

struct Run {
    finished: Finished,
    behaviour: Option<Behaviour>,
    warnings: Vec<Warning>,
}

/// A bare chroot has none, and pipes stand in for it.
fn has_null_device() -> bool {
    Path::new("/dev/null").exists()
}

/// Each run reads the file from its start.
pub fn standard_input(command: &UserCommand) -> Result<Stdio> {
    let Some(path) = &command.input else {
        return Ok(if has_null_device() { Stdio::null() } else { std::io::pipe()?.0.into() });
    };
    Ok(File::open(path).with_context(|| format!("cannot read the --input file {}", path.display()))?.into())
}

/// Warns of a pipe that the command's words name, as the shell's `<(...)` makes them do.
pub fn names_a_pipe(command: &UserCommand) -> Option<Warning> {
    let is_named = |pipe: &Descriptor| {
        let path = format!("/fd/{}", pipe.number);
        let mut remainders = command.argv.iter().flat_map(|word| word.split(&path).skip(1));
        remainders.any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
    };
    let is_pipe = |file: &Descriptor| matches!(file.unread(), Some(Unread::Pipe { .. }));
    inherited::descriptors().iter().find(|file| is_pipe(file) && is_named(file)).map(reads_a_pipe)
}

fn reads_a_pipe(pipe: &Descriptor) -> Warning {
    let message = format!(
        "the command reads a pipe (descriptor {}), which feeds only its first run: save the data in a file, or \
         start its producer in every run with `bash -c '...'`",
        pipe.number
    );
    Warning::new(INPUT_DROPPED, message)
}

impl CommandBench {
    pub fn new(command: &UserCommand, context: &BenchContext) -> Result<Self> {
        Ok(Self {
            command: command.clone(),
            context: context.clone(),
            cpus: context.cpus.clone(),
            output: Output::keeping(KEPT_BYTES)?,
            errors: Output::keeping(KEPT_BYTES)?,
            inherited: inherited::descriptors(),
            has_run: false,
        })
    }

    /// With no warm-up, the first of them is the one to observe.
    fn timed(&self) -> RunOptions<'static> {
        let UserCommand { pipe_output, timeout, .. } = self.command;
        RunOptions { pipe_output, timeout, is_observed: !self.has_run, trial: None }
    }

    fn command(&self, pipe_output: bool) -> Result<Command> {
        let (program, arguments) = self.command.argv.split_first().context("the command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(standard_input(&self.command)?).stdout(Stdio::null()).stderr(self.errors.pipe()?);
        if pipe_output || !has_null_device() {
            command.stdout(self.output.pipe()?);
        }
        Ok(command)
    }

    fn run_once(&mut self, options: RunOptions) -> Result<Run> {
        [&self.output, &self.errors].into_iter().for_each(Output::clear);
        let launcher = options.trial.map_or(&self.context.measured, |trial| &trial.launcher);
        let mut observer = options.is_observed.then(|| {
            let named = named_files::of(&Benchmark::Command(self.command.clone()), Path::new("."), &launcher.env);
            Observer::new(&launcher.switches, Vec::new(), named)
        });
        let leftovers = Leftovers::from_now();
        let inputs: Vec<_> = self.inherited.iter().filter_map(|file| Some((file, file.unread()?))).collect();
        let process = launcher.start(self.command(options.pipe_output)?, &self.cpus)?;
        let finished =
            process.finish(options.timeout, |process| match options.trial.and_then(ReadOnlyTrial::side_effect) {
                Some(effect) => bail!("it {effect}"),
                None => Ok(observer.as_mut().map_or(Duration::MAX, |observer| observer.look(process))),
            });
        // Every run must find the same input.
        let drained: Vec<_> = inputs.into_iter().filter(|(file, unread)| !file.put_back(*unread)).collect();
        let finished = finished.inspect_err(|_| leftovers.end())?;
        if let Some(fault) = finished.fault("--timeout") {
            let last_words =
                [&self.errors, &self.output].map(Output::last_words).into_iter().find(|words| !words.is_empty());
            bail!("`{}` {fault}{}", self.command.line(), last_words.unwrap_or_default());
        }
        let mut warnings = Vec::from_iter(leftovers.warning(TITLE, &finished));
        let left_nothing = warnings.is_empty();
        warnings.extend(drained.iter().map(|(pipe, _)| reads_a_pipe(pipe)));
        // What the first run starts may be a daemon that later ones use. Any more would pile up.
        if self.has_run || options.trial.is_some() {
            leftovers.end();
        }
        self.has_run |= options.trial.is_none() || left_nothing;
        warnings.extend(observer.iter().flat_map(|observer| observer.warnings(TITLE, &finished)));
        if let Some(line) = pipeline::program_not_run(&self.errors.text()).filter(|_| options.is_observed) {
            warnings.push(Warning::new(PROGRAM_MISSING, format!("{TITLE} succeeded, but its shell said `{line}`")));
        }
        let is_read_only = options.trial.is_some() && left_nothing;
        let behaviour = observer.map(|observer| Behaviour { is_read_only, ..observer.behaviour(&finished) });
        Ok(Run { finished, behaviour, warnings })
    }

    /// The first warm-up run. A trial that is cut short has changed nothing, so the run can begin again.
    fn run_first(&mut self, options: RunOptions) -> Result<Run> {
        let wanted = self.context.tries_read_only && self.command.prepare.is_none();
        let Some(trial) = wanted.then(|| ReadOnlyTrial::within(&self.context.measured).ok()).flatten() else {
            return self.run_once(options);
        };
        let tried = self.run_once(RunOptions { trial: Some(&trial), ..options });
        let side_effect = trial.side_effect().cloned();
        if side_effect.is_none() && (self.has_run || tried.is_err()) {
            return tried;
        }
        self.has_run = false;
        let run = self.run_once(options)?;
        Ok(Run { behaviour: run.behaviour.map(|behaviour| Behaviour { side_effect, ..behaviour }), ..run })
    }
}

impl Bench for CommandBench {
    fn warm(&mut self) -> Result<Warmup> {
        let lower = |name, unit| Metric::new(name, unit, Better::Lower);
        let mut warmup = Warmup {
            metrics: vec![
                lower(WALL_TIME, "s"),
                lower("user time", "s"),
                lower("system time", "s"),
                lower("context switches", "count"),
                lower(PEAK_MEMORY, "KiB"),
            ],
            samples_per_start: 1,
            facts: Facts::from([("command".to_owned(), self.command.line())]),
            // Until a run shows otherwise, the command may need every CPU.
            parallel: self.command.warmup_runs == 0,
            ..Warmup::default()
        };
        warmup
            .facts
            .extend(host::file_system(".".as_ref()).map(|kind| ("working folder's file system".to_owned(), kind)));
        warmup.facts.extend(self.command.input.as_ref().map(|path| ("input".to_owned(), path.display().to_string())));
        for runs_left in (0..self.command.warmup_runs).rev() {
            let started = Instant::now();
            self.prepare()?;
            let options =
                RunOptions { pipe_output: true, is_observed: !self.has_run || runs_left == 0, ..self.timed() };
            let run = if self.has_run { self.run_once(options) } else { self.run_first(options) }?;
            warmup.parallel |= run.behaviour.as_ref().is_some_and(|behaviour| behaviour.is_parallel);
            warmup.seconds_per_start = started.elapsed().as_secs_f64();
            warmup.warnings.extend(run.warnings);
            // The first run knows the side effects, and the last has warm caches.
            warmup.behaviour = match (warmup.behaviour.take(), run.behaviour) {
                (Some(Behaviour { is_read_only, side_effect, .. }), Some(last)) => {
                    Some(Behaviour { is_read_only, side_effect, ..last })
                }
                (first, last) => first.or(last),
            };
        }
        Ok(warmup)
    }

    fn start(&mut self, cpus: &[usize]) -> Result<()> {
        self.cpus = cpus.to_vec();
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        let Some(line) = &self.command.prepare else { return Ok(()) };
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(line).stdin(Stdio::null()).stdout(self.errors.pipe()?).stderr(self.errors.pipe()?);
        self.errors.clear();
        let process = self.context.outside.start(shell, &self.context.cpus)?;
        match process.finish(self.command.timeout, |_| Ok(Duration::MAX))?.fault("--timeout") {
            Some(fault) => bail!("the --prepare line `{line}` {fault}{}", self.errors.last_words()),
            None => Ok(()),
        }
    }

    fn run(&mut self) -> Result<Reading> {
        self.run_once(self.timed()).map(Run::reading)
    }

    fn run_in_slices(&mut self) -> Result<(Reading, Span)> {
        let mut run = self.run_once(RunOptions { timeout: Duration::MAX, is_observed: false, ..self.timed() })?;
        // Whoever deals the slices knows on which side that time fell.
        run.finished.throttled = Duration::ZERO;
        let (span, mut reading) = (Span::of(&run.finished), run.reading());
        reading.values[CONTEXT_SWITCHES] = None;
        Ok((reading, span))
    }

    fn stop(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Run {
    fn reading(self) -> Reading {
        let Finished { throttled, user, system, context_switches, peak_memory_kib, wrote_to_disk, .. } = self.finished;
        let [wall, user, system] = [self.finished.running_time(), user, system].map(|time| time.as_secs_f64());
        let mut values = [wall, user, system, context_switches as f64].map(Some).to_vec();
        values.push(peak_memory_kib.map(|kib| kib as f64));
        let throttled = throttled.as_secs_f64();
        Reading { values, work: 1.0, throttled, wrote_to_disk, warnings: self.warnings, ..Reading::default() }
    }
}
