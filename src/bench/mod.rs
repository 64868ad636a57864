//! What a worker runs: probes, the user's command and workloads.
//!
//! The [`catalog`] turns `-b` into stored [`Benchmark`]s. A worker sets each up as a [`Bench`], with
//! the launchers in its [`BenchContext`]. A bench is warmed up once, and then gives a [`Reading`] for each
//! sample. Commands, servers and load generators all run as a [`Process`](crate::sys::process::Process).

pub mod catalog;
mod command;
mod leftovers;
pub mod named_files;
mod observer;
mod pipeline;
pub mod price;
pub mod probe;
pub mod workload;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::command::{names_a_pipe, standard_input};
pub use self::observer::Behaviour;
use crate::model::attachment::Content;
use crate::model::benchmark::Benchmark;
use crate::model::results::{Facts, Metric, is_zero};
use crate::model::warning::Warning;
use crate::sys::launcher::Launcher;
use crate::sys::process::Finished;

/// One benchmark, set up under one condition. Dropping it cleans up.
///
/// A worker calls `warm` once, then for each fresh process `start`, `sample` one or more times,
/// and `stop`. Other conditions and benchmarks take turns between any two of these calls.
pub trait Bench {
    /// Fills caches and finds how much work one sample should do.
    fn warm(&mut self) -> Result<Warmup>;

    /// Starts whatever the samples of one replicate share, with measured processes on `cpus`.
    fn start(&mut self, cpus: &[usize]) -> Result<()>;

    /// The untimed work before a run.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// The timed part of a sample.
    fn run(&mut self) -> Result<Reading>;

    /// A run that is stopped now and then, and so has no time-out here. It leaves out what stops would distort.
    fn run_in_slices(&mut self) -> Result<(Reading, Span)> {
        bail!("this benchmark cannot run in slices")
    }

    /// The untimed check that a run did its work.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    fn sample(&mut self) -> Result<Reading> {
        self.prepare()?;
        let reading = self.run()?;
        self.check()?;
        Ok(reading)
    }

    fn stop(&mut self) -> Result<()>;

    /// The cgroup of a started server that is no descendant of the worker.
    fn cgroup(&self) -> Option<PathBuf> {
        None
    }

    /// The measured processes that `start` left running, for a profiler to attach to.
    fn processes(&self) -> Vec<u32> {
        Vec::new()
    }
}

/// What a worker gives its benchmarks.
#[derive(Clone, Debug)]
pub struct BenchContext {
    /// Starts measured processes, inside the condition.
    pub measured: Launcher,
    /// Starts load generators and chores, outside the process condition.
    pub outside: Launcher,
    /// Every CPU that the worker may use.
    pub cpus: Vec<usize>,
    /// A folder on this machine's own file system, which is removed afterwards.
    pub scratch: PathBuf,
    /// How long a probe's sample should last.
    pub sample_time: Duration,
    /// Whether stacks are being sampled, so that runtimes should keep frame pointers.
    pub profiling: bool,
    /// Whether the warm-up should find out if two copies of a command could run at once.
    pub tries_read_only: bool,
}

/// What warming up found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Warmup {
    /// A reading has one value for each. The main metric comes first.
    pub metrics: Vec<Metric>,
    /// Whether it can use several CPUs, and so should not be pinned to one.
    pub parallel: bool,
    /// How many samples one start is worth.
    pub samples_per_start: u32,
    /// The likely length of `start`, those samples and `stop`.
    pub seconds_per_start: f64,
    pub facts: Facts,
    pub warnings: Vec<Warning>,
    /// Absent for a probe, and where there was no warm-up run.
    #[serde(default)]
    pub behaviour: Option<Behaviour>,
}

/// The stretch of wall time that a reading's main metric covers, stops included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// By [`crate::sys::clock::now`].
    pub start: Duration,
    pub end: Duration,
    /// Whether the metric is work over this time, and not this time over work.
    pub is_rate: bool,
}

impl Span {
    fn of(run: &Finished) -> Self {
        Self { start: run.started, end: run.started + run.wall, is_rate: false }
    }
}

/// One sample of each of a benchmark's metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// `None` where the program gave no figure for a secondary metric.
    pub values: Vec<Option<f64>>,
    /// Units of work done: calls, requests or runs of a command.
    pub work: f64,
    /// The seconds for which a CPU quota held the run back. They are not in its figures.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub throttled: f64,
    /// Whether the user's own command changed a file on a disk.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wrote_to_disk: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Content>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

pub fn set_up(benchmark: &Benchmark, context: &BenchContext) -> Result<Box<dyn Bench>> {
    match benchmark {
        Benchmark::Probe(name) => probe::set_up(name, context),
        Benchmark::Command(command) => Ok(Box::new(command::CommandBench::new(command, context)?)),
        Benchmark::Workload(case) => workload::set_up(case, context),
    }
}
