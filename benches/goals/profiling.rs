//! Goals: profiling.

pub fn measure() {}
