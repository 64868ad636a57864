//! Goals: predictions from the probes' prices hold against measurements. Needs root, for `estimate -b`.

use serde_json::Value;

use crate::common::{BINARY, Sandbox};
use crate::probes::on_one_cpu;
use crate::{kernels, report};

/// Name and command. They run beside a tree of source files, and an archive of it.
const COMMANDS: [(&str, &str); 4] = [
    ("dd", "dd if=/dev/zero of=/dev/null bs=1 count=BYTES"),
    ("find", "find tree -size +1"),
    ("tar", "tar cf /dev/zero tree"),
    ("gzip", "gzip -c sample"),
];
const REDIS: &str = "redis/get";
const HERCULES: &str = "hercules/cs-missed";

/// A predicted cost, in per cent.
struct Prediction {
    cost: f64,
    range: [f64; 2],
}

fn set_up(files: u32) -> String {
    format!("'{BINARY}' __tool tree create tree {files} 1 && tar cf - tree | head -c {} > sample", files * 500)
}

/// A server and its load share one CPU here, so that the server's time is part of every request's.
fn spectax(sandbox: &Sandbox, line: &str) -> Value {
    on_one_cpu(sandbox, &format!("'{BINARY}' {}", line.replacen(' ', " --format json ", 1))).exits(0).json()
}

fn main_row<'a>(comparison: &'a Value, benchmark: &str) -> &'a Value {
    comparison["rows"].as_array().unwrap().iter().find(|row| row["benchmark"] == benchmark).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The point error in per cent of the measured cost, and a description of both.
fn against(prediction: &Prediction, row: &Value) -> (f64, String) {
    let Prediction { cost, range: [low, high] } = prediction;
    let [measured, from, to] = [&row["cost_pct"], &row["cost_ci_pct"][0], &row["cost_ci_pct"][1]].map(number);
    let error = 100.0 * (cost / measured - 1.0);
    let both = format!("modelled {cost:+.1}% ({low:.1} to {high:.1}), measured {measured:+.1}% ({from:.1} to {to:.1})");
    (error, both)
}

pub fn under_a_delay() {
    const AB: &str = "ab default syscall_delay=500ns";
    let sandbox = Sandbox::new();
    assert!(sandbox.program("sh").args(["-c", &set_up(4000)]).output().unwrap().status.success());
    spectax(&sandbox, &format!("{AB} -b syscalls -b os --replicates 20 -o prices.json"));
    let commands = COMMANDS.map(|(name, line)| (name, "command", format!("-- {}", line.replace("BYTES", "30000"))));
    let workloads =
        [(REDIS, "--set requests=20000"), (HERCULES, "")].map(|(name, set)| (name, name, format!("-b {name} {set}")));
    for (name, benchmark, subject) in commands.into_iter().chain(workloads) {
        let estimate = spectax(&sandbox, &format!("estimate --from prices.json {subject}"));
        let range = [0, 1].map(|end| number(&estimate["cost_range_pct"][end]));
        let prediction = Prediction { cost: number(&estimate["cost_pct"]), range };
        let time = if benchmark == "command" { "6s" } else { "30s" };
        let comparison = spectax(&sandbox, &format!("{AB} --precision 0.3% --max-time {time} {subject}"));
        let (error, both) = against(&prediction, main_row(&comparison, benchmark));
        let what = format!("{name} under `syscall_delay=500ns`");
        if name == "gzip" {
            report(&what, "modelled under 1%", &both, prediction.cost.abs() < 1.0);
        } else {
            report(&what, "error within 10%", &format!("error {error:+.0}%: {both}"), error.abs() <= 10.0);
        }
        if name == HERCULES {
            let call = estimate["calls"][0]["name"].as_str().unwrap();
            report("the system call behind the cost of Hercules", "sched_yield", call, call == "sched_yield");
        }
    }
}

pub fn under_emulated_pti() {
    const SETTINGS: [(&str, &str); 2] = [(REDIS, "--set requests=3000"), (HERCULES, "--set milliseconds=2000")];
    let sandbox = Sandbox::new();
    let guests = format!("--on vm --accel tcg --cpu Nehalem --kernel '{}' --max-time 30m", kernels::kernel("6.1"));
    // The commands become workloads, whose files are in the guest's memory and not on the share.
    let commands = COMMANDS.map(|(name, line)| {
        let (setup, line) = (set_up(1500), line.replace("BYTES", "10000"));
        let file = format!("format = 1\nsetup = \"{setup}\"\n[measure]\ncommand = '{line} > /dev/null'\n");
        (name, format!("-b '{}'", sandbox.write(&format!("{name}.toml"), file).display()))
    });
    let programs = [&commands[..], &SETTINGS.map(|(name, set)| (name, format!("-b {name} {set}")))].concat();
    let all: Vec<&str> = programs.iter().map(|(_, subject)| subject.as_str()).collect();
    let probes = "-b '*/libc' -b os";
    let comparison = spectax(
        &sandbox,
        &format!("ab nopti pti=on {guests} --replicates 3 {probes} {} -o prices.json", all.join(" ")),
    );
    sandbox.write("predict.toml", predictions_in_a_guest(&sandbox, &programs));
    let predicted = spectax(&sandbox, &format!("ab nopti pti=on {guests} --replicates 1 -b predict.toml"));
    for (place, (name, _)) in programs.iter().enumerate() {
        let figure = |metric: &str| {
            let mut rows = predicted["rows"].as_array().unwrap().iter();
            let row = rows.find(|row| row["benchmark"] == format!("predict/{place}") && row["metric"] == metric);
            number(&row.unwrap()["baseline"]["mean"])
        };
        let prediction = Prediction { cost: figure("cost"), range: [figure("low"), figure("high")] };
        let row = main_row(&comparison, name);
        let ((error, both), [low, high]) = (against(&prediction, row), prediction.range);
        report(
            &format!("{name} under emulated PTI"),
            "inside a range whose top is at most 3 × its bottom",
            &format!("error {error:+.0}%, top {:.1} × bottom: {both}", high / low),
            (low..=high).contains(&number(&row["cost_pct"])) && high <= 3.0 * low,
        );
    }
}

/// An estimate needs the program's time in the guest. So it runs there, as a workload whose
/// metrics are its figures. The outer workload's own TMPDIR is closed to a server's user.
fn predictions_in_a_guest(sandbox: &Sandbox, programs: &[(&str, String)]) -> String {
    let estimate = format!(
        "TMPDIR=/tmp '{BINARY}' estimate --from '{}' --runs 3 --format csv",
        sandbox.path("prices.json").display()
    );
    let case = |(place, (_, subject)): (usize, &(&str, String))| {
        format!("[[case]]\nname = '{place}'\n[case.measure]\ncommand = \"{estimate} {subject} | grep ^total\"\n")
    };
    let metrics = [("cost", ""), ("low", "[^,]*,"), ("high", "[^,]*,[^,]*,")]
        .map(|(name, skip)| format!("{{ name = '{name}', unit = 'count', pattern = 'modelled,,{skip}([^,\\s]+)' }}"));
    let cases: String = programs.iter().enumerate().map(case).collect();
    format!("format = 1\n[measure]\nmetric = [{}]\n{cases}", metrics.join(", "))
}
