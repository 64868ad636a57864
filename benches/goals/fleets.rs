//! Goals: fleets.

pub fn measure() {}
