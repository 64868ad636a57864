//! A fleet's answer in each format.

use anyhow::Result;
use serde_json::json;

use crate::analysis::attribution::{self, Attribution};
use crate::analysis::comparison::{self, Comparison};
use crate::analysis::overview::{self, Overview};
use crate::cli::output::{self, Answer};
use crate::fleet::groups::{self, Group};
use crate::fleet::{Kind, Member};
use crate::formats::samples_csv;
use crate::model::results::{Results, Run};
use crate::model::warning::Warning;
use crate::report::document::Document;
use crate::report::{self, fleet, html};

const TITLE: &str = "CPU mitigations across a fleet";

/// From hosts that print their answer, or when none gave any.
pub struct Printed<'a> {
    kind: Kind,
    members: &'a [Member],
    warnings: Warnings,
}

/// From hosts that save results.
pub struct Measured<'a> {
    members: &'a [Member],
    results: &'a Results,
    analysis: Analysis,
    groups: Vec<Group>,
    attributions: Vec<Attribution>,
    warnings: Warnings,
}

enum Analysis {
    Compared(Comparison),
    Described(Overview),
}

struct Warnings {
    all: Vec<Warning>,
    shown: Vec<Warning>,
}

impl Warnings {
    fn new(members: &[Member], others: &[Warning]) -> Self {
        let all: Vec<Warning> = members.iter().filter_map(Member::warning).chain(others.iter().cloned()).collect();
        let shown = if members.len() > fleet::MOST_HOSTS_IN_FULL { fleet::few_warnings(&all) } else { all.clone() };
        Self { all, shown }
    }
}

impl<'a> Printed<'a> {
    pub fn new(kind: Kind, members: &'a [Member]) -> Self {
        Self { kind, members, warnings: Warnings::new(members, &[]) }
    }
}

impl Answer for Printed<'_> {
    fn title(&self) -> &str {
        TITLE
    }

    fn document(&self) -> Document {
        let mut document = fleet::attendance(self.members);
        document.append(fleet::printed::document(self.kind, self.members));
        document
    }

    fn json(&self) -> Result<String> {
        output::json(&json!({ "hosts": self.members, "warnings": self.warnings.all }))
    }

    fn csv(&self) -> Result<String> {
        fleet::printed::csv(self.kind, self.members)
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings.shown
    }
}

impl<'a> Measured<'a> {
    pub fn new(members: &'a [Member], results: &'a Results, options: &comparison::Options) -> Result<Self> {
        // With one condition a host, the comparison would set the hosts against each other.
        let has_two_sides = |run: &Run| run.series.iter().any(|series| series.condition != run.series[0].condition);
        let attributions = attribution::attribute(results);
        let mut analysis = if !attributions.is_empty() {
            let mut total = comparison::compare(&attribution::top_stage(results), options)?;
            total.warnings.extend(attributions.iter().flat_map(|attribution| attribution.warnings.clone()));
            Analysis::Compared(total)
        } else if results.runs.iter().any(has_two_sides) {
            Analysis::Compared(comparison::compare(results, options)?)
        } else {
            Analysis::Described(overview::describe(results))
        };
        let (groups, own_warnings) = match &mut analysis {
            Analysis::Compared(comparison) => {
                (groups::by_hardware(results, groups::costs(comparison)), &mut comparison.warnings)
            }
            Analysis::Described(overview) => {
                (groups::by_hardware(results, groups::levels(overview)), &mut overview.warnings)
            }
        };
        let warnings = Warnings::new(members, own_warnings);
        own_warnings.clone_from(&warnings.all);
        Ok(Self { members, results, analysis, groups, attributions, warnings })
    }

    fn is_small(&self) -> bool {
        self.results.runs.len() <= fleet::MOST_HOSTS_IN_FULL
    }

    fn share_groups(&self) -> Vec<Group> {
        let mut shares = groups::by_hardware(self.results, groups::shares(&self.attributions));
        shares.retain(|group| !group.rows.is_empty());
        shares
    }
}

impl Answer for Measured<'_> {
    fn document(&self) -> Document {
        let mut document = fleet::attendance(self.members);
        match &self.analysis {
            Analysis::Compared(comparison) => {
                document.append(fleet::overall(comparison));
                document.append(fleet::groups(&self.groups, "cost of"));
                document.append(fleet::groups(&self.share_groups(), "part due to"));
                if self.is_small() {
                    document.append(report::comparison::tables(comparison));
                }
            }
            Analysis::Described(overview) => {
                document.append(fleet::groups(&self.groups, "condition"));
                if self.is_small() {
                    document.append(report::overview::document(overview));
                }
            }
        }
        document
    }

    fn json(&self) -> Result<String> {
        let mut answer = match &self.analysis {
            Analysis::Compared(comparison) => serde_json::to_value(comparison)?,
            Analysis::Described(overview) => serde_json::to_value(overview)?,
        };
        answer["hosts"] = serde_json::to_value(self.members)?;
        answer["groups"] = serde_json::to_value(&self.groups)?;
        if !self.attributions.is_empty() {
            answer["shares"] = fleet::shares_json(&self.attributions);
        }
        output::json(&answer)
    }

    fn csv(&self) -> Result<String> {
        match &self.analysis {
            Analysis::Compared(comparison) => report::comparison::csv(comparison),
            Analysis::Described(_) => samples_csv::write(self.results),
        }
    }

    fn html(&self) -> Result<String> {
        let arguments = crate::cli::arguments();
        match &self.analysis {
            Analysis::Compared(comparison) if self.is_small() => html::comparison(comparison, self.results, &arguments),
            Analysis::Described(overview) if self.is_small() => html::overview(overview, self.results, &arguments),
            _ => {
                let mut document = self.document();
                document.heading("The command that made this page");
                document.command(format!("spectax {}", crate::model::benchmark::shell_line(&arguments)));
                html::document(TITLE, &document, self.warnings())
            }
        }
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings.shown
    }
}
