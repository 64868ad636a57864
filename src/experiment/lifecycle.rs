//! Sees an experiment through: starts or resumes it, drives it, saves its results and restores the machine.

use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::driver::{Driver, DriverExit, Obstacle};
use super::journal::{Event, JournalEntry};
use super::plan::{Plan, StoppingOptions};
use super::state::ExperimentState;
use super::store::{self, Journal, StoredJournal};
use super::{Sink, continuity, extension, recovery, results};
use crate::analysis::attribution;
use crate::formats::results_file;
use crate::model::results::{Failure, Results, Stop};
use crate::model::warning::Warning;
use crate::rig::{self, Rig, RigContext};
use crate::sys::file::IfExists;
use crate::sys::guardian::{Cleanup, CleanupGuard, Guardian};
use crate::sys::{interrupt, tree};
use crate::worker::Fault;

pub struct Experiment {
    pub plan: Plan,
    /// A ladder's steps, as the survey found them.
    pub steps: Vec<attribution::Step>,
    pub(super) journal: Journal,
    pub rig: Box<dyn Rig>,
    pub(super) salvage: Option<CleanupGuard>,
    pub(super) guardian: Guardian,
    /// When this process began its part.
    pub(super) began: Instant,
}

/// What was measured. It is already saved, so that nothing after it can lose a measurement.
pub struct Outcome {
    pub results: Results,
    /// Absent if there was nothing to save.
    saved: Option<Result<PathBuf>>,
    resumable: bool,
}

impl Experiment {
    /// Starts the journal of a prepared experiment.
    pub fn start(&mut self, sink: &mut dyn Sink) -> Result<()> {
        let folder = self.rig.journal_folder().map_or_else(store::state_folder, |folder| Ok(folder.to_owned()));
        let holds_the_results = folder.as_ref().is_ok_and(|folder| self.plan.output.starts_with(folder));
        match folder
            .inspect(|folder| recovery::forget_the_oldest(folder))
            .and_then(|folder| Journal::create(&folder, &self.plan))
        {
            Ok(journal) => self.journal = journal,
            Err(error) if self.plan.rig_info.reboots() => return Err(error),
            Err(error) if holds_the_results => bail!("{error:#}: make room, or name a file on another disk with -o"),
            Err(error) => sink.warn(&format!("{error:#}; measuring goes on, but cannot be resumed")),
        }
        Ok(())
    }

    /// Sends the results to another file from now on.
    pub fn redirect(&mut self, output: PathBuf) -> Result<()> {
        self.record(Event::Redirected { output })
    }

    /// Journals something that takes none of the experiment's time.
    fn record(&mut self, event: Event) -> Result<()> {
        event.amend(&mut self.plan);
        self.journal.append(JournalEntry { at: self.journal.entries.last().map_or(0.0, |entry| entry.at), event })
    }

    /// Takes an experiment over, and extends it if it had finished or `more` is asked for. `None` if the rig had a
    /// service take it over.
    pub fn resume(mut stored: StoredJournal, more: StoppingOptions, sink: &mut dyn Sink) -> Result<Option<Self>> {
        if let Some(driver) = stored.driver {
            bail!("experiment {} is already running, as process {driver}", stored.plan.id);
        }
        let extends = stored.is_finished() || more.is_any_given();
        if extends {
            stored.plan.stopping = extension::stopping(&stored.plan, &stored.entries, more)?;
        }
        let way_out = match stored.is_finished() {
            true => "run the experiment again".to_owned(),
            false => format!("`spectax abort {}` ends the experiment and keeps its results", stored.plan.id),
        };
        let mut experiment = Self::reopen(stored.plan, sink)?;
        let Self { plan, .. } = &experiment;
        if !plan.rig_info.reboots()
            && let Some(change) =
                continuity::change_since(plan, &ExperimentState::of(plan, &stored.entries), &crate::host::live())
        {
            bail!("{change}, so new samples cannot be pooled with the earlier ones: undo that, or else {way_out}");
        }
        if let Some(log) = experiment.rig.hand_over()? {
            let (id, output) = (&experiment.plan.id, experiment.plan.output.display());
            sink.note(&format!(
                "systemd carries on with experiment {id}, as in its other boots. The results will be in {output}; \
                 `{log}` has the log."
            ));
            return Ok(None);
        }
        experiment.journal = Journal::take_over(&stored.path)?;
        if extends {
            experiment.record(Event::Extended(experiment.plan.stopping))?;
        }
        if !experiment.plan.rig_info.reboots() {
            experiment.record(Event::Resumed)?;
        }
        Ok(Some(experiment))
    }

    pub(super) fn reopen(plan: Plan, sink: &mut dyn Sink) -> Result<Self> {
        let began = Instant::now();
        let guardian = start_guardian(sink)?;
        // After a reboot the rig enters the folder itself, as the user, once it is mounted.
        if !plan.rig_info.reboots() {
            std::env::set_current_dir(&plan.folder).with_context(|| {
                format!("cannot return to {}; `spectax abort` ends the experiment", plan.folder.display())
            })?;
        }
        let context =
            RigContext { id: &plan.id, benchmarks: &plan.benchmarks, profile_hz: plan.profile_hz, guardian: &guardian };
        let rig = rig::open(&plan.rig, context)?;
        Ok(Self { plan, steps: Vec::new(), journal: Journal::default(), rig, salvage: None, guardian, began })
    }

    /// Measures and saves. `None` if the machine is going down, and the next boot carries on.
    pub fn run(&mut self, sink: &mut dyn Sink) -> Result<Option<Outcome>> {
        interrupt::catch()?;
        let reboots = self.plan.rig_info.reboots();
        if let Some(journal) = self.journal.path().filter(|_| !reboots) {
            let (role, arguments) = (recovery::SALVAGE_ROLE.to_owned(), vec![journal.to_string_lossy().into_owned()]);
            self.salvage = Some(self.guardian.watch(Cleanup::Run { role, arguments })?);
        }
        let (stop, failure) = match self.drive(sink) {
            Ok(DriverExit::Rebooted(reboot)) => {
                let (condition, output) = (&self.plan.conditions[reboot.condition].name, self.plan.output.display());
                sink.note(&format!(
                    "Boot {}: rebooting into `{condition}`. The results will be in {output}, for `spectax compare`; `spectax status` shows progress.",
                    reboot.number
                ));
                return Ok(None);
            }
            // A shutdown sends a signal too, and must not end the experiment.
            Ok(DriverExit::Finished(Stop::Interrupted)) if reboots => bail!("interrupted; `spectax resume` continues"),
            Ok(DriverExit::Finished(stop)) => (stop, None),
            Err(error) if error.is::<Obstacle>() => {
                self.salvage = None;
                save(&self.plan, &results::derive(&self.plan, &self.journal.entries, Stop::Interrupted), sink)?;
                self.rig.restore()?;
                let error = error.to_string();
                let (cause, last_words) = error.split_at(error.find('\n').unwrap_or(error.len()));
                let way_out = "mend that and `spectax resume` again, or `spectax abort`";
                return Err(Fault::Refused(format!("cannot resume: {cause}; {way_out}{last_words}")).into());
            }
            Err(error) => {
                (Stop::Failed, Some(Failure { condition: None, benchmark: None, message: format!("{error:#}") }))
            }
        };
        let mut results = results::derive(&self.plan, &self.journal.entries, stop);
        let run = &mut results.runs[0];
        run.failures.extend(failure);
        if let Some(change) =
            continuity::changed_input(&ExperimentState::of(&self.plan, &self.journal.entries)).filter(|_| !reboots)
        {
            let message =
                format!("{change} since the first replicate, so the samples may be of unlike work: measure again");
            run.warnings.push(Warning::new("input-changed", message));
        }
        let worth_saving = !run.series.is_empty() || !run.failures.is_empty() || reboots;
        let saved = worth_saving.then(|| save(&self.plan, &results, sink));
        Ok(Some(Outcome { results, saved, resumable: worth_saving && stop == Stop::Interrupted }))
    }

    fn drive(&mut self, sink: &mut dyn Sink) -> Result<DriverExit> {
        let journalled = self.journal.entries.last().map_or(0.0, |entry| entry.at);
        // Time between boots counts. Time spent interrupted does not.
        let since_start = self.plan.started.elapsed().ok().filter(|_| self.plan.rig_info.reboots());
        let used = journalled.max(since_start.unwrap_or_default().saturating_sub(self.began.elapsed()).as_secs_f64());
        let began = self.began;
        let clock = move || used + began.elapsed().as_secs_f64();
        Driver::new(&mut self.plan, &mut self.journal, self.rig.as_mut(), &clock, sink).run()
    }

    /// Puts the machine back on its defaults. That may reboot it, so the answer is printed first.
    pub fn close(mut self, outcome: Outcome, sink: &mut dyn Sink) -> Result<()> {
        if let Some(Ok(path)) = &outcome.saved {
            self.plan.page.iter().chain([path]).for_each(|file| self.rig.chown_output(file));
            let next = if outcome.resumable { "; `spectax resume` continues" } else { "" };
            sink.note(&format!("Results saved to {}{next}", path.display()));
        }
        // The journal goes last: after a power cut, it is what leads back to this point.
        self.rig.restore()?;
        outcome.saved.transpose()?;
        if self.plan.rig_info.reboots() || (!outcome.resumable && outcome.results.runs[0].series.is_empty()) {
            self.journal.remove();
        } else if !outcome.resumable {
            self.journal.retire();
        }
        Ok(())
    }

    /// Ends a reopened experiment where it stands.
    pub(super) fn abort(mut self, journal: Journal, sink: &mut dyn Sink) -> Result<()> {
        interrupt::catch()?;
        let results = results::derive(&self.plan, &journal.entries, Stop::Interrupted);
        let saved = Some(save(&self.plan, &results, sink));
        self.journal = journal;
        self.close(Outcome { results, saved, resumable: false }, sink)
    }
}

/// Also puts back whatever an earlier, killed spectax left switched.
pub(super) fn start_guardian(sink: &mut dyn Sink) -> Result<Guardian> {
    recovery::restore_switches(sink)?;
    tree::adopt_orphans();
    Guardian::start()
}

/// Writes to the path in the plan. If that has since become impossible, to the state folder.
pub(super) fn save(plan: &Plan, results: &Results, sink: &mut dyn Sink) -> Result<PathBuf> {
    // Consent was given to put new measurements in the file's place. A mistyped command brings none, and one that fails
    // part of the way brings only a fragment.
    let is_empty = results.runs.iter().all(|run| run.series.is_empty());
    let has_failed = results.runs.iter().flat_map(|run| &run.experiment).any(|record| record.stop == Stop::Failed);
    let has_consent = plan.output_consent.covers(&plan.output);
    let is_consent_used = has_consent && !is_empty && !has_failed;
    let may_replace = is_consent_used || results_file::holds_only(&plan.output, results.runs.iter());
    let if_exists = IfExists::Refuse.unless_forced(may_replace);
    if plan.output.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo()) {
        sink.note(&format!("Writing the results to the pipe {}, once it has a reader.", plan.output.display()));
    }
    let Err(error) = results_file::write(&plan.output, results, if_exists) else { return Ok(plan.output.clone()) };
    if !may_replace && plan.output.is_file() {
        let path = plan.output.display();
        if has_consent && is_empty {
            sink.warn(&format!("nothing was measured, so {path} is left as it is"));
        } else if has_consent {
            sink.warn(&format!("the experiment failed before it was finished, so {path} is left as it is"));
        } else {
            sink.warn(&format!("{path} has been written since the experiment began, and is left as it is"));
        }
    } else {
        sink.warn(&format!("{error:#}"));
    }
    let fallback = store::state_folder()?.join(&plan.id).with_extension("json");
    results_file::write(&fallback, results, IfExists::Replace).map(|()| fallback)
}
