//! The total cost split by mitigation, as stacked bars, beside what each mitigation buys.

use super::axis::Axis;
use super::chart::{Bar, Chart, Lane, Line};
use super::page::{Key, Part, Section, Shape};
use super::varies;
use crate::analysis::attribution::{Attribution, REMAINDER, Share, Split, attribute};
use crate::model::results::Results;
use crate::report::document::Block;
use crate::report::number::{percent, percent_range};

const OPEN_SYSTEMS: usize = 2;
const MOST_SYSTEMS: usize = 12;

pub fn section(results: &Results) -> Option<Section> {
    let mut attributions = attribute(results);
    attributions.retain(|attribution| !attribution.splits.is_empty());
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
    let lines: Vec<Line> = attribution.splits.iter().map(|split| line(split, name_basis)).collect();
    let ends = lines.iter().flat_map(|line| &line.lanes).flat_map(|lane| &lane.bars).map(|bar| bar.to);
    let axis = Axis::from_zero(ends).in_signed_per_cent();
    let caption = "Numbers give the order in which the mitigations were switched off. Costs interact, so each is the \
                   cost with the earlier ones off. A pale part cannot be told from zero, and a part left of zero \
                   saved time.";
    let mut parts = vec![
        Part::Legend(legend(attribution)),
        Part::Chart(Chart::new(axis, "Cost, in per cent of the time with everything off", lines)),
        Part::caption(attribution.splits.iter().map(|split| split.basis), caption),
    ];
    let mut blocks = crate::report::attribution::document(attribution).blocks.into_iter().skip(1).peekable();
    let figures = std::iter::from_fn(|| blocks.next_if(|block| !matches!(block, Block::Heading(_))));
    parts.push(Part::Fold("Every share, with its interval".to_owned(), figures.map(Part::Prose).collect()));
    parts.extend(blocks.map(Part::Prose));
    parts
}

fn legend(attribution: &Attribution) -> Vec<Key> {
    let names = attribution.steps.iter().map(|step| step.mitigation.as_str()).chain([REMAINDER]);
    let key = |(place, name)| {
        let label = if name == REMAINDER { REMAINDER.to_owned() } else { format!("{}. {name}", place + 1) };
        Key { shape: Shape::Bar, class: class(place, name), label }
    };
    names.enumerate().map(key).collect()
}

/// The first colour is grey, which suits the remainder.
fn class(place: usize, mitigation: &str) -> String {
    super::page::colour(if mitigation == REMAINDER { 0 } else { 1 + place % (super::page::COLOURS - 1) })
}

fn line(split: &Split, name_basis: bool) -> Line {
    let (mut below_zero, mut above_zero) = (0.0, 0.0);
    let bar = |(place, share): (usize, &Share)| {
        let Share { mitigation, cost, .. } = share;
        let end = if cost.cost_pct < 0.0 { &mut below_zero } else { &mut above_zero };
        let from = std::mem::replace(end, *end + cost.cost_pct);
        Bar {
            from,
            to: *end,
            class: format!("part {}{}", class(place, mitigation), if cost.may_be_zero() { " pale" } else { "" }),
            label: if mitigation == REMAINDER { String::new() } else { (place + 1).to_string() },
            tooltip: format!("{mitigation}: {}", percent(cost.cost_pct)),
        }
    };
    let sure = split.shares.iter().filter(|share| !share.cost.may_be_zero());
    let largest =
        sure.filter_map(|share| Some((share.share_pct?, &share.mitigation))).max_by(|a, b| a.0.total_cmp(&b.0));
    let largest = largest.map(|(share, mitigation)| format!("{share:.0}% from {mitigation}"));
    Line {
        label: split.benchmark.clone(),
        detail: super::dotted([largest.as_deref(), name_basis.then_some(split.basis.word())]),
        lanes: vec![Lane { bars: split.shares.iter().enumerate().map(bar).collect(), interval: None }],
        figure: percent(split.total.cost_pct),
        figure_detail: split.total.cost_ci_pct.map_or("no interval".to_owned(), percent_range),
        ..Line::default()
    }
}
