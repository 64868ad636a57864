//! Runs one command on every host of an Ansible inventory, and gathers the answers.

mod ansible;
mod event;
pub mod groups;
mod job;
mod rollout;
mod store;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use self::ansible::History;
use self::event::{Event, Meaning};
pub use self::job::{Job, Kind};
use self::rollout::Rollout;
use self::store::Store;
use crate::analysis::replicates;
use crate::experiment::store::state_folder;
use crate::formats::results_file;
use crate::model::results::{Run, is_control};
use crate::model::warning::Warning;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub inventories: Vec<String>,
    pub limit: Option<String>,
    /// How many hosts measure at a time.
    pub serial: Option<usize>,
    pub as_root: bool,
    /// Whether to forget the answers of earlier calls.
    pub fresh: bool,
    /// How long a host may be silent.
    pub patience: Option<Duration>,
    /// Whether every sample is wanted. A report needs only the replicates, in a fraction of the memory.
    pub keeps_samples: bool,
}

impl Options {
    /// How many hosts measure at a time, if not all.
    pub fn batch(&self, job: &Job) -> Option<usize> {
        self.serial.or(job.disrupts().then_some(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Done,
    Unreachable,
    /// The host cannot run the binary.
    Refused,
    Failed,
    /// It began, and did not come back.
    Lost,
    NotStarted,
}

impl State {
    pub fn words(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Unreachable => "unreachable",
            Self::Refused => "cannot run the binary",
            Self::Failed => "failed",
            Self::Lost => "began and did not come back",
            Self::NotStarted => "not started",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub state: State,
    /// Follows the host's name in a sentence. Further lines quote a program.
    pub message: Option<String>,
}

/// One host of the inventory.
#[derive(Clone, Debug, Serialize)]
pub struct Member {
    pub system: String,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What the host printed, for the commands that save no results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<serde_json::Value>,
    #[serde(skip)]
    pub runs: Vec<Run>,
}

pub struct Gathered {
    /// In the inventory's order.
    pub members: Vec<Member>,
    /// Where each host's own answer is kept.
    pub folder: PathBuf,
}

/// News for the person who waits.
pub enum Progress<'a> {
    /// `kept` hosts answered an earlier call, which began at `since`.
    Planned {
        missing: usize,
        kept: usize,
        since: &'a str,
    },
    Started(&'a str),
    Ended(&'a Member),
}

pub fn gather(job: &Job, options: &Options, mut tell: impl FnMut(Progress)) -> Result<Gathered> {
    let hosts = ansible::hosts(options)?;
    let rollout = job.disrupts().then(|| Rollout::open(&state_folder()?, job, options)).transpose()?;
    rollout.iter().try_for_each(|rollout| rollout.check_no_other_job(&hosts, options.fresh))?;
    // An inspection is about now, and costs nothing to repeat.
    let store = Store::open(job, options, options.fresh || job.kind == Kind::Inspection)?;
    let mut members: HashMap<String, Member> =
        kept_members(&hosts, job, &store, options).into_iter().map(|member| (member.system.clone(), member)).collect();
    let done: Vec<&String> = hosts.iter().filter(|host| members.contains_key(*host)).collect();
    // A call may have been killed between keeping an answer and noting the end.
    rollout.iter().for_each(|rollout| done.iter().for_each(|host| rollout.end(host)));
    tell(Progress::Planned { missing: hosts.len() - done.len(), kept: done.len(), since: &store.campaign.started });
    let mut last_words = String::new();
    if done.len() < hosts.len() {
        let begun =
            hosts.iter().filter(|host| rollout.as_ref().is_some_and(|rollout| rollout.has_begun(host))).collect();
        let history = History { id: &store.campaign.id, done, begun };
        last_words = ansible::play(job, &history, options, |event| {
            if let Some(member) = hear(&event, job, &store, rollout.as_ref(), &mut tell)? {
                members.insert(event.host, member.trimmed(options));
            }
            Ok(())
        })?;
    }
    let blocker = hosts
        .iter()
        .find(|host| job.disrupts() && members.get(*host).is_some_and(|member| member.outcome.state == State::Lost));
    let excuse = match blocker {
        Some(host) => format!("was not started, because the rollout stopped at {host}"),
        None => format!("gave no answer, because Ansible ended early{last_words}"),
    };
    let member = |host: &String| {
        members.remove(host).unwrap_or_else(|| Member::without_answer(host, State::NotStarted, excuse.clone()))
    };
    Ok(Gathered { members: hosts.iter().map(member).collect(), folder: store.folder().to_owned() })
}

/// The runs of earlier calls that [`gather`] would return again.
pub fn kept_runs(job: &Job, options: &Options) -> Result<Vec<Run>> {
    if options.fresh {
        return Ok(Vec::new());
    }
    let (hosts, store) = (ansible::hosts(options)?, Store::open(job, options, false)?);
    Ok(kept_members(&hosts, job, &store, options).into_iter().flat_map(|member| member.runs).collect())
}

/// Reading a large fleet's answers is most of the time that its report takes, so every CPU helps.
fn kept_members(hosts: &[String], job: &Job, store: &Store, options: &Options) -> Vec<Member> {
    let kept = |host: &String| Some(Member::answered(host, job.kind, &store.load(host)?).ok()?.trimmed(options));
    let share = hosts.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
    std::thread::scope(|threads| {
        let readers: Vec<_> = hosts
            .chunks(share)
            .map(|hosts| threads.spawn(|| hosts.iter().filter_map(kept).collect::<Vec<_>>()))
            .collect();
        readers
            .into_iter()
            .flat_map(|reader| reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Returns the host, if this is the last that will be heard of it.
fn hear(
    event: &Event,
    job: &Job,
    store: &Store,
    rollout: Option<&Rollout>,
    tell: &mut impl FnMut(Progress),
) -> Result<Option<Member>> {
    let host = &event.host;
    let member = match event.meaning(job.reboots()) {
        Meaning::Ready => return Ok(None),
        Meaning::Started => {
            rollout.map_or(Ok(()), |rollout| rollout.begin(host))?;
            tell(Progress::Started(host));
            return Ok(None);
        }
        Meaning::Stopped(Outcome { state: State::Unreachable, message })
            if rollout.is_some_and(|rollout| rollout.has_begun(host)) =>
        {
            let message = format!(
                "began earlier and is still away: bring it back, or leave it out with --limit. It {}",
                message.unwrap_or_default()
            );
            Member::without_answer(host, State::Lost, message)
        }
        Meaning::Stopped(outcome) => Member { system: host.clone(), outcome, answer: None, runs: Vec::new() },
        Meaning::Answered(file) => {
            let bytes = std::fs::read(file).unwrap_or_default();
            match Member::answered(host, job.kind, &bytes) {
                Ok(member) => store.save(host, &bytes).map(|()| member)?,
                Err(error) => Member::without_answer(host, State::Failed, format!("gave no figures: {error:#}")),
            }
        }
    };
    if let Some(rollout) = rollout.filter(|_| event.is_end() && member.outcome.state != State::Lost) {
        rollout.end(host);
    }
    tell(Progress::Ended(&member));
    Ok(Some(member))
}

impl Member {
    fn answered(host: &str, kind: Kind, bytes: &[u8]) -> Result<Self> {
        let outcome = Outcome { state: State::Done, message: None };
        let mut member = Self { system: host.to_owned(), outcome, answer: None, runs: Vec::new() };
        if kind != Kind::Results {
            member.answer = Some(serde_json::from_slice(bytes)?);
            return Ok(member);
        }
        member.runs = results_file::parse(bytes)?.runs;
        for run in &mut member.runs {
            run.system = Some(host.to_owned());
            let messages = run.warnings.iter_mut().map(|warning| &mut warning.message);
            messages.for_each(|message| *message = format!("{host}: {message}"));
        }
        let failure = member.runs.iter().flat_map(|run| &run.failures).next();
        let mut series = member.runs.iter().flat_map(|run| &run.series);
        // `run` adds a control, which is no answer if all that was asked for failed.
        if series.all(|series| failure.is_some() && is_control(&series.benchmark)) {
            bail!("{}", failure.map_or("nothing was measured", |failure| &failure.message));
        }
        let failures = member.runs.iter_mut().flat_map(|run| &mut run.failures);
        failures.for_each(|failure| failure.message = format!("on {host}: {}", failure.message));
        Ok(member)
    }

    fn trimmed(mut self, options: &Options) -> Self {
        if !options.keeps_samples {
            self.runs.iter_mut().flat_map(|run| &mut run.series).for_each(replicates::condense);
        }
        self
    }

    fn without_answer(host: &str, state: State, message: String) -> Self {
        Self {
            system: host.to_owned(),
            outcome: Outcome { state, message: Some(message) },
            answer: None,
            runs: Vec::new(),
        }
    }

    /// Why the host gave no answer.
    pub fn warning(&self) -> Option<Warning> {
        let code = if self.outcome.state == State::NotStarted { "host-not-started" } else { "host-missing" };
        self.outcome.message.as_ref().map(|message| Warning::new(code, format!("{} {message}", self.system)))
    }

    pub fn is_done(&self) -> bool {
        self.outcome.state == State::Done
    }
}
