//! The two answers that several commands give: a comparison, and an overview of series.

use anyhow::Result;
use serde::Serialize;

use super::output::{self, Answer};
use super::values;
use crate::analysis::comparison::{self, Comparison, Options};
use crate::analysis::overview::{self, Overview};
use crate::formats::samples_csv;
use crate::model::results::{Results, Run, Stop};
use crate::model::warning::Warning;
use crate::report::document::{Document, Tone};
use crate::report::{self, experiment, html};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct ThresholdFlag {
    /// The smallest cost that matters
    #[arg(long = "threshold", value_name = "PCT", default_value = "2%", value_parser = values::percent, help_heading = "Output")]
    pub pct: f64,
}

impl ThresholdFlag {
    pub fn options(self) -> Options {
        Options { threshold_pct: self.pct, ..Options::default() }
    }
}

pub struct Compared<'a> {
    pub comparison: Comparison,
    pub results: &'a Results,
}

pub struct Described<'a> {
    overview: Overview,
    results: &'a Results,
}

/// The JSON of an answer, with why measuring stopped if there is just one run to say it of.
#[derive(Serialize)]
struct WithStop<'a, T> {
    #[serde(flatten)]
    answer: &'a T,
    stop: Option<Stop>,
}

impl<'a> Compared<'a> {
    pub fn new(results: &'a Results, options: &Options) -> Result<Self> {
        Ok(Self { comparison: comparison::compare(results, options)?, results })
    }
}

impl<'a> Described<'a> {
    pub fn new(results: &'a Results) -> Self {
        Self { overview: overview::describe(results), results }
    }
}

impl Answer for Compared<'_> {
    fn document(&self) -> Document {
        with_footer(report::comparison::document(&self.comparison), self.results)
    }

    fn json(&self) -> Result<String> {
        with_stop(&self.comparison, self.results)
    }

    fn csv(&self) -> Result<String> {
        report::comparison::csv(&self.comparison)
    }

    fn html(&self) -> Result<String> {
        html::comparison(&self.comparison, self.results, &super::arguments())
    }

    fn warnings(&self) -> &[Warning] {
        &self.comparison.warnings
    }
}

impl Answer for Described<'_> {
    fn document(&self) -> Document {
        with_footer(report::overview::document(&self.overview), self.results)
    }

    fn json(&self) -> Result<String> {
        with_stop(&self.overview, self.results)
    }

    fn csv(&self) -> Result<String> {
        samples_csv::write(self.results)
    }

    fn html(&self) -> Result<String> {
        html::overview(&self.overview, self.results, &super::arguments())
    }

    fn warnings(&self) -> &[Warning] {
        &self.overview.warnings
    }
}

/// Failures that were stored in files are told again, so that a missing row is never a surprise.
pub fn recall_failures(results: &Results) {
    results.runs.iter().flat_map(|run| &run.failures).for_each(|failure| output::warn(&experiment::failure(failure)));
}

fn sole_run(results: &Results) -> Option<&Run> {
    results.runs.first().filter(|_| results.runs.len() == 1)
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

fn with_stop(answer: &impl Serialize, results: &Results) -> Result<String> {
    output::json(&WithStop {
        answer,
        stop: sole_run(results).and_then(|run| run.experiment.as_ref()).map(|record| record.stop),
    })
}
