//! Several bills in one table, as for the same work on several machines.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::answer::{About, Answer, json};
use super::document::{Column, Document, Text, Tone};
use super::number::{UNKNOWN, percent, percent_range, roughly};
use super::origin::Origin;
use super::prometheus::Metrics;
use super::text::subject;
use super::{bill_charts, callers, doubt, estimate, html, incomplete};
use crate::bill::{Bill, Estimate};
use crate::formats::csv_text::{self, Cell};
use crate::model::warning::{self, Warning};

struct Bills {
    /// In the order in which they were given.
    bills: Vec<(String, Bill)>,
    warnings: Vec<Warning>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    cpu: Option<&'a str>,
    #[serde(flatten)]
    estimate: &'a Estimate,
}

/// Names each bill after its file, if there is a file for each. No two names are the same.
pub fn named(paths: &[PathBuf], bills: Vec<Bill>) -> Vec<(String, Bill)> {
    named_or(paths, &[], bills)
}

/// Where files hold several bills each, a bill gets the name that it was `saved` under, or else its CPU's.
pub fn named_or(paths: &[PathBuf], saved: &[Option<String>], bills: Vec<Bill>) -> Vec<(String, Bill)> {
    let stem = |path: &PathBuf| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let of_file = |path: &PathBuf| {
        let is_shared = paths.iter().any(|other| other != path && stem(other) == stem(path));
        if is_shared { path.display().to_string() } else { stem(path) }
    };
    let of_bill = |(place, bill): (usize, &Bill)| {
        let saved = saved.get(place).cloned().flatten();
        saved.or_else(|| bill.host.cpu.model.clone()).unwrap_or_else(|| "unknown CPU".to_owned())
    };
    let names: Vec<String> = if paths.len() == bills.len() {
        paths.iter().map(of_file).collect()
    } else {
        bills.iter().enumerate().map(of_bill).collect()
    };
    let distinct = |(place, name): (usize, &String)| {
        let earlier = names[..place].iter().filter(|other| *other == name).count();
        if earlier == 0 { name.clone() } else { format!("{name}#{}", earlier + 1) }
    };
    names.iter().enumerate().map(distinct).zip(bills).collect()
}

/// One bill is shown in full, and several as a table.
pub fn answer(mut bills: Vec<(String, Bill)>) -> Box<dyn Answer> {
    if bills.len() == 1 {
        return Box::new(bills.remove(0).1);
    }
    let warnings = warning::distinct(bills.iter().flat_map(|(_, bill)| bill.estimate.warnings.clone()));
    Box::new(Bills { bills, warnings })
}

impl Bills {
    fn headline(&self) -> String {
        let (mut priced, mut unknown) = (Vec::new(), Vec::new());
        for (name, Bill { estimate, .. }) in &self.bills {
            match estimate.cost_pct {
                Some(cost) => priced.push(Priced { name, cost, estimate }),
                None => unknown.push(name.as_str()),
            }
        }
        priced.sort_by(|one, other| one.cost.total_cmp(&other.cost));
        let (Some(cheapest), Some(dearest)) = (priced.first(), priced.last()) else {
            return "There is no estimate.".to_owned();
        };
        let is_one_subject = priced.iter().all(|bill| bill.estimate.subject == cheapest.estimate.subject);
        let whom = if is_one_subject { format!("{} ", subject(&cheapest.estimate.subject)) } else { String::new() };
        let mut headline = if priced.len() == 1 {
            format!("Mitigations cost {whom}{} on {} (modelled).", cheapest.size(), cheapest.name)
        } else {
            let [least, most] = [cheapest, dearest].map(|bill| format!("{}, {}", bill.name, bill.size()));
            format!("Mitigations cost {whom}least on {least}, and most on {most} (modelled).")
        };
        let ranges = cheapest.estimate.cost_range_pct.zip(dearest.estimate.cost_range_pct);
        if priced.len() > 1
            && ranges.is_some_and(|([_, top_of_cheapest], [bottom_of_dearest, _])| top_of_cheapest >= bottom_of_dearest)
        {
            headline += " The two ranges overlap, so that order is not certain.";
        }
        if !unknown.is_empty() {
            headline += &format!(" The cost on {} is unknown.", unknown.join(", "));
        }
        headline
    }

    /// A paragraph for each machine that leaves a flaw open, or pays for a mitigation that is incomplete.
    fn gaps(&self) -> Document {
        let mut document = Document::default();
        for (name, bill) in &self.bills {
            let mut sentences = Vec::from_iter(bill.estimate.shares.iter().filter_map(incomplete::of_share));
            let flaws = bill.unprotected();
            if !flaws.is_empty() {
                sentences
                    .insert(0, format!("It is left vulnerable to {}, and so pays nothing there.", flaws.join(", ")));
            }
            if !sentences.is_empty() {
                document.paragraph(Tone::Caution.of(format!("{name}: {}", sentences.join(" "))));
            }
        }
        document
    }
}

fn callers_heading(machine: &str) -> String {
    format!("{} on {machine}", callers::HEADING)
}

/// A bill whose cost is known.
struct Priced<'a> {
    name: &'a str,
    cost: f64,
    estimate: &'a Estimate,
}

impl Priced<'_> {
    fn size(&self) -> String {
        match self.estimate.cost_range_pct {
            Some([low, f64::INFINITY]) => format!("at least {}", roughly(low)),
            _ => format!("about {}", roughly(self.cost)),
        }
    }
}

impl Answer for Bills {
    fn title(&self) -> &str {
        "Estimated cost of the mitigations"
    }

    fn document(&self) -> Document {
        let row = |(name, Bill { estimate, host }): &(String, Bill)| {
            let cells = [
                name.clone(),
                host.cpu.model.clone().unwrap_or_else(|| UNKNOWN.to_owned()),
                estimate.cost_pct.map_or(UNKNOWN.to_owned(), percent),
                estimate.cost_range_pct.map_or(UNKNOWN.to_owned(), percent_range),
                estimate.shares.first().map(incomplete::title).unwrap_or_default(),
            ];
            cells.map(Text::from).to_vec()
        };
        let columns = vec![
            Column::words("machine"),
            Column::words("CPU"),
            Column::numbers("cost"),
            Column::numbers("range"),
            Column::words("mostly to"),
        ];
        let mut document = doubt::document(&self.warnings);
        document.paragraph(Tone::Strong.of(self.headline()));
        for (name, bill) in &self.bills {
            let lacks = estimate::what_it_lacks(&bill.estimate);
            if !lacks.is_empty() {
                document.paragraph(Tone::Strong.of(format!("{name}:{lacks}")));
            }
        }
        document.bars(bill_charts::by_machine(&self.bills));
        document.table(columns, self.bills.iter().map(row).collect());
        document.append(self.gaps());
        document.paragraph(Tone::Quiet.of(
            "Each cost is over that machine's own time without mitigations, so the table does not say which is faster.",
        ));
        let mut records: Vec<String> =
            self.bills.iter().map(|(_, bill)| bill.estimate.beside.track_record.clone()).collect();
        records.retain(|record| !record.is_empty());
        records.sort();
        records.dedup();
        document.bullets(records);
        for (name, bill) in &self.bills {
            document.append(callers::document(&bill.estimate, &callers_heading(name)));
        }
        document
    }

    fn html(&self, about: &About) -> Result<String> {
        let mut flame_graphs = Vec::new();
        for (name, bill) in &self.bills {
            flame_graphs.push(callers::figures(&bill.estimate, &callers_heading(name))?);
        }
        let title = about.title.as_deref().unwrap_or(self.title());
        html::document_with_figures(title, &self.standing_alone(), &flame_graphs, self.warnings())
    }

    fn origins(&self) -> Vec<Origin<'_>> {
        self.bills
            .iter()
            .map(|(name, bill)| Origin { name: Some(name), host: &bill.host, time: bill.estimate.made.as_deref() })
            .collect()
    }

    fn json(&self) -> Result<String> {
        let rows = self.bills.iter().map(|(name, Bill { estimate, host })| Row {
            name,
            cpu: host.cpu.model.as_deref(),
            estimate,
        });
        json(&json!({ "basis": "modelled", "machines": Vec::from_iter(rows), "warnings": self.warnings }))
    }

    fn csv(&self) -> Result<String> {
        let row = |(name, Bill { estimate, host }): &(String, Bill)| {
            let [low, high] = estimate::ends(estimate.cost_range_pct);
            let words = [name, host.cpu.model.as_deref().unwrap_or_default(), &estimate.subject, estimate.basis.word()];
            words
                .map(Cell::from)
                .into_iter()
                .chain([estimate.cost_pct, low, high].map(Cell::Number))
                .chain([incomplete::cell_of_all(&estimate.shares)])
                .collect()
        };
        let header = ["machine", "cpu", "subject", "basis", "cost_pct", "cost_low_pct", "cost_high_pct", "incomplete"];
        csv_text::write(&header, self.bills.iter().map(row))
    }

    fn prometheus(&self) -> Option<String> {
        let costs = self.bills.iter().map(|(name, Bill { estimate, .. })| {
            let labels = vec![("subject", estimate.subject.trim_matches('`')), ("machine", name.as_str())];
            (labels, estimate.cost_pct, estimate.cost_range_pct)
        });
        let mut gauges = Metrics::default();
        gauges.add_ranges(
            ["estimate_cost", "ratio"],
            "Extra time for the same work, modelled.",
            &Vec::from_iter(costs),
        );
        let shares = self.bills.iter().flat_map(|(name, Bill { estimate, .. })| {
            let labels = vec![("subject", estimate.subject.trim_matches('`')), ("machine", name.as_str())];
            estimate.shares.iter().map(move |share| (labels.clone(), share))
        });
        incomplete::add_gauge(&mut gauges, "estimate_incomplete_info", shares);
        Some(gauges.text())
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}
