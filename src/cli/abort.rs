//! `spectax abort`.

use anyhow::Result;
use rustix::process::Signal;

use super::conduct::{self, Conductor};
use super::{Exit, journals, output};
use crate::experiment::journal::Journal;
use crate::experiment::outcome;
use crate::experiment::store::{JournalFile, Stored};
use crate::model::results::Stop;
use crate::rig::{self, Kind, reboot};
use crate::sys::tree;

const EXAMPLES: &str = "\
Examples:
  spectax abort
  sudo spectax abort              also ends an experiment that spans reboots, and boots the defaults";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The experiment, from `spectax status` [default: the latest]
    id: Option<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    rig::host::restore_leftovers()?.iter().for_each(|restored| output::note(restored));
    if abandon_the_unreadable(args.id.as_deref())? {
        return Ok(Exit::Done);
    }
    let stored = journals::find(args.id.as_deref(), "abort")?;
    if let Some(driver) = stored.driver {
        // It holds the journal's lock, so this is the experiment's own process.
        tree::send(driver, Signal::TERM);
    }
    output::note(&format!("Ending experiment {}.", stored.plan.id));
    if stored.plan.traits.kind == Kind::EndsProcess {
        let conductor = Conductor::resuming(&stored.path)?;
        let results = outcome::results(&conductor.plan, conductor.journal.entries(), Stop::Interrupted);
        return conductor.conclude(&results, false, &|_| Ok(())).map(|_| Exit::Done);
    }
    // The other rigs leave nothing behind, so they need not even work any more.
    match JournalFile::take_over(&stored.path) {
        Ok((plan, journal)) => {
            let path = conduct::save(&plan, &outcome::results(&plan, journal.entries(), Stop::Interrupted))?;
            journal.remove();
            output::note(&format!("Results saved to {}", path.display()));
        }
        Err(_) if !stored.path.exists() => {}
        Err(error) => return Err(error),
    }
    Ok(Exit::Done)
}

/// The machine must get its defaults back even when the measurements are lost. True if there was such an experiment.
fn abandon_the_unreadable(wanted: Option<&str>) -> Result<bool> {
    if journals::is_hidden_from_us() {
        return Ok(false);
    }
    for (id, journal) in reboot::experiments().iter().filter(|(id, _)| wanted.is_none_or(|wanted| wanted == id)) {
        if let Err(error) = Stored::read(journal) {
            output::warn(&format!("{error:#}"));
            output::note(&format!("Ending experiment {id} without results, and putting the machine on its defaults."));
            return reboot::abandon(id).map(|()| true);
        }
    }
    Ok(false)
}
