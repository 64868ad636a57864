//! What to measure, complete enough to be stored in a plan and sent to a guest.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::rate::FixedRate;
use super::workload::WorkloadCase;

pub const COMMAND: &str = "command";
pub const PEAK_MEMORY: &str = "peak memory";
pub const WALL_TIME: &str = "wall time";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Benchmark {
    Probe(String),
    Command(UserCommand),
    Workload(Box<WorkloadCase>),
}

impl Benchmark {
    pub fn is_loaded_from_the_host(&self) -> bool {
        matches!(self, Self::Workload(case) if case.remote.as_ref().is_some_and(|remote| remote.is_on_the_host()))
    }

    pub fn has_server(&self) -> bool {
        matches!(self, Self::Workload(case) if case.server.is_some())
    }

    pub fn fixed_rate(&self) -> Option<&FixedRate> {
        if let Self::Workload(case) = self { case.fixed_rate.as_ref() } else { None }
    }

    /// The same workload with no limit on its load, if its rate is a share of a peak that is not known yet.
    pub fn to_find_the_peak(&self) -> Option<Self> {
        let Self::Workload(case) = self else { return None };
        let measure = case.fixed_rate.as_ref().filter(|rate| rate.peak.is_none())?.flat_out.clone()?;
        Some(Self::Workload(Box::new(WorkloadCase { measure, fixed_rate: None, ..(**case).clone() })))
    }

    pub fn set_peak(&mut self, per_second: f64, most_sent: Option<f64>) {
        if let Self::Workload(case) = self
            && let Some(rate) = &mut case.fixed_rate
        {
            (rate.peak, rate.most_sent) = (Some(per_second), most_sent);
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Probe(name) => name,
            Self::Command(_) => COMMAND,
            Self::Workload(case) => &case.name,
        }
    }

    /// How a sentence names it.
    pub fn title(&self) -> &str {
        if matches!(self, Self::Command(_)) { "the command" } else { self.name() }
    }
}

/// The command after `--`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserCommand {
    pub argv: Vec<String>,
    /// A shell line to run, untimed and outside the condition, before every run.
    pub prepare: Option<String>,
    pub warmup_runs: u32,
    pub timeout: Duration,
    /// Whether standard output goes to a pipe, for programs that skip work when it is /dev/null.
    pub pipe_output: bool,
    /// The file that every run reads as its standard input.
    #[serde(default)]
    pub input: Option<PathBuf>,
}

/// Whether sides take turns in time slices, within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Slicing {
    /// Wherever slices are sound. Two copies may run at once.
    Auto,
    Off,
    /// In slices of this length, even if they fail their audit.
    Every(Duration),
}

impl FromStr for Slicing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const LENGTHS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(1);
        match (text, humantime::parse_duration(text)) {
            ("auto", _) => Ok(Self::Auto),
            ("off", _) => Ok(Self::Off),
            (_, Ok(length)) if LENGTHS.contains(&length) => Ok(Self::Every(length)),
            _ => Err("must be `auto`, `off`, or a length from 1ms to 1s"),
        }
    }
}

/// Where measured processes may run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pin {
    /// One CPU, the same for every condition.
    OneCpu,
    Cpus(Vec<usize>),
    Anywhere,
}

impl UserCommand {
    pub fn line(&self) -> String {
        shell_line(&self.argv)
    }
}

/// Words as one would type them into a shell.
pub fn shell_line(words: &[impl AsRef<str>]) -> String {
    let quote = |word: &str| {
        let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:%@".contains(c));
        if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}
