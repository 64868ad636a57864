//! Journals on disk: a header line with the plan, then one entry a line.
//!
//! The process that drives an experiment holds a lock on its journal. A kill or a power cut can
//! tear only the last line, which is dropped on reading.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::journal::{Event, JournalEntry};
use super::migration;
use super::plan::Plan;
use crate::sys::file;
pub use crate::sys::state_folder::state_folder;

const FORMAT: &str = "spectax-journal";
const VERSION: u32 = 3;
const EXTENSION: &str = "journal";
/// That of a finished experiment's journal, which is kept so that replicates can be added.
const FINISHED: &str = "finished";

#[derive(Serialize, Deserialize)]
struct JournalHeader<P> {
    format: String,
    version: u32,
    plan: P,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum JournalLine {
    Entry(Box<JournalEntry>),
    /// The process that took the lock, for `abort` to signal.
    Driver {
        driver: u32,
    },
}

/// A journal as read, without taking it over.
pub struct StoredJournal {
    pub path: PathBuf,
    pub plan: Plan,
    pub entries: Vec<JournalEntry>,
    /// The process that is driving the experiment now.
    pub driver: Option<u32>,
    whole_length: u64,
}

/// A journal that this process may add to. One without a file cannot be resumed.
#[derive(Default)]
pub struct Journal {
    pub entries: Vec<JournalEntry>,
    file: Option<(PathBuf, File)>,
    /// Flushing to the disk disturbs timings, so it is done only where the machine may go down.
    durable: bool,
}

/// The journals in `folder`, oldest first.
pub fn journals_in(folder: &Path) -> Vec<PathBuf> {
    files_in(folder, EXTENSION)
}

pub fn finished_journals_in(folder: &Path) -> Vec<PathBuf> {
    files_in(folder, FINISHED)
}

fn files_in(folder: &Path, wanted: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<PathBuf> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == wanted)).collect();
    paths.sort_by_cached_key(|path| path.metadata().and_then(|found| found.modified()).ok());
    paths
}

impl StoredJournal {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut file = File::open(path)?;
            let is_driven = file.try_lock_shared().is_err();
            let mut stored = Self::parse(path, &mut file)?;
            stored.driver = stored.driver.filter(|_| is_driven);
            anyhow::Ok(stored)
        };
        read().with_context(|| format!("cannot read the journal {}", path.display()))
    }

    pub fn is_finished(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == FINISHED)
    }

    fn parse(path: &Path, file: &mut File) -> Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let first = lines.next().unwrap_or_default();
        let header: JournalHeader<serde_json::Value> =
            serde_json::from_slice(first).context("its first line is damaged")?;
        ensure!(header.format == FORMAT && header.version <= VERSION, "it is from a newer spectax: upgrade");
        let plan = migration::plan(header.version, header.plan)?;
        let mut stored =
            Self { path: path.to_owned(), plan, entries: Vec::new(), driver: None, whole_length: first.len() as u64 };
        while let Some(line) = lines.next() {
            match serde_json::from_slice::<JournalLine>(line) {
                Ok(JournalLine::Entry(mut entry)) if stored.is_in_plan(&entry.event) => {
                    migration::event(&stored.plan, &mut entry.event);
                    entry.event.amend(&mut stored.plan);
                    stored.entries.push(*entry);
                }
                Ok(JournalLine::Driver { driver }) => stored.driver = Some(driver),
                Err(_) if lines.next().is_none() => break,
                _ => bail!("it is damaged after entry {}", stored.entries.len()),
            }
            stored.whole_length += line.len() as u64;
        }
        Ok(stored)
    }

    fn is_in_plan(&self, event: &Event) -> bool {
        let (benchmark, condition) = match event {
            Event::BootMissed | Event::Resumed | Event::Extended(_) | Event::Redirected { .. } => (None, None),
            Event::Surveyed { conditions, .. } => return conditions.len() >= self.plan.conditions.len(),
            Event::Peak { benchmark, .. }
            | Event::AuditSetAside { benchmark }
            | Event::Turns { benchmark, .. }
            | Event::Inputs { benchmark, .. } => (Some(*benchmark), None),
            Event::Rebooted(reboot) => (None, Some(reboot.condition)),
            Event::Entered { condition, .. } => (None, Some(*condition)),
            Event::Warmup { benchmark, condition, .. } => (Some(*benchmark), Some(*condition)),
            Event::Measured { benchmark, readings, .. } | Event::Audited { benchmark, readings, .. } => {
                (Some(*benchmark), readings.iter().map(|sample| sample.condition).max())
            }
            Event::Failed { benchmark, condition, .. } => (*benchmark, *condition),
        };
        benchmark.unwrap_or(0) < self.plan.benchmarks.len() && condition.unwrap_or(0) < self.plan.conditions.len()
    }
}

impl Journal {
    pub fn create(folder: &Path, plan: &Plan) -> Result<Self> {
        let path = folder.join(&plan.id).with_extension(EXTENSION);
        let create = || {
            let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
            file.lock()?;
            let mut journal =
                Self { entries: Vec::new(), file: Some((path.clone(), file)), durable: plan.rig_info.reboots() };
            journal.write(&JournalHeader { format: FORMAT.to_owned(), version: VERSION, plan })?;
            journal.write(&JournalLine::Driver { driver: std::process::id() })?;
            if journal.durable {
                file::sync_folder(folder);
            }
            anyhow::Ok(journal)
        };
        create()
            .inspect_err(|_| drop(fs::remove_file(&path)))
            .with_context(|| format!("cannot start the journal {}", path.display()))
    }

    /// Waits until no other process holds the journal, then takes it over.
    pub fn take_over(path: &Path) -> Result<Self> {
        let open = || {
            let mut file = OpenOptions::new().read(true).append(true).open(path)?;
            file.lock()?;
            ensure!(path.exists(), "the experiment has just ended");
            let StoredJournal { plan, entries, whole_length, .. } = StoredJournal::parse(path, &mut file)?;
            file.set_len(whole_length)?;
            fs::rename(path, path.with_extension(EXTENSION))?;
            let mut journal =
                Self { entries, file: Some((path.with_extension(EXTENSION), file)), durable: plan.rig_info.reboots() };
            journal.write(&JournalLine::Driver { driver: std::process::id() })?;
            Ok(journal)
        };
        open().with_context(|| format!("cannot open the journal {}", path.display()))
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|(path, _)| path.as_path())
    }

    /// Returns once the entry would survive this process.
    pub fn append(&mut self, entry: JournalEntry) -> Result<()> {
        let written = self.write(&entry);
        // Even with the disk full, the results may still be printed, or saved elsewhere.
        self.entries.push(entry);
        written.with_context(|| format!("cannot write the journal {}", self.path().unwrap_or("".as_ref()).display()))
    }

    /// Sets it aside as that of a finished experiment.
    pub fn retire(&mut self) {
        if self.path().is_none_or(|path| fs::rename(path, path.with_extension(FINISHED)).is_err()) {
            self.remove();
        }
        self.file = None;
    }

    /// From here on, entries are kept only in memory.
    pub fn remove(&mut self) {
        let Some((path, _lock)) = self.file.take() else { return };
        let _ = fs::remove_file(&path);
        if let Some(folder) = path.parent().filter(|_| self.durable) {
            file::sync_folder(folder);
        }
    }

    fn write(&mut self, line: &impl Serialize) -> Result<()> {
        let Some((_, file)) = &mut self.file else { return Ok(()) };
        file.write_all((serde_json::to_string(line)? + "\n").as_bytes())?;
        if self.durable {
            file.sync_data()?;
        }
        Ok(())
    }
}
