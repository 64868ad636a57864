//! From what a user trusts to a boot line, its gain and what it exposes. It never guesses whom they trust.
//!
//! No rule here is about a single mitigation. Every line, option and remedy is tried on [`Machine`], which foretells the
//! state that it leads to, and is offered only if that state bears it out.

pub mod apply;
mod changes;
pub mod doubts;
mod given;
pub mod inspection;
mod line;
mod missing;
mod options;
mod trial;

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use serde::Serialize;

pub use self::given::{Verdict, parse as parse_line};

pub use self::options::cheaper_ways;
use self::trial::Trials;
use crate::analysis::comparison::Comparison;
use crate::bill::{Estimate, Payer};
use crate::model::boot::{Foretold, Machine};
use crate::model::boot_line;
use crate::model::host::{Host, Vulnerability};
use crate::model::missing_lines::missing_lines;
use crate::model::results::Basis;
use crate::model::threat::Assumptions;
use crate::model::warning::Warning;

/// The name of the condition with the boot line.
pub const ADVISED: &str = "advised";

/// What the user asks.
pub struct Request<'a> {
    pub host: &'a Host,
    pub assumed: &'a Assumptions,
    /// Somebody's line, to be judged. Without one, a line is found.
    pub line: Option<&'a [String]>,
    /// The work that gains are for. Without it they are unknown.
    pub payer: Option<&'a Payer>,
    /// Given for the user's own work: nothing is given up for a smaller gain than this, in per cent.
    pub threshold_pct: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub assumed: Vec<&'static str>,
    /// What each assumption states, for whoever signs it.
    pub meanings: Vec<Meaning>,
    /// The words to add at the end of today's line.
    pub boot_line: String,
    /// The words on today's line that those override.
    pub replaces: Vec<String>,
    /// The assumptions as this kernel takes them, if it is new enough to and that keeps every boundary.
    pub kernel_words: Option<String>,
    pub subject: String,
    pub basis: Basis,
    /// How well such modelled figures have held against real hardware.
    pub track_record: Option<String>,
    /// How much more of the work gets done in the same time.
    pub gain_pct: Option<f64>,
    pub gain_range_pct: Option<[f64; 2]>,
    pub changes: Vec<Change>,
    pub kept: Vec<Kept>,
    pub options: Vec<Alternative>,
    pub missing: Vec<Missing>,
    /// Every status line, as the kernel would print it after the boot.
    pub after: Vec<StatusAfter>,
    pub smt: SmtChange,
    /// The words of a given line that would change nothing.
    pub no_effect: Vec<String>,
    /// For a given line.
    pub verdict: Option<Verdict>,
    /// The status lines that this CPU should have, and that its description lacks.
    pub missing_lines: Vec<&'static str>,
    pub warnings: Vec<Warning>,
    /// Whether the gain is for the user's own work, and is known to be under their threshold.
    #[serde(skip)]
    pub is_below_threshold: bool,
    /// What the work pays as the machine stands. Advice that was measured has no such bill.
    #[serde(skip)]
    pub today: Option<Estimate>,
    /// The metric of a measured gain, if the load had a fixed rate.
    #[serde(skip)]
    pub latency_metric: Option<String>,
    /// Whether the figures are for the user's own work, and not for a typical kind.
    #[serde(skip)]
    pub is_for_own_work: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Meaning {
    pub assumption: &'static str,
    pub means: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub mitigation: String,
    /// The word of the line that brings it about.
    pub parameter: String,
    /// Its mode afterwards, or nothing if the description cannot tell.
    pub becomes: Option<&'static str>,
    pub gives_up: String,
    /// Its part of the line's gain. Mitigations that share a mechanism share its gain evenly.
    pub gain_pct: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Kept {
    pub mitigation: String,
    pub needed_for: String,
}

/// A cheaper way that is left to the user.
#[derive(Clone, Debug, Serialize)]
pub struct Alternative {
    pub mitigation: String,
    /// The words to add after the boot line. Empty for a way that is no boot parameter.
    pub parameter: String,
    pub caveat: String,
    /// Beyond the boot line's own gain.
    pub gain_pct: Option<f64>,
}

impl Alternative {
    pub fn in_words(&self) -> String {
        if self.parameter.is_empty() {
            self.caveat.clone()
        } else {
            format!("Add `{}`. {}", self.parameter, self.caveat)
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Missing {
    pub mitigation: String,
    pub needed_for: String,
    pub remedy: String,
    pub cost_pct: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StatusAfter {
    pub name: String,
    /// Absent if the description cannot tell.
    pub text: Option<String>,
    /// The texts that it may have, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub possible: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SmtChange {
    pub may_change: bool,
    /// Whether it is on after the boot, if that is known.
    pub after: Option<bool>,
}

/// Fails only for a given line on an architecture whose rules are not known.
pub fn advise(request: &Request) -> Result<Advice> {
    let Request { host, assumed, payer, .. } = *request;
    let machine = Machine::of(host);
    ensure!(
        request.line.is_none() || machine.has_rules(),
        "spectax knows what boot lines do on x86 and arm64, and not on {}: `spectax ab default WORDS --on reboot` shows it",
        host.architecture.as_deref().unwrap_or_default()
    );
    let trials = Trials { machine: &machine, assumed, payer };
    let found = match request.line {
        Some(words) => line::Found { words: words.to_vec(), ..line::Found::default() },
        None => line::find(&trials, request.threshold_pct),
    };
    let words = &found.words;
    let state = machine.with_added(words);
    let verdict = request.line.map(|words| given::judge(&trials, words, &state));
    let gain = if changes::are_all_unpriced(host, &state) { None } else { trials.gain(&state) };
    let today = payer.map(Payer::today);
    let mut warnings = doubts::of_the_machine(&machine, assumed, !words.is_empty());
    warnings.extend(today.iter().flat_map(|bill| bill.warnings.clone()));
    let meaning = |word: &&'static str| Meaning { assumption: word, means: Assumptions::meaning(word) };
    Ok(Advice {
        assumed: assumed.words.clone(),
        meanings: assumed.words.iter().map(meaning).collect(),
        boot_line: words.join(" "),
        replaces: overridden(host, words),
        kernel_words: if request.line.is_none() { line::kernel_words(&trials) } else { None },
        track_record: today.as_ref().map(|bill| bill.beside.track_record.clone()),
        subject: today.as_ref().map(|bill| bill.subject.clone()).unwrap_or_default(),
        basis: Basis::Modelled,
        gain_pct: gain.map(|gain| gain.pct),
        gain_range_pct: gain.map(|gain| gain.range_pct),
        changes: changes::changes(&trials, words, &state),
        kept: changes::kept(&trials, &state, &found.reasons),
        options: if request.line.is_none() { options::options(&trials, &found) } else { Vec::new() },
        missing: missing::missing(&trials),
        after: after(&state),
        smt: SmtChange { may_change: state.may_change_smt(), after: state.uses_smt() },
        no_effect: verdict.iter().flat_map(|verdict| &verdict.idle_words).map(|idle| idle.word.clone()).collect(),
        verdict,
        missing_lines: missing_lines(host),
        warnings,
        is_below_threshold: false,
        latency_metric: None,
        today,
        is_for_own_work: payer.is_some_and(Payer::is_own),
    })
}

/// The words that an experiment boots: the advised ones, or those of a given line that do something.
pub fn words_to_measure(host: &Host, assumed: &Assumptions, line: Option<&[String]>) -> Result<Vec<String>> {
    let machine = Machine::of(host);
    let trials = Trials { machine: &machine, assumed, payer: None };
    match line {
        Some(words) => given::to_measure(&trials, words),
        None => {
            let words = line::find(&trials, None).words;
            ensure!(
                !words.is_empty(),
                "these assumptions give no boot line here, so there is nothing to measure: without --on, `advise` says why"
            );
            Ok(words)
        }
    }
}

impl Advice {
    /// Takes the gain from an experiment whose baseline is the boot line. `booted` is the state that the line led to.
    pub fn measured_by(mut self, comparison: &Comparison, booted: Option<&Host>, threshold_pct: f64) -> Self {
        let row = comparison.rows.iter().find(|row| row.main && !row.is_control()).or(comparison.rows.first());
        if let Some(booted) = booted {
            self.warnings.extend(doubts::of_the_boot(&self.after, booted));
            let as_booted = |line: &Vulnerability| StatusAfter {
                name: line.name.clone(),
                text: Some(line.text.clone()),
                possible: Vec::new(),
            };
            self.after = booted.vulnerabilities.iter().map(as_booted).collect();
        }
        self.warnings.extend(comparison.warnings.clone());
        let gain_range_pct = row.and_then(|row| row.cost_ci_pct);
        Self {
            subject: row.map(|row| row.benchmark.clone()).unwrap_or_default(),
            basis: row.map_or(self.basis, |row| row.basis),
            latency_metric: row
                .filter(|row| comparison.rates.contains_key(&row.benchmark))
                .map(|row| row.metric.clone()),
            gain_pct: row.and_then(|row| row.cost_pct),
            gain_range_pct,
            is_below_threshold: gain_range_pct.is_some_and(|[_, high]| high < threshold_pct),
            ..self
        }
    }

    /// Whether the answer goes on to say how the line is applied.
    pub fn is_to_be_applied(&self) -> bool {
        let is_sound = self.verdict.as_ref().is_none_or(|verdict| verdict.keeps_assumptions == Some(true));
        is_sound && !self.changes.is_empty() && !self.is_below_threshold
    }
}

/// The words of today's line that set what one of `words` sets.
fn overridden(host: &Host, words: &[String]) -> Vec<String> {
    let today = host.command_line.as_deref().unwrap_or_default();
    let replaced = boot_line::replace(today, words);
    let left = boot_line::split(&replaced);
    boot_line::split(today).into_iter().filter(|word| !left.contains(word)).map(str::to_owned).collect()
}

fn after(state: &Foretold) -> Vec<StatusAfter> {
    let lines = state.lines.iter().map(|line| StatusAfter {
        name: line.name.clone(),
        text: line.text().map(str::to_owned),
        possible: if line.texts.len() > 1 && line.is_word_for_word { line.texts.clone() } else { Vec::new() },
    });
    lines.collect()
}
