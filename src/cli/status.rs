//! `spectax status`.

use anyhow::Result;
use serde::Serialize;

use super::output::{self, Answer, OutputArgs};
use super::{Exit, journals};
use crate::experiment::journal::Event;
use crate::experiment::store::Stored;
use crate::formats::csv_text;
use crate::model::benchmark::shell_line;
use crate::report::document::{Column, Document, Tone};
use crate::rig;

const EXAMPLES: &str = "\
Examples:
  spectax status
  sudo spectax status             also shows an experiment that spans reboots";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
struct Status {
    experiments: Vec<Experiment>,
}

#[derive(Serialize)]
struct Experiment {
    id: String,
    rig: String,
    state: &'static str,
    command: String,
    started: String,
    /// Replicates finished, over all benchmarks.
    replicates: usize,
    /// The boots begun and the most that are planned, on a rig that reboots.
    boots: Option<[u32; 2]>,
    output: String,
}

pub fn run(args: Args) -> Result<Exit> {
    args.output.check()?;
    rig::host::restore_leftovers()?.iter().for_each(|restored| output::note(restored));
    args.output.deliver(&Status { experiments: journals::all().iter().map(describe).collect() })?;
    if journals::is_hidden_from_us() {
        output::note("Only root can see an experiment that spans reboots: try `sudo spectax status`.");
    }
    Ok(Exit::Done)
}

fn describe(Stored { plan, entries, driver, .. }: &Stored) -> Experiment {
    let departures = entries.iter().filter(|entry| matches!(entry.event, Event::Departed(_))).count() as u32;
    Experiment {
        id: plan.id.clone(),
        rig: plan.traits.name.clone(),
        state: if driver.is_some() { "running" } else { "interrupted" },
        command: format!("spectax {}", shell_line(&plan.arguments)),
        started: humantime::format_rfc3339_seconds(plan.started).to_string(),
        replicates: entries.iter().filter(|entry| matches!(entry.event, Event::Measured { .. })).count(),
        boots: (departures > 0).then(|| [departures, plan.most_boots()]),
        output: plan.output.display().to_string(),
    }
}

impl Answer for Status {
    fn title(&self) -> &str {
        "Experiments"
    }

    fn document(&self) -> Document {
        let mut document = Document::default();
        for experiment in &self.experiments {
            document.heading(format!("{}: {}", experiment.id, experiment.state));
            let boots =
                experiment.boots.map(|[begun, most]| format!(", in boot {begun} of {most}")).unwrap_or_default();
            let progress = format!("{} replicates finished{boots}", experiment.replicates);
            let lines = [
                ("command", &experiment.command),
                ("started", &experiment.started),
                ("progress", &progress),
                ("results", &experiment.output),
            ];
            document.table(
                vec![Column::words(""); 2],
                lines.map(|(name, value)| vec![Tone::Quiet.of(name), value.into()]).to_vec(),
            );
        }
        document.paragraph(if self.experiments.is_empty() {
            "No experiment is under way or interrupted."
        } else {
            "`spectax resume [ID]` continues an interrupted experiment, and `spectax abort [ID]` ends one."
        });
        document
    }

    fn json(&self) -> Result<String> {
        output::json(self)
    }

    fn csv(&self) -> Result<String> {
        let line = |one: &Experiment| {
            [&one.id, &one.rig, one.state, &one.command, &one.started, &one.output].map(Into::into).to_vec()
        };
        csv_text::write(&["id", "rig", "state", "command", "started", "output"], self.experiments.iter().map(line))
    }
}
