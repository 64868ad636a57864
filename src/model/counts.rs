//! What a workload asks of the kernel.
