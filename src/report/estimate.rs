//! A predicted cost, and what it is made of.

use anyhow::Result;

use super::answer::{About, Answer, json};
use super::document::{Column, Document, Text, Tone};
use super::number::{UNKNOWN, percent, percent_range, plain, quantity, roughly};
use super::origin::Origin;
use super::prometheus::Metrics;
use super::text::{capitalised, part_of_that, subject};
use super::{beside, bill_charts, callers, doubt, incomplete};
use crate::advice::cheaper_ways;
use crate::bill::{Bill, CountSummary, Effect, Estimate, Item, PriceSource, Share, Source};
use crate::formats::csv_text::{self, Cell};
use crate::model::counts::{Method, Stretch};
use crate::model::warning::Warning;

const CALLS_SHOWN: usize = 5;

impl Answer for Bill {
    fn title(&self) -> &str {
        "Estimated cost of the mitigations"
    }

    fn document(&self) -> Document {
        let estimate = &self.estimate;
        let mut document = Document::default();
        document.paragraph(Tone::Strong.of(headline(estimate) + &callers::headline(estimate)));
        document.bars(bill_charts::by_mitigation(estimate));
        if !matches!(estimate.prices, PriceSource::Experiment { .. }) {
            document.append(shares(&estimate.shares));
        }
        document.append(beside::document(&estimate.beside));
        document.append(callers::document(estimate, callers::HEADING));
        let mut cheaper = Vec::new();
        // Where there are no tips, the cost is too small to be worth a change.
        if let Some(dearest) = estimate.shares.first()
            && !estimate.tips.is_empty()
        {
            cheaper = cheaper_ways(&self.host, |name| dearest.mitigation.contains(name));
        }
        let tips: Vec<String> = cheaper.into_iter().map(|(_, way)| way).chain(estimate.tips.clone()).collect();
        if !tips.is_empty() {
            document.heading("What would cut the cost");
            document.bullets(tips);
        }
        document.append(super::delay::document(estimate.equal_delay.as_ref()));
        document.append(details(estimate));
        if matches!(estimate.prices, PriceSource::Today) {
            document.paragraph("`spectax advise` says what could go, given whom you trust. For a measured figure, reboot one machine like this:");
            document.command(
                "spectax ab mitigations=off default --on reboot -b syscalls -b os -o prices.json  # for --from",
            );
        }
        document
    }

    fn html(&self, about: &About) -> Result<String> {
        let title = about.title.as_deref().unwrap_or(self.title());
        let figures = callers::figures(&self.estimate, callers::HEADING)?;
        super::html::document_with_figures(title, &self.standing_alone(), &[figures], self.warnings())
    }

    fn origins(&self) -> Vec<Origin<'_>> {
        vec![Origin::of(&self.host, self.estimate.made.as_deref())]
    }

    fn json(&self) -> Result<String> {
        json(&self.estimate)
    }

    fn csv(&self) -> Result<String> {
        csv(&self.estimate)
    }

    fn prometheus(&self) -> Option<String> {
        let Estimate { subject, cost_pct, cost_range_pct, shares, counts, .. } = &self.estimate;
        let (mut gauges, subject) = (Metrics::default(), ("subject", subject.trim_matches('`')));
        gauges.add_ranges(
            ["estimate_cost", "ratio"],
            "Extra time for the same work, modelled.",
            &[(vec![subject], *cost_pct, *cost_range_pct)],
        );
        let names: Vec<String> = shares.iter().map(|share| share.mitigation.to_string()).collect();
        let shares = shares.iter().zip(&names).map(|(share, name)| {
            (vec![subject, ("mitigation", name)], Some(share.cost_pct), Some(share.cost_range_pct))
        });
        gauges.add_ranges(
            ["estimate_share", "ratio"],
            "One mitigation's part of that cost.",
            &shares.collect::<Vec<_>>(),
        );
        let labelled = self.estimate.shares.iter().map(|share| (vec![subject], share));
        incomplete::add_gauge(&mut gauges, "estimate_incomplete_info", labelled);
        gauges.add(
            "estimate_is_floor",
            "1 if not all system calls were counted.",
            [(vec![subject], Some(counts.floor.into()))],
        );
        Some(gauges.text())
    }

    fn warnings(&self) -> &[Warning] {
        &self.estimate.warnings
    }
}

/// The cost, and who is to blame.
pub fn headline(estimate: &Estimate) -> String {
    cost_and_blame(estimate) + &what_it_lacks(estimate)
}

/// The sentences that a headline must end with, each after a space.
pub fn what_it_lacks(estimate: &Estimate) -> String {
    let note = estimate.gaps.missing_lines_note.as_ref().map(|note| format!(" {note}")).unwrap_or_default();
    beside::certain_costs(&estimate.beside) + &note
}

fn cost_and_blame(estimate: &Estimate) -> String {
    let (subject, doubt) =
        (subject(&estimate.subject), doubt::sentence(&estimate.warnings).map(|doubt| doubt + " ").unwrap_or_default());
    let Some((cost, [low, high])) = estimate.cost_pct.zip(estimate.cost_range_pct) else {
        return format!("{doubt}There is no estimate for {subject}.");
    };
    let says = |size: String| doubt.clone() + &claim(estimate, &subject, &size, cost < 0.0);
    if low.abs().max(high.abs()) < 0.1 {
        return format!("{} (modelled).", says("less than 0.1%".to_owned()));
    }
    // The claim is about the run that was timed. The cost on a quiet machine is a share of a shorter run, so it is said apart.
    let [low, high] = estimate.as_timed_range_pct.unwrap_or([low, high]);
    let [low, high] = if cost < 0.0 { [-high, -low] } else { [low, high] };
    let mut rest = blame(estimate).map(|blame| format!(" {blame}")).unwrap_or_default();
    rest += &doubt_about_length(estimate);
    let (least, likely) = (roughly(low), roughly(cost.abs()));
    if estimate.counts.floor {
        let guess = if least == likely { String::new() } else { format!(", and perhaps {likely}") };
        return format!(
            "{}{guess} (modelled). There is no upper end, because not all of its work was counted.{rest}",
            says(format!("at least {least}"))
        );
    }
    format!("{} ({least} to {}, modelled).{rest}", says(format!("about {likely}")), roughly(high))
}

/// Why the length of a run may not follow its CPU time, in sentences that each come after a space.
fn doubt_about_length(estimate: &Estimate) -> String {
    let counts = &estimate.counts;
    match counts.effect() {
        Effect::Speed | Effect::CpuTime => String::new(),
        Effect::CpuTimeInParallel => {
            " Its threads or processes ran side by side, and the one that pays may not be the last to finish, so the run's \
             length may change by more, by less or not at all."
                .to_owned()
        }
        Effect::CpuTimeOfARun => {
            let waiting = roughly(100.0 * counts.waiting_share());
            let mut text = format!(" It was off the CPU for {waiting} of a run, so the run's length may change by less.");
            if estimate.as_timed_range_pct.is_some() {
                text += " If it was only waiting for a CPU on this busy machine, its share is larger on a quiet one. The \
                         ranges below allow for that, and so reach higher. For one range to quote, run it again when the \
                         machine is quiet.";
            }
            text
        }
    }
}

/// Such as `Mitigations make it about 5% slower`. Only work that is bound by its CPU is called slower or faster.
fn claim(estimate: &Estimate, subject: &str, size: &str, is_gain: bool) -> String {
    let (cause, ending) = match &estimate.prices {
        PriceSource::Today => ("Mitigations".to_owned(), ""),
        PriceSource::Machine { cpu } => {
            (format!("On {}, mitigations would", cpu.as_deref().unwrap_or("that machine")), "")
        }
        PriceSource::Experiment { baseline, candidate } => (format!("Compared with `{baseline}`, `{candidate}`"), "s"),
    };
    let (verb, amount) = match (estimate.counts.effect(), is_gain) {
        (Effect::Speed, false) => ("make", format!("{size} slower")),
        (Effect::Speed, true) => ("make", format!("{size} faster")),
        (Effect::CpuTime | Effect::CpuTimeInParallel, false) => ("make", format!("{size} dearer in CPU time")),
        (Effect::CpuTime | Effect::CpuTimeInParallel, true) => ("make", format!("{size} cheaper in CPU time")),
        (Effect::CpuTimeOfARun, _) => {
            (if is_gain { "save" } else { "cost" }, format!("CPU time worth {size} of a run"))
        }
    };
    format!("{cause} {verb}{ending} {subject} {amount}")
}

fn blame(estimate: &Estimate) -> Option<String> {
    if matches!(estimate.prices, PriceSource::Experiment { .. }) {
        return None;
    }
    let share = estimate.shares.first()?;
    Some(part_of_that(share.cost_pct / estimate.cost_pct?, &share.title))
}

fn shares(shares: &[Share]) -> Document {
    let row = |share: &Share| {
        let cells = [
            capitalised(&incomplete::title(share)),
            percent(share.cost_pct),
            percent_range(share.cost_range_pct),
            share.parameter.clone(),
            share.protects.clone(),
        ];
        cells.map(Text::from).to_vec()
    };
    let columns = vec![
        Column::words("mitigation"),
        Column::numbers("cost"),
        Column::numbers("range"),
        Column::words("switched off by"),
        Column::words("protects against"),
    ];
    let mut document = Document::default();
    document.table(columns, shares.iter().map(row).collect());
    document.append(incomplete::document(shares));
    document
}

/// The counts, and what the figure rests on.
pub fn details(estimate: &Estimate) -> Document {
    let mut document = Document::default();
    document.heading("What it asks of the kernel");
    let counts = &estimate.counts;
    let sentences = [Some(counted(counts)), hidden_work(counts), branches(counts), explained(counts)];
    document.paragraph(Vec::from_iter(sentences.into_iter().flatten()).join(" "));
    let columns = [Column::words("paid for")].into_iter().chain(["count", "cost", "range"].map(Column::numbers));
    document.table(columns.collect(), estimate.items.iter().map(item_row).collect());
    let calls = estimate.calls.iter().take(CALLS_SHOWN).filter(|call| call.share_pct >= 0.5);
    let rows = calls.map(|call| [call.name.clone(), count(call.count), format!("{:.0}%", call.share_pct)]);
    let counted = if estimate.counts.names_sampled { "count (sampled)" } else { "count" };
    document.table(
        vec![Column::words("system call"), Column::numbers(counted), Column::numbers("share of the calls' cost")],
        rows.map(|row| row.map(Text::from).to_vec()).collect(),
    );
    document.heading("What this rests on");
    document.bullets(foundations(estimate));
    document
}

/// Which parts were counted, timed, looked up or assumed, and how far such figures have been checked.
fn foundations(estimate: &Estimate) -> Vec<String> {
    let left_out = format!("Left out: {}.", estimate.left_out.join("; "));
    if matches!(estimate.prices, PriceSource::Experiment { .. }) {
        return vec![
            "Counted: system calls, page faults and context switches. Their prices are the experiment's.".to_owned(),
            left_out,
        ];
    }
    let returns = match estimate.counts.returns_by_hardware {
        true => "and the kernel's returns, by the CPU's own counter",
        false => "and from them the kernel's returns and indirect calls, by exact counts for each kind of call",
    };
    let mut lines = vec![format!("Counted: system calls, page faults and context switches, {returns}.")];
    if let Some((windows, seen)) = estimate.counts.windows.zip(estimate.counts.seen_pct) {
        lines.push(format!(
            "Sampled: the counts are scaled up from {} at random times, which held {} of its CPU time.",
            super::text::count(windows as usize, "short window"),
            roughly(seen)
        ));
    }
    let sources = [
        (Source::Timed, "Timed on this CPU"),
        (Source::LookedUp, "Looked up in published figures"),
        (Source::Assumed, "Assumed"),
    ];
    for (source, lead) in sources {
        let titles: Vec<&str> =
            estimate.shares.iter().filter(|share| share.price == source).map(|share| share.title.as_str()).collect();
        lines.extend((!titles.is_empty()).then(|| format!("{lead}: the price of {}.", titles.join(", "))));
    }
    if matches!(estimate.prices, PriceSource::Machine { .. }) {
        lines.push("Worked out: its time on that machine. Each counted event takes what is known or assumed of that CPU and kernel, \
             and the rest of the time is scaled by an assumed speed.".to_owned());
    }
    let checked = "Checked: counts against exact ones in guests, and thunks' prices against linked programs, each to about \
                   a quarter or better.";
    lines.extend([checked.to_owned(), left_out]);
    lines
}

fn counted(counts: &CountSummary) -> String {
    let stretch = match counts.per {
        Stretch::Run => format!("A run takes {} and makes", quantity(counts.seconds, "s")),
        Stretch::Watch => format!("In {} it made", quantity(counts.seconds, "s")),
    };
    let method = match counts.method {
        Method::Tracepoints => "counted by tracepoints",
        Method::Ptrace => "counted by ptrace",
        Method::Proc => "only the reads and writes that /proc shows",
    };
    let kernel = counts.kernel_share_pct.map(|share| format!(", {share:.0}% of it in the kernel")).unwrap_or_default();
    format!(
        "{stretch} {}{} system calls ({method}), with {} of CPU time{kernel}, and a working set of at most {}.",
        if counts.floor { "at least " } else { "" },
        count(counts.syscalls),
        quantity(counts.cpu_seconds, "s"),
        quantity(counts.working_set_bytes as f64 / 1024.0, "KiB"),
    )
}

/// The work that is no system call of its own, if there is any to speak of.
fn hidden_work(counts: &CountSummary) -> Option<String> {
    let kinds = counts.by_kind().into_iter().skip(4).filter_map(|(what, number)| Some((what, number?)));
    let notable = kinds.filter(|(_, number)| *number > 10.max(counts.syscalls / 100));
    let notable: Vec<String> = notable.map(|(what, number)| format!("{} {what}", count(number))).collect();
    (!notable.is_empty()).then(|| format!("It also has {}.", notable.join(", ")))
}

/// What return thunks and retpolines are paid on. Their cost is in the row of whatever made the kernel run them.
fn branches(counts: &CountSummary) -> Option<String> {
    let [returns, calls] = [counts.kernel_returns, counts.kernel_indirect_calls].map(count);
    let is_known = counts.kernel_returns > 0 && !counts.floor;
    is_known.then(|| format!("That takes about {returns} returns and {calls} indirect calls in the kernel."))
}

fn explained(counts: &CountSummary) -> Option<String> {
    let share = counts.kernel_time_explained_pct?;
    let rest = if share < 99.5 && !counts.returns_by_hardware { ", and the rest is billed by its time" } else { "" };
    Some(format!("What was counted explains {share:.0}% of the time in the kernel{rest}."))
}

fn item_row(item: &Item) -> Vec<Text> {
    vec![
        item.what.as_str().into(),
        item.count.map(count).unwrap_or_default().into(),
        item.cost_pct.map_or(UNKNOWN.to_owned(), percent).into(),
        item.cost_range_pct.map_or(UNKNOWN.to_owned(), percent_range).into(),
    ]
}

fn count(count: u64) -> String {
    if count < 1000 { count.to_string() } else { plain(count as f64) }
}

/// The ends of a range, for a table that leaves a missing one empty.
pub fn ends(range: Option<[f64; 2]>) -> [Option<f64>; 2] {
    [0, 1].map(|end| range.map(|ends| ends[end]).filter(|end| end.is_finite()))
}

fn csv(estimate: &Estimate) -> Result<String> {
    let row = |kind: &str, name: &str, count: Option<u64>, cost: Option<f64>, range: Option<[f64; 2]>| {
        let [low, high] = ends(range);
        let numbers = [count.map(|count| count as f64), cost, low, high];
        let words = [kind, name, estimate.basis.word()].map(Cell::from);
        words.into_iter().chain(numbers.map(Cell::Number)).collect::<Vec<Cell>>()
    };
    let ending = |mut cells: Vec<Cell>, gap: Cell| {
        cells.push(gap);
        cells
    };
    let no_gap = |cells| ending(cells, incomplete::cell(None));
    let total = row("total", &estimate.subject, None, estimate.cost_pct, estimate.cost_range_pct);
    let items = estimate.items.iter().map(|it| row("part", &it.what, it.count, it.cost_pct, it.cost_range_pct));
    let calls = estimate.calls.iter().map(|call| row("call", &call.name, Some(call.count), None, None));
    let mut rows = vec![ending(total, incomplete::cell_of_all(&estimate.shares))];
    rows.extend(items.chain(calls).map(no_gap));
    for share in &estimate.shares {
        let cells = row("share", &share.mitigation.to_string(), None, Some(share.cost_pct), Some(share.cost_range_pct));
        rows.push(ending(cells, incomplete::cell(share.incomplete.as_deref())));
    }
    rows.extend(callers::csv_rows(estimate).into_iter().map(no_gap));
    csv_text::write(
        &["kind", "name", "basis", "count", "cost_pct", "cost_low_pct", "cost_high_pct", "incomplete"],
        rows,
    )
}
