//! An experiment is a pure function from a plan and a journal to the next step.
//!
//! The [`planner`] is that function. The [`driver`] carries its steps out on a rig and appends what
//! happened to the [`journal`], from which [`outcome`] derives the results. A reboot kills the
//! driver, so nothing that matters lives anywhere else.

mod continuity;
pub mod driver;
pub mod journal;
mod order;
pub mod outcome;
pub mod plan;
pub mod planner;
pub mod store;
mod tally;
mod turn;

#[cfg(test)]
mod accuracy;
#[cfg(test)]
pub mod simulated;
#[cfg(test)]
mod tests;
