//! A fleet, for people.
