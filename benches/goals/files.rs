//! Goals: files.

pub fn measure() {}
