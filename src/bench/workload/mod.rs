//! Workloads: real applications, described in TOML.
//!
//! `select` turns files and flags into cases on the user's side. In a worker, `runner` measures
//! one case by running its `commands` in a `workspace`, with a `server` if it has one. At a fixed
//! rate, `pace` judges each run.

mod capture;
mod commands;
mod daemon;
mod distribution;
pub mod host_load;
mod load;
mod pace;
pub mod peak;
mod placement;
mod port;
mod programs;
mod reading;
mod runner;
mod select;
mod server;
mod shell;
mod tool;
mod workspace;

use anyhow::Result;

pub use self::programs::search_path;
pub use self::select::{Assignment, Options, Source, entries, load, text_of};

use super::{Bench, BenchContext};
use crate::formats::workload::template;
use crate::model::benchmark::Benchmark;
use crate::model::warning::Warning;
use crate::model::workload::WorkloadCase;

pub const GROUP: &str = "apps";
pub const ROLE: &str = "__tool";

pub fn set_up(case: &WorkloadCase, context: &BenchContext) -> Result<Box<dyn Bench>> {
    Ok(Box::new(runner::Runner::new(case, context)?))
}

/// The commands that do the measured work, as far as their placeholders are known, and the parameters' values.
pub fn measured_lines(case: &WorkloadCase) -> Vec<String> {
    let values = case.parameters.clone().into_iter().chain(case.constants.clone()).collect();
    let commands = case.server.iter().map(|server| &server.command).chain([&case.measure.command]);
    let programs = case.setup.requires.iter().map(|required| required.program.clone());
    commands
        .map(|command| template::fill_text(command, &values))
        .chain(programs)
        .chain(case.parameters.values().cloned())
        .collect()
}

/// What to say when conditions cover the whole machine, as those of every rig but `process` do.
pub fn machine_wide_warning(benchmarks: &[Benchmark]) -> Option<Warning> {
    let loaded_from_here = |benchmark: &&Benchmark| matches!(benchmark, Benchmark::Workload(case) if case.server.is_some() && !placement::is_loaded_from_afar(case));
    let names: Vec<&str> = benchmarks.iter().filter(loaded_from_here).map(Benchmark::name).collect();
    let message = format!(
        "the load generator of {} shares the condition, which covers the whole machine: the cost is that of \
         client and server together (--load-from moves the client to another machine, and --load-from-host out of a guest)",
        names.join(", ")
    );
    (!names.is_empty()).then(|| Warning::new("load-shares-condition", message))
}

/// The life of the hidden role in which built-in workloads call this binary.
pub fn serve_tool(arguments: &[String]) -> Result<()> {
    Ok(std::io::Write::write_all(&mut std::io::stdout(), tool::serve(arguments)?.as_bytes())?)
}
