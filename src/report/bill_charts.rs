//! The charts of bills: cost by mitigation, by machine and by service.

use super::bars::{BarRow, Bars, Unit};
use super::incomplete;
use super::number::{percent, percent_range};
use super::text::capitalised;
use crate::bill::top::{Service, Top};
use crate::bill::{Bill, Estimate, PriceSource, Share};
use crate::model::counts::Stretch;

/// A mitigation whose whole range is below this cost, in per cent, gets no bar.
const LEAST_COST_PCT: f64 = 0.05;

/// A bar for each mitigation, and one for all of them together.
pub fn by_mitigation(estimate: &Estimate) -> Bars {
    let row = |share: &Share| BarRow {
        label: capitalised(&share.title),
        detail: share.incomplete.as_ref().map(|gap| format!("incomplete: {gap}")).unwrap_or_default(),
        value: Some(share.cost_pct),
        range: Some(share.cost_range_pct),
        ..BarRow::default()
    };
    let total = BarRow { value: estimate.cost_pct, range: estimate.cost_range_pct, ..BarRow::default() };
    // An experiment's prices are for a whole condition, and cannot be split.
    if let PriceSource::Experiment { baseline, candidate } = &estimate.prices {
        let rows = vec![BarRow { label: format!("{candidate} against {baseline}"), ..total }];
        return Bars::of_costs("Cost", axis_title([estimate]), rows);
    }
    let is_drawn = |share: &&Share| share.cost_range_pct[1] >= LEAST_COST_PCT;
    let mut rows: Vec<BarRow> = estimate.shares.iter().filter(is_drawn).map(row).collect();
    let left_out = estimate.shares.len() - rows.len();
    if rows.len() != 1 {
        rows.push(BarRow { label: "All mitigations".to_owned(), is_total: !rows.is_empty(), ..total });
    }
    Bars { left_out, ..Bars::of_costs("Cost by mitigation", axis_title([estimate]), rows) }
}

/// A bar for each bill, in the order given, divided by mitigation.
pub fn by_machine(bills: &[(String, Bill)]) -> Bars {
    let row = |(name, Bill { estimate, host }): &(String, Bill)| BarRow {
        label: name.clone(),
        detail: host.cpu.model.iter().find(|model| *model != name).cloned().unwrap_or_default(),
        value: estimate.cost_pct,
        range: estimate.cost_range_pct,
        parts: parts(&estimate.shares),
        ..BarRow::default()
    };
    let axis_title = axis_title(bills.iter().map(|(_, bill)| &bill.estimate));
    Bars::of_costs("Cost by machine", axis_title, bills.iter().map(row).collect())
}

/// A bar for each of the `shown` services, divided by mitigation, and one for the whole machine.
///
/// Bars are CPUs lost. In per cent, a service that is all but idle could have the longest.
pub fn by_service(top: &Top, shown: &[&Service]) -> Bars {
    let row = |service: &Service| BarRow {
        label: service.name.clone(),
        detail: match service.cost_pct.zip(service.cost_range_pct) {
            Some((_, range)) if service.floor => format!("CPU time {}", percent_range(range)),
            Some((cost, _)) => format!("CPU time {}", percent(cost)),
            None => String::new(),
        },
        value: service.cost_cpus,
        range: service.cost_range_cpus,
        parts: parts(&service.shares),
        ..BarRow::default()
    };
    let mut rows: Vec<BarRow> = shown.iter().copied().map(row).collect();
    let left_out = top.services.len() - rows.len();
    rows.push(BarRow {
        label: if top.hidden { "All that could be seen" } else { "The whole machine" }.to_owned(),
        value: top.cost_cpus,
        range: top.cost_range_cpus,
        parts: top.services.iter().flat_map(parts_in_cpus).collect(),
        is_total: true,
        ..BarRow::default()
    });
    Bars {
        unit: Unit::Cpus,
        left_out,
        ..Bars::of_costs("Cost by service", "CPUs' worth of time that goes to mitigations", rows)
    }
}

fn parts(shares: &[Share]) -> Vec<(String, f64)> {
    shares.iter().map(|share| (capitalised(&incomplete::title(share)), share.cost_pct)).collect()
}

/// The parts of one service, with weights that can stand beside those of another.
fn parts_in_cpus(service: &Service) -> Vec<(String, f64)> {
    match service.cost_cpus.zip(service.cost_pct) {
        Some((cpus, cost)) if cost != 0.0 => {
            parts(&service.shares).into_iter().map(|(name, share)| (name, cpus * share / cost)).collect()
        }
        _ => Vec::new(),
    }
}

fn axis_title<'a>(estimates: impl IntoIterator<Item = &'a Estimate>) -> &'static str {
    if estimates.into_iter().all(|estimate| estimate.counts.per == Stretch::Watch) {
        "Extra CPU time for the same work"
    } else {
        "Extra time for the same work"
    }
}
