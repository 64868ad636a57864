//! An attribution, for people.
