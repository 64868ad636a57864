//! The quick answer: the cost, who is to blame, what is left open and one next step, on one screen.

use anyhow::Result;
use serde_json::json;

use super::answer::{self, Answer};
use super::document::{Column, Document, Text, Tone};
use super::number::{UNKNOWN, percent, percent_range, quantity, roughly};
use super::origin::Origin;
use super::text::{capitalised, shortened};
use super::{beside, comparison, doubt, estimate, experiment, inspect, overview, price};
use crate::advice::inspection;
use crate::analysis::comparison::{Comparison, Options, Verdict, compare};
use crate::analysis::overview::{Overview, describe};
use crate::analysis::price::PriceList;
use crate::bill::{Estimate, Slows, Source};
use crate::experiment::quick::Unswitchable;
use crate::formats::samples_csv;
use crate::model::benchmark::{COMMAND, UserCommand};
use crate::model::condition::{DEFAULT, INDIRECT_BRANCH_ON};
use crate::model::host::Host;
use crate::model::results::Results;
use crate::model::warning::{self, Warning};

/// The probes that the quick answer runs, and what each stands for.
pub const KERNEL_ENTRIES: [(&str, &str); 4] = [
    ("empty/libc", "a function call, for scale"),
    ("getpid/raw", "the cheapest system call"),
    ("context-switch", "switching to another process and back"),
    ("page-fault", "a page fault"),
];
const MOST_SHARES: usize = 4;
const WORTH_ADVICE_PCT: f64 = 1.0;

/// The part of the answer that is modelled.
#[derive(Default)]
pub struct Modelled {
    pub prices: Option<PriceList>,
    /// Of the user's command.
    pub estimate: Option<Estimate>,
    pub typical: Vec<Estimate>,
    /// Why any of those is missing.
    pub skipped: Vec<Warning>,
}

pub struct QuickAnswer<'a> {
    pub is_verbose: bool,
    /// How the user started spectax.
    pub program: &'a str,
    host: &'a Host,
    results: &'a Results,
    command: Option<&'a UserCommand>,
    overview: Overview,
    /// Absent if this machine has neither opt-in switch.
    opt_ins: Option<Comparison>,
    unswitchable: &'a [Unswitchable],
    prices: Option<PriceList>,
    estimate: Option<Estimate>,
    typical: Vec<Estimate>,
    warnings: Vec<Warning>,
}

impl<'a> QuickAnswer<'a> {
    pub fn new(
        host: &'a Host,
        results: &'a Results,
        unswitchable: &'a [Unswitchable],
        command: Option<&'a UserCommand>,
        options: &Options,
    ) -> Self {
        let (overview, opt_ins) = (describe(results), compare(results, options).ok());
        let warnings =
            warning::distinct(opt_ins.as_ref().map_or(&overview.warnings, |comparison| &comparison.warnings).clone());
        let (prices, estimate, typical) = Default::default();
        Self {
            is_verbose: false,
            program: "spectax",
            host,
            results,
            command,
            overview,
            opt_ins,
            unswitchable,
            prices,
            estimate,
            typical,
            warnings,
        }
    }

    /// Whether the user's command was measured without a failure.
    pub fn command_ran(&self) -> bool {
        self.overview.failures.is_empty() && self.overview.series.iter().any(|series| series.benchmark == COMMAND)
    }

    pub fn add(&mut self, modelled: Modelled) {
        (self.prices, self.estimate, self.typical) = (modelled.prices, modelled.estimate, modelled.typical);
        self.warnings.extend(modelled.skipped);
        self.take_in_measured_user_code();
        for new in self.estimate.iter().flat_map(|estimate| &estimate.warnings) {
            if self.warnings.iter().all(|said| said.code != new.code) {
                self.warnings.push(new.clone());
            }
        }
    }

    fn cost(&self) -> Document {
        let mut document = Document::default();
        let main = if self.command.is_some() { self.estimate.as_ref() } else { self.typical.first() };
        let Some(main) = main.filter(|main| main.cost_pct.is_some()) else {
            document.append(doubt::document(&self.warnings));
            let why = if self.host.vulnerabilities.is_empty() {
                "this system does not say which mitigations it runs"
            } else {
                "see the warnings"
            };
            document.paragraph(Tone::Strong.of(format!("There is no estimate: {why}.")));
            return document;
        };
        let main = &Estimate { warnings: self.warnings.clone(), ..main.clone() };
        let headline = if self.command.is_some() { estimate::headline(main) } else { self.span_of_typical_work(main) };
        document.paragraph(Tone::Strong.of(headline));
        let row = |name: &str, cost: f64, range: [f64; 2], last: &str| {
            [name.to_owned(), percent(cost), percent_range(range), last.to_owned()].map(Text::from).to_vec()
        };
        let (first, last, rows): (_, _, Vec<_>) = if self.command.is_some() {
            let shares = main.shares.iter().take(MOST_SHARES).filter(|share| share.cost_pct >= 0.05);
            (
                "mitigation",
                "switched off by",
                shares
                    .map(|share| {
                        row(
                            &capitalised(&super::incomplete::title(share)),
                            share.cost_pct,
                            share.cost_range_pct,
                            &shortened(&share.parameter, 44),
                        )
                    })
                    .collect(),
            )
        } else {
            let kind = |kind: &Estimate| {
                Some(row(&kind.subject, kind.cost_pct?, kind.cost_range_pct?, &kind.shares.first()?.title))
            };
            ("typical work", "mostly", self.typical.iter().filter_map(kind).collect())
        };
        document.table(
            vec![Column::words(first), Column::numbers("cost"), Column::numbers("range"), Column::words(last)],
            rows,
        );
        document.append(beside::document(&main.beside));
        document
    }

    /// `any` is one of the kinds, for what is true of them all.
    fn span_of_typical_work(&self, any: &Estimate) -> String {
        let mut kinds: Vec<(f64, &Estimate)> =
            self.typical.iter().filter_map(|kind| Some((kind.cost_pct?, kind))).collect();
        kinds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let span = match kinds[..] {
            [(least, cheapest), .., (most, dearest)] if most >= 0.1 => format!(
                "Mitigations make typical work about {} to {} dearer in CPU time (modelled): least for {}, and most for {}.",
                roughly(least),
                roughly(most),
                cheapest.subject,
                dearest.subject
            ),
            _ => "Mitigations make typical work less than 0.1% dearer in CPU time (modelled).".to_owned(),
        };
        let doubt = doubt::sentence(&any.warnings).map(|doubt| doubt + " ").unwrap_or_default();
        doubt + &span + &estimate::what_it_lacks(any)
    }

    /// Where this machine has the switch, the command was just measured with it, which beats any looked-up range.
    fn take_in_measured_user_code(&mut self) {
        let (Some(estimate), Some(opt_ins)) = (&mut self.estimate, &self.opt_ins) else { return };
        for cost in estimate.beside.user_code.iter_mut().filter(|cost| cost.slows == Slows::SeccompProcesses) {
            let is_stibp = cost.mitigation == "spectre_v2_user";
            let mut rows = opt_ins.rows.iter().filter(|row| row.main && row.benchmark == COMMAND);
            let measured = rows.find(|row| (row.candidate.condition == INDIRECT_BRANCH_ON) == is_stibp);
            if let Some(interval) = measured.and_then(|row| row.cost_ci_pct) {
                (cost.cost_range_pct, cost.price) = (interval, Source::Timed);
            }
        }
    }

    /// What the switches that a process can ask for were measured to add.
    fn off_today(&self) -> Option<String> {
        let subject = if self.command.is_some() { COMMAND } else { "context-switch" };
        let rows = self
            .opt_ins
            .as_ref()?
            .rows
            .iter()
            .filter(|row| row.main && row.benchmark == subject && row.verdict == Verdict::Slower);
        let name =
            |condition: &str| if condition == INDIRECT_BRANCH_ON { "STIBP and IBPB" } else { "store-bypass disable" };
        let costs: Vec<String> = rows
            .filter_map(|row| Some(format!("{} would add {}", name(&row.candidate.condition), roughly(row.cost_pct?))))
            .collect();
        (!costs.is_empty()).then(|| {
            format!("{}{}", costs.join("; "), if self.command.is_some() { "" } else { " to a context switch" })
        })
    }

    fn next(&self) -> (&'static str, String) {
        let is_dear =
            self.estimate.as_ref().and_then(|estimate| estimate.cost_pct).is_some_and(|cost| cost >= WORTH_ADVICE_PCT);
        let (purpose, arguments) = match self.command.map(UserCommand::line) {
            None => ("Next, name a program of your own after `--`:", "-- du -s /usr/bin".to_owned()),
            Some(line) if !cfg!(target_os = "linux") => (
                "Next, measure it now and after an update, and `compare` the two files:",
                format!("run -o before.json -- {line}"),
            ),
            Some(line) if is_dear => (
                "Next, see what could be cheaper, and what could go if you say whom you trust:",
                format!("advise -- {line}"),
            ),
            Some(_) => ("Next, see what the services that run here pay:", "top".to_owned()),
        };
        (purpose, format!("{} {arguments}", self.program))
    }

    fn measurements(&self) -> Document {
        let row = |(benchmark, meaning): (&str, &str)| {
            let series = self
                .overview
                .series
                .iter()
                .find(|series| series.benchmark == benchmark && series.condition == DEFAULT)?;
            let time = series.mean.map_or_else(|| UNKNOWN.to_owned(), |mean| quantity(mean, &series.unit));
            Some(vec![
                meaning.into(),
                time.into(),
                Tone::Quiet.of(overview::plus_or_minus(series)),
                Tone::Quiet.of(benchmark),
            ])
        };
        let mut document = Document::default();
        document.heading(format!("What entering the kernel costs here ({})", self.host.basis().word()));
        let columns = vec![Column::words(""), Column::numbers(""), Column::numbers(""), Column::words("")];
        document.table(
            columns,
            KERNEL_ENTRIES
                .into_iter()
                .chain(self.estimate.is_none().then_some((COMMAND, "one run of your command")))
                .filter_map(row)
                .collect(),
        );
        self.prices.iter().for_each(|prices| document.append(price::brief(prices)));
        self.estimate.iter().for_each(|bill| document.append(estimate::details(bill)));
        document.heading("What the opt-in mitigations would cost");
        document.bullets(self.unswitchable.iter().map(|skipped| format!("Not measured: {}.", skipped.reason)));
        if let Some(measured) = &self.opt_ins {
            document
                .paragraph("Those in the table are off unless a process asks, so they are no part of today's bill.");
            let mut main_rows = measured.clone();
            main_rows.rows.retain(|row| row.main);
            main_rows.summary.iter_mut().for_each(|summary| summary.geomean_cost_pct = None);
            document.append(comparison::tables(&main_rows));
            document.bullets(experiment::protections(&self.results.runs[0]));
        }
        document
    }
}

impl Answer for QuickAnswer<'_> {
    fn title(&self) -> &str {
        "What mitigations cost on this machine"
    }

    fn document(&self) -> Document {
        let mut document = self.cost();
        document.append(inspect::brief(self.host, self.off_today()));
        if self.is_verbose {
            document.append(self.measurements());
        }
        let (purpose, command) = self.next();
        document.heading(purpose);
        document.command(command);
        document
    }

    fn origins(&self) -> Vec<Origin<'_>> {
        vec![Origin::of(self.host, None)]
    }

    fn json(&self) -> Result<String> {
        answer::json(&json!({
            "host": inspect::json(self.host, &inspection::advise(self.host))?,
            "series": self.overview.series,
            "rows": self.opt_ins.as_ref().map_or(&[][..], |comparison| &comparison.rows),
            "skipped": self.unswitchable,
            "price": self.prices,
            "estimate": self.estimate,
            "typical": self.typical,
            "next": self.next().1,
            "warnings": self.warnings,
        }))
    }

    fn csv(&self) -> Result<String> {
        samples_csv::write(self.results)
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}
