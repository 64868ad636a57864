//! The advice as a page to forward: the whole case on one printed sheet, with the details folded away below it.

use anyhow::Result;

use super::AdviceAnswer;
use crate::bill::Effect;
use crate::model::results::Basis;
use crate::report::answer::{About, Answer};
use crate::report::bars::{BarRow, Bars};
use crate::report::document::Document;
use crate::report::html::{self, Sheet};
use crate::report::number::{roughly, roughly_between};
use crate::report::origin::Origin;
use crate::report::text::subject;
use crate::report::top::worth_showing;
use crate::report::{bill_charts, origin};

/// The sheet has room for no more.
const MOST_SERVICES: usize = 5;

impl AdviceAnswer {
    /// `further` is added to the details.
    pub fn sheet(&self, about: &About, origins: &[Origin], further: Document) -> Result<String> {
        let (mut case, mut details) = (Document::default(), Document::default());
        self.who_pays(&mut case);
        self.line_and_gain(&mut case);
        self.assumptions(&mut case);
        self.changes(&mut case);
        self.how_to_apply(&mut case);
        // Without a change to argue for, what stays and what else could be done is the case itself.
        let rest = if self.advice.changes.is_empty() { &mut case } else { &mut details };
        self.afterwards(rest);
        self.how_to_measure(&mut details);
        self.kernels_own_words(&mut details);
        details.append(further);
        details.append(origin::document(origins));
        if let Some(record) = &self.advice.track_record {
            details.heading("How far to trust the figures");
            details.paragraph(record.clone());
        }
        let sheet = Sheet {
            title: about.title.as_deref().unwrap_or(self.title()),
            byline: origins.last().map(origin::byline).unwrap_or_default(),
            answer: super::headline::headline(&self.advice, &self.host),
            case,
            details,
        };
        html::sheet(sheet, self.warnings())
    }

    fn who_pays(&self, document: &mut Document) {
        if self.advice.subject.is_empty() {
            return;
        }
        document.heading("Who pays");
        let work = subject(&self.advice.subject);
        let Some(today) = &self.advice.today else {
            document.paragraph(format!("The work is {work}, which was run with the line and without it."));
            return;
        };
        let stand_in = if self.advice.is_for_own_work {
            ""
        } else {
            " That is a typical kind of work, and your own may pay more or less."
        };
        document.paragraph(match today.cost_pct.zip(today.cost_range_pct) {
            Some((_, [low, _])) if today.counts.floor => {
                format!("Today, mitigations cost {work} at least {}.{stand_in}", roughly(low))
            }
            Some((cost, range)) => {
                format!(
                    "Today, mitigations cost {work} about {} ({}).{stand_in}",
                    roughly(cost),
                    roughly_between(range)
                )
            }
            None => format!("What mitigations cost {work} today is unknown."),
        });
        let chart = match &self.services {
            Some(top) => bill_charts::by_service(top, &worth_showing(&top.services, MOST_SERVICES)),
            None => bill_charts::by_mitigation(today),
        };
        document.bars(Bars { title: String::new(), ..chart });
    }

    fn line_and_gain(&self, document: &mut Document) {
        let advice = &self.advice;
        if advice.boot_line.is_empty() {
            return;
        }
        document.heading("The line, and its gain");
        document.command(&advice.boot_line);
        let row = BarRow {
            label: "With this line".to_owned(),
            value: advice.gain_pct,
            range: advice.gain_range_pct,
            is_gain: true,
            ..BarRow::default()
        };
        let is_of_a_run = advice.today.as_ref().is_some_and(|bill| bill.counts.effect() == Effect::CpuTimeOfARun);
        let axis_title = match advice.basis {
            Basis::Modelled if is_of_a_run => "CPU time freed, as a share of a run that also waits",
            Basis::Modelled => "More work done in the same time, while that work is bound by its CPU",
            _ => "More work done in the same time",
        };
        document.bars(Bars { basis: advice.basis, ..Bars::of_costs("", axis_title, vec![row]) });
    }
}
