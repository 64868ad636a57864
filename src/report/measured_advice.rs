//! Advice from the results of `advise --on`. Its JSON and CSV keep the form of a comparison, as `compare` promises.

use anyhow::Result;

use super::advise::AdviceAnswer;
use super::answer::{About, Answer, ComparisonAnswer, json, sole_run};
use super::document::Document;
use super::origin::Origin;
use crate::advice::{Request, advise};
use crate::analysis::comparison::Options;
use crate::model::design::{LineSource, MeasuredLine};
use crate::model::results::Results;
use crate::model::threat::Assumptions;
use crate::model::warning::Warning;

pub struct MeasuredAdvice<'a> {
    total: ComparisonAnswer<'a>,
    pub advice: AdviceAnswer,
}

impl<'a> MeasuredAdvice<'a> {
    /// Absent if the default condition never came up.
    pub fn of(results: &'a Results, line: &MeasuredLine, options: &Options) -> Result<Option<Self>> {
        let Some(run) = sole_run(results) else { return Ok(None) };
        let Some(host) = run.conditions.get(1).and_then(|default| default.verified.as_ref()) else { return Ok(None) };
        let assumed = Assumptions::parse(&line.assumed)?;
        // The stored words are judged as they are, since a later spectax may advise others, whose gain this run cannot give.
        let mut advice =
            advise(&Request { host, assumed: &assumed, line: Some(&line.words), payer: None, threshold_pct: None })?;
        if line.source == LineSource::Advised && advice.is_to_be_applied() {
            advice.verdict = None;
        }
        let total = ComparisonAnswer::new(results, options)?;
        let advice = advice.measured_by(&total.comparison, run.conditions[0].verified.as_ref(), options.threshold_pct);
        let advice = AdviceAnswer { advice, host: host.clone(), loader: None, measure: None, services: None };
        Ok(Some(Self { total, advice }))
    }
}

impl Answer for MeasuredAdvice<'_> {
    fn title(&self) -> &str {
        self.advice.title()
    }

    fn document(&self) -> Document {
        let mut document = self.advice.document();
        document.append(super::crosscheck::section(self.total.results, &self.total.comparison));
        document
    }

    fn origins(&self) -> Vec<Origin<'_>> {
        self.total.origins()
    }

    fn json(&self) -> Result<String> {
        let mut value = self.total.json_value()?;
        value["advice"] = serde_json::to_value(&self.advice.advice)?;
        json(&value)
    }

    fn csv(&self) -> Result<String> {
        self.total.csv()
    }

    fn html(&self, about: &About) -> Result<String> {
        let model = super::crosscheck::section(self.total.results, &self.total.comparison);
        self.advice.sheet(about, &self.origins(), model)
    }

    fn warnings(&self) -> &[Warning] {
        self.total.warnings()
    }
}
