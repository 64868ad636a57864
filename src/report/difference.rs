//! How saved bills differ: in points, and in what was counted.

use anyhow::Result;

use super::answer::{Answer, json};
use super::bars::{BarRow, Bars};
use super::document::{Column, Document, Text, Tone};
use super::number::{UNKNOWN, percent, percent_range, plain, roughly};
use super::text::{capitalised, subject};
use super::{doubt, incomplete};
use crate::bill::difference::{Difference, Differences, Side};
use crate::formats::csv_text::{self, Cell};
use crate::model::warning::Warning;

fn headline(difference: &Difference) -> String {
    let (before, after) = (&difference.baseline, &difference.candidate);
    let (Some(old), Some(new)) = (before.cost_pct, after.cost_pct) else {
        return format!("The bills of {} and {} cannot be compared, because one is unknown.", before.name, after.name);
    };
    let change = match new - old {
        -0.05..0.05 => "the same as".to_owned(),
        points @ ..0.0 => format!("{:.1} points lower than", -points),
        points => format!("{points:.1} points higher than"),
    };
    let caution = if before.floor || after.floor {
        " Not all of the work was counted, so the true difference may be any size."
    } else if before.unknown_lines != after.unknown_lines {
        " One machine runs a mitigation that spectax does not know, so the true difference may be any size."
    } else if difference.shares.iter().any(|share| share.change_points.is_none()) {
        " One machine's list of flaws lacks lines that the other pays for. Unless its kernel is older than those flaws, the \
         true difference may be any size."
    } else if difference.ranges_overlap == Some(true) && (new - old).abs() >= 0.05 {
        " The two ranges overlap, so that order is not certain."
    } else {
        ""
    };
    format!(
        "The bill of {} is {change} that of {}: {} against {} (modelled).{caution}{}{}",
        after.name,
        before.name,
        roughly(new),
        roughly(old),
        exposure(before, after),
        exposure(after, before)
    )
}

/// A sentence, after a space, if `side` saves by leaving flaws open that `other` does not.
fn exposure(side: &Side, other: &Side) -> String {
    let mut flaws = side.unprotected.clone();
    flaws.retain(|flaw| !other.unprotected.contains(flaw) && !other.missing_lines.contains(flaw));
    if flaws.is_empty() {
        return String::new();
    }
    format!(" Unlike {}, {} is left vulnerable to {}.", other.name, side.name, flaws.join(", "))
}

/// Says what each bill is of, so that nobody takes a change of work or of CPU for a change of kernel.
fn what_was_billed(Difference { baseline, candidate, .. }: &Difference) -> String {
    let sentence = |side: &Side| {
        let cpu = side.cpu.as_deref().unwrap_or("an unknown CPU");
        let kernel = side.kernel.as_ref().map(|release| format!(" with kernel {release}")).unwrap_or_default();
        format!("The bill of {} is for {} on {cpu}{kernel}.{}", side.name, subject(&side.subject), left_out(side))
    };
    format!("{} {}", sentence(baseline), sentence(candidate))
}

/// What the bill does not hold, in sentences that each come after a space.
fn left_out(side: &Side) -> String {
    let mut text = String::new();
    if !side.missing_lines.is_empty() {
        let lines = side.missing_lines.join(", ");
        text += &format!(" That machine's list of flaws lacks {lines}, so any cost of that is unknown.");
    }
    if !side.unknown_lines.is_empty() {
        text += &format!(" The cost of what it runs against {} is unknown.", side.unknown_lines.join(", "));
    }
    if !side.user_code.is_empty() {
        let titles = Vec::from_iter(side.user_code.iter().map(|cost| cost.title.as_str())).join(" and ");
        text += &format!(" The bill leaves out how much {titles} may slow the work's own code.");
    }
    text
}

fn points(change: f64) -> String {
    if change.abs() < 0.05 { "0.0".to_owned() } else { format!("{change:+.1}") }
}

fn chart(difference: &Difference) -> Bars {
    let row = |side: &Side| BarRow {
        label: side.name.clone(),
        value: side.cost_pct,
        range: side.cost_range_pct,
        ..BarRow::default()
    };
    Bars::of_costs(
        "The two bills",
        "Extra time for the same work",
        [&difference.baseline, &difference.candidate].map(row).into(),
    )
}

/// Names the mitigations that are paid for and incomplete. The side is named too, unless both have the same gap.
fn gaps(difference: &Difference) -> Document {
    let mut sentences = Vec::new();
    for share in &difference.shares {
        let sides =
            [(&difference.baseline, &share.baseline_incomplete), (&difference.candidate, &share.candidate_incomplete)];
        let is_on_both = share.baseline_incomplete == share.candidate_incomplete;
        for (side, gap) in sides {
            let Some(gap) = gap else { continue };
            let title = if is_on_both { share.title.clone() } else { format!("{} in {}", share.title, side.name) };
            sentences.push(incomplete::sentence(&title, gap));
        }
    }
    incomplete::paragraph(sentences)
}

fn tables(difference: &Difference) -> Document {
    let sides = [&difference.baseline, &difference.candidate];
    let columns = |first: &str, last: &str| {
        let numbers = [sides[0].name.as_str(), &sides[1].name, last].map(Column::numbers);
        Vec::from_iter([Column::words(first)].into_iter().chain(numbers))
    };
    let of_sides = |name: &str, cell: fn(&Side) -> Option<String>, change: Option<f64>| {
        let [before, after] = sides.map(|side| cell(side).unwrap_or_else(|| UNKNOWN.to_owned()));
        [name.to_owned(), before, after, change.map(points).unwrap_or_default()]
    };
    let totals = [
        of_sides("The whole bill", |side| side.cost_pct.map(percent), difference.change_points),
        of_sides("Its range", |side| side.cost_range_pct.map(percent_range), None),
    ];
    let shares = difference.shares.iter().map(|share| {
        let [before, after] =
            [share.baseline_pct, share.candidate_pct].map(|cost| cost.map_or(UNKNOWN.to_owned(), percent));
        [capitalised(&share.title), before, after, share.change_points.map(points).unwrap_or_default()]
    });
    let counts = difference.counts.iter().map(|count| {
        let [before, after] = [count.baseline, count.candidate].map(|count| match count.round() {
            few @ ..1000.0 => few.to_string(),
            many => plain(many),
        });
        [count.what.to_owned(), before, after, count.change_pct.map_or(UNKNOWN.to_owned(), percent)]
    });
    let cells = |row: [String; 4]| row.map(Text::from).to_vec();
    let is_per_run = difference.counts.iter().all(|count| count.per == "run");
    let mut document = Document::default();
    document.table(columns("cost", "points"), totals.into_iter().chain(shares).map(cells).collect());
    document.append(gaps(difference));
    let counted = if is_per_run { "in one run" } else { "in a second of CPU time" };
    document.table(columns(counted, "change"), counts.map(cells).collect());
    document
}

impl Answer for Differences {
    fn title(&self) -> &str {
        "How the bills differ"
    }

    fn document(&self) -> Document {
        let mut document = doubt::document(&self.warnings);
        for difference in &self.bills {
            document.paragraph(Tone::Strong.of(headline(difference)));
            document.paragraph(what_was_billed(difference));
            document.bars(chart(difference));
            document.append(tables(difference));
        }
        document
            .paragraph(Tone::Quiet.of(
                "A bill is a share of the work's own time, so a higher one need not mean that the work is slower.",
            ));
        document
    }

    fn json(&self) -> Result<String> {
        json(self)
    }

    fn csv(&self) -> Result<String> {
        let mut rows = Vec::new();
        for Difference { baseline, candidate, change_points, shares, counts, .. } in &self.bills {
            let mut add = |kind: &str, name: &str, numbers: [Option<f64>; 4], gaps: [Option<&str>; 2]| {
                let words = [baseline.name.as_str(), &candidate.name, kind, name].map(Cell::from);
                rows.push(Vec::from_iter(
                    words.into_iter().chain(numbers.map(Cell::Number)).chain(gaps.map(incomplete::cell)),
                ));
            };
            add("total", &candidate.subject, [baseline.cost_pct, candidate.cost_pct, *change_points, None], [None; 2]);
            for share in shares {
                let numbers = [share.baseline_pct, share.candidate_pct, share.change_points, None];
                let gaps = [share.baseline_incomplete.as_deref(), share.candidate_incomplete.as_deref()];
                add("share", &share.mitigation.to_string(), numbers, gaps);
            }
            for count in counts {
                let numbers = [Some(count.baseline), Some(count.candidate), None, count.change_pct];
                add(&format!("count per {}", count.per), count.what, numbers, [None; 2]);
            }
        }
        let header = [
            "baseline",
            "candidate",
            "kind",
            "name",
            "before",
            "after",
            "change_points",
            "change_pct",
            "before_incomplete",
            "after_incomplete",
        ];
        csv_text::write(&header, rows)
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}
