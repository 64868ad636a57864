//! Sides that take turns in time slices, and the jobs that must not.

#![cfg(target_os = "linux")]

use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::common::cpu_limit::CpuLimit;
use crate::common::{BINARY, Outcome, Sandbox, eventually, is_running};

/// A few tenths of a second for each round.
const SPIN: &str = "spin() { i=0; while [ $i -lt $((${ROUNDS:-1} * 200000)) ]; do i=$((i + 1)); done; }";
const AB: &str = "ab default default --replicates 2 --format json";

fn with_job(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.sh", format!("{SPIN}\n{script}\n"));
    sandbox
}

fn is_sliced(outcome: &Outcome) -> bool {
    outcome.json()["slice_ms"]["command"].is_number()
}

fn mean(answer: &Value, row: usize, side: &str) -> f64 {
    answer["rows"][row][side]["mean"].as_f64().unwrap()
}

/// `prefix` is the shell's words before spectax.
fn charges_each_side_only_for_the_time_that_it_ran(prefix: &str) {
    let sandbox = with_job("spin | cat");
    let line = "ab env.ROUNDS=1 env.ROUNDS=3 default default --slice 10ms --replicates 2 --format json -- sh job.sh";
    let ran = sandbox.program("sh").args(["-c", &format!("{prefix} {BINARY} {line}")]).output();
    let answer = Outcome::from(ran.unwrap()).exits(0).json();
    assert_eq!(answer["slice_ms"]["command"], 10.0);
    let (wall, user) = (mean(&answer, 0, "baseline"), mean(&answer, 1, "baseline"));
    // With the stops for the other three sides it would be six times as long, and twelve in harsh slices.
    assert!(wall > 0.9 * user && wall < 5.0 * user, "{answer}");
    assert!((1.8..5.0).contains(&(mean(&answer, 0, "candidate") / wall)), "{answer}");
}

#[test]
fn stopped_time_is_not_counted() {
    charges_each_side_only_for_the_time_that_it_ran("");
}

#[test]
#[ignore = "needs root to hide the cgroups; scripts/test runs it"]
fn without_a_cgroup_signals_stop_the_whole_tree() {
    charges_each_side_only_for_the_time_that_it_ran(
        r#"unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && exec "$@"' sh"#,
    );
}

#[test]
fn a_command_that_only_reads_is_sliced_unasked() {
    let sandbox = with_job("cat job.sh > /dev/null; spin");
    // A disturbed trial falls back on whole turns.
    assert!((0..4).any(|_| is_sliced(&sandbox.spectax(&format!("{AB} -- sh job.sh")).exits(0))));
    let off = sandbox.spectax(&format!("{AB} --slice off -- sh job.sh")).exits(0);
    assert!(!is_sliced(&off) && off.warning("whole-turns").is_none());
}

#[test]
fn three_conditions_take_whole_turns_unless_a_length_is_given() {
    let line = "ab default default default --slice auto --replicates 1 --format json -- sh job.sh";
    assert!(!is_sliced(&with_job("spin").spectax(line).exits(0)));
}

#[test]
fn two_copies_of_a_command_that_writes_never_run_at_once_unasked() {
    let sandbox = with_job("set -e; mkdir lock; echo >> runs; spin; spin; rmdir lock");
    let outcome = sandbox.spectax(&format!("{AB} -- sh job.sh")).exits(0);
    let why = outcome.warning("whole-turns").unwrap();
    assert!(!is_sliced(&outcome) && why.contains("mkdir") && why.contains("--slice auto"), "{why}");
    assert_eq!(sandbox.read("runs").lines().count(), 6, "two warm-ups and four runs");
}

#[test]
fn two_copies_never_share_an_inherited_file_unasked() {
    let sandbox = with_job("count=$(wc -l < /dev/fd/3); spin; spin; echo $count >&3");
    let line = format!("{BINARY} {AB} -- sh job.sh 3>> log");
    let outcome = Outcome::from(sandbox.program("sh").args(["-c", &line]).output().unwrap()).exits(0);
    assert!(outcome.warning("whole-turns").unwrap().contains("descriptor 3"));
    assert_eq!(sandbox.read("log"), "0\n1\n2\n3\n4\n5\n");
}

#[test]
fn slices_end_when_a_job_that_passed_its_trial_begins_to_write() {
    // The trial adds a seccomp filter, so this job writes in every run but that one. The sandbox may be in memory.
    let on_disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let log = on_disk.path().join("log");
    let sandbox = with_job(&format!(
        "spin; if grep -qxFf filters /proc/self/status; then echo began >> {0}; spin; echo ended >> {0}; fi",
        log.display()
    ));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    sandbox.write("filters", status.lines().find(|line| line.starts_with("Seccomp_filters")).unwrap());
    let outcome = sandbox.spectax(&format!("{AB} -- sh job.sh")).exits(0);
    assert!(!is_sliced(&outcome) && outcome.warning("whole-turns").unwrap().contains("began to write"));
    assert!(std::fs::read_to_string(log).unwrap().ends_with(&"began\nended\n".repeat(4)));
}

#[test]
fn copies_that_clash_fall_back_on_whole_turns() {
    let sandbox =
        with_job("if mkdir lock; then spin; rmdir lock; else while [ -d lock ] && rmdir lock; do :; done; exit 1; fi");
    let outcome = sandbox.spectax(&format!("{AB} --slice 10ms -- sh job.sh")).exits(0);
    assert!(!is_sliced(&outcome) && outcome.warning("whole-turns").unwrap().contains("failed while two copies"));
}

#[test]
fn a_job_that_sleeps_keeps_whole_turns_unless_forced_and_then_is_doubted() {
    let sandbox = with_job("sleep 0.4");
    let outcome = sandbox.spectax(&format!("{AB} --slice auto -- sh job.sh")).exits(0);
    assert!(!is_sliced(&outcome) && outcome.warning("whole-turns").unwrap().contains("sleeps"));
    assert!(mean(&outcome.json(), 0, "candidate") >= 0.4);
    sandbox
        .spectax("ab default default --replicates 2 --slice 10ms -- sh job.sh")
        .exits(0)
        .prints("Do not rely on this");
}

/// It does nothing but read the clock for `$MS` milliseconds, so slices hide half of its time or more.
const WATCHES_THE_CLOCK: &str =
    "end=$((${EPOCHREALTIME/[.,]} + MS * 1000)); while ((${EPOCHREALTIME/[.,]} < end)); do :; done";

#[test]
fn slices_that_fail_their_audit_give_way_to_whole_turns_and_say_why() {
    let sandbox = with_job(WATCHES_THE_CLOCK);
    let line = "ab env.MS=150 env.MS=300 --slice auto --replicates 4 --format json -o out.json -- bash job.sh";
    let outcome = sandbox.spectax(line).exits(0);
    let answer = outcome.json();
    assert!(!is_sliced(&outcome) && outcome.warning("whole-turns").is_some(), "{answer}");
    assert!(mean(&answer, 0, "baseline") >= 0.15 && mean(&answer, 0, "candidate") >= 0.3, "{answer}");
    assert_eq!(answer["rows"][0]["candidate"]["n"], 4, "{answer}");
    let saved: Value = serde_json::from_str(&sandbox.read("out.json")).unwrap();
    assert_eq!(saved["runs"][0]["experiment"]["audits"]["command"][0]["manner"], "sliced");
}

#[test]
fn an_audit_takes_every_manner_and_its_leeway_reaches_the_interval_and_the_samples() {
    let sandbox = with_job("spin");
    sandbox.spectax("ab env.ROUNDS=1 env.ROUNDS=2 --slice 10ms --replicates 4 -o out.json -- sh job.sh").exits(0);
    let mut saved: Value = serde_json::from_str(&sandbox.read("out.json")).unwrap();
    let audit = saved["runs"][0]["experiment"]["audits"]["command"].as_array().unwrap();
    let taken = |manner: &str| audit.iter().filter(|replicate| replicate["manner"] == manner).count();
    assert!(taken("sliced") == 3 && taken("harsh") == 1 && taken("whole") >= 1, "{audit:?}");
    assert!(saved["runs"][0]["series"][1]["leeway"].as_f64() > Some(0.0) || is_open(&sandbox), "{saved}");

    let mut width_with = |leeway: f64| {
        saved["runs"][0]["series"][1]["leeway"] = leeway.into();
        sandbox.write("edited.json", saved.to_string());
        sandbox.write("samples.csv", sandbox.spectax("show edited.json --format csv").stdout);
        let [stored, read_back] = ["edited.json", "samples.csv"].map(|file| {
            let ends =
                sandbox.spectax(&format!("compare {file} --format json")).json()["rows"][0]["cost_ci_pct"].take();
            let end = |end: usize| (ends[end].as_f64().unwrap() / 100.0).ln_1p();
            end(1) - end(0)
        });
        assert!((stored - read_back).abs() < 1e-9);
        stored
    };
    assert!((width_with(0.1) - width_with(0.0) - 0.2).abs() < 1e-6);
}

/// Whether the machine was so disturbed that no cost was found in `out.json`, which then needs no leeway.
fn is_open(sandbox: &Sandbox) -> bool {
    sandbox.spectax("compare out.json --format json").json()["rows"][0]["verdict"] == "inconclusive"
}

#[test]
#[ignore = "needs root to make a cgroup; scripts/test runs it"]
fn a_cpu_quota_sizes_the_job_and_its_throttled_time_is_charged_to_no_side() {
    let (sandbox, limit) = (
        with_job("test $(nproc) = 1 || exit 1; i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"),
        CpuLimit::of(0.1),
    );
    for turns in ["off", "10ms"] {
        let line = format!("ab default default --pin none --slice {turns} --replicates 1 --format json -- sh job.sh");
        let answer = limit.spectax(&sandbox, &line).exits(0).json();
        assert_eq!(answer["cpu_quota"]["cpus"], 0.1);
        assert!(turns != "off" || answer["cpu_quota"]["throttled_seconds"].as_f64() > Some(0.0), "{answer}");
        // With its throttled time it would be ten times as long.
        assert!(mean(&answer, 0, "baseline") < 6.0 * mean(&answer, 1, "baseline"), "{answer}");
    }
}

#[test]
#[ignore = "needs root to make a cgroup; scripts/test runs it"]
fn throttling_that_a_sleep_outlasts_does_not_make_the_busier_side_faster() {
    let sandbox = with_job("sleep 1 & timeout $BUSY sh -c 'while :; do :; done'; wait");
    let line = "ab env.BUSY=0.01 env.BUSY=0.6 --replicates 3 --format json -- sh job.sh";
    let outcome = CpuLimit::of(0.3).spectax(&sandbox, line).exits(0);
    let row = outcome.json()["rows"][0].take();
    assert!(outcome.warning("throttled-while-waiting").is_some() && row["verdict"] != "faster", "{row}");
}

#[test]
fn a_time_out_counts_running_time_only() {
    let sandbox = with_job("spin");
    let alone = Instant::now();
    assert!(sandbox.program("sh").arg("job.sh").status().unwrap().success());
    let (sides, timeout) = (["default"; 12].join(" "), 6 * alone.elapsed().as_millis());
    let line = format!("ab {sides} --replicates 1 --slice 10ms --timeout {timeout}ms --format json -- sh job.sh");
    assert!(is_sliced(&sandbox.spectax(&line).exits(0)));
}

#[test]
fn nothing_stays_stopped_after_a_kill() {
    for signal in [Signal::KILL, Signal::INT] {
        let sandbox = with_job("echo $$ >> started; [ $(wc -l < started) -lt 3 ] || ROUNDS=1000; spin");
        let mut command = sandbox.command(&["ab", "default", "default", "--slice", "10ms", "--", "sh", "job.sh"]);
        let spectax = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let started = || std::fs::read_to_string(sandbox.path("started")).unwrap_or_default();
        eventually("both copies are alive", Duration::from_secs(60), || started().lines().count() == 4);
        kill_process(Pid::from_child(&spectax), signal).unwrap();
        spectax.wait_with_output().unwrap();
        assert!(!started().lines().any(|id| is_running(id.parse().unwrap())) && sandbox.leftovers().is_empty());
    }
}

#[test]
#[ignore = "needs nginx and wrk; scripts/test runs it"]
fn a_server_is_sliced_with_its_load_and_its_latencies_are_left_out() {
    let line = "ab default syscall_delay=15us -b nginx --replicates 2 --slice 10ms --format json";
    let answer = Sandbox::new().spectax(line).exits(0).json();
    assert!(answer["rows"][0]["cost_pct"].as_f64().unwrap() > 50.0, "{answer}");
    assert_eq!((answer["rows"].as_array().unwrap().len(), &answer["slice_ms"]["nginx"]), (1, &10.0.into()));
}

#[test]
fn a_workload_file_is_sliced_only_with_its_key_and_never_if_it_times_itself() {
    let sandbox = with_job("spin; echo took 3 ms");
    let run = |keys: &str| {
        sandbox.write("w.toml", format!("format = 1\n[measure]\ncommand = 'ROUNDS=2 sh {{{{here}}}}/job.sh'\n{keys}"));
        sandbox.spectax(&format!("{AB} -b w.toml"))
    };
    assert!(run("").exits(0).warning("whole-turns").unwrap().contains("slice = \"auto\""));
    assert_eq!(run("slice = '20ms'").exits(0).json()["slice_ms"]["w"], 20.0);
    let self_timed = run("slice = '20ms'\nmetric = { name = 't', unit = 'ms', pattern = 'took (.)' }").exits(0);
    assert!(self_timed.warning("whole-turns").unwrap().contains("times itself"));
    run("slice = 'often'").exits(2).complains("`auto`, `off`");
}

#[test]
fn variables_reach_the_measured_side_alone_and_can_pick_the_program() {
    let sandbox = Sandbox::new();
    for build in ["old", "new"] {
        sandbox.script(&format!("{build}/tool"), format!("#!/bin/sh\necho {build} \"$FLAGS\" >> ran\n"));
    }
    let sides = r#"env.PATH=old 'env.PATH=new env.FLAGS="a b"'"#;
    sandbox.spectax(&format!("ab {sides} --replicates 1 --warmup 0 --prepare 'test -z \"$FLAGS\"' -- tool")).exits(0);
    assert_eq!(std::collections::BTreeSet::from_iter(sandbox.read("ran").lines()), ["old ", "new a b"].into());
    let same = format!("ab default env.TMPDIR={} -- true", sandbox.root().join("tmp").display());
    sandbox.spectax(&same).exits(2).complains("the same variables");
}

#[test]
fn ab_is_a_gate_that_says_what_it_found() {
    let sandbox = with_job("sleep $NAP");
    let gate = |sides: &str, flags: &str| sandbox.spectax(&format!("ab {sides} --fail-above 50% {flags} -- sh job.sh"));
    gate("env.NAP=0.05 env.NAP=0.2", "--replicates 8").exits(1).prints("The gate failed");
    gate("env.NAP=0.2 env.NAP=0.01", "--replicates 2").exits(0).prints("The gate passed");
    gate("env.NAP=0.01 env.NAP=0.3", "--replicates 1").exits(3).prints("The gate could not judge");
}

#[test]
fn a_time_limit_that_cannot_be_met_is_refused_after_one_run() {
    let sandbox = with_job("echo >> runs; sleep 1");
    sandbox.spectax("ab default default --max-time 5s -- sh job.sh").exits(3).complains("--max-time 5s cannot be met");
    assert_eq!(sandbox.read("runs").lines().count(), 1);
}

#[test]
#[ignore = "takes 20 seconds; scripts/test runs it"]
fn a_long_job_gets_a_forecast_and_lines_of_progress() {
    let outcome = Sandbox::new().spectax("ab default default --max-time 22s -- sleep 2");
    outcome.exits(0).complains("Forecast: one run of the command takes 2s").complains("left: command, replicate");
}
