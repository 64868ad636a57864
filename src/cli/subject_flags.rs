//! The flags that name a program to count.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use super::workload_flags::WorkloadFlags;
use super::{bill_flags, measure_flags, values};
use crate::bench::catalog;
use crate::bill;
use crate::counting::{self, ProcessSet, Subject};
use crate::model::benchmark::{Benchmark, UserCommand};
use crate::model::recording::{Recording, Rerun};

const TIME_TO_WATCH: Duration = Duration::from_secs(4);
const TIME_TO_RUN: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct SubjectFlags {
    /// Watch a running process, with its threads and children. It is never stopped
    #[arg(long, value_name = "N", group = "subject")]
    pid: Option<u32>,

    /// Watch every process of a cgroup: a name as `top` prints it, with or without its first word, the cgroup's folder, or its path below /sys/fs/cgroup
    #[arg(long, value_name = "PATH", group = "subject")]
    cgroup: Option<PathBuf>,

    /// Use what `estimate -o` or `top -o` saved, and run nothing
    #[arg(long, value_name = "FILE", group = "subject", conflicts_with_all = ["max_time", "runs"])]
    recording: Option<PathBuf>,

    /// Take just this service from a recording of `top` [default: all of them together]
    #[arg(long, value_name = "NAME", requires = "recording", conflicts_with_all = ["pid", "cgroup", "bench", "command"])]
    service: Option<String>,

    /// Run one workload, by name or TOML file (needs root)
    #[arg(short, long, value_name = "BENCH", group = "subject")]
    pub bench: Option<String>,

    /// How long to watch [default: 4s], or to spend on a command, which runs twice at least [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub max_time: Option<Duration>,

    /// Time this many runs before the one that is counted [default: as many as fit in 2s]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), conflicts_with_all = ["pid", "cgroup"])]
    runs: Option<u32>,

    /// A shell line to run before every run of the command, which is not counted
    #[arg(long, value_name = "LINE", requires = "command")]
    prepare: Option<String>,

    /// Give every run of the command this file as its standard input [default: none]
    #[arg(long, value_name = "FILE", value_parser = values::input_file, requires = "command")]
    input: Option<PathBuf>,

    /// Give up on a run of the command after this long
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,

    /// The command to run, several times
    #[arg(last = true, value_name = "CMD", group = "subject")]
    command: Vec<String>,

    #[command(flatten)]
    pub workloads: WorkloadFlags,
}

impl SubjectFlags {
    /// Whether the work is none that spectax could start itself.
    pub fn is_running(&self) -> bool {
        self.pid.is_some() || self.cgroup.is_some() || self.recording.is_some()
    }

    fn subject(&self) -> Result<Option<Subject>> {
        if let Some(set) = self.pid.map(ProcessSet::Process).or(self.cgroup.clone().map(ProcessSet::Cgroup)) {
            return Ok(Some(Subject::Running(set)));
        }
        let benchmark = self.workload()?.or(self.user_command().map(Benchmark::Command));
        Ok(benchmark.map(|benchmark| Subject::Benchmark { benchmark, timed_runs: self.runs }))
    }

    /// Counts the subject, or reads its saved recording. `None` if no subject is named.
    pub fn record(&self) -> Result<Option<Recording>> {
        self.record_with(false)
    }

    /// The same, with its callers if they are wanted.
    pub fn record_with(&self, callers: bool) -> Result<Option<Recording>> {
        if let Some(path) = &self.recording {
            let recording = bill_flags::read_recording(path)?;
            if callers && recording.callers.is_none() {
                bail!("{} holds no stacks: record it again with `spectax estimate --callers -o FILE`", path.display());
            }
            return match &self.service {
                Some(service) => bill::narrowed_to(&recording, service).map(Some),
                None => Ok(Some(recording)),
            };
        }
        let Some(subject) = self.subject()? else { return Ok(None) };
        let time_to_watch = if callers { 2 * TIME_TO_WATCH } else { TIME_TO_WATCH };
        let budget = self.max_time.unwrap_or(if self.is_running() { time_to_watch } else { TIME_TO_RUN });
        let dropped_input = self.user_command().as_ref().and_then(measure_flags::dropped_input);
        let rerun = self.rerun(&subject);
        let mut recording = counting::record(subject, budget, callers)?;
        recording.warnings.extend(dropped_input);
        recording.rerun = rerun;
        Ok(Some(recording))
    }

    fn rerun(&self, subject: &Subject) -> Option<Rerun> {
        let Subject::Benchmark { benchmark, .. } = subject else { return None };
        let takes_a_share = matches!(benchmark, Benchmark::Workload(case) if case.could_take_a_rate);
        Some(Rerun { arguments: self.arguments()?, takes_a_share })
    }

    /// The flags that start the same work in another command, which must end with them. `None` if spectax does not
    /// start it.
    pub fn arguments(&self) -> Option<Vec<String>> {
        let mut arguments = Vec::new();
        let mut flag = |name: &str, value: &str| arguments.extend([name.to_owned(), value.to_owned()]);
        if let Some(workload) = &self.bench {
            flag("-b", workload);
            arguments.extend(self.workloads.arguments());
            return Some(arguments);
        }
        if self.command.is_empty() {
            return None;
        }
        self.prepare.iter().for_each(|line| flag("--prepare", line));
        self.input.iter().for_each(|file| flag("--input", &file.to_string_lossy()));
        if self.timeout > measure_flags::DEFAULT_TIMEOUT {
            flag("--timeout", &humantime::format_duration(self.timeout).to_string());
        }
        arguments.push("--".to_owned());
        arguments.extend(self.command.clone());
        Some(arguments)
    }

    pub fn user_command(&self) -> Option<UserCommand> {
        (!self.command.is_empty()).then(|| UserCommand {
            argv: self.command.clone(),
            prepare: self.prepare.clone(),
            warmup_runs: 0,
            timeout: self.timeout,
            pipe_output: false,
            input: self.input.clone(),
        })
    }

    fn workload(&self) -> Result<Option<Benchmark>> {
        let Some(pattern) = &self.bench else { return Ok(None) };
        match &catalog::select(std::slice::from_ref(pattern), &self.workloads.options()?)?.benchmarks[..] {
            [workload @ Benchmark::Workload(_)] => Ok(Some(workload.clone())),
            [Benchmark::Probe(_), ..] => bail!("a probe is what prices come from: give -b a workload"),
            several => {
                let names: Vec<&str> = several.iter().map(Benchmark::name).collect();
                bail!("an estimate is for one benchmark: choose from {}", names.join(", "))
            }
        }
    }
}
