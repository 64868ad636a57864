//! Was it the update, and was it a mitigation?

use anyhow::Result;
use serde_json::{Value, json};

use super::answer::{self, Answer, ComparisonAnswer};
use super::document::{Column, Document, Text, Tone};
use super::number::{UNKNOWN, percent, percent_range};
use super::origin::Origin;
use super::text::subject;
use super::{comparison, doubt, experiment, incomplete};
use crate::analysis::attribution::{Cost, REMAINDER};
use crate::analysis::comparison::{Options, Remedy};
use crate::analysis::totals;
use crate::analysis::update::{self, UpdateSplit};
use crate::formats::csv_text::{self, Cell};
use crate::model::results::Results;
use crate::model::warning::{GUEST_DIFFERS, Warning};

pub struct UpdateAnswer<'a> {
    /// The two kernels as they boot by default.
    total: ComparisonAnswer<'a>,
    splits: Vec<UpdateSplit>,
}

impl<'a> UpdateAnswer<'a> {
    pub fn new(results: &'a Results, options: &Options) -> Result<Self> {
        let total = ComparisonAnswer { comparison: totals::compare(results, options)?, results };
        Ok(Self { total, splits: update::splits(results, options.threshold_pct) })
    }

    /// The benchmark, and its system if there are several.
    fn name(&self, split: &UpdateSplit, benchmark: &str) -> String {
        match &split.system {
            Some(system) if self.total.results.runs.len() > 1 => format!("{benchmark} on {system}"),
            _ => benchmark.to_owned(),
        }
    }

    fn remedy(&self, split: &UpdateSplit) -> Option<String> {
        let way = match split.remedy? {
            Remedy::Replicate { replicates } => {
                format!("About {replicates} boots a side would settle it: --replicates {replicates}.")
            }
            _ => "No likely number of boots would settle it: raise --threshold, or measure steadier work.".to_owned(),
        };
        Some(format!("The split for {} is open. {way}", self.name(split, &subject(&split.benchmark))))
    }

    fn headline(&self) -> String {
        let size = |split: &&UpdateSplit| (!split.total.may_be_zero(), split.total.cost_pct.abs());
        let lead = self.splits.iter().max_by(|a, b| size(a).partial_cmp(&size(b)).unwrap_or(std::cmp::Ordering::Equal));
        let words = |cost: &Cost| {
            format!(
                "{} ({}{})",
                percent(cost.cost_pct),
                interval(cost),
                if cost.may_be_zero() { ", which may be nothing" } else { "" }
            )
        };
        let finding = lead.map(|split| {
            let basis = split.basis.word();
            format!(
                "The update changes the time of {} by {}, {basis}. Mitigations account for {}, and all else for {}.",
                self.name(split, &subject(&split.benchmark)),
                words(&split.total),
                words(&split.mitigations),
                words(&split.rest)
            )
        });
        let kernels = self.total.comparison.kernels.iter().map(comparison::kernel_change);
        let mut sentences: Vec<String> =
            doubt::sentence(self.warnings()).into_iter().chain(kernels).chain(finding).collect();
        if self.warnings().iter().any(|warning| warning.code == GUEST_DIFFERS) {
            sentences.push(
                "The guests run other mitigations than this host, so the host's own split may differ.".to_owned(),
            );
        }
        sentences.join(" ")
    }
}

/// One line of a split: its name, its cost, and the kernel's words if it is one mitigation that is incomplete.
type Part<'a> = (&'a UpdateSplit, String, Cost, Option<&'a str>);

fn parts(splits: &[UpdateSplit]) -> impl Iterator<Item = Part<'_>> {
    splits.iter().flat_map(|split| {
        let name = |name: &str| format!("· {}", if name == REMAINDER { "the other mitigations" } else { name });
        // A single share would only repeat the mitigations' part.
        let shares = if split.shares.len() > 1 { &split.shares[..] } else { &[] };
        let shares = shares.iter().map(move |share| (name(&share.mitigation), share.cost, share.incomplete.as_deref()));
        let parts = [("the update".into(), split.total, None), ("mitigations".into(), split.mitigations, None)]
            .into_iter()
            .chain(shares);
        parts.chain([("all else".into(), split.rest, None)]).map(move |(name, cost, gap)| (split, name, cost, gap))
    })
}

/// One line for each part. Several systems need a first column that tells them apart.
pub fn csv(splits: &[UpdateSplit], names_systems: bool) -> Result<String> {
    const COLUMNS: [&str; 8] =
        ["system", "benchmark", "part", "cost_pct", "cost_ci_low_pct", "cost_ci_high_pct", "basis", "incomplete"];
    let first_column = if names_systems { 0 } else { 1 };
    let row = |(split, part, cost, gap): Part| {
        let [low, high] = [0, 1].map(|end| Cell::Number(cost.cost_ci_pct.map(|ends| ends[end])));
        let mut cells = vec![
            split.system.as_deref().unwrap_or_default().into(),
            split.benchmark.as_str().into(),
            Cell::Text(part),
            cost.cost_pct.into(),
            low,
            high,
            split.basis.word().into(),
            incomplete::cell(gap),
        ];
        cells.split_off(first_column)
    };
    csv_text::write(&COLUMNS[first_column..], parts(splits).map(row))
}

/// Adds the keys `update` and `shares`.
pub fn add_to_json(answer: &mut Value, splits: &[UpdateSplit]) {
    let mut shares = Vec::new();
    for split in splits {
        for share in &split.shares {
            let mut entry = super::attribution::share_json(&split.benchmark, share, split.basis);
            entry["system"] = json!(split.system);
            shares.push(entry);
        }
    }
    answer["update"] = json!(splits);
    answer["shares"] = shares.into();
}

fn interval(cost: &Cost) -> String {
    cost.cost_ci_pct.map_or(UNKNOWN.to_owned(), percent_range)
}

impl Answer for UpdateAnswer<'_> {
    fn title(&self) -> &str {
        "What a kernel update cost"
    }

    fn document(&self) -> Document {
        let row = |(split, part, cost, gap): Part| {
            let benchmark = if part == "the update" { self.name(split, &split.benchmark) } else { String::new() };
            let part = if gap.is_some() { format!("{part} (incomplete)") } else { part };
            [benchmark, part, percent(cost.cost_pct), interval(&cost), split.basis.word().to_owned()]
                .map(Text::from)
                .to_vec()
        };
        let mut document = Document::default();
        document.paragraph(Tone::Strong.of(self.headline()));
        let columns = vec![
            Column::words("benchmark"),
            Column::words("part"),
            Column::numbers("cost"),
            Column::numbers("95% interval"),
            Column::words("basis"),
        ];
        document.table(columns, parts(&self.splits).map(row).collect());
        let shares = self.splits.iter().flat_map(|split| &split.shares);
        let gaps = shares.filter_map(|share| Some(incomplete::sentence(&share.mitigation, share.incomplete.as_ref()?)));
        document.append(incomplete::paragraph(gaps));
        document.paragraph("Each part is in per cent of the old kernel's time, so the parts add up. A mitigation that both kernels run can cost more where the new kernel runs more code.");
        document.bullets(self.splits.iter().filter_map(|split| self.remedy(split)));
        let is_unsplit = self.splits.iter().all(|split| split.shares.len() == 1)
            && self.total.comparison.kernels.iter().any(|kernels| !kernels.mitigations.is_empty());
        if is_unsplit {
            document
                .paragraph("`spectax attribute`, under each kernel, gives the cost of each mitigation that differs.");
        }
        if let Some(ending) = answer::sole_run(self.total.results).and_then(experiment::ending) {
            document.paragraph(Tone::Quiet.of(ending));
        }
        document
    }

    fn origins(&self) -> Vec<Origin<'_>> {
        self.total.origins()
    }

    fn json(&self) -> Result<String> {
        let mut value = self.total.json_value()?;
        let records = self.total.results.runs.iter().flat_map(|run| &run.experiment);
        value["boots"] = json!(records.map(|record| record.boots).sum::<u32>());
        add_to_json(&mut value, &self.splits);
        answer::json(&value)
    }

    fn csv(&self) -> Result<String> {
        csv(&self.splits, self.total.results.runs.len() > 1)
    }

    fn warnings(&self) -> &[Warning] {
        self.total.warnings()
    }
}
