//! `spectax inspect`.

use anyhow::{Result, bail};

use super::Exit;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Result<Exit> {
    bail!("`inspect` is not available")
}
