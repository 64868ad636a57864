//! The workload file format.
