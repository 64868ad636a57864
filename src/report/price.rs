//! Prices, for people.
