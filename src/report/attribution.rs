//! Which mitigation is to blame, and what a decision about each one needs.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::document::{Column, Document, Text, Tone};
use super::incomplete;
use super::number::{UNKNOWN, percent, percent_range};
use crate::analysis::attribution::{Attribution, Cost, REMAINDER, Share, Split, Step};
use crate::formats::csv_text::{self, Cell};
use crate::model::results::Basis;

pub fn document(attribution: &Attribution) -> Document {
    let mut document = Document::default();
    if attribution.splits.is_empty() {
        return document;
    }
    document.heading(match &attribution.system {
        Some(system) => format!("Cost by mitigation on {system}"),
        None => "Cost by mitigation".to_owned(),
    });
    let columns = vec![
        Column::words("benchmark"),
        Column::words("mitigation"),
        Column::numbers("cost"),
        Column::numbers("95% interval"),
        Column::numbers("share"),
        Column::words("basis"),
    ];
    document.table(columns, attribution.splits.iter().flat_map(split_rows).collect());
    let order: Vec<&str> = attribution.steps.iter().map(|step| step.mitigation.as_str()).collect();
    document.paragraph(format!(
        "The order of switching off is {}. Costs interact, so each is the cost with the earlier ones off, in \
         per cent of the time with everything off. To see what one saves alone, give its parameter to `spectax ab`.",
        order.join(", ")
    ));
    document.append(gaps(&attribution.steps));
    document.heading("What each one buys");
    document.bullets(attribution.steps.iter().map(|step| decision(step, &attribution.splits)));
    let options = cheaper_options(&attribution.steps);
    if !options.is_empty() {
        document.heading("What may cost less");
        document.bullets(options);
    }
    document
}

/// Names the steps that are paid for and still leave a gap.
pub fn gaps(steps: &[Step]) -> Document {
    let of_step = |step: &Step| Some(incomplete::sentence(&step.mitigation, step.incomplete.as_ref()?));
    incomplete::paragraph(steps.iter().filter_map(of_step))
}

/// Who is to blame, where the total is surely largest.
pub fn blame(attribution: &Attribution) -> Option<String> {
    let split = attribution
        .splits
        .iter()
        .filter(|split| !split.total.may_be_zero())
        .max_by(|a, b| a.total.cost_pct.total_cmp(&b.total.cost_pct))?;
    let known = split.shares.iter().filter(|share| share.mitigation != REMAINDER && !share.cost.may_be_zero());
    let share = known.max_by(|a, b| a.cost.cost_pct.total_cmp(&b.cost.cost_pct))?;
    Some(super::text::part_of_that(share.share_pct? / 100.0, &share.mitigation))
}

/// The steps of a ladder that has not been measured yet.
pub fn plan(steps: &[Step]) -> Document {
    let row = |(number, step): (usize, &Step)| {
        [number.to_string(), step.mitigation.clone(), step.parameters.join(" ")].map(Text::from).into()
    };
    let mut document = Document::default();
    document.heading("The active mitigations, in the order in which they would be switched off");
    document.table(
        vec![Column::numbers("step"), Column::words("mitigation"), Column::words("adds")],
        (1..).zip(steps).map(row).collect(),
    );
    document
}

pub fn plan_csv(steps: &[Step]) -> Result<String> {
    let row = |(number, step): (u32, &Step)| {
        vec![f64::from(number).into(), step.mitigation.as_str().into(), Cell::Text(step.parameters.join(" "))]
    };
    csv_text::write(&["step", "mitigation", "parameters"], (1..).zip(steps).map(row))
}

/// Adds `boots`, `shares` and `steps` to a comparison's JSON.
pub fn add_to_json(answer: &mut Value, attribution: &Attribution) {
    let share = |(split, share): (&Split, &Share)| share_json(&split.benchmark, share, split.basis);
    answer["boots"] = json!(attribution.boots);
    answer["shares"] = shares(attribution).map(share).collect();
    answer["steps"] = json!(attribution.steps);
}

pub fn share_json(benchmark: &str, share: &Share, basis: Basis) -> Value {
    let Share { mitigation, share_pct, cost: Cost { cost_pct, cost_ci_pct }, incomplete } = share;
    json!({ "benchmark": benchmark, "mitigation": mitigation, "share_pct": share_pct, "cost_pct": cost_pct, "cost_ci_pct": cost_ci_pct, "basis": basis, "incomplete": incomplete })
}

pub fn csv(attribution: &Attribution) -> Result<String> {
    let row = |(split, share): (&Split, &Share)| {
        let step = attribution.steps.iter().find(|step| step.mitigation == share.mitigation);
        let interval = share.cost.cost_ci_pct;
        vec![
            split.benchmark.as_str().into(),
            share.mitigation.as_str().into(),
            share.share_pct.into(),
            share.cost.cost_pct.into(),
            interval.map(|[low, _]| low).into(),
            interval.map(|[_, high]| high).into(),
            split.basis.word().into(),
            Cell::Text(step.map(|step| step.parameters.join(" ")).unwrap_or_default()),
            incomplete::cell(share.incomplete.as_deref()),
        ]
    };
    let header = [
        "benchmark",
        "mitigation",
        "share_pct",
        "cost_pct",
        "cost_ci_low_pct",
        "cost_ci_high_pct",
        "basis",
        "parameters",
        "incomplete",
    ];
    csv_text::write(&header, shares(attribution).map(row))
}

fn shares(attribution: &Attribution) -> impl Iterator<Item = (&Split, &Share)> {
    attribution.splits.iter().flat_map(|split| split.shares.iter().map(move |share| (split, share)))
}

fn split_rows(split: &Split) -> Vec<Vec<Text>> {
    let row = |benchmark: &str, name: &str, cost: &Cost, share: Option<f64>, tone: Tone| {
        let interval = cost.cost_ci_pct.map_or(UNKNOWN.to_owned(), percent_range);
        // Adding zero turns a rounded -0 into 0.
        let share = share.map_or(UNKNOWN.to_owned(), |share| format!("{}%", share.round() + 0.0));
        [benchmark, name, &percent(cost.cost_pct), &interval, &share, split.basis.word()]
            .map(|text| tone.of(text))
            .into()
    };
    let whole = (!split.total.may_be_zero()).then_some(100.0);
    let parts = split.shares.iter().map(|share| {
        let tone = if share.cost.may_be_zero() { Tone::Quiet } else { Tone::Plain };
        row("", &share.mitigation, &share.cost, share.share_pct, tone)
    });
    std::iter::once(row(&split.benchmark, "all", &split.total, whole, Tone::Strong)).chain(parts).collect()
}

fn decision(step: &Step, splits: &[Split]) -> String {
    let mut sentences = vec![format!("{} {}.", step.mitigation, largest_cost(step, splits))];
    if !step.protects_against.is_empty() {
        sentences.push(format!("It protects against {}.", step.protects_against.join(", and ")));
    }
    sentences.push(format!("`{}` switches it off.", step.parameters.join(" ")));
    sentences.join(" ")
}

/// The step's cost where it is surely largest.
fn largest_cost(step: &Step, splits: &[Split]) -> String {
    let costs = splits
        .iter()
        .filter_map(|split| Some((split, split.shares.iter().find(|share| share.mitigation == step.mitigation)?.cost)));
    let rank = |cost: &Cost| (!cost.may_be_zero(), cost.cost_pct);
    let largest =
        costs.max_by(|(_, one), (_, other)| rank(one).partial_cmp(&rank(other)).unwrap_or(std::cmp::Ordering::Equal));
    let Some((split, cost)) = largest else { return format!("was not measured alone, and is part of the {REMAINDER}") };
    let interval = cost.cost_ci_pct.map_or("no interval".to_owned(), percent_range);
    let doubt = if cost.may_be_zero() { ", which cannot be told from zero" } else { "" };
    format!("costs {} {} ({interval}, {}){doubt}", split.benchmark, percent(cost.cost_pct), split.basis.word())
}

/// Each option once, after the steps that it applies to.
fn cheaper_options(steps: &[Step]) -> Vec<String> {
    let mut options: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for step in steps {
        step.cheaper_options.iter().for_each(|option| options.entry(option).or_default().push(&step.mitigation));
    }
    options.iter().map(|(option, names)| format!("{}: {option}", names.join(", "))).collect()
}
