//! Goals: workloads.

pub fn measure() {}
