//! Goals: a known cost comes out on top of a profile, and profiling hardly slows a server.

use serde_json::Value;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use crate::common::Sandbox;
use crate::report;

const DEFAULT_HERTZ: f64 = 199.0;
/// A slowdown of 1% is far below nginx's noise, so it is also measured at a rate that magnifies it.
const HIGH_HERTZ: f64 = 8_000.0;
const ROUNDS: usize = 6;

pub fn measure() {
    let sandbox = Sandbox::new();
    assert!(sandbox.spectax("profile --help").stdout.contains(&format!("[default: {DEFAULT_HERTZ}]")));
    filter_on_top(&sandbox, "dd", "--replicates 10 -- dd if=/dev/zero of=/dev/null bs=1 count=50000");
    filter_on_top(&sandbox, "nginx", "--replicates 6 -b nginx");
    overhead(&sandbox);
}

fn filter_on_top(sandbox: &Sandbox, name: &str, benchmark: &str) {
    let answer =
        sandbox.spectax(&format!("profile default syscall_delay=500ns --format json {benchmark}")).exits(0).json();
    let top = &answer["hotspots"][0];
    let symbol = top["symbol"].as_str().expect("no hotspots");
    let growth = (number(&top["candidate"]) - number(&top["baseline"])) / 1e3;
    report(
        &format!("largest growth in {name} under `syscall_delay=500ns`"),
        "the filter",
        &format!("`{symbol}`, {growth:+.1} µs ± {:.1} for a unit of work", number(&top["noise"]) / 1e3),
        (symbol.contains("seccomp") || symbol.contains("bpf")) && top["within_noise"] == false,
    );
}

fn overhead(sandbox: &Sandbox) {
    let commands = ["ab".to_owned(), "profile".to_owned(), format!("profile --rate {HIGH_HERTZ}")];
    let (mut direct, mut scaled) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let mut rates = [0.0; 3];
        for turn in 0..3 {
            let arm = (round + turn) % 3;
            rates[arm] = requests_a_second(sandbox, &commands[arm]);
        }
        let [plain, sampled, magnified] = rates;
        direct.push(100.0 * (plain / sampled - 1.0));
        let share_taken = (1.0 - magnified / plain) * DEFAULT_HERTZ / HIGH_HERTZ;
        scaled.push(100.0 * share_taken / (1.0 - share_taken));
    }
    let (text, [_, most]) = interval(&scaled);
    let what = format!("slowdown of nginx at the default rate, scaled down from {HIGH_HERTZ} Hz");
    report(&what, "under 1%", &text, most < 1.0);
    let (text, [_, most]) = interval(&direct);
    report("the same, measured directly", "under 1%", &text, most < 1.0);
}

fn requests_a_second(sandbox: &Sandbox, command: &str) -> f64 {
    sandbox.spectax(&format!("{command} default default -b nginx --replicates 1 -o nginx.json --force")).exits(0);
    let answer = sandbox.spectax("compare nginx.json --format json").exits(0).json();
    let row = &answer["rows"][0];
    number(&row["baseline"]["mean"]).midpoint(number(&row["candidate"]["mean"]))
}

/// The mean of some percentages, with its 95% interval.
fn interval(values: &[f64]) -> (String, [f64; 2]) {
    let count = values.len() as f64;
    let half_width =
        StudentsT::new(0.0, 1.0, count - 1.0).unwrap().inverse_cdf(0.975) * values.std_dev() / count.sqrt();
    let (mean, low, high) = (values.mean(), values.mean() - half_width, values.mean() + half_width);
    (format!("{mean:+.2}% ({low:+.2}% to {high:+.2}%)"), [low, high])
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
