//! Counts how often a program enters the kernel.

use std::io::{Read, Write};

use anyhow::{Result, bail};

pub const ROLE: &str = "__count";

pub fn serve(_input: impl Read, _output: impl Write) -> Result<()> {
    bail!("counting is not available")
}
