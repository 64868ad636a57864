//! `spectax price`.

use anyhow::{Result, bail};

use super::Exit;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Result<Exit> {
    bail!("`price` is not available")
}
