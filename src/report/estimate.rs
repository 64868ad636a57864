//! An estimate, for people.
