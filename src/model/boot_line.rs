//! Kernel command lines.
