//! Goals: guests.

pub fn measure() {}
