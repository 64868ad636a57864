//! The web page: one file, with no scripts and nothing to fetch.
//!
//! Each section has a file, and returns nothing where the data does not support it. The markup is in `templates/`.

mod attribution;
mod axis;
mod bars;
mod chart;
mod costs;
mod forms;
mod history;
mod hosts;
mod page;
mod plot;
mod prose;
mod provenance;
mod runs;
mod series;
mod systems;

use anyhow::Result;
use indexmap::IndexSet;

use self::page::{Page, Part, Section};
use super::answer::About;
use super::document::{Block, Document, Tone};
use super::text::count;
use crate::analysis::comparison::Comparison;
use crate::analysis::overview::Overview;
use crate::model::results::Results;
use crate::model::warning::Warning;

/// A picture drawn elsewhere. Its ids and styles are kept from the page and from other figures.
#[derive(Clone, Debug)]
pub struct Figure {
    pub caption: String,
    /// Put in the page as it is, so whoever draws it must escape the text in it.
    pub svg: String,
}

/// Figures that stand together on a page.
#[derive(Default)]
pub struct Figures {
    /// The heading of the section that they open. Without one, they follow the document.
    pub under: Option<String>,
    pub figures: Vec<Figure>,
}

impl Figure {
    /// Without the XML prologue, which has no place in HTML.
    fn element(&self) -> &str {
        &self.svg[self.svg.find("<svg").unwrap_or_default()..]
    }
}

/// Whether a file that starts like this is a page that spectax wrote.
pub fn is_own_page(head: &str) -> bool {
    head.starts_with("<!DOCTYPE html>") && head.contains(" · spectax</title>")
}

pub fn document(title: &str, document: &Document, warnings: &[Warning]) -> Result<String> {
    document_with_figures(title, document, &[], warnings)
}

pub fn document_with_figures(
    title: &str,
    document: &Document,
    groups: &[Figures],
    warnings: &[Warning],
) -> Result<String> {
    let (answer, blocks) = match &document.blocks[..] {
        // A doubt that stands before the answer must be quoted with it.
        [Block::Paragraph(doubt), Block::Paragraph(opening), rest @ ..] if doubt.tone == Tone::Caution => {
            (vec![doubt.text.clone(), opening.text.clone()], rest)
        }
        [Block::Paragraph(opening), rest @ ..] => (vec![opening.text.clone()], rest),
        blocks => (Vec::new(), blocks),
    };
    let mut sections = sections_of(blocks);
    for Figures { under, figures } in groups {
        let figures = figures.iter().cloned().map(Part::Figure);
        match sections.iter_mut().find(|section| Some(&section.title) == under.as_ref()) {
            Some(section) => drop(section.parts.splice(0..0, figures)),
            None => sections.extend(Section::of("figures", "", figures.collect())),
        }
    }
    sections.extend(provenance::warnings(warnings, &[]));
    let notices = provenance::notices([], warnings, &[]);
    Page { title: title.to_owned(), answer, notices, sections, ..Page::default() }.finish()
}

/// A case that fits one printed sheet.
pub struct Sheet<'a> {
    pub title: &'a str,
    pub byline: Vec<String>,
    pub answer: String,
    pub case: Document,
    /// Folded away, and so printed only if the reader opens them.
    pub details: Document,
}

pub fn sheet(sheet: Sheet, warnings: &[Warning]) -> Result<String> {
    let Sheet { title, byline, answer, case, details } = sheet;
    let mut sections = sections_of(&case.blocks);
    sections.extend(provenance::warnings(warnings, &[]));
    sections.extend(Section::of("details", "", vec![Part::Fold("The details".to_owned(), Part::all_of(details))]));
    let bases =
        case.blocks.iter().filter_map(|block| if let Block::Bars(bars) = block { Some(bars.basis) } else { None });
    let notices = provenance::notices(bases, warnings, &[]);
    Page { title: title.to_owned(), byline, answer: vec![answer], notices, sections, is_one_sheet: true }.finish()
}

pub fn comparison(comparison: &Comparison, results: &Results, about: &About) -> Result<String> {
    let measured = series::of_comparison(comparison);
    let attributions = attribution::attributions(results);
    // For a fleet, the spread over its systems is the answer, and any one row is a detail.
    let systems = systems::section(comparison);
    let (fleet, systems) = if systems::is_fleet(comparison) { (systems, None) } else { (None, systems) };
    let sections = [
        fleet,
        history::section(comparison, results),
        costs::section(comparison, results),
        attribution::section(&attributions),
        model_section(comparison, results),
        runs::section(&measured),
        forms::section(&measured),
        systems,
        hosts::section(results),
        provenance::warnings(&comparison.warnings, &comparison.failures),
        provenance::reproduction(results, &about.arguments),
    ];
    let bases = comparison.rows.iter().map(|row| row.basis);
    let page = Page {
        title: about.title.clone().unwrap_or_else(|| comparison_title(comparison)),
        byline: provenance::byline(results),
        answer: super::comparison::headline(comparison).into_iter().chain(attribution::blame(&attributions)).collect(),
        notices: provenance::notices(bases, &comparison.warnings, &comparison.failures),
        sections: sections.into_iter().flatten().collect(),
        is_one_sheet: false,
    };
    page.finish()
}

pub fn overview(overview: &Overview, results: &Results, about: &About) -> Result<String> {
    let measured = series::of_overview(overview);
    let sections = [
        series::section(overview),
        runs::section(&measured),
        forms::section(&measured),
        hosts::section(results),
        provenance::warnings(&overview.warnings, &overview.failures),
        provenance::reproduction(results, &about.arguments),
    ];
    let bases = overview.series.iter().map(|series| series.basis);
    let conditions = overview.series.iter().map(|series| series.condition.as_str());
    let page = Page {
        title: about.title.clone().unwrap_or_else(|| format!("Measurements of {}", names(conditions, "condition"))),
        byline: provenance::byline(results),
        answer: super::doubt::sentence(&overview.warnings).into_iter().chain([series::answer(overview)]).collect(),
        notices: provenance::notices(bases, &overview.warnings, &overview.failures),
        sections: sections.into_iter().flatten().collect(),
        is_one_sheet: false,
    };
    page.finish()
}

/// The modelled cost beside the measured one, where real hardware was rebooted.
fn model_section(comparison: &Comparison, results: &Results) -> Option<Section> {
    let section = sections_of(&super::crosscheck::section(results, comparison).blocks).pop()?;
    Some(Section { id: Some("model"), ..section })
}

fn sections_of(blocks: &[Block]) -> Vec<Section> {
    let section = |blocks: &[Block]| {
        let (title, body) = match blocks {
            [Block::Heading(title), body @ ..] => (title.clone(), body),
            body => (String::new(), body),
        };
        Section { id: None, title, parts: body.iter().cloned().map(Part::Prose).collect() }
    };
    blocks.chunk_by(|_, next| !matches!(next, Block::Heading(_))).map(section).collect()
}

fn comparison_title(comparison: &Comparison) -> String {
    let baselines: IndexSet<&str> = comparison.summary.iter().map(|summary| summary.baseline.as_str()).collect();
    let candidates = || comparison.summary.iter().map(|summary| summary.candidate.as_str());
    match baselines.len() {
        0 => "Nothing to compare".to_owned(),
        1 => format!("Cost of {} against `{}`", names(candidates(), "condition"), baselines[0]),
        _ => format!("Costs across {}", names(baselines.into_iter().chain(candidates()), "condition")),
    }
}

/// The distinct names if they are few, or else how many there are.
fn names<'a>(names: impl IntoIterator<Item = &'a str>, noun: &str) -> String {
    match Vec::from_iter(IndexSet::<&str>::from_iter(names))[..] {
        [only] => format!("`{only}`"),
        [first, second] => format!("`{first}` and `{second}`"),
        ref all => count(all.len(), noun),
    }
}

/// The pieces that are present, on one line.
fn dotted<T: AsRef<str>>(pieces: impl IntoIterator<Item = Option<T>>) -> String {
    let pieces: Vec<T> = pieces.into_iter().flatten().collect();
    pieces.iter().map(T::as_ref).collect::<Vec<_>>().join(" · ")
}

/// Whether the items are not all equal, so that each is worth naming.
fn varies<T: PartialEq>(items: impl IntoIterator<Item = T>) -> bool {
    let mut items = items.into_iter();
    items.next().is_some_and(|first| items.any(|item| item != first))
}
