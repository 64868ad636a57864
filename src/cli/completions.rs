//! `spectax completions`, and the manual pages for packagers.

use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit, output};

pub const MANUAL_ROLE: &str = "__manual";

const EXAMPLES: &str = "\
Examples:
  spectax completions bash > ~/.local/share/bash-completion/completions/spectax";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "spectax", &mut script);
    output::print(std::io::stdout(), &String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}

/// Writes a page for spectax and one for each command.
pub fn write_manual(folder: &Path) -> Result<()> {
    clap_mangen::generate_to(Cli::command(), folder).with_context(|| format!("cannot write to {}", folder.display()))
}
