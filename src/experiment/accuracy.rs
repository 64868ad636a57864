//! Checks the whole method, stopping rule included, on simulated machines with a known truth.

use super::plan::Wishes;
use super::simulated::{SimulatedRig, Weather};
use crate::analysis::comparison::{Options, Row, compare};
use crate::rig::Kind;

const TRUE_COST_PCT: f64 = 5.0;

/// From a machine where ten pairs suffice to one where the time limit comes first.
const WEATHERS: [Weather; 3] = [
    Weather { drift: 0.002, per_process: 0.005, per_boot: 0.0, per_sample: 0.005, spike_chance: 0.01 },
    Weather { drift: 0.005, per_process: 0.012, per_boot: 0.0, per_sample: 0.01, spike_chance: 0.02 },
    Weather { drift: 0.01, per_process: 0.04, per_boot: 0.0, per_sample: 0.03, spike_chance: 0.05 },
];

fn rows(seed: u64, boots: bool, weather: Weather, candidate: &str, benchmarks: usize) -> Vec<Row> {
    let rig = SimulatedRig::new(Kind::SideBySide, boots, seed, |condition| {
        100.0 + TRUE_COST_PCT * condition.words.len() as f64
    });
    rig.machine.borrow_mut().weather = weather;
    let names: Vec<String> = (0..benchmarks).map(|number| number.to_string()).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let max_seconds = (!boots).then_some(0.25 * benchmarks as f64);
    let plan = rig.plan(&["default", candidate], &names, Wishes { max_seconds, ..Wishes::default() });
    compare(&rig.run(&plan), &Options::default()).unwrap().rows
}

fn coverage(boots: bool, weather: Weather) -> f64 {
    let rows: Vec<Row> = (0..2000).flat_map(|seed| rows(seed, boots, weather, "costly", 1)).collect();
    let covering =
        rows.iter().filter(|row| row.cost_ci_pct.is_some_and(|[low, high]| (low..=high).contains(&TRUE_COST_PCT)));
    covering.count() as f64 / rows.len() as f64
}

#[test]
fn intervals_cover_the_truth() {
    let across_boots = (true, Weather { per_boot: 0.03, ..WEATHERS[1] });
    for (boots, weather) in WEATHERS.map(|weather| (false, weather)).into_iter().chain([across_boots]) {
        let coverage = coverage(boots, weather);
        println!("coverage {:.1}% in {weather:?}", 100.0 * coverage);
        assert!(coverage >= 0.93, "{coverage} in {weather:?}");
    }
}

#[test]
fn a_table_of_true_zeros_rarely_shows_a_finding() {
    const TABLES: u64 = 100;
    for weather in WEATHERS {
        let with_findings =
            (0..TABLES).filter(|seed| rows(*seed, false, weather, "default", 40).iter().any(Row::moved)).count();
        println!("{with_findings} of {TABLES} tables had a false finding in {weather:?}");
        assert!(with_findings as u64 * 20 <= TABLES, "{with_findings} in {weather:?}");
    }
}
