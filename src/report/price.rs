//! The price list.

use anyhow::Result;

use super::document::{Column, Document, Text, Tone};
use super::incomplete;
use super::number::{UNKNOWN, quantity};
use crate::analysis::price::{Price, PriceList};
use crate::formats::csv_text::{self, Cell};

pub fn document(list: &PriceList) -> Document {
    let mut document = table(list, "What each mitigation's instructions cost on this CPU", |_| true);
    if let Some(ns) = list.system_call_ns {
        document.paragraph(format!("For scale, the cheapest system call takes {} in all.", quantity(ns, "ns")));
    }
    document.paragraph(
        Tone::Quiet
            .of("Each figure is the extra time over the unmitigated instructions, timed in user space. `estimate` uses those for real code."),
    );
    if !list.not_priced.is_empty() {
        document.heading("Not timed, since only the kernel can run them; `estimate` looks them up");
        let rows = list
            .not_priced
            .iter()
            .filter(|it| it.command.is_some())
            .map(|it| vec![it.mechanism.into(), in_use(it.active), it.paid.into()]);
        document.table(["mechanism", "in use", "paid on"].map(Column::words).to_vec(), rows.collect());
        document.paragraph("These measure them, on a machine that you may reboot:");
        for (command, mechanism) in list.not_priced.iter().filter_map(|it| Some((it.command.as_ref()?, it.mechanism))) {
            document.command(format!("{command}  # {mechanism}"));
        }
    }
    document
}

/// Only what this kernel uses.
pub fn brief(list: &PriceList) -> Document {
    let mut document = table(list, "What this kernel's mitigations cost each time", |price| price.active == Some(true));
    let unpriced: Vec<&str> = list.unpriced_in_use().collect();
    if !unpriced.is_empty() {
        document.paragraph(format!("Also in use, and not timed: {}. See `spectax price`.", unpriced.join(", ")));
    }
    document
}

fn table(list: &PriceList, heading: &str, is_shown: fn(&Price) -> bool) -> Document {
    let row = |price: &Price| {
        vec![
            price.mechanism.name().into(),
            price.ns.map_or(UNKNOWN.to_owned(), |ns| format!("{} ns", tenths(ns))).into(),
            price.ci_ns.map_or(UNKNOWN.to_owned(), |ends| ends.map(tenths).join(" to ")).into(),
            price.in_place_ns.map_or(UNKNOWN.to_owned(), |ns| format!("{} ns", tenths(ns))).into(),
            in_use(price.active),
            price.paid.into(),
        ]
    };
    let rows: Vec<_> = list.prices.iter().filter(|price| price.ns.is_some() && is_shown(price)).map(row).collect();
    let mut document = Document::default();
    document.heading(format!("{heading} ({})", list.basis.word()));
    if list.prices.iter().all(|price| price.ns.is_none()) {
        document.paragraph("The sequences that spectax can time are those of x86-64, which this CPU is not.");
    } else if rows.is_empty() {
        document.paragraph("This kernel reports none of the sequences that `spectax price` times.");
    }
    let columns = vec![
        Column::words("mechanism"),
        Column::numbers("in a loop"),
        Column::numbers("95% interval"),
        Column::numbers("in real code"),
        Column::words("in use"),
        Column::words("paid on"),
    ];
    document.table(columns, rows);
    let gap = |price: &Price| Some(incomplete::sentence(price.mechanism.name(), price.incomplete.as_ref()?));
    document.append(incomplete::paragraph(list.prices.iter().filter_map(gap)));
    document
}

fn tenths(ns: f64) -> String {
    // Adding zero turns a rounded -0.0 into 0.0.
    format!("{:.1}", (ns * 10.0).round() / 10.0 + 0.0)
}

fn in_use(active: Option<bool>) -> Text {
    match active {
        Some(true) => Tone::Strong.of("yes"),
        Some(false) => Tone::Quiet.of("no"),
        None => Tone::Quiet.of("unknown"),
    }
}

pub fn csv(list: &PriceList) -> Result<String> {
    let row = |mechanism: &str,
               [ns, in_place]: [Option<f64>; 2],
               ci: Option<[f64; 2]>,
               active: Option<bool>,
               paid: &str,
               gap: Option<&str>| {
        let [low, high] = [0, 1].map(|end| Cell::Number(ci.map(|ci| ci[end])));
        let active = Cell::Text(active.map(|active| active.to_string()).unwrap_or_default());
        vec![
            mechanism.into(),
            Cell::Number(ns),
            low,
            high,
            active,
            paid.into(),
            list.basis.word().into(),
            in_place.into(),
            incomplete::cell(gap),
        ]
    };
    let priced = list.prices.iter().map(|it| {
        row(it.mechanism.name(), [it.ns, it.in_place_ns], it.ci_ns, it.active, it.paid, it.incomplete.as_deref())
    });
    let unpriced = list.not_priced.iter().map(|it| row(it.mechanism, [None; 2], None, it.active, it.paid, None));
    csv_text::write(
        &["mechanism", "ns", "ci_low_ns", "ci_high_ns", "active", "paid", "basis", "in_place_ns", "incomplete"],
        priced.chain(unpriced),
    )
}
