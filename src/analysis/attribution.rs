//! Splits a total cost among mitigations.
