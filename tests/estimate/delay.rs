//! The `syscall_delay` that equals a bill, and when a bill is said to make work slower.

use serde_json::Value;

use super::{SKYLAKE, number};
use crate::common::{BINARY, Outcome, Sandbox};

const OLD_ESTIMATE: &str = include_str!("../data/formats/estimate-v1.json");

#[test]
fn the_printed_command_runs_the_same_work_under_a_delay_of_the_bills_size() {
    let sandbox = Sandbox::new();
    sandbox.write("skylake.txt", SKYLAKE);
    let script = "printf '[%s]\\n' \"$1\" >> seen\nexec dd if=/dev/zero of=/dev/null bs=1 count=5000";
    let flags =
        ["estimate", "--runs", "1", "--machine", "skylake.txt", "--prepare", "echo 'a b' >> prepared", "-o", "a.json"];
    let printed = sandbox.run(&[&flags[..], &["--", "sh", "-c", script, "sh", "it's $HOME"]].concat()).exits(0).stdout;
    let estimate = sandbox.spectax("show a.json --format json").exits(0).json();
    let (delay, counts) = (&estimate["equal_delay"], &estimate["counts"]);
    // The delay is the bill's share of a run. On a busy machine, as little as the CPU time counts as the run.
    let added = 1e-9 * number(&delay["syscall_delay_ns"]) * number(&counts["syscalls"]);
    let (run, cpu) = (100.0 * added / number(&estimate["cost_pct"]), number(&counts["cpu_seconds"]));
    assert!(run > 0.98 * cpu && run < 1.02 * cpu.max(number(&counts["seconds"])), "{estimate}");
    let command = delay["command"].as_str().unwrap();
    assert!(printed.lines().any(|line| line.trim() == command), "{printed}");

    ["seen", "prepared"].iter().for_each(|name| drop(sandbox.write(name, "")));
    // The delay is replaced, since a loaded machine may fail to calibrate one.
    let condition = format!("spectax ab default syscall_delay={}ns", delay["syscall_delay_ns"]);
    let rest = command.strip_prefix(&condition).unwrap();
    let line = format!("\"$0\" ab default env.A=1 --replicates 1 {rest}");
    Outcome::from(sandbox.program("bash").args(["-c", &line, BINARY]).output().unwrap()).exits(0);
    for (name, line) in [("seen", "[it's $HOME]"), ("prepared", "a b")] {
        let text = sandbox.read(name);
        assert!(!text.is_empty() && text.lines().all(|own| own == line), "{text}");
    }
}

#[test]
fn only_work_that_is_bound_by_its_cpu_is_said_to_be_slower() {
    let sandbox = Sandbox::new();
    let show = |per: &str, cpu_seconds: f64| {
        let mut file: Value = serde_json::from_str(OLD_ESTIMATE).unwrap();
        let counts = &mut file["runs"][0]["estimate"]["counts"];
        (counts["per"], counts["seconds"], counts["cpu_seconds"]) = (per.into(), 1.0.into(), cpu_seconds.into());
        sandbox.write("bill.json", file.to_string());
        let printed = sandbox.spectax("show bill.json").exits(0).stdout;
        printed.split("\n\n").next().unwrap().replace('\n', " ")
    };
    assert!(show("run", 0.95).contains("% slower"));
    let waiting = show("run", 0.3);
    assert!(!waiting.contains("slower") && waiting.contains("CPU time worth") && waiting.contains("70%"), "{waiting}");
    let parallel = show("run", 1.2);
    assert!(parallel.contains("dearer in CPU time") && parallel.contains("side by side"), "{parallel}");
    assert!(show("watch", 0.95).contains("dearer in CPU time"));
}
