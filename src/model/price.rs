//! Prices of instruction sequences.
