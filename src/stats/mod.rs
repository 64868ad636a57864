//! Plain numbers in, plain numbers out.

pub mod holm;
pub mod pairs;
pub mod ratio;
#[cfg(test)]
pub mod simulation;
pub mod summary;
