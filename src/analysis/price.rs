//! Prices with intervals.
