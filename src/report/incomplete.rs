//! Says, beside its cost, that a mitigation is paid for and still leaves a gap.

use indexmap::IndexSet;

use super::document::{Document, Tone};
use super::prometheus::{Labels, Metrics};
use crate::bill::Share;
use crate::formats::csv_text::Cell;

/// A share's name for a table or a legend.
pub fn title(share: &Share) -> String {
    if share.incomplete.is_some() { format!("{} (incomplete)", share.title) } else { share.title.clone() }
}

/// `gap` is in the kernel's words, such as "no microcode".
pub fn sentence(title: &str, gap: &str) -> String {
    format!("The protection from {title} is paid for but incomplete: the kernel says \"{gap}\".")
}

pub fn of_share(share: &Share) -> Option<String> {
    Some(sentence(&share.title, share.incomplete.as_ref()?))
}

/// A sentence for each incomplete mitigation among the shares, to follow a table of costs.
pub fn document<'a>(shares: impl IntoIterator<Item = &'a Share>) -> Document {
    paragraph(shares.into_iter().filter_map(of_share))
}

/// The sentences with no repeats. It is empty if there are none.
pub fn paragraph(sentences: impl IntoIterator<Item = String>) -> Document {
    let sentences = Vec::from_iter(IndexSet::<String>::from_iter(sentences));
    let mut document = Document::default();
    if !sentences.is_empty() {
        document.paragraph(Tone::Caution.of(sentences.join(" ")));
    }
    document
}

/// The CSV cell of one mitigation: the kernel's words, or nothing.
pub fn cell(gap: Option<&str>) -> Cell {
    gap.unwrap_or_default().into()
}

/// The CSV cell of a sum of shares, such as `mds (SMT vulnerable), srbds (no microcode)`.
pub fn cell_of_all(shares: &[Share]) -> Cell {
    list(shares.iter().filter_map(|share| Some((share.mitigation.to_string(), share.incomplete.as_deref()?))))
}

/// The same from names and gaps.
pub fn list<'a>(gaps: impl Iterator<Item = (String, &'a str)>) -> Cell {
    Cell::Text(Vec::from_iter(gaps.map(|(name, gap)| format!("{name} ({gap})"))).join(", "))
}

/// A gauge with a line for each incomplete share. Its label `mitigation` is that of the costs, so that the two can be
/// joined.
pub fn add_gauge<'a>(metrics: &mut Metrics, name: &str, shares: impl IntoIterator<Item = (Labels<'a>, &'a Share)>) {
    let gap = |(labels, share): (Labels<'a>, &'a Share)| {
        Some((labels, share.mitigation.to_string(), share.incomplete.clone()?))
    };
    add_gaps(metrics, name, shares.into_iter().filter_map(gap));
}

/// The same from labels, mitigations and gaps. Prometheus refuses repeats, so they are left out.
pub fn add_gaps<'a>(metrics: &mut Metrics, name: &str, gaps: impl Iterator<Item = (Labels<'a>, String, String)>) {
    let gaps = IndexSet::<_>::from_iter(gaps);
    let lines = gaps.iter().map(|(labels, mitigation, gap)| {
        ([&labels[..], &[("mitigation", mitigation.as_str()), ("gap", gap.as_str())]].concat(), Some(1.0))
    });
    metrics.add(name, "A mitigation that is paid for, though the kernel reports a gap in its protection.", lines);
}
