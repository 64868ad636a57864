//! Goals: precision.

pub fn measure() {}
