//! Which of the program's functions pay a bill, and on which files.

use std::collections::HashSet;

use anyhow::Result;

use super::document::{Column, Document, Text, Tone};
use super::html::{Figure, Figures};
use super::number::{UNKNOWN, percent, plain, roughly};
use super::profile::flame;
use super::text::{capitalised, count, shortened};
use crate::bill::callers::{BusyFile, ByCaller};
use crate::bill::{Estimate, PriceSource};
use crate::formats::csv_text::Cell;

pub const HEADING: &str = "Which code pays";
const CALLERS_SHOWN: usize = 12;
const FILES_SHOWN: usize = 5;
/// Smaller shares get no row of their own.
const LEAST_SHARE_PCT: f64 = 0.5;
/// Templates and generics can make a name longer than a page.
const LONGEST_NAME: usize = 90;

/// The sentence about callers that is added to a bill's headline. It begins with a space.
pub fn headline(estimate: &Estimate) -> String {
    let Some(found) = &estimate.by_caller else { return String::new() };
    let whole = if found.callers_by_count { "the entries to the kernel" } else { "the cost" };
    let (dearest, rest) = (found.callers.first(), found.unattributed.first());
    match (dearest, rest) {
        (Some(caller), _) if rest.is_none_or(|rest| rest.share_pct <= caller.share_pct) => {
            let name = shortened(&caller.function, LONGEST_NAME);
            format!(" `{name}` causes {} of {whole}, by `{}`.", roughly(caller.share_pct), caller.call)
        }
        (_, Some(rest)) => match rest.calls.first() {
            Some(dearest) if rest.code == "stripped" => {
                format!(" `{}` causes {} of {whole}, from {}.", dearest.call, roughly(dearest.share_pct), rest.what)
            }
            _ => format!(" No function can be named for {} of {whole}: {}.", roughly(rest.share_pct), rest.what),
        },
        (_, None) => String::new(),
    }
}

/// Empty if the bill has no callers.
pub fn document(estimate: &Estimate, heading: &str) -> Document {
    let mut document = Document::default();
    let Some(found) = &estimate.by_caller else { return document };
    document.heading(heading);
    if found.callers_by_count {
        document
            .paragraph("Nothing has a price here, so the shares are of its system calls and page faults by number.");
    }
    document.append(functions(found, estimate.cost_pct));
    let mut nameless =
        Vec::from_iter(found.unattributed.iter().filter(|rest| rest.share_pct >= 10.0 * LEAST_SHARE_PCT));
    let mut remedies = HashSet::new();
    nameless.retain(|rest| remedies.insert(&rest.remedy));
    document.bullets(
        nameless.iter().filter_map(|rest| Some(format!("{}: {}", capitalised(&rest.what), rest.remedy.as_ref()?))),
    );
    let rows = found.files.iter().take(FILES_SHOWN).filter(|file| file.share_pct >= LEAST_SHARE_PCT).map(file_row);
    let numbers = ["calls", "bytes asked for", "share"].map(Column::numbers);
    document.table([Column::words("file or socket")].into_iter().chain(numbers).collect(), rows.collect());
    let mut basis = format!(
        "The split rests on {}, taken apart from the counts.",
        count(found.stacks_sampled as usize, "sampled stack")
    );
    if !matches!(estimate.prices, PriceSource::Today) && found.batching.iter().any(|case| case.saving_pct.is_some()) {
        basis += " What batching would save is for the machine on which it was recorded, as that was then.";
    }
    document.paragraph(Tone::Quiet.of(basis));
    document
}

fn functions(found: &ByCaller, cost_pct: Option<f64>) -> Document {
    let row = |tone: Tone, name: String, call: &str, count: Option<u64>, share: f64| {
        let cost = cost_pct.map_or(UNKNOWN.to_owned(), |cost| percent(cost * share / 100.0));
        [name, call.to_owned(), count.map(whole).unwrap_or_default(), roughly(share), cost]
            .map(|cell| tone.of(cell))
            .to_vec()
    };
    let (mut parts, mut other_functions, mut small_parts) = (Vec::new(), 0.0, 0.0);
    for (place, caller) in found.callers.iter().enumerate() {
        if place < CALLERS_SHOWN && caller.share_pct >= LEAST_SHARE_PCT {
            let name = shortened(&caller.function, LONGEST_NAME);
            parts.push((caller.share_pct, row(Tone::Plain, name, &caller.call, Some(caller.count), caller.share_pct)));
        } else {
            other_functions += caller.share_pct;
        }
    }
    for rest in &found.unattributed {
        let mut calls = Vec::from_iter(rest.calls.iter().map(|it| (it.call.as_str(), Some(it.count), it.share_pct)));
        if calls.is_empty() {
            calls.push(("", None, rest.share_pct));
        }
        for (call, count, share) in calls {
            if share >= LEAST_SHARE_PCT {
                parts.push((share, row(Tone::Quiet, format!("[{}]", rest.what), call, count, share)));
            } else {
                small_parts += share;
            }
        }
    }
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut rows = Vec::from_iter(parts.into_iter().map(|(_, row)| row));
    for (what, share) in [("[other functions]", other_functions), ("[other small parts]", small_parts)] {
        if share >= LEAST_SHARE_PCT {
            rows.push(row(Tone::Quiet, what.to_owned(), "", None, share));
        }
    }
    let columns =
        ["function", "call"].map(Column::words).into_iter().chain(["count", "share", "cost"].map(Column::numbers));
    let mut document = Document::default();
    document.table(columns.collect(), rows);
    document
}

fn file_row(file: &BusyFile) -> Vec<Text> {
    let name = file.name.clone().unwrap_or_else(|| {
        let kind = match file.kind.as_deref() {
            Some("file" | "device") => "files",
            Some("pipe") => "pipes",
            Some("tcp" | "udp" | "unix") => "sockets",
            _ => "descriptors",
        };
        format!("[{kind} closed too soon to be named]")
    });
    let bytes = file.bytes_each.map_or(UNKNOWN.to_owned(), |bytes| whole(bytes.round() as u64));
    [name, whole(file.calls), bytes, roughly(file.share_pct)].map(Text::from).to_vec()
}

fn whole(number: u64) -> String {
    if number < 1000 { number.to_string() } else { plain(number as f64) }
}

/// The flame graph, if the bill has callers, for the section that [`document`] opened with `heading`.
pub fn figures(estimate: &Estimate, heading: &str) -> Result<Figures> {
    let Some(found) = &estimate.by_caller else { return Ok(Figures::default()) };
    let measure = if found.callers_by_count { "the entries to the kernel" } else { "the modelled cost" };
    let caption = format!(
        "Width is the share of {measure}, and each function stands on its caller. Orange is the way into the \
         kernel, blue user space, green code compiled at run time, and grey what has no name or no caller."
    );
    let graph = flame::of_shares(&found.stacks)?.map(|svg| Figure { caption, svg });
    Ok(Figures { under: Some(heading.to_owned()), figures: Vec::from_iter(graph) })
}

/// For each caller and each remainder: its kind, its name, its count and its part of the cost.
pub fn csv_rows(estimate: &Estimate) -> Vec<Vec<Cell>> {
    let Some(found) = &estimate.by_caller else { return Vec::new() };
    let row = |kind: &str, name: &str, count: Option<f64>, share: f64| {
        let numbers = [count, estimate.cost_pct.map(|cost| cost * share / 100.0), None, None];
        [kind, name, estimate.basis.word()].map(Cell::from).into_iter().chain(numbers.map(Cell::Number)).collect()
    };
    let callers = found
        .callers
        .iter()
        .map(|it| row("caller", &format!("{}: {}", it.function, it.call), Some(it.count as f64), it.share_pct));
    callers.chain(found.unattributed.iter().map(|rest| row("unattributed", &rest.what, None, rest.share_pct))).collect()
}
