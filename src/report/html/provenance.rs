//! What the figures rest on: where and when they were taken, what qualifies them, and how to take them again.

use indexmap::IndexMap;

use super::names;
use super::page::{Notice, Part, Section};
use crate::model::benchmark::shell_line;
use crate::model::results::{Basis, ExperimentRecord, Failure, Results, Run};
use crate::model::warning::Warning;
use crate::report::document::{Document, Tone};
use crate::report::experiment::{ending, failure};
use crate::report::text::count;

const WARNINGS: &str = "warnings";
const OPEN_WARNINGS: usize = 10;
const MOST_WARNINGS: usize = 200;
const MOST_COMMANDS: usize = 6;

pub fn byline(results: &Results) -> Vec<String> {
    let runs = || results.runs.iter();
    // The host of a guest is not the machine that was measured.
    let hosts =
        || runs().filter_map(|run| run.conditions.iter().find_map(|c| c.verified.as_ref()).or(run.host.as_ref()));
    let days = runs().filter_map(|run| run.experiment.as_ref()?.started.split('T').next());
    let found: [(Vec<&str>, &str); 4] = [
        (runs().filter_map(|run| run.system.as_deref()).collect(), "system"),
        (hosts().filter_map(|host| host.cpu.model.as_deref()).collect(), "CPU model"),
        (hosts().filter_map(|host| host.kernel.as_deref()).collect(), "kernel"),
        (days.collect(), "day"),
    ];
    let fact = |(values, noun): (Vec<&str>, &str)| match names(values, noun) {
        versions if noun == "kernel" && versions.starts_with('`') => format!("kernel {versions}"),
        names => names,
    };
    found.into_iter().filter(|(values, _)| !values.is_empty()).map(fact).collect()
}

pub fn notices(bases: impl IntoIterator<Item = Basis>, warnings: &[Warning], failures: &[Failure]) -> Vec<Notice> {
    let mut notices = Vec::new();
    if bases.into_iter().any(|basis| basis == Basis::Emulated) {
        let text = "Figures marked “emulated” were timed under software emulation, and say nothing about hardware.";
        notices.push(Notice { text: text.to_owned(), section: None });
    }
    let counts = [(failures.len(), "failure"), (warnings.len(), "warning")];
    let counts: Vec<String> = counts.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    if !counts.is_empty() {
        notices.push(Notice {
            text: format!("Before quoting this, see {}", counts.join(" and ")),
            section: Some(WARNINGS),
        });
    }
    notices
}

pub fn warnings(warnings: &[Warning], failures: &[Failure]) -> Option<Section> {
    let failure = |one| failure(one).replace('\n', " ");
    let total = failures.len() + warnings.len();
    let mut messages = failures.iter().map(failure).chain(warnings.iter().map(|warning| warning.message.clone()));
    let (mut open, mut folded) = (Document::default(), Document::default());
    open.bullets(messages.by_ref().take(OPEN_WARNINGS));
    folded.bullets(messages.take(MOST_WARNINGS - OPEN_WARNINGS));
    let mut folded = Part::all_of(folded);
    folded.extend(Part::left_out(total, MOST_WARNINGS, "warning"));
    let mut parts = Part::all_of(open);
    if total > OPEN_WARNINGS {
        parts.push(Part::Fold(format!("{} more", total - OPEN_WARNINGS), folded));
    }
    Section::of(WARNINGS, "Warnings", parts)
}

pub fn reproduction(results: &Results, arguments: &[String]) -> Option<Section> {
    let mut commands: IndexMap<&[String], Vec<(&Run, &ExperimentRecord)>> = IndexMap::new();
    for (run, record) in results.runs.iter().filter_map(|run| Some((run, run.experiment.as_ref()?))) {
        commands.entry(&record.arguments).or_default().push((run, record));
    }
    let mut document = Document::default();
    for (arguments, runs) in commands.iter().take(MOST_COMMANDS) {
        let (first, record) = runs[0];
        let how_often = if runs.len() == 1 { "Run".to_owned() } else { format!("Run {} times, first", runs.len()) };
        document.command(command(arguments));
        document.paragraph(Tone::Quiet.of(format!(
            "{how_often} on {} with spectax {}. {} Add `--seed {}` for the same order of runs.",
            record.started.replace('T', " ").replace('Z', " UTC"),
            record.spectax_version,
            ending(first).unwrap_or_default(),
            record.seed
        )));
    }
    if commands.len() > MOST_COMMANDS {
        document.paragraph(format!("The results hold {}.", count(commands.len() - MOST_COMMANDS, "more command")));
    }
    if !arguments.is_empty() && !commands.contains_key(arguments) {
        document.paragraph("This page was made with:");
        document.command(command(arguments));
    }
    Section::of("reproduce", "To reproduce it", Part::all_of(document))
}

fn command(arguments: &[String]) -> String {
    format!("spectax {}", shell_line(arguments))
}
