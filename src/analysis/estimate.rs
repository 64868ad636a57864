//! Predicts a cost from counts and prices.
