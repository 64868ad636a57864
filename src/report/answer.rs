//! An answer in every form that can be asked for, and the answers that several commands give.

use std::collections::BTreeMap;
use std::mem::discriminant;

use anyhow::Result;
use serde::Serialize;

use super::document::{Document, Tone};
use super::measured_advice::MeasuredAdvice;
use super::origin::Origin;
use super::update::UpdateAnswer;
use super::{experiment, html};
use crate::analysis::attribution::{self, Attribution};
use crate::analysis::comparison::{self, Comparison, Options};
use crate::analysis::hotspots::{self, Hotspots};
use crate::analysis::overview::{self, Overview};
use crate::analysis::totals;
use crate::bill::crosscheck::{self, Crosscheck};
use crate::formats::samples_csv;
use crate::model::design::Design;
use crate::model::results::{QuotaRecord, Results, Run, Stop};
use crate::model::warning::Warning;
use crate::report;

/// What the user says of a page.
#[derive(Default)]
pub struct About {
    pub title: Option<String>,
    /// Those of the command that makes it, without the program's name.
    pub arguments: Vec<String>,
}

pub trait Answer {
    /// The web page's title.
    fn title(&self) -> &str {
        "spectax"
    }

    fn document(&self) -> Document;

    fn json(&self) -> Result<String>;

    fn csv(&self) -> Result<String>;

    fn prometheus(&self) -> Option<String> {
        None
    }

    fn origins(&self) -> Vec<Origin<'_>> {
        Vec::new()
    }

    /// Answers with no charts of their own are their document.
    fn html(&self, about: &About) -> Result<String> {
        html::document(about.title.as_deref().unwrap_or(self.title()), &self.standing_alone(), self.warnings())
    }

    /// For a reader who was not there.
    fn standing_alone(&self) -> Document {
        let mut document = self.document();
        document.append(report::origin::document(&self.origins()));
        document
    }

    fn warnings(&self) -> &[Warning] {
        &[]
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// The design that all the runs share, as the first has it. Runs of unlike kinds have none.
pub fn design_of(results: &Results) -> Option<&Design> {
    let design = results.runs.first()?.design();
    results.runs.iter().all(|run| discriminant(run.design()) == discriminant(design)).then_some(design)
}

/// The answer that the results were made to give. Where they cannot give it, their conditions are compared.
pub fn as_designed<'a>(results: &'a Results, options: &Options) -> Result<Box<dyn Answer + 'a>> {
    let compared = || -> Result<Box<dyn Answer + 'a>> { Ok(Box::new(ComparisonAnswer::new(results, options)?)) };
    match design_of(results) {
        None | Some(Design::Comparison) => compared(),
        Some(Design::Unchanged) => Ok(Box::new(OverviewAnswer::new(results))),
        Some(Design::Profile) => Ok(Box::new(hotspots::of_results(results))),
        Some(Design::Update(_)) => Ok(Box::new(UpdateAnswer::new(results, options)?)),
        Some(Design::Advice(line)) => match MeasuredAdvice::of(results, line, options)? {
            Some(advice) => Ok(Box::new(advice)),
            None => compared(),
        },
        Some(Design::Ladder(_)) => match <[Attribution; 1]>::try_from(attribution::attribute(results)) {
            Ok([attribution]) => {
                let total = ComparisonAnswer { comparison: totals::compare(results, options)?, results };
                Ok(Box::new(AttributionAnswer { total, attribution }))
            }
            Err(_) => compared(),
        },
    }
}

struct AttributionAnswer<'a> {
    /// Everything on against everything off.
    total: ComparisonAnswer<'a>,
    attribution: Attribution,
}

pub struct ComparisonAnswer<'a> {
    pub comparison: Comparison,
    pub results: &'a Results,
}

pub struct OverviewAnswer<'a> {
    overview: Overview,
    results: &'a Results,
}

/// The JSON of an answer, with how it was measured if there is just one run to say it of.
#[derive(Serialize)]
struct WithMethod<'a, T> {
    #[serde(flatten)]
    answer: &'a T,
    stop: Option<Stop>,
    /// For each benchmark whose sides took turns in slices.
    slice_ms: Option<&'a BTreeMap<String, f64>>,
    /// Where real hardware was booted with different mitigations.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<Crosscheck>,
    cpu_quota: Option<QuotaRecord>,
}

impl<'a> ComparisonAnswer<'a> {
    pub fn new(results: &'a Results, options: &Options) -> Result<Self> {
        Ok(Self { comparison: comparison::compare(results, options)?, results })
    }

    /// For an answer that adds keys of its own.
    pub(super) fn json_value(&self) -> Result<serde_json::Value> {
        Ok(serde_json::to_value(self.with_model())?)
    }

    fn with_model(&self) -> WithMethod<'_, Comparison> {
        let model = crosscheck::of(self.results, &self.comparison, None);
        WithMethod { model, ..with_method(&self.comparison, self.results) }
    }
}

impl<'a> OverviewAnswer<'a> {
    pub fn new(results: &'a Results) -> Self {
        Self { overview: overview::describe(results), results }
    }
}

impl Answer for ComparisonAnswer<'_> {
    fn origins(&self) -> Vec<Origin<'_>> {
        report::origin::of_results(self.results)
    }

    fn document(&self) -> Document {
        let mut document = report::comparison::document(&self.comparison);
        document.append(report::crosscheck::section(self.results, &self.comparison));
        with_footer(document, self.results)
    }

    fn json(&self) -> Result<String> {
        json(&self.with_model())
    }

    fn csv(&self) -> Result<String> {
        report::comparison::csv(&self.comparison)
    }

    fn html(&self, about: &About) -> Result<String> {
        html::comparison(&self.comparison, self.results, about)
    }

    fn warnings(&self) -> &[Warning] {
        &self.comparison.warnings
    }
}

impl Answer for OverviewAnswer<'_> {
    fn origins(&self) -> Vec<Origin<'_>> {
        report::origin::of_results(self.results)
    }

    fn document(&self) -> Document {
        let mut document = report::doubt::document(&self.overview.warnings);
        document.append(report::overview::document(&self.overview));
        with_footer(document, self.results)
    }

    fn json(&self) -> Result<String> {
        json(&with_method(&self.overview, self.results))
    }

    fn csv(&self) -> Result<String> {
        samples_csv::write(self.results)
    }

    fn html(&self, about: &About) -> Result<String> {
        html::overview(&self.overview, self.results, about)
    }

    fn warnings(&self) -> &[Warning] {
        &self.overview.warnings
    }
}

impl Answer for AttributionAnswer<'_> {
    fn origins(&self) -> Vec<Origin<'_>> {
        self.total.origins()
    }

    fn document(&self) -> Document {
        let mut document = Document::default();
        let headline = report::comparison::headline(&self.total.comparison)
            .into_iter()
            .chain(report::attribution::blame(&self.attribution));
        document.paragraph(Tone::Strong.of(headline.collect::<Vec<_>>().join(" ")));
        document.append(report::comparison::tables(&self.total.comparison));
        if let Some(ending) = self.total.results.runs.first().and_then(experiment::ending) {
            document.paragraph(Tone::Quiet.of(ending));
        }
        document.append(report::attribution::document(&self.attribution));
        document.append(report::crosscheck::section(self.total.results, &self.total.comparison));
        document
    }

    fn json(&self) -> Result<String> {
        let mut answer = self.total.json_value()?;
        report::attribution::add_to_json(&mut answer, &self.attribution);
        json(&answer)
    }

    fn csv(&self) -> Result<String> {
        report::attribution::csv(&self.attribution)
    }

    fn html(&self, about: &About) -> Result<String> {
        self.total.html(about)
    }

    fn warnings(&self) -> &[Warning] {
        self.total.warnings()
    }
}

impl Answer for Hotspots {
    fn title(&self) -> &str {
        "Where the extra time goes"
    }

    fn document(&self) -> Document {
        report::profile::document(self)
    }

    fn json(&self) -> Result<String> {
        json(self)
    }

    fn csv(&self) -> Result<String> {
        report::profile::csv(self)
    }

    fn html(&self, about: &About) -> Result<String> {
        let figures = report::profile::flame::figures(self)?;
        html::document_with_figures(
            about.title.as_deref().unwrap_or(self.title()),
            &self.document(),
            &[html::Figures { under: None, figures }],
            &self.warnings,
        )
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

pub(super) fn sole_run(results: &Results) -> Option<&Run> {
    if let [run] = &results.runs[..] { Some(run) } else { None }
}

fn with_footer(mut document: Document, results: &Results) -> Document {
    if let Some(run) = sole_run(results) {
        document.bullets(experiment::protections(run));
        if let Some(ending) = experiment::ending(run) {
            document.paragraph(Tone::Quiet.of(ending));
        }
    }
    document
}

fn with_method<'a, T>(answer: &'a T, results: &'a Results) -> WithMethod<'a, T> {
    let record = sole_run(results).and_then(|run| run.experiment.as_ref());
    WithMethod {
        answer,
        stop: record.map(|record| record.stop),
        slice_ms: record.map(|record| &record.slice_ms),
        cpu_quota: record.and_then(|record| record.cpu_quota),
        model: None,
    }
}
