//! An experiment is a pure function from a plan and a journal to the next step.
//!
//! A [`Spec`] says what to measure. [`Experiment::prepare`] checks it and makes a [`plan::Plan`], and
//! [`Experiment::run`] gives an [`lifecycle::Outcome`], telling a [`Sink`] of its progress. Inside, the [`planner`] is that
//! function, over a [`state`] summed from the [`journal`]. The [`driver`] carries each step out on a rig and journals
//! what happened, from which the [`results`] are derived. A reboot kills the driver, so nothing that matters lives
//! anywhere else, and [`recovery`] can find, abort or salvage any experiment from its file in the [`store`].

mod continuity;
mod driver;
mod extension;
mod forecast;
mod inputs;
pub mod journal;
mod lifecycle;
mod migration;
mod order;
pub mod plan;
mod planner;
mod prepare;
pub mod quick;
pub mod recovery;
mod results;
mod slicing;
mod state;
pub mod store;
mod throttling;
mod turn;

#[cfg(test)]
mod accuracy;
#[cfg(test)]
mod simulated;
#[cfg(test)]
mod tests;

pub use driver::Progress;
pub use lifecycle::Experiment;
pub use prepare::{Question, Spec};

/// Where an experiment sends what the user should see while it works.
pub trait Sink {
    fn note(&mut self, message: &str);

    fn warn(&mut self, message: &str);

    fn progress(&mut self, progress: &Progress);
}
