//! Goal: where a cost wanders, the interval from a stretch of whole turns still holds its average over a longer time.

use serde_json::Value;

use crate::common::Sandbox;
use crate::precision::interval;
use crate::{number, report};

const PAIRS: u64 = 500;
const BETWEEN_STRETCHES: usize = 10;
/// The fewest that the defaults take, and about as many as fit into their time limit.
const STRETCHES: [u64; 2] = [10, 90];

const JOBS: [(&str, &str, &str); 4] = [
    ("plain", "env.MORE=0 env.MORE=1", "./jobs plain"),
    ("polling", "env.MORE=0 env.MORE=1", "./jobs polling"),
    ("cache", "env.MORE=0 env.MORE=1", "./jobs cache"),
    ("dd under a delay", "default syscall_delay=1us", "dd if=/dev/zero of=/dev/null bs=1 count=50000"),
];

pub fn measure() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.c", include_str!("misleading/jobs.c"));
    assert!(sandbox.program("cc").args(["-O2", "-pthread", "-o", "jobs", "jobs.c"]).status().unwrap().success());
    for (name, conditions, command) in JOBS {
        let flags = format!("--slice off --replicates {PAIRS} -o all.json --force --format json");
        let whole = sandbox.spectax(&format!("ab {conditions} {flags} -- {command}")).exits(0).json();
        let truth = number(&whole["rows"][0]["cost_pct"]);
        let file: Value = serde_json::from_str(&sandbox.read("all.json")).unwrap();
        for length in STRETCHES {
            let holds = |first: u64| {
                sandbox.write("part.json", stretch_of(&file, first..first + length).to_string());
                let [low, high] =
                    interval(&sandbox.spectax("compare part.json --format json").exits(0).json()["rows"][0]);
                (low..=high).contains(&truth)
            };
            let outcomes = Vec::from_iter((0..=PAIRS - length).step_by(BETWEEN_STRETCHES).map(holds));
            let held = outcomes.iter().filter(|held| **held).count();
            let measured = format!("{held} of {} hold {truth:+.1}%", outcomes.len());
            report(&format!("{name}, {length} pairs"), "9 of 10", &measured, held * 10 >= outcomes.len() * 9);
        }
    }
}

/// A results file with only the samples of these blocks.
fn stretch_of(file: &Value, blocks: std::ops::Range<u64>) -> Value {
    let mut part = file.clone();
    for series in part["runs"][0]["series"].as_array_mut().unwrap() {
        let samples = series["samples"].as_array_mut().unwrap();
        samples.retain(|sample| blocks.contains(&sample["block"].as_u64().unwrap()));
    }
    part
}
