//! A fleet's answer in each format.

use anyhow::Result;
use serde_json::json;

use crate::analysis::attribution::{self, Attribution};
use crate::analysis::comparison::{self, Comparison};
use crate::analysis::overview::{self, Overview};
use crate::analysis::totals;
use crate::analysis::update::{self, UpdateSplit};
use crate::fleet::groups::{self, HardwareGroup};
use crate::fleet::{AnswerKind, HostResult};
use crate::formats::samples_csv;
use crate::model::results::{Results, Run};
use crate::model::warning::Warning;
use crate::report::answer::{self, About, Answer};
use crate::report::document::Document;
use crate::report::{self, fleet, html};

const TITLE: &str = "CPU mitigations across a fleet";

/// From hosts that print their answer, or when none gave any.
pub struct PrintedAnswers<'a> {
    kind: AnswerKind,
    members: &'a [HostResult],
    warnings: Warnings,
}

/// From hosts that save results.
pub struct FleetAnswer<'a> {
    members: &'a [HostResult],
    results: &'a Results,
    analysis: Analysis,
    groups: Vec<HardwareGroup>,
    attributions: Vec<Attribution>,
    updates: Vec<UpdateSplit>,
    warnings: Warnings,
}

enum Analysis {
    Comparison(Comparison),
    Overview(Overview),
}

struct Warnings {
    all: Vec<Warning>,
    shown: Vec<Warning>,
}

impl Warnings {
    fn new(members: &[HostResult], others: &[Warning]) -> Self {
        let all: Vec<Warning> = members.iter().filter_map(HostResult::warning).chain(others.iter().cloned()).collect();
        let shown = if members.len() > fleet::MOST_HOSTS_IN_FULL { fleet::few_warnings(&all) } else { all.clone() };
        Self { all, shown }
    }
}

impl<'a> PrintedAnswers<'a> {
    pub fn new(kind: AnswerKind, members: &'a [HostResult]) -> Self {
        Self { kind, members, warnings: Warnings::new(members, &[]) }
    }
}

impl Answer for PrintedAnswers<'_> {
    fn title(&self) -> &str {
        TITLE
    }

    fn document(&self) -> Document {
        let mut document = fleet::host_states(self.members);
        document.append(fleet::printed::document(self.kind, self.members));
        document
    }

    fn json(&self) -> Result<String> {
        let mut value = json!({ "hosts": self.members, "warnings": self.warnings.all });
        if self.kind == AnswerKind::Top {
            value["cost_cpus"] = fleet::printed::cost_cpus(self.members).into();
            if let Some(money) = fleet::printed::money(self.members) {
                value["money"] = serde_json::to_value(money)?;
            }
        }
        answer::json(&value)
    }

    fn csv(&self) -> Result<String> {
        fleet::printed::csv(self.kind, self.members)
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings.shown
    }
}

impl<'a> FleetAnswer<'a> {
    pub fn new(members: &'a [HostResult], results: &'a Results, options: &comparison::Options) -> Result<Self> {
        // With one condition a host, the comparison would set the hosts against each other.
        let has_two_sides = |run: &Run| run.series.iter().any(|series| series.condition != run.series[0].condition);
        let (attributions, updates) = (attribution::attribute(results), update::splits(results, options.threshold_pct));
        let mut analysis = if results.runs.iter().any(has_two_sides) {
            Analysis::Comparison(totals::compare(results, options)?)
        } else {
            Analysis::Overview(overview::describe(results))
        };
        let (groups, own_warnings) = match &mut analysis {
            Analysis::Comparison(comparison) => {
                (groups::by_hardware(results, groups::costs(comparison)), &mut comparison.warnings)
            }
            Analysis::Overview(overview) => {
                (groups::by_hardware(results, groups::levels(overview)), &mut overview.warnings)
            }
        };
        let warnings = Warnings::new(members, own_warnings);
        own_warnings.clone_from(&warnings.all);
        Ok(Self { members, results, analysis, groups, attributions, updates, warnings })
    }

    fn is_small(&self) -> bool {
        self.results.runs.len() <= fleet::MOST_HOSTS_IN_FULL
    }

    fn gaps(&self) -> Document {
        let of_ladders =
            self.attributions.iter().flat_map(|whole| whole.splits.iter().map(|split| (&whole.system, &split.shares)));
        let of_updates = self.updates.iter().map(|split| (&split.system, &split.shares));
        let mut gaps = Vec::new();
        for (system, shares) in of_ladders.chain(of_updates) {
            let system = system.as_deref().unwrap_or_default();
            gaps.extend(
                shares.iter().filter_map(|it| Some((system, it.mitigation.as_str(), it.incomplete.as_deref()?))),
            );
        }
        fleet::gaps(gaps)
    }

    fn share_groups(&self) -> Vec<HardwareGroup> {
        let parts = groups::shares(&self.attributions).chain(groups::update_parts(&self.updates));
        let mut shares = groups::by_hardware(self.results, parts);
        shares.retain(|group| !group.rows.is_empty());
        shares
    }
}

impl Answer for FleetAnswer<'_> {
    fn document(&self) -> Document {
        let mut document = fleet::host_states(self.members);
        match &self.analysis {
            Analysis::Comparison(comparison) => {
                document.append(fleet::overall(comparison));
                document.append(fleet::groups(&self.groups, "cost of"));
                document.append(fleet::groups(&self.share_groups(), "part due to"));
                document.append(self.gaps());
                if self.is_small() {
                    document.append(report::comparison::tables(comparison));
                }
            }
            Analysis::Overview(overview) => {
                document.append(fleet::groups(&self.groups, "condition"));
                if self.is_small() {
                    document.append(report::overview::document(overview));
                }
            }
        }
        document
    }

    fn json(&self) -> Result<String> {
        let mut value = match &self.analysis {
            Analysis::Comparison(comparison) => serde_json::to_value(comparison)?,
            Analysis::Overview(overview) => serde_json::to_value(overview)?,
        };
        value["hosts"] = serde_json::to_value(self.members)?;
        value["groups"] = serde_json::to_value(&self.groups)?;
        if !self.attributions.is_empty() {
            value["shares"] = fleet::shares_json(&self.attributions);
        }
        if !self.updates.is_empty() {
            report::update::add_to_json(&mut value, &self.updates);
        }
        answer::json(&value)
    }

    fn csv(&self) -> Result<String> {
        match &self.analysis {
            Analysis::Comparison(_) if !self.updates.is_empty() => report::update::csv(&self.updates, true),
            Analysis::Comparison(comparison) => report::comparison::csv(comparison),
            Analysis::Overview(_) => samples_csv::write(self.results),
        }
    }

    fn html(&self, about: &About) -> Result<String> {
        match &self.analysis {
            // The page of a comparison has no place for the split of an update.
            Analysis::Comparison(comparison) if self.is_small() && self.updates.is_empty() => {
                html::comparison(comparison, self.results, about)
            }
            Analysis::Overview(overview) if self.is_small() => html::overview(overview, self.results, about),
            _ => {
                let mut document = self.document();
                document.heading("The command that made this page");
                document.command(format!("spectax {}", crate::model::benchmark::shell_line(&about.arguments)));
                html::document(about.title.as_deref().unwrap_or(TITLE), &document, self.warnings())
            }
        }
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings.shown
    }
}
