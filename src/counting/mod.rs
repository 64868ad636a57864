//! Counts what a workload asks of the kernel.
