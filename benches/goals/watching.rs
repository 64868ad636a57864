//! Goal: the same work gets the same bill as a command, by `--pid` and in `top`. Needs root.

use std::time::Duration;

use serde_json::Value;

use crate::bills::range;
use crate::common::counting::{Service, build_work};
use crate::common::{Sandbox, eventually};
use crate::precision::answer;
use crate::{number, report};

/// What it is called, the kind of work, a command's rounds, and the pace.
const CASES: [(&str, &str, u32, &str); 7] = [
    ("steady", "datagrams", 4000, ""),
    ("at 2% of a CPU", "datagrams", 100, "light"),
    ("in bursts", "datagrams", 4000, "bursts"),
    ("forking", "children", 300, ""),
    ("through io_uring", "ring-reads", 20_000, ""),
    ("a loop of the cheapest call", "cheap-calls", 50_000, ""),
    (CROWDED, "datagrams", 4000, ""),
];
const CROWDED: &str = "beside 8,000 idle threads";

/// Returns once they are all there.
pub fn crowd(sandbox: &Sandbox, what: &str) -> Service {
    let crowd = Service::start(sandbox, &format!("cp work crowd; exec ./crowd {what} > ready"));
    let is_ready = || std::fs::metadata(sandbox.path("ready")).is_ok_and(|file| file.len() > 0);
    eventually("the crowd has gathered", Duration::from_secs(60), is_ready);
    crowd
}

pub fn row_named(top: &Value, name: &str) -> Value {
    let row = top["services"].as_array().unwrap().iter().find(|service| service["name"] == name);
    row.unwrap_or_else(|| panic!("no row is named {name}: run this outside any unit or container")).clone()
}

/// A command's cost is over its elapsed time. This is its best guess and range over its CPU time, as a watch's are.
fn over_cpu_time(estimate: &Value) -> [f64; 3] {
    let [cpu, elapsed] = ["cpu_seconds", "seconds"].map(|key| number(&estimate["counts"][key]));
    figures(estimate).map(|cost| {
        let paid = elapsed.max(cpu) * cost / (100.0 + cost);
        // The top of a wide range can be more than all of the CPU time, and then sets no limit.
        100.0 * paid / (cpu - paid).max(0.0)
    })
}

fn figures(bill: &Value) -> [f64; 3] {
    let [low, high] = range(bill);
    [number(&bill["cost_pct"]), low, high]
}

pub fn three_ways() {
    let sandbox = Sandbox::new();
    build_work(&sandbox);
    for (name, kind, rounds, pace) in CASES {
        let _crowd = (name == CROWDED).then(|| crowd(&sandbox, "idle-threads 8000"));
        let command = answer(&sandbox, &format!("estimate -- ./work {kind} {rounds} {pace}"));
        let service = Service::start(&sandbox, &format!("exec ./work {kind} 0 {pace}"));
        let by_pid = answer(&sandbox, &format!("estimate --pid {}", service.id()));
        let bills = [over_cpu_time(&command), figures(&by_pid), figures(&row_named(&answer(&sandbox, "top"), "work"))];
        let agree = |[best, low, high]: &[f64; 3]| {
            bills.iter().all(|[other, ..]| (low..=high).contains(&other) && *other <= 1.2 * best)
        };
        let words = bills.map(|[best, low, high]| format!("{best:.0}% ({low:.0} to {high:.0})")).join(", ");
        let goal = "within 20%, and each range holds the others";
        report(&format!("command, `--pid` and `top`: {name}"), goal, &words, bills.iter().all(agree));
    }
}
