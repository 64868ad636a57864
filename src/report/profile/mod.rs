//! Hotspots side by side.

pub mod flame;

use std::collections::BTreeSet;

use anyhow::Result;

use super::document::{Column, Document, Text, Tone};
use super::number::{self, UNKNOWN, percent, percent_range};
use super::text::count;
use crate::analysis::hotspots::{COUNT, Hotspot, Hotspots, Profile, ProfiledSide};
use crate::formats::csv_text::{self, Cell};
use crate::model::attachment::Trigger;
use crate::model::benchmark::COMMAND;
use crate::model::results::Basis;

const TOP_ROWS: usize = 8;
const GROWN_ROWS: usize = 15;
const SHRUNK_ROWS: usize = 5;
/// Longer names of conditions would take the room of the functions' names.
const LONGEST_TITLE: usize = 15;

pub fn document(found: &Hotspots) -> Document {
    let mut document = Document::default();
    for (place, profile) in found.profiles.iter().enumerate() {
        let rows: Vec<&Hotspot> = found.hotspots.iter().filter(|row| row.profile == place).collect();
        document.heading(title(found, profile));
        document.paragraph(Tone::Strong.of(finding(profile, &rows)));
        totals(&mut document, profile);
        functions(&mut document, profile, &rows);
    }
    if !found.hotspots.is_empty() {
        document.bullets(notes(found));
    }
    document
}

pub fn csv(found: &Hotspots) -> Result<String> {
    let header =
        ["system", "benchmark", "symbol", "baseline", "candidate", "noise", "unit", "basis", "kernel", "mitigation"];
    let line = |row: &Hotspot| -> Vec<Cell> {
        let profile = &found.profiles[row.profile];
        let text = |text: Option<&str>| Cell::from(text.unwrap_or_default());
        vec![
            text(row.system.as_deref()),
            text(row.benchmark.as_deref()),
            row.symbol.as_str().into(),
            row.baseline.into(),
            row.candidate.into(),
            row.noise.into(),
            profile.unit.into(),
            text(profile.basis.map(Basis::word)),
            text(row.kernel.map(|kernel| if kernel { "true" } else { "false" })),
            text(row.mitigation),
        ]
    };
    csv_text::write(&header, found.hotspots.iter().map(line))
}

/// The start of a sentence about one profile, such as `nginx: `. It names the machine too where there are several, and is
/// empty for folded stacks, which name no benchmark.
fn subject(found: &Hotspots, profile: &Profile) -> String {
    let has_other_systems = found.profiles.iter().any(|other| other.system != profile.system);
    match (&profile.benchmark, &profile.system) {
        (Some(benchmark), Some(system)) if has_other_systems => format!("{benchmark} on {system}: "),
        (Some(benchmark), _) => format!("{benchmark}: "),
        (None, _) => String::new(),
    }
}

fn title(found: &Hotspots, profile: &Profile) -> String {
    let basis = profile.basis.map_or_else(String::new, |basis| format!(" ({})", basis.word()));
    format!("{}{} against {}{basis}", subject(found, profile), profile.candidate.condition, profile.baseline.condition)
}

/// What the figures are of: `CPU time per run`.
fn measure(profile: &Profile) -> &'static str {
    match profile.benchmark.as_deref() {
        None if profile.sides().iter().all(|side| side.work == 1.0) => "count",
        None => "count per unit of work",
        Some(COMMAND) if profile.candidate.kernel => "CPU time per run",
        Some(COMMAND) => "user time per run",
        Some(_) if profile.candidate.kernel => "CPU time per unit of work",
        Some(_) => "user time per unit of work",
    }
}

fn finding(profile: &Profile, rows: &[&Hotspot]) -> String {
    let Some(growth) = profile.growth_pct() else {
        return "A side has no samples, so where its time goes is unknown.".to_owned();
    };
    let whole = format!("The sampled {} changed by {}.", measure(profile), percent(growth));
    match rows.iter().find(|row| row.growth() > 0.0 && !row.within_noise) {
        Some(row) => {
            let place = if row.mostly_unnamed { "in unnamed code called by" } else { "in" };
            let size = amount(row.growth(), profile.unit);
            format!("{whole} The largest growth beyond noise is {place} {}: +{size}.", without_parameters(&row.symbol))
        }
        None => format!("{whole} No one function grew by more than the noise."),
    }
}

fn totals(document: &mut Document, profile: &Profile) {
    let known = |text: Option<String>| Text::from(text.unwrap_or_else(|| UNKNOWN.to_owned()));
    let row = |side: &ProfiledSide| {
        vec![
            side.condition.as_str().into(),
            known(side.total.map(|total| amount(total, profile.unit))),
            known(side.kernel_share_pct.map(|share| format!("{share:.1}%"))),
            amount(side.samples as f64, COUNT).into(),
        ]
    };
    let numbers = [measure(profile), "in the kernel", "samples"].map(Column::numbers);
    document.table([&[Column::words("condition")][..], &numbers].concat(), profile.sides().map(row).to_vec());
    if let Some(timed) = &profile.timed
        && let Some(cost) = timed.cost_pct
    {
        let interval = timed.cost_ci_pct.map_or_else(|| "one replicate".to_owned(), percent_range);
        document.paragraph(format!(
            "Timed while sampling, by {}, the cost is {} ({interval}).",
            timed.metric,
            percent(cost)
        ));
    }
}

fn functions(document: &mut Document, profile: &Profile, rows: &[&Hotspot]) {
    let Some(largest) = rows.iter().map(|row| row.baseline.max(row.candidate)).reduce(f64::max) else { return };
    let scale = Scale::new(largest, profile.unit);
    let shown = places_to_show(rows);
    let (mut lines, mut rest) = (Vec::new(), Vec::new());
    for (place, row) in rows.iter().enumerate() {
        if shown.contains(&place) {
            lines.push(line(row, &scale));
        } else {
            rest.push(row);
        }
    }
    if !rest.is_empty() {
        let sum = |time: fn(&Hotspot) -> f64| rest.iter().map(|row| time(row)).sum::<f64>();
        let times = [scale.time(sum(|row| row.baseline)), scale.time(sum(|row| row.candidate))];
        let cells = [count(rest.len(), "other function"), String::new()].into_iter().chain(times);
        let cells = cells.chain([scale.change(sum(Hotspot::growth)), String::new(), String::new()]);
        lines.push(cells.map(|cell| Tone::Quiet.of(cell)).collect());
    }
    let names = profile.sides().map(|side| side.condition.as_str());
    let [before, after] =
        if names.iter().all(|name| name.len() <= LONGEST_TITLE) { names } else { ["baseline", "candidate"] };
    let numbers = [before, after, "growth", "noise"].map(Column::numbers);
    let columns = [&[Column::words("function"), Column::words("")][..], &numbers, &[Column::words("")]].concat();
    document.table(columns, lines);
}

/// The top rows, the largest changes beyond noise either way, and every mitigation.
fn places_to_show(rows: &[&Hotspot]) -> BTreeSet<usize> {
    let clear =
        |sign: f64| (0..rows.len()).filter(move |it| !rows[*it].within_noise && sign * rows[*it].growth() > 0.0);
    let mitigations = (0..rows.len()).filter(|place| rows[*place].mitigation.is_some());
    (0..TOP_ROWS)
        .chain(clear(1.0).take(GROWN_ROWS))
        .chain(clear(-1.0).rev().take(SHRUNK_ROWS))
        .chain(mitigations)
        .collect()
}

/// A C++ function's parameters would crowd out the figures. JSON and CSV keep them.
fn without_parameters(symbol: &str) -> &str {
    let opens_a_list = |place: &usize| symbol[..*place].ends_with(|c: char| c.is_alphanumeric() || "_>".contains(c));
    symbol.match_indices('(').map(|(place, _)| place).find(opens_a_list).map_or(symbol, |place| &symbol[..place])
}

/// Whole counts have no decimals.
fn amount(value: f64, unit: &str) -> String {
    if unit == COUNT && value.fract() == 0.0 && value < 1000.0 {
        format!("{value}")
    } else {
        number::quantity(value, unit)
    }
}

fn line(row: &Hotspot, scale: &Scale) -> Vec<Text> {
    let name = without_parameters(&row.symbol);
    let function = match row.mitigation {
        Some(mitigation) => Tone::Caution.of(format!("{name} (mitigation: {mitigation})")),
        None if row.mostly_unnamed => format!("{name} (unnamed callee)").into(),
        None => name.into(),
    };
    let growth = match (row.within_noise, row.growth() > 0.0) {
        (true, _) => Tone::Quiet,
        (false, true) => Tone::Bad,
        (false, false) => Tone::Good,
    };
    vec![
        function,
        Tone::Quiet.of(if row.kernel == Some(true) { "[k]" } else { "" }),
        scale.time(row.baseline).into(),
        scale.time(row.candidate).into(),
        growth.of(scale.change(row.growth())),
        Tone::Quiet.of(format!("±{}", scale.time(row.noise))),
        Tone::Quiet.of(if row.within_noise { "within noise" } else { "" }),
    ]
}

/// One unit and one number of decimals for a whole table, so that its columns can be scanned.
struct Scale<'a> {
    divisor: f64,
    unit: &'a str,
    decimals: usize,
}

impl<'a> Scale<'a> {
    fn new(largest: f64, unit: &'a str) -> Self {
        let (divisor, unit) = number::scale(largest, unit);
        let is_a_plain_count = unit.is_empty() && largest.fract() == 0.0;
        let decimals =
            if is_a_plain_count { 0.0 } else { (3.0 - (largest / divisor).log10().floor()).clamp(0.0, 12.0) };
        Self { divisor, unit, decimals: decimals as usize }
    }

    fn time(&self, value: f64) -> String {
        if value == 0.0 {
            return "unseen".to_owned();
        }
        format!("{:.*} {}", self.decimals, value / self.divisor, self.unit).trim_end().to_owned()
    }

    fn change(&self, value: f64) -> String {
        format!("{:+.*} {}", self.decimals, value / self.divisor, self.unit).trim_end().to_owned()
    }
}

fn notes(found: &Hotspots) -> Vec<String> {
    let any = |holds: fn(&Profile) -> bool| found.profiles.iter().any(holds);
    let notes = [
        (true, "Each row is a function's own time, without the named functions that it calls; [k] is the kernel."),
        (
            true,
            "No samples does not mean no cost. Page-table isolation, buffer clearing and IBRS are inlined in the \
             kernel's entry code, and TLB misses and slower speculation have no function at all.",
        ),
        (
            found.hotspots.iter().any(|row| {
                row.mitigation.is_some() && (row.symbol.contains("thunk") || row.symbol.contains("safe_ret"))
            }),
            "A thunk's row is far below its cost, since a missed prediction is paid in the code that runs next. In \
             programs linked with Safe RET, the thunk had 2% to 3% of the samples and took 46% to 67% of the time. \
             `spectax estimate` counts it instead.",
        ),
        (
            any(Profile::is_by_timer),
            "Sampled by the CPU clock, which cannot see code that runs with interrupts off: the kernel's entry and \
             exit are charged to the code that runs next.",
        ),
        (any(|profile| profile.candidate.trigger == Some(Trigger::Cycles)), "Sampled by the CPU's cycle counter."),
        (
            any(|profile| profile.basis == Some(Basis::Emulated)),
            "Emulated: these times show what the emulator finds slow, and say nothing about hardware.",
        ),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect()
}
