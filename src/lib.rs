//! Measures what CPU vulnerability mitigations cost a workload on a machine.

mod analysis;
mod bench;
mod cli;
mod counting;
mod experiment;
mod fleet;
mod formats;
mod host;
mod model;
mod profile;
mod report;
mod rig;
mod stats;
mod sys;
mod worker;

#[doc(hidden)]
pub use cli::main;
