//! The page that `spectax serve` gives to Prometheus.

use super::prometheus::{Labels, Metrics};
use super::{incomplete, inspect};
use crate::bill::meter::{Meter, Totals};
use crate::model::host::Host;
use crate::model::missing_lines::missing_lines;
use crate::model::mitigation;
use crate::model::mitigation_set::MitigationSet;
use crate::model::own_use::OwnUse;
use crate::model::warning::Warning;

/// What is known whether or not the machine's work can be watched.
pub struct Machine<'a> {
    pub host: &'a Host,
    /// In seconds since 1970.
    pub boot_time: Option<f64>,
    pub own_use: OwnUse,
}

/// `bill` is the totals so far, or else what is lacking. No counter is shown then, since one that stood still would be
/// read as a cost of nothing.
pub fn page(machine: &Machine, bill: Result<&Meter, &[Warning]>) -> String {
    let mut metrics = Metrics::default();
    match bill {
        Ok(meter) => {
            add_bill(&mut metrics, meter);
            add_gaps(&mut metrics, meter, machine.host);
        }
        Err(lacks) => metrics.add(
            "lacking_info",
            "A right or a view that the exporter lacks. While one is, there is no bill.",
            lacks.iter().map(|lack| (vec![("what", lack.code.as_str()), ("message", &lack.message)], Some(1.0))),
        ),
    }
    add_machine(&mut metrics, machine);
    metrics.text()
}

/// The health page of an exporter that lacks something.
pub fn trouble(lacks: &[Warning]) -> String {
    lacks.iter().map(|lack| why_no_bill(lack) + "\n").collect()
}

pub fn why_no_bill(lack: &Warning) -> String {
    format!("no bill is exported: {}", lack.message)
}

fn add_bill(metrics: &mut Metrics, meter: &Meter) {
    let services = Vec::from_iter(meter.services().map(|(name, totals)| (vec![("service", name)], totals)));
    let by_mitigation = meter.services().flat_map(|(service, totals)| {
        let labels = move |mitigation| vec![("service", service), ("mitigation", mitigation)];
        totals.lost.iter().map(move |(mitigation, seconds)| (labels(mitigation.as_str()), Some(*seconds)))
    });
    let help = "CPU time that a service has lost to a mitigation, modelled.";
    metrics.add_counter("cost_cpu_seconds", help, by_mitigation);
    add_totals(metrics, "", "a service", &services);

    let help =
        "CPU time that the whole machine has lost to mitigations, modelled. It includes services that have ended.";
    metrics.add_counter("machine_cost_cpu_seconds", help, [(Vec::new(), Some(meter.machine.all_lost()))]);
    add_totals(metrics, "machine_", "the whole machine", &[(Vec::new(), &meter.machine)]);

    let help = "The time that the counters cover. They all move at once, at the end of each period.";
    metrics.add_counter("watched_seconds", help, [(Vec::new(), Some(meter.seconds))]);
}

fn add_gaps(metrics: &mut Metrics, meter: &Meter, host: &Host) {
    let gap = |name: &String| {
        let gap = mitigation::gap_in(MitigationSet::from(name.as_str()).names(), host)?;
        Some((Vec::new(), name.clone(), gap))
    };
    incomplete::add_gaps(metrics, "mitigation_incomplete_info", meter.machine.lost.keys().filter_map(gap));
}

fn add_totals(metrics: &mut Metrics, prefix: &str, whose: &str, all: &[(Labels, &Totals)]) {
    metrics.add_counter(
        &format!("{prefix}cpu_seconds"),
        &format!("CPU time that {whose} has used, with what it lost to mitigations."),
        all.iter().map(|(labels, totals)| (labels.clone(), Some(totals.used))),
    );
    for (place, end) in ["low", "high"].into_iter().enumerate() {
        metrics.add_counter(
            &format!("{prefix}cost_{end}_cpu_seconds"),
            &format!("The {end} end of the range of what {whose} has lost to all mitigations."),
            all.iter().map(|(labels, totals)| (labels.clone(), Some(totals.lost_range[place]))),
        );
    }
    metrics.add(
        &format!("{prefix}kernel_time_explained_ratio"),
        &format!("The share of the time that {whose} last spent in the kernel which the counted events explain."),
        all.iter().map(|(labels, totals)| (labels.clone(), totals.explained_share())),
    );
}

fn add_machine(metrics: &mut Metrics, Machine { host, boot_time, own_use }: &Machine) {
    let facts = [("kernel", &host.kernel), ("cpu", &host.cpu.model), ("microcode", &host.cpu.microcode)];
    let mut labels = Vec::from_iter(facts.into_iter().filter_map(|(label, text)| Some((label, text.as_deref()?))));
    labels.push(("version", env!("CARGO_PKG_VERSION")));
    metrics.add("machine_info", "The machine's kernel and CPU, and the version of spectax.", [(labels, Some(1.0))]);
    metrics.add("boot_time_seconds", "When the machine was booted, since 1970.", [(Vec::new(), *boot_time)]);
    inspect::add_states(metrics, host);
    metrics.add(
        "unreported_vulnerability_info",
        "A vulnerability of this CPU on which the kernel is silent. What it costs is not in the bill.",
        missing_lines(host).into_iter().map(|name| (vec![("name", name)], Some(1.0))),
    );

    metrics.add("own_start_time_seconds", "When the exporter started, since 1970.", [(Vec::new(), own_use.start_time)]);
    metrics.add_counter("own_cpu_seconds", "The exporter's own CPU time.", [(Vec::new(), Some(own_use.cpu_seconds))]);
    let help = "CPU time that the exporter's tracing has added to other work, modelled.";
    metrics.add_counter("own_tracing_cpu_seconds", help, [(Vec::new(), Some(own_use.tracing_seconds))]);
    metrics.add("own_resident_bytes", "The exporter's own memory.", [(Vec::new(), own_use.resident_bytes)]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_has_the_same_label_as_its_cost() {
        let host = Host::with_lines(&[
            ("meltdown", "Mitigation: PTI"),
            ("mds", "Mitigation: Clear CPU buffers; SMT vulnerable"),
        ]);
        let mut meter = Meter::new(1);
        meter.machine.lost.extend(["pti", "mds+mmio_stale_data"].map(|name| (name.to_owned(), 1.0)));
        let page = page(&Machine { host: &host, boot_time: None, own_use: OwnUse::default() }, Ok(&meter));
        let gaps = Vec::from_iter(page.lines().filter(|line| line.starts_with("spectax_mitigation_incomplete_info")));
        assert_eq!(
            gaps,
            [r#"spectax_mitigation_incomplete_info{mitigation="mds+mmio_stale_data",gap="SMT vulnerable"} 1"#]
        );
    }
}
