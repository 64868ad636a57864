//! Hotspots, for people.
