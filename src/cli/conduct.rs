//! Sees an experiment through: drives it, saves its results, reports them and restores the machine.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::progress::ProgressLine;
use super::{Exit, output};
use crate::experiment::driver::{Driver, Ending};
use crate::experiment::journal::Journal;
use crate::experiment::outcome;
use crate::experiment::plan::Plan;
use crate::experiment::store::{self, JournalFile, Stored};
use crate::formats::results_file;
use crate::model::results::{Failure, Results, Stop};
use crate::report;
use crate::rig::{self, Brief, Kind, Rig, RigChoice};
use crate::sys::file::IfExists;
use crate::sys::guardian::{Duty, Guardian};
use crate::sys::interrupt;

pub const SALVAGE_ROLE: &str = "__salvage";

/// Prints the answer. It is called only if something was measured.
pub type Report<'a> = &'a dyn Fn(&Results) -> Result<()>;

pub struct Conductor {
    pub plan: Plan,
    pub journal: JournalFile,
    pub rig: Box<dyn Rig>,
    pub guardian: Guardian,
    /// When this process began its part.
    pub began: Instant,
}

impl Conductor {
    /// Takes over an experiment from its journal.
    pub fn resuming(path: &Path) -> Result<Self> {
        let began = Instant::now();
        let (plan, journal) = JournalFile::take_over(path)?;
        let guardian = super::measure::start_guardian()?;
        // After a reboot the rig enters the folder itself, as the user, once it is mounted.
        if plan.traits.kind != Kind::EndsProcess {
            std::env::set_current_dir(&plan.folder).with_context(|| {
                format!("cannot return to {}; `spectax abort` ends the experiment", plan.folder.display())
            })?;
        }
        let rig = rig::open(
            &plan.rig,
            Brief { id: &plan.id, benchmarks: &plan.benchmarks, profile_hz: plan.profile_hz, guardian: &guardian },
        )?;
        Ok(Self { plan, journal, rig, guardian, began })
    }

    pub fn conduct(mut self, report: Report) -> Result<Exit> {
        interrupt::catch()?;
        let spans_boots = self.plan.traits.kind == Kind::EndsProcess;
        let salvage = Duty::Run {
            role: SALVAGE_ROLE.to_owned(),
            arguments: vec![self.journal.path.to_string_lossy().into_owned()],
        };
        // Across reboots, the next boot carries on instead.
        let _salvage = if spans_boots { None } else { Some(self.guardian.watch(salvage)?) };

        match self.drive() {
            Ok(Ending::Departed(departure)) => {
                let (condition, output) = (&self.plan.conditions[departure.condition].name, self.plan.output.display());
                output::note(&format!(
                    "Boot {}: rebooting into `{condition}`. The results will be in {output}; `spectax status` shows progress.",
                    departure.number
                ));
                Ok(Exit::Done)
            }
            // A shutdown sends a signal too, and must not end the experiment.
            Ok(Ending::Finished(Stop::Interrupted)) if spans_boots => Ok(Exit::interrupted()),
            Ok(Ending::Finished(stop)) => {
                let results = outcome::results(&self.plan, self.journal.entries(), stop);
                self.conclude(&results, stop == Stop::Interrupted, report)
            }
            Err(error) => {
                let mut results = outcome::results(&self.plan, self.journal.entries(), Stop::Failed);
                results.runs[0].failures.push(Failure {
                    condition: None,
                    benchmark: None,
                    message: format!("{error:#}"),
                });
                self.conclude(&results, false, report)
            }
        }
    }

    fn drive(&mut self) -> Result<Ending> {
        let journalled = self.journal.entries().last().map_or(0.0, |entry| entry.at);
        // Time between boots counts. Time spent interrupted does not.
        let since_start = self.plan.started.elapsed().ok().filter(|_| self.plan.traits.kind == Kind::EndsProcess);
        let used = since_start
            .map_or(journalled, |time| journalled.max(time.saturating_sub(self.began.elapsed()).as_secs_f64()));
        let began = self.began;
        let clock = move || used + began.elapsed().as_secs_f64();
        let mut line = ProgressLine::new();
        Driver::new(&self.plan, &mut self.journal, self.rig.as_mut(), &clock).run(&mut |progress| line.show(&progress))
    }

    /// Saves first, so that nothing after it can lose a measurement.
    pub fn conclude(mut self, results: &Results, resumable: bool, report: Report) -> Result<Exit> {
        interrupt::catch()?;
        let run = &results.runs[0];
        let worth_saving =
            !run.series.is_empty() || !run.failures.is_empty() || self.plan.traits.kind == Kind::EndsProcess;
        let saved = worth_saving.then(|| save(&self.plan, results)).transpose();
        let reported = if run.series.is_empty() { Ok(()) } else { report(results) };
        if let Some(page) = self.plan.page.as_ref().filter(|_| !run.series.is_empty() && reported.is_ok()) {
            give_to_the_requester(&self.plan, page);
        }
        if run.series.is_empty() {
            run.warnings
                .iter()
                .filter(|warning| warning.code == "skipped")
                .for_each(|warning| output::warn(&warning.message));
        }
        run.failures.iter().for_each(|failure| output::error(&report::experiment::failure(failure)));

        let resumable = resumable && worth_saving;
        if let Ok(Some(path)) = &saved {
            let next = if resumable { "; `spectax resume` continues" } else { "" };
            output::note(&format!("Results saved to {}{next}", path.display()));
        }
        // The journal goes last: after a power cut, it is what leads back to this point.
        self.rig.restore()?;
        if !resumable && saved.is_ok() {
            self.journal.remove();
        }
        saved?;
        match interrupt::requested() {
            Some(signal) => Ok(Exit::Signalled(signal)),
            // With a side missing there may be nothing to compare, and the failure has said why.
            None if !run.failures.is_empty() => Ok(Exit::Failed),
            None => reported.map(|()| Exit::Done),
        }
    }
}

/// Writes to the path in the plan. If that has since become impossible, to the state folder.
pub fn save(plan: &Plan, results: &Results) -> Result<PathBuf> {
    let is_earlier_save = || {
        let earlier = std::fs::read(&plan.output).ok().and_then(|bytes| results_file::parse(&bytes).ok());
        earlier.is_some_and(|earlier| matches!(&earlier.runs[..], [run] if run.id.as_ref() == Some(&plan.id)))
    };
    let may_replace = plan.replace_output || (plan.output.is_file() && is_earlier_save());
    match results_file::write(&plan.output, results, if may_replace { IfExists::Replace } else { IfExists::Refuse }) {
        Ok(()) => {
            give_to_the_requester(plan, &plan.output);
            Ok(plan.output.clone())
        }
        Err(error) => {
            output::warn(&format!("{error:#}"));
            let refuge = store::state_folder()?.join(&plan.id).with_extension("json");
            results_file::write(&refuge, results, IfExists::Replace).map(|()| refuge)
        }
    }
}

/// Across reboots, root writes the files of the user who asked.
fn give_to_the_requester(plan: &Plan, path: &Path) {
    if let RigChoice::Reboot(options) = &plan.rig
        && let Some((user, group)) = rig::reboot::requester(options).filter(|_| path.is_file())
    {
        let _ = std::os::unix::fs::lchown(path, Some(user), Some(group));
    }
}

/// The guardian's last duty after a kill: turns the finished replicates into a results file.
pub fn salvage(journal: &Path) -> Result<()> {
    let Ok(Stored { plan, entries, .. }) = Stored::read(journal) else { return Ok(()) };
    let results = outcome::results(&plan, &entries, Stop::Interrupted);
    if results.runs[0].series.is_empty() {
        return Ok(std::fs::remove_file(journal)?);
    }
    let path = save(&plan, &results)?;
    output::note(&format!("spectax was killed. Results saved to {}; `spectax resume` continues", path.display()));
    Ok(())
}
