//! Loads at a fixed rate, whose results are latencies.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use super::support::{User, measure, on_path};
use crate::common::{Outcome, Sandbox};

const PRINTING: &str = include_str!("../data/workloads/rate.toml");
const LATENCIES: [&str; 2] = ["median latency", "p99 latency"];
const STALLING: &str = r#"format = 1
parameters = { connections = 16 }
[server]
command = "python3 {{here}}/stalling.py {{address}} {{port}}"
[measure]
rate = 150
command = "oha -q {{rate}} -z 2s -c {{connections}} -w --latency-correction --no-tui --output-format json http://{{endpoint}}/"
"#;

/// spectax, with oha in a folder that only its owner can enter, as `cargo install` leaves it.
fn with_oha(sandbox: &Sandbox, arguments: &str) -> Command {
    let copy = r#"mkdir -p -m 700 bin && chmod 755 . && install "$(command -v oha)" bin/"#;
    assert!(sandbox.program("sh").args(["-c", copy]).status().unwrap().success(), "oha is not on the PATH");
    let mut command = User::Own.command(sandbox, arguments);
    command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));
    command
}

fn stalling(sandbox: &Sandbox, arguments: &str) -> Outcome {
    sandbox.write("stalling.py", include_str!("../data/workloads/stalling.py"));
    sandbox.write("own.toml", STALLING);
    with_oha(sandbox, arguments).output().unwrap().into()
}

#[test]
fn a_share_of_the_baselines_peak_is_the_rate_of_every_side_also_after_a_resume() {
    let sandbox = Sandbox::new();
    sandbox.write("rate.toml", PRINTING);
    let ab = "ab env.CAPACITY=8000 env.CAPACITY=20000 -b rate.toml --replicates 2 -o out.json";
    sandbox.spectax(ab).exits(0).complains("The rate for rate is 4000 a second").prints("At 4000 a second (50% of the");
    let log = sandbox.read("log");
    assert_eq!([log.matches("set-up").count(), log.matches("flat out").count()], [2, 4], "{log}");
    let rows = sandbox.spectax("resume --replicates 4 --format json").exits(0).json()["rows"].take();
    assert_eq!([&rows[0]["metric"], &rows[1]["metric"]], LATENCIES);
    assert_eq!(
        (&rows[0]["candidate"]["n"], &rows[0]["candidate"]["mean"], &rows[2]),
        (&4.into(), &2.0.into(), &Value::Null)
    );
    let log = sandbox.read("log");
    assert_eq!(log.matches("flat out").count(), 4, "{log}");
    assert!(log.lines().filter(|line| line.starts_with("at ")).all(|line| line == "at 4000"), "{log}");
}

#[test]
fn the_gate_does_not_judge_latencies_at_different_rates() {
    let sandbox = Sandbox::new();
    sandbox.write("rate.toml", PRINTING);
    for (name, rate) in [("light", "1000"), ("heavy", "5000"), ("half", "50%")] {
        let line = format!("run -b rate.toml --set rate={rate} --replicates 2 -o {name}.json");
        sandbox.spectax(&format!("{line} --label {name}")).exits(0);
    }
    let gate = |files: &str| sandbox.spectax(&format!("compare {files} --fail-above 5%"));
    gate("light.json heavy.json").exits(3).complains("different rates");
    gate("heavy.json light.json").exits(3).complains("different rates");
    gate("heavy.json half.json").exits(0);
}

#[test]
fn a_side_that_cannot_keep_up_fails_and_a_bad_rate_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("rate.toml", PRINTING);
    let ab =
        |flags: &str| sandbox.spectax(&format!("ab default env.CAPACITY=3000 -b rate.toml --replicates 2 {flags}"));
    ab("").exits(3).complains("the rate of 5000 a second was not reached, but only 3000");
    ab("--set rate=2000").exits(0).prints("At 2000 a second, the median latency");
    assert_eq!(ab("--set rate=max --format json").exits(0).json()["rows"][0]["metric"], "throughput");
    for bad in ["0", "-5", "fast", "101%", "NaN%", ""] {
        ab(&format!("--set rate={bad}")).exits(2).complains("takes a whole number of requests a second");
    }
}

#[test]
fn one_run_that_falls_behind_is_kept_with_a_warning() {
    let sandbox = Sandbox::new();
    // The warm-up is the first run at the rate, so the second is a sample.
    let dip = "test $(grep -c ^at {{here}}/log) != 2 || most=100\nsleep 0.1";
    sandbox.write("rate.toml", PRINTING.replace("sleep 0.1", dip));
    let outcome = sandbox.spectax("run -b rate.toml --set rate=5000 --replicates 2 --format json").exits(0);
    assert!(outcome.warning("rate-dipped").is_some(), "{}", outcome.stderr);
    assert_eq!(sandbox.read("log").matches("at 5000").count(), 4);
}

#[test]
fn a_file_with_a_parameter_of_its_own_called_rate_runs_as_before() {
    let sandbox = Sandbox::new();
    let file = "format = 1\nparameters.rate = 1.5\n[measure]\ncommand = 'echo {{rate}}'\n\
                metric = { name = 'jobs', unit = 'jobs/s', pattern = '(\\S+)' }";
    sandbox.write("own.toml", file);
    let run = measure(&sandbox, User::Own.command(&sandbox, "run -b own.toml --replicates 1 --set rate=2.5"), 0);
    assert_eq!(run.main_value("own"), 2.5);
}

#[test]
#[ignore = "needs oha and Python; scripts/test runs it"]
fn a_stall_in_one_request_of_fifty_shows_in_the_tail_alone_even_if_slices_are_asked_for() {
    let sandbox = Sandbox::new();
    let ab = "ab default env.STALL=0.8 -b own.toml --replicates 1 --slice 500ms --format json";
    let outcome = stalling(&sandbox, ab).exits(0).complains("is loaded at a fixed rate");
    let answer = outcome.json();
    let [median, tail] = [0, 1].map(|row| answer["rows"][row]["candidate"]["mean"].as_f64().unwrap());
    assert!(median < 100.0 && tail >= 800.0, "{answer}");
    assert_eq!(answer["slice_ms"], serde_json::json!({}));
    assert!(outcome.warning("short-sample").unwrap().contains("16 connections"));
}

#[test]
#[ignore = "needs oha and Python; scripts/test runs it"]
fn a_real_server_that_cannot_keep_up_is_a_failure() {
    let sandbox = Sandbox::new();
    // Two connections at 50 ms a request carry 40 a second at most.
    let ab = "ab 'env.EVERY=1 env.STALL=0.05' default -b own.toml --set connections=2 --replicates 1";
    stalling(&sandbox, ab).exits(3).complains("the rate of 150 a second was not reached");
}

#[test]
#[ignore = "needs nginx, Apache, wrk and oha; scripts/test runs it"]
fn the_web_servers_take_a_rate_and_need_oha_only_then() {
    let sandbox = Sandbox::new();
    let arguments =
        "run -b nginx -b apache --replicates 1 --set connections=4 --set nginx.rate=0.1% --set apache.rate=100";
    let run = measure(&sandbox, with_oha(&sandbox, arguments), 0);
    assert_eq!([run.metrics("nginx"), run.metrics("apache")], [LATENCIES; 2]);
    assert!(run.fact("rate for nginx").ends_with("(0.1% of the baseline's peak)"));
    assert!(run.fact("apache: oha version").contains('.'));

    let without_oha = |arguments: &str| {
        Outcome::from(User::Own.command(&sandbox, arguments).env("PATH", "/usr/bin:/bin").output().unwrap())
    };
    without_oha("run -b jvm-http --set rate=100").exits(2).complains("cargo install --root /usr/local oha");
    without_oha("ab default env.A=1 -b nginx --dry-run").exits(0);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn postgres_gives_percentiles_from_its_log() {
    let sandbox = Sandbox::new();
    let arguments = "run -b postgres/read-only --replicates 1 --set scale=1 --set rate=200";
    let run = measure(&sandbox, User::Own.command(&sandbox, arguments), 0);
    assert_eq!(run.metrics("postgres/read-only"), ["median latency", "p99 latency", "mean latency"]);
    let values: Vec<f64> =
        run.series("postgres/read-only").map(|it| it["samples"][0]["value"].as_f64().unwrap()).collect();
    // The median of positive numbers is at most twice their mean, which pgbench works out by itself.
    assert!(values[0] > 0.0 && values[0] < values[1] && values[0] <= 2.0 * values[2], "{values:?}");
}

#[test]
#[ignore = "needs root; scripts/test runs it"]
fn a_program_in_roots_home_is_run_from_a_copy_and_named_if_that_fails() {
    let sandbox = Sandbox::new();
    let run = |script: &str, requires: &str| {
        let path = on_path(&sandbox, "private-tool", script);
        std::fs::set_permissions(sandbox.path("bin"), PermissionsExt::from_mode(0o700)).unwrap();
        let file = format!("format = 1\nunprivileged = true\n{requires}\n[measure]\ncommand = 'private-tool'");
        sandbox.write("own.toml", file);
        let mut command = User::Own.command(&sandbox, "run -b own.toml --replicates 1");
        Outcome::from(command.env("PATH", path).output().unwrap())
    };
    let requires = "requires = [{ program = 'private-tool' }]";
    run("test $(id -u) = 65534", requires).exits(0);
    run("cat $(dirname $0)/its-data", requires).exits(3).complains("who cannot reach").complains("/usr/local");
    run("true", "").exits(3).complains("bin/private-tool or the files beside it");
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_share_that_is_too_much_for_its_generator_is_lowered_and_says_so() {
    let sandbox = Sandbox::new();
    let server = "[server]\ncommand = 'python3 -m http.server --bind {{address}} {{port}}'\n[measure]\n";
    // The generator of the fixed rate is another program, and sends a fifth of the peak at most.
    let file = PRINTING.replace("[measure]\n", server).replace("most=${CAPACITY:-10000}", "most=2000");
    sandbox.write("rate.toml", file.replace("echo at {{rate}}", "printf 'at %s\\n' {{rate}}"));
    let ab = |flags: &str| sandbox.spectax(&format!("ab default env.A=1 -b rate.toml --replicates 1 {flags}"));
    ab("").exits(0).complains("The rate for rate is 1200 a second (12% of the").complains("sends only 2000");
    let outcome = ab("--set rate=10% --format json").exits(0).complains("1000 a second (10% of the baseline's peak)");
    assert_eq!(outcome.warning("rate-lowered"), None);
    ab("--set rate=5000").exits(3).complains("was not reached");
}

#[test]
#[ignore = "needs nginx, wrk and oha; scripts/test runs it"]
fn nginx_can_be_measured_at_half_of_its_peak() {
    let sandbox = Sandbox::new();
    let run = measure(&sandbox, with_oha(&sandbox, "run -b nginx --replicates 1 --set rate=50%"), 0);
    assert_eq!(run.metrics("nginx"), LATENCIES);
    assert!(run.fact("rate for nginx").contains("50%"));
}

#[test]
fn a_rise_of_the_99th_percentile_alone_leads_the_answer_and_fails_the_gate() {
    let sandbox = Sandbox::new();
    sandbox.write("rate.toml", PRINTING.replace("tail 9", "tail ${TAIL:-9}"));
    let ab =
        "ab default env.TAIL=18 -b rate.toml --set rate=5000 --replicates 3 --fail-above 5% -o a.json --html a.html";
    let outcome = sandbox.spectax(ab).exits(1).complains("rate: p99 latency under env.TAIL=18");
    outcome
        .prints("makes the p99 latency of rate about 100% higher")
        .prints("\nrate: median latency ")
        .prints("\nrate: p99 latency ");
    let page = sandbox.read("a.html");
    assert!(page.contains("rate: p99 latency") && !page.contains("secondary metric"), "{page}");

    let samples = sandbox.spectax("show a.json --format csv").exits(0).stdout;
    let gate = |table: String| {
        sandbox.write("t.csv", table);
        sandbox.spectax("compare t.csv --fail-above 5%")
    };
    gate(samples.clone()).exits(1);
    // Flat out, a latency follows from the throughput, and is no result.
    gate(samples.replace("median latency", "time")).exits(0);
    let without_tail = samples.lines().filter(|line| !(line.contains("TAIL") && line.contains("p99")));
    gate(Vec::from_iter(without_tail).join("\n")).exits(3).complains("no cost to judge");
}

#[test]
fn precision_waits_for_the_99th_percentile_too() {
    let sandbox = Sandbox::new();
    let replicates = |tail: &str| {
        sandbox.write("rate.toml", PRINTING.replace("sleep 0.1", "").replace("tail 9", tail));
        let ab = "ab default env.ODD=1 -b rate.toml --set rate=5000 --precision 5% --max-time 10m --format json";
        let answer = sandbox.spectax(ab).exits(0).json();
        answer["rows"][0]["candidate"]["n"].as_u64().unwrap()
    };
    assert_eq!(replicates("tail 9"), 10);
    // The candidate's tail is 100 in its first few runs, and 140 from then on.
    let unsteady = "tail $(if [ -z $ODD ]; then echo 100; else echo x >> runs; [ $(wc -l < runs) -lt 6 ] && echo 100 || echo 140; fi)";
    assert!(replicates(unsteady) > 10);
}
