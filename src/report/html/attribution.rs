//! The total cost split by mitigation, as stacked bars, beside what each mitigation buys.

use super::axis::Axis;
use super::chart::{Bar, Chart, ChartRow, Lane};
use super::page::{COLOURS, LegendEntry, MOST_PANELS, Part, Section, Shape, colour};
use super::{dotted, varies};
use crate::analysis::attribution::{Attribution, REMAINDER, Share, Split, Step, attribute};
use crate::model::mitigation_set::MitigationSet;
use crate::model::results::Results;
use crate::report::document::{Block, Column, Document, Text};
use crate::report::number::{percent, percent_range};

const OPEN_SHARES: usize = 16;
const OPEN_SYSTEMS: usize = 2;
const MOST_SYSTEMS: usize = 12;

pub fn attributions(results: &Results) -> Vec<Attribution> {
    attribute(results).into_iter().filter(|attribution| !attribution.splits.is_empty()).collect()
}

/// Which mitigation is most to blame, where the cost is largest.
pub fn blame(attributions: &[Attribution]) -> Option<String> {
    let [attribution] = attributions else { return None };
    let blamed = attribution.splits.iter().filter_map(|split| Some((split, largest_share(split)?)));
    let (split, (mitigation, share)) =
        blamed.max_by(|(one, _), (other, _)| one.total.cost_pct.total_cmp(&other.total.cost_pct))?;
    Some(format!("The largest part of the cost in {}, {share:.0}%, comes from {mitigation}.", split.benchmark))
}

pub fn section(attributions: &[Attribution]) -> Option<Section> {
    let mut parts = Vec::new();
    for (place, attribution) in attributions.iter().take(MOST_SYSTEMS).enumerate() {
        let system = attribution.system.clone().unwrap_or_else(|| format!("Run {}", place + 1));
        if place >= OPEN_SYSTEMS {
            parts.push(Part::Fold(system, of_system(attribution)));
            continue;
        }
        parts.extend((attributions.len() > 1).then_some(Part::Prose(Block::Heading(system))));
        parts.extend(of_system(attribution));
    }
    parts.extend(Part::left_out(attributions.len(), MOST_SYSTEMS, "system"));
    Section::of("attribution", "Cost by mitigation", parts)
}

fn of_system(attribution: &Attribution) -> Vec<Part> {
    let name_basis = varies(attribution.splits.iter().map(|split| split.basis));
    let shares = || attribution.splits.iter().flat_map(|split| &split.shares);
    let mut caption = "Each bar has its own scale. Numbers give the order in which the mitigations were switched off. \
                       Costs interact, so each is the cost with the earlier ones off."
        .to_owned();
    if shares().any(|share| share.cost.may_be_zero()) {
        caption += " A pale part cannot be told from zero.";
    }
    if shares().any(|share| share.cost.cost_pct < 0.0) {
        caption += " A part left of zero is a negative cost: noise, or a slower fallback.";
    }
    let mut parts = vec![Part::Legend(legend(attribution))];
    parts.extend(attribution.splits.iter().take(MOST_PANELS).map(|split| chart(line(split, name_basis))));
    parts.extend(Part::left_out(attribution.splits.len(), MOST_PANELS, "benchmark"));
    parts.push(Part::caption(attribution.splits.iter().map(|split| split.basis), caption));
    let blocks = crate::report::attribution::document(attribution).blocks.into_iter();
    let figures = Vec::from_iter(blocks.filter(|block| matches!(block, Block::Table(_))).take(1).map(Part::Prose));
    if shares().count() > OPEN_SHARES {
        parts.push(Part::Fold("Every share, with its interval".to_owned(), figures));
    } else {
        parts.extend(figures);
    }
    parts.extend(Part::all_of(crate::report::attribution::gaps(&attribution.steps)));
    parts.extend(Part::all_of(decisions(&attribution.steps)));
    parts
}

/// On a shared scale, a probe's cost would leave an application's too small to divide.
fn chart(line: ChartRow) -> Part {
    let ends = line.lanes.iter().flat_map(|lane| &lane.bars).map(|bar| bar.to);
    let axis = Axis::from_zero(ends).in_signed_per_cent();
    Part::Chart(Chart::new(axis, "Cost, in per cent of the time with everything off", vec![line]))
}

fn decisions(steps: &[Step]) -> Document {
    let has_options = steps.iter().any(|step| !step.cheaper_options.is_empty());
    let row = |(place, step): (usize, &Step)| {
        let cells = [numbered(place, &step.mitigation), step.protects_against.join("; "), step.parameters.join(" ")];
        let options = has_options.then(|| step.cheaper_options.join(" "));
        cells.into_iter().chain(options).map(Text::from).collect()
    };
    let mut columns = Vec::from(["mitigation", "protects against", "switched off by"].map(Column::words));
    if has_options {
        columns.push(Column::sentences("cheaper"));
    }
    let mut document = Document::default();
    document.heading("What each one buys");
    document.table(columns, steps.iter().enumerate().map(row).collect());
    document
}

fn numbered(place: usize, mitigation: &str) -> String {
    if mitigation == REMAINDER { REMAINDER.to_owned() } else { format!("{}.\u{a0}{}", place + 1, spaced(mitigation)) }
}

/// A group's name, with places to wrap.
fn spaced(mitigation: &str) -> String {
    Vec::from_iter(MitigationSet::from(mitigation).names()).join(" + ")
}

/// The mitigation with the largest share, unless that is in doubt or the remainder's is larger.
fn largest_share(split: &Split) -> Option<(String, f64)> {
    let largest = split.shares.iter().max_by(|one, other| one.cost.cost_pct.total_cmp(&other.cost.cost_pct))?;
    let is_sure = largest.cost.cost_ci_pct.is_some_and(|[low, _]| low > 0.0) && largest.mitigation != REMAINDER;
    let share = largest.share_pct.filter(|share| is_sure && *share > 0.0)?;
    Some((spaced(&largest.mitigation), share))
}

fn legend(attribution: &Attribution) -> Vec<LegendEntry> {
    let names = attribution.steps.iter().map(|step| step.mitigation.as_str()).chain([REMAINDER]);
    let key =
        |(place, name)| LegendEntry { shape: Shape::Bar, class: class(place, name), label: numbered(place, name) };
    names.enumerate().map(key).collect()
}

/// The first colour is grey, which suits the remainder.
fn class(place: usize, mitigation: &str) -> String {
    colour(if mitigation == REMAINDER { 0 } else { 1 + place % (COLOURS - 1) })
}

fn line(split: &Split, name_basis: bool) -> ChartRow {
    let (mut below_zero, mut above_zero) = (0.0, 0.0);
    let bar = |(place, share): (usize, &Share)| {
        let Share { mitigation, cost, .. } = share;
        let end = if cost.cost_pct < 0.0 { &mut below_zero } else { &mut above_zero };
        let from = std::mem::replace(end, *end + cost.cost_pct);
        let labels = [numbered(place, mitigation), (place + 1).to_string()];
        Bar {
            from,
            to: *end,
            class: format!("part {}{}", class(place, mitigation), if cost.may_be_zero() { " pale" } else { "" }),
            labels: labels.into_iter().take(if mitigation == REMAINDER { 1 } else { 2 }).collect(),
            tooltip: format!("{mitigation}: {}", percent(cost.cost_pct)),
        }
    };
    let largest = largest_share(split).map(|(mitigation, share)| format!("{share:.0}% from {mitigation}"));
    ChartRow {
        label: split.benchmark.clone(),
        detail: dotted([largest.as_deref(), name_basis.then_some(split.basis.word())]),
        lanes: vec![Lane { bars: split.shares.iter().enumerate().map(bar).collect(), interval: None }],
        figure: percent(split.total.cost_pct),
        figure_detail: split.total.cost_ci_pct.map_or("no interval".to_owned(), percent_range),
        ..ChartRow::default()
    }
}
