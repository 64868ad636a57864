//! What measuring commands share before they measure: from flags to a checked plan.

use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};

use super::conduct::{Conductor, Report};
use super::measure_flags::MeasureFlags;
use super::output::{self, OutputArgs};
use super::rig_flags::RigFlags;
use super::{Exit, preview};
use crate::analysis::{advice, attribution, ladder};
use crate::bench::catalog::Selection;
use crate::bench::workload;
use crate::experiment::plan::{Plan, Stopping};
use crate::experiment::store::{self, JournalFile};
use crate::host;
use crate::model::benchmark::{Benchmark, Pin};
use crate::model::condition::{Condition, DEFAULT};
use crate::model::warning::Warning;
use crate::report;
use crate::rig::{self, Brief, Rig, RigChoice};
use crate::sys::file::{self, IfExists};
use crate::sys::guardian::Guardian;
use crate::sys::{affinity, interrupt, tree};
use crate::worker::Fault;

const CONTROL: &str = "empty/raw";

pub enum Subject {
    /// The machine as it stands.
    AsItStands {
        label: Option<String>,
    },
    Conditions(Vec<Condition>),
    /// Each active mitigation in turn.
    Ladder,
}

pub struct Measurement<'a> {
    pub subject: Subject,
    pub flags: &'a MeasureFlags,
    pub rig: &'a RigFlags,
    pub output: &'a OutputArgs,
    pub threshold_pct: f64,
    pub profile_hz: Option<u32>,
}

/// A plan that has passed every check that needs no measuring.
pub struct Prepared {
    pub plan: Plan,
    pub rig: Box<dyn Rig>,
    pub guardian: Guardian,
    /// A ladder's steps, as the survey found them.
    pub steps: Vec<attribution::Step>,
    began: Instant,
}

impl Measurement<'_> {
    /// Plans, measures and saves, then has `report` print whatever was measured.
    pub fn run(self, report: Report) -> Result<Exit> {
        let (flags, output) = (self.rig, self.output);
        let prepared = self.prepare()?;
        if flags.dry_run {
            return preview::show(&prepared, output).map(|()| Exit::Done);
        }
        preview::announce(&prepared, flags.yes)?;
        prepared.measure(report)
    }

    pub fn prepare(self) -> Result<Prepared> {
        let began = Instant::now();
        self.output.check()?;
        let choice = self.rig.choice()?;
        let Selection { benchmarks, mut notes } = self.selection(&choice)?;
        let id = format!("{:08x}", fastrand::u32(..));
        let started = SystemTime::now();
        let (output, page) = self.destinations(&id, started, &choice)?;

        let guardian = start_guardian()?;
        let mut rig = rig::open(
            &choice,
            Brief { id: &id, benchmarks: &benchmarks, profile_hz: self.profile_hz, guardian: &guardian },
        )?;
        let (mut label, mut ladder, mut steps) = (None, None, Vec::new());
        let conditions = match self.subject {
            Subject::AsItStands { label: given } => {
                label = given;
                vec![Condition::unchanged(label.as_deref().unwrap_or(DEFAULT))]
            }
            Subject::Conditions(conditions) => conditions,
            Subject::Ladder => {
                interrupt::catch()?;
                let deadline = self.flags.max_time.and_then(|limit| began.checked_add(limit));
                let surveyed = rig.survey(deadline).map_err(|fault| match fault {
                    Fault::OutOfTime => {
                        Fault::Refused("the time limit came before the first boot was up: raise --max-time".into())
                    }
                    other => other,
                })?;
                let (planned, conditions) = ladder::plan(&surveyed)?;
                steps = attribution::steps(&planned, &surveyed);
                ladder = Some(planned);
                conditions
            }
        };
        notes.extend(rig.accept(&conditions)?);

        let (host, traits) = (host::live(), rig.traits());
        if !matches!(choice, RigChoice::Reboot(_)) {
            notes.extend(advice::noise(&host));
        }
        if choice != RigChoice::Process {
            notes.extend(workload::machine_wide_warning(&benchmarks));
        }
        if traits.boots && self.flags.precision.is_some() {
            notes.push(Warning::new(
                "fixed-boots",
                "--precision has no effect here: the number of boots is fixed beforehand, by --replicates",
            ));
        }
        let mut plan = Plan {
            id,
            arguments: super::arguments(),
            started,
            label,
            folder: std::env::current_dir().context("the current folder is gone: change to one that exists")?,
            output,
            replace_output: self.flags.force,
            page,
            host,
            rig: choice,
            traits,
            conditions,
            ladder,
            benchmarks,
            seed: self.flags.seed.unwrap_or_else(|| fastrand::u32(..).into()),
            pin: self.flags.pin.clone(),
            stopping: Stopping::default(),
            threshold_pct: self.threshold_pct,
            profile_hz: self.profile_hz,
            notes,
        };
        plan.settle_stopping(self.flags.wishes());
        Ok(Prepared { plan, rig, guardian, steps, began })
    }

    fn selection(&self, choice: &RigChoice) -> Result<Selection> {
        if let Some(pin @ Pin::Cpus(_)) = self.flags.pin.as_ref().filter(|_| !matches!(choice, RigChoice::Vm(_))) {
            affinity::resolve(pin, &affinity::allowed())?;
        }
        let mut selection = self.flags.selection()?;
        if matches!(self.subject, Subject::AsItStands { .. }) {
            selection.add(Benchmark::Probe(control().to_owned()))?;
        }
        Ok(selection)
    }

    /// Where the results and the page will go, both checked now and not after measuring.
    fn destinations(&self, id: &str, started: SystemTime, choice: &RigChoice) -> Result<(PathBuf, Option<PathBuf>)> {
        let date = humantime::format_rfc3339_seconds(started).to_string();
        let name = format!("{}-{id}.json", &date[.."YYYY-MM-DD".len()]);
        let results = match &self.flags.results_file {
            Some(path) => path.clone(),
            // Root's state folder is closed to the user behind sudo.
            None if matches!(choice, RigChoice::Reboot(_)) => PathBuf::from(format!("spectax-{name}")),
            None => store::state_folder()?.join(name),
        };
        if !self.rig.dry_run {
            file::check_writable(&results, if self.flags.force { IfExists::Replace } else { IfExists::Refuse })?;
        }
        let (results, page) =
            (std::path::absolute(results)?, self.output.html.as_ref().map(std::path::absolute).transpose()?);
        ensure!(page.as_ref() != Some(&results), "-o and --html name the same file: give each its own");
        if let RigChoice::Reboot(options) = choice
            && !self.rig.dry_run
        {
            page.iter().chain([&results]).try_for_each(|path| rig::reboot::check_destination(options, path))?;
        }
        Ok((results, page))
    }
}

impl Prepared {
    pub fn measure(self, report: Report) -> Result<Exit> {
        let folder = match self.plan.rig {
            RigChoice::Reboot(_) => PathBuf::from(rig::reboot::STATE_FOLDER),
            _ => store::state_folder()?,
        };
        super::journals::forget_the_oldest(&folder);
        let journal = JournalFile::create(&folder, &self.plan)?;
        output::note(&report::experiment::intention(&self.plan));
        Conductor { plan: self.plan, journal, rig: self.rig, guardian: self.guardian, began: self.began }
            .conduct(report)
    }
}

/// Also puts back whatever an earlier, killed spectax left switched.
pub fn start_guardian() -> Result<Guardian> {
    rig::host::restore_leftovers()?.iter().for_each(|restored| output::note(restored));
    tree::adopt_orphans();
    Guardian::start()
}

/// The raw probes are not on every platform.
fn control() -> &'static str {
    let is_ready = crate::bench::probe::entries().iter().any(|entry| entry.name == CONTROL && entry.lacks.is_none());
    if is_ready { CONTROL } else { "empty/libc" }
}
