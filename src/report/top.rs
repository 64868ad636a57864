//! A machine's services, by what they pay.

use anyhow::Result;

use super::answer::{Answer, json};
use super::document::{Column, Document, Tone};
use super::money;
use super::number::{UNKNOWN, percent, percent_range, quantity};
use super::origin::Origin;
use super::prometheus::Metrics;
use super::text::count;
use crate::bill::top::{Service, Top};
use crate::formats::csv_text::{self, Cell};
use crate::model::recording::OwnerKind;
use crate::model::warning::Warning;

const MOST_ROWS: usize = 15;
/// Of one CPU. Below it there is next to no work to price.
const IDLE_CPUS: f64 = 0.02;

pub fn cpus(count: f64) -> String {
    format!("{count:.2}")
}

/// The dearest service, and the next ones that did enough work for their figures to be more than zeros.
pub fn worth_showing(services: &[Service], most: usize) -> Vec<&Service> {
    const LEAST_CPU_PCT: f64 = 0.5;
    let others = services.iter().skip(1).filter(|service| service.cpu_pct >= LEAST_CPU_PCT);
    services.first().into_iter().chain(others).take(most).collect()
}

fn headline(top: &Top) -> String {
    let Some((cost, [low, high])) = top.cost_cpus.zip(top.cost_range_cpus) else {
        return "There is no estimate.".to_owned();
    };
    if top.busy_cpus < IDLE_CPUS && !top.hidden {
        return format!(
            "This machine was idle for the {} that it was watched, so it paid next to nothing.",
            quantity(top.seconds, "s")
        );
    }
    let hidden = if top.hidden { "Most of this machine's processes are hidden from here. " } else { "" };
    let [cost_cpus, busy, low_cpus] = [cost, top.busy_cpus, low].map(cpus);
    let lead = if top.floor {
        let guess = if cost_cpus == low_cpus { String::new() } else { format!(", and perhaps {cost_cpus}") };
        format!("Mitigations take at least {low_cpus} of the {busy} CPUs that are busy here{guess} (modelled).")
    } else {
        let range = format!("{low_cpus} to {}", cpus(high));
        format!("Mitigations take about {cost_cpus} of the {busy} CPUs that are busy here ({range}, modelled).")
    };
    match top.services.first() {
        Some(dearest) if cost > 0.0 && top.floor => {
            format!("{hidden}{lead} Of what could be counted, most goes to {}.", dearest.name)
        }
        Some(dearest) if cost > 0.0 && dearest.kind == OwnerKind::Service => {
            format!("{hidden}{lead} {} pays most.", dearest.name)
        }
        Some(dearest) if cost > 0.0 => format!("{hidden}{lead} The largest part goes to {}.", dearest.name),
        _ => format!("{hidden}{lead}"),
    }
}

impl Answer for Top {
    fn title(&self) -> &str {
        "What mitigations cost this machine's services"
    }

    fn document(&self) -> Document {
        let row = |service: &Service| {
            let mut cells = vec![
                service.name.clone(),
                format!("{:.0}%", service.cpu_pct),
                service.cost_pct.map_or(UNKNOWN.to_owned(), percent),
                service.cost_range_pct.map_or(UNKNOWN.to_owned(), percent_range),
                service.cost_cpus.map_or(UNKNOWN.to_owned(), cpus),
            ];
            if let Some(money) = &self.money {
                let guess = if service.floor { "perhaps " } else { "" };
                let a_year = |cost| format!("{guess}{}", money::amount(cost, &money.currency));
                cells.push(service.cost_a_year.map_or(UNKNOWN.to_owned(), a_year));
            }
            cells.push(service.shares.first().map(super::incomplete::title).unwrap_or_default());
            cells.into_iter().map(Into::into).collect()
        };
        let mut columns = vec![Column::words("service")];
        columns.extend(["CPU", "cost", "range", "CPUs lost"].map(Column::numbers));
        if self.money.is_some() {
            columns.push(Column::numbers("a year"));
        }
        columns.push(Column::words("mostly to"));
        let mut document = Document::default();
        let note = self.gaps.missing_lines_note.as_ref().map(|note| format!(" {note}")).unwrap_or_default();
        document.paragraph(Tone::Strong.of(headline(self) + &super::beside::certain_costs(&self.beside) + &note));
        if let Some(sentences) = self.money.as_ref().and_then(|money| money::sentences(money, self.floor, self.seconds))
        {
            document.paragraph(sentences);
        }
        let shown = worth_showing(&self.services, MOST_ROWS);
        document.bars(super::bill_charts::by_service(self, &shown));
        document.table(columns, shown.iter().copied().map(row).collect());
        document.append(super::incomplete::document(self.services.iter().flat_map(|service| &service.shares)));
        let rest = self.services.len() - shown.len();
        let rest =
            if rest > 0 { format!("Not shown: {}. ", count(rest, "idle or cheaper service")) } else { String::new() };
        document.paragraph(Tone::Quiet.of(format!(
            "{rest}Watched for {}. A cost is extra CPU time for the same work. Where too few calls were seen, a \
             range has no upper end. A row in brackets belongs to no service. `spectax estimate --pid` looks closer at one service.",
            quantity(self.seconds, "s")
        )));
        document.append(super::beside::document(&self.beside));
        document
    }

    fn origins(&self) -> Vec<Origin<'_>> {
        vec![Origin::of(&self.host, Some(&self.made))]
    }

    fn json(&self) -> Result<String> {
        json(self)
    }

    fn csv(&self) -> Result<String> {
        let row = |service: &Service| {
            let [low, high] = super::estimate::ends(service.cost_range_pct);
            let numbers = [Some(service.cpu_pct), service.cost_pct, low, high, service.cost_cpus].map(Cell::Number);
            let a_year = self.money.is_some().then_some(Cell::Number(service.cost_a_year));
            [service.name.as_str().into()]
                .into_iter()
                .chain(numbers)
                .chain(a_year)
                .chain([super::incomplete::cell_of_all(&service.shares)])
                .collect()
        };
        let mut titles = vec!["name", "cpu_pct", "cost_pct", "cost_low_pct", "cost_high_pct", "cost_cpus"];
        if self.money.is_some() {
            titles.push("cost_a_year");
        }
        titles.push("incomplete");
        csv_text::write(&titles, self.services.iter().map(row))
    }

    fn prometheus(&self) -> Option<String> {
        let mut gauges = Metrics::default();
        // Two users may each run a unit of one name, and Prometheus refuses two series with the same labels.
        let each = || {
            self.services.iter().map(|service| {
                let mut labels = vec![("service", service.name.as_str())];
                if self.services.iter().filter(|other| other.name == service.name).count() > 1 {
                    labels.extend(service.cgroup.as_deref().map(|path| ("cgroup", path)));
                }
                (labels, service)
            })
        };
        gauges.add_ranges(
            ["cost", "cpus"],
            "CPUs' worth of time that goes to mitigations, modelled.",
            &[(Vec::new(), self.cost_cpus, self.cost_range_cpus)],
        );
        gauges.add("cost_is_floor", "1 if system calls could not be counted.", [(Vec::new(), Some(self.floor.into()))]);
        gauges.add(
            "service_busy_cpus",
            "CPUs' worth of time that a service uses.",
            each().map(|(labels, service)| (labels, Some(service.cpu_pct / 100.0))),
        );
        gauges.add(
            "service_cost_cpus",
            "The part of that which goes to mitigations, modelled.",
            each().map(|(labels, service)| (labels, service.cost_cpus)),
        );
        let split: Vec<_> =
            each().map(|(labels, service)| (labels, Vec::from_iter(service.cpus_by_mitigation()))).collect();
        gauges.add(
            "service_mitigation_cost_cpus",
            "The same for each mitigation, modelled.",
            split.iter().flat_map(|(labels, shares)| {
                let with = |mitigation| [labels.as_slice(), &[("mitigation", mitigation)]].concat();
                shares.iter().map(move |(mitigation, cpus)| (with(mitigation.as_str()), Some(*cpus)))
            }),
        );
        let shares = self.services.iter().flat_map(|service| &service.shares).map(|share| (Vec::new(), share));
        super::incomplete::add_gauge(&mut gauges, "mitigation_incomplete_info", shares);
        gauges.add(
            "cost_a_year",
            "What the CPUs that go to mitigations come to in a year, at the price of --cpu-hour.",
            [(Vec::new(), self.money.as_ref().and_then(|money| money.a_year))],
        );
        let costs: Vec<_> =
            each().map(|(labels, service)| (labels, service.cost_pct, service.cost_range_pct)).collect();
        gauges.add_ranges(["service_cost", "ratio"], "A service's extra CPU time for the same work, modelled.", &costs);
        Some(gauges.text())
    }

    fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}
