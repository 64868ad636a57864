//! Goals: probes.

pub fn measure() {}
