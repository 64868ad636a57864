//! Shows a plan before it runs, and asks before any reboot.

use std::io::{BufRead, IsTerminal};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::measure::Prepared;
use super::output::{self, Answer, OutputArgs};
use crate::formats::csv_text;
use crate::model::warning::Warning;
use crate::report::document::Document;
use crate::report::{attribution, experiment};
use crate::rig::{RigChoice, host, reboot};

const CONSENT: &str = "reboot";

struct Preview<'a> {
    prepared: &'a Prepared,
    /// What rebooting will involve.
    briefing: Vec<String>,
    warnings: Vec<Warning>,
}

/// `--dry-run`.
pub fn show(prepared: &Prepared, output: &OutputArgs) -> Result<()> {
    let mut preview = Preview::of(prepared, Vec::new());
    if let RigChoice::Reboot(options) = &prepared.plan.rig {
        match reboot::briefing(options, &prepared.plan.conditions) {
            Ok(briefing) => preview.briefing = briefing,
            Err(refusal) => {
                preview.warnings.push(Warning::new("would-refuse", format!("the real run would refuse: {refusal:#}")))
            }
        }
    }
    output.deliver(&preview)
}

/// Prints what the user must know first. For reboots, fails unless they agree.
pub fn announce(prepared: &Prepared, agreed: bool) -> Result<()> {
    if prepared.plan.rig == RigChoice::Host {
        host::preflight()?;
    }
    let RigChoice::Reboot(options) = &prepared.plan.rig else {
        if !prepared.steps.is_empty() {
            output::print(anstream::stderr(), &(attribution::plan(&prepared.steps).to_terminal() + "\n"))?;
        }
        return Ok(());
    };
    reboot::preflight(options)?;
    let preview = Preview::of(prepared, reboot::briefing(options, &prepared.plan.conditions)?);
    output::print(anstream::stderr(), &(preview.document().to_terminal() + "\n"))?;
    preview.warnings().iter().for_each(|warning| output::warn(&warning.message));
    if agreed {
        return Ok(());
    }
    ensure!(
        std::io::stdin().is_terminal(),
        "this would reboot the machine: pass --yes to agree, or --dry-run only to see the plan"
    );
    output::print(
        std::io::stderr(),
        &format!("This machine will now reboot, again and again. Type `{CONSENT}` to agree: "),
    )?;
    match std::io::stdin().lock().lines().next() {
        Some(Ok(answer)) if answer.trim() == CONSENT && crate::sys::interrupt::requested().is_none() => Ok(()),
        _ => bail!("not confirmed, so nothing was changed"),
    }
}

impl<'a> Preview<'a> {
    fn of(prepared: &'a Prepared, briefing: Vec<String>) -> Self {
        Self { prepared, briefing, warnings: prepared.plan.notes.clone() }
    }
}

impl Answer for Preview<'_> {
    fn title(&self) -> &str {
        "The plan of an experiment"
    }

    fn document(&self) -> Document {
        let mut document = experiment::plan(&self.prepared.plan);
        if !self.prepared.steps.is_empty() {
            document.append(attribution::plan(&self.prepared.steps));
        }
        document.bullets(self.briefing.clone());
        document
    }

    fn json(&self) -> Result<String> {
        let plan = &self.prepared.plan;
        output::json(&json!({
            "rig": plan.traits.name,
            "conditions": plan.conditions,
            "benchmarks": plan.benchmarks.iter().map(|benchmark| benchmark.name()).collect::<Vec<_>>(),
            "steps": self.prepared.steps,
            "boots": plan.most_boots(),
            "likely_seconds": plan.likely_seconds(),
            "briefing": self.briefing,
            "warnings": self.warnings,
        }))
    }

    fn csv(&self) -> Result<String> {
        if !self.prepared.steps.is_empty() {
            return attribution::plan_csv(&self.prepared.steps);
        }
        let conditions = self.prepared.plan.conditions.iter();
        csv_text::write(
            &["condition", "parameters"],
            conditions.map(|condition| vec![condition.name.as_str().into(), condition.words.join(" ").as_str().into()]),
        )
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}
