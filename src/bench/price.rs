//! Timing loops for instruction sequences.
