//! Finds the experiments that are under way or were interrupted.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::output;
use crate::experiment::store::{self, Stored};
use crate::model::suggest::did_you_mean;
use crate::rig::{Kind, reboot};

/// An interrupted experiment's results are already saved, so only the means to resume it is lost.
const MOST_KEPT: usize = 5;

/// Oldest first, but one that spans reboots comes last: it is the one that cannot wait.
pub fn all() -> Vec<Stored> {
    let folders = store::state_folder().into_iter().chain([PathBuf::from(reboot::STATE_FOLDER)]);
    let read = |path: PathBuf| {
        // Deleting the journal of a reboot experiment would leave its units and its boot entry behind.
        let fix = if path.starts_with(reboot::STATE_FOLDER) {
            "`spectax abort` ends the experiment"
        } else {
            "to be rid of it, delete the file"
        };
        Stored::read(&path).inspect_err(|error| output::warn(&format!("{error:#}; {fix}"))).ok()
    };
    folders.flat_map(|folder| store::journals_in(&folder)).filter_map(read).collect()
}

/// The experiment with this id, or else the latest.
pub fn find(id: Option<&str>, verb: &str) -> Result<Stored> {
    let mut all = all();
    let hint = if is_hidden_from_us() { "; an experiment that spans reboots needs sudo" } else { "" };
    let Some(id) = id else { return all.pop().with_context(|| format!("there is no experiment to {verb}{hint}")) };
    let place = all.iter().position(|stored| stored.plan.id == id);
    let nearest = did_you_mean(id, all.iter().map(|stored| stored.plan.id.as_str()));
    Ok(all.swap_remove(
        place.with_context(|| format!("there is no experiment `{id}`{nearest}; `spectax status` lists them{hint}"))?,
    ))
}

/// Whether root has an experiment that this user cannot see.
pub fn is_hidden_from_us() -> bool {
    reboot::is_under_way() && !rustix::process::geteuid().is_root()
}

pub fn forget_the_oldest(folder: &Path) {
    let paths = store::journals_in(folder);
    for path in &paths[..paths.len().saturating_sub(MOST_KEPT)] {
        let is_spent = |stored: Stored| {
            stored.driver.is_none() && stored.plan.traits.kind != Kind::EndsProcess && stored.plan.output.is_file()
        };
        if Stored::read(path).is_ok_and(is_spent) {
            let _ = std::fs::remove_file(path);
        }
    }
}
