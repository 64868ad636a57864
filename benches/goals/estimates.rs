//! Goals: estimates.

pub fn measure() {}
