//! Results in, conclusions out. Pure: warnings are data.

pub mod advice;
pub mod attribution;
pub mod estimate;
pub mod hotspots;
pub mod ladder;
pub mod price;
