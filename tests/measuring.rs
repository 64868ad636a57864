//! `run`, `ab`, `compare`, `show` and the quick answer, on real processes.

use crate::common::Sandbox;
use serde_json::Value;

/// Some fifty system calls' worth, which no noise can hide.
const HEAVY_DELAY: &str = "syscall_delay=8us";

fn stored(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_str::<Value>(&sandbox.read(name)).unwrap()["runs"][0].clone()
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()).collect()
}

#[test]
fn ab_finds_a_known_cost_and_stores_every_sample() {
    let sandbox = Sandbox::new();
    let answer = sandbox
        .spectax(&format!("ab default {HEAVY_DELAY} -b getpid/libc --replicates 12 --seed 7 -o ab.json --format json"))
        .exits(0)
        .json();
    let row = &answer["rows"][0];
    assert_eq!([&row["unit"], &row["basis"]], ["ns", "measured"]);
    assert!(row["candidate"]["median"].as_f64().unwrap() > 2.0 * row["baseline"]["median"].as_f64().unwrap(), "{row}");
    assert_eq!(row["candidate"]["n"], 12);
    assert_eq!(answer["stop"], "replicates");

    let run = stored(&sandbox, "ab.json");
    assert_eq!(run["experiment"]["seed"], 7);
    assert_eq!(run["conditions"][1]["verified"]["speculation"]["seccomp"], 2);
    let samples = run["series"][0]["samples"].as_array().unwrap();
    assert!(samples.len() >= 12 && samples.is_sorted_by_key(|sample| sample["at"].as_f64()));
    assert_eq!(sandbox.spectax("compare ab.json --format json").exits(0).json()["rows"], answer["rows"]);
    assert!(sandbox.leftovers().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn a_condition_holds_the_command_but_not_its_parent_or_its_preparation() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "report.sh",
        "grep -h '^Seccomp_filters:' /proc/$$/status /proc/$PPID/status | cut -f2 | xargs >> \"$1\"",
    );
    sandbox.spectax("ab default syscall_delay=2us --replicates 2 --warmup 0 --prepare 'sh report.sh prepared' -- sh report.sh ran").exits(0);
    let filters = |file| {
        let mut lines: Vec<Vec<u32>> =
            sandbox.read(file).lines().map(|line| line.split(' ').map(|n| n.parse().unwrap()).collect()).collect();
        lines.sort();
        lines
    };
    // A container may have a filter of its own.
    let outside = filters("prepared")[0][0];
    assert_eq!(filters("prepared"), [[outside; 2]; 4]);
    assert_eq!(
        filters("ran"),
        [[outside, outside], [outside, outside], [outside + 1, outside], [outside + 1, outside]]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_single_threaded_command_is_pinned_unless_told_otherwise() {
    let cpu_lists = |flags: &str| {
        let sandbox = Sandbox::new();
        sandbox.spectax(&format!("ab default default --replicates 1 {flags} -- sh -c 'sleep 0.1; grep Cpus_allowed_list /proc/self/status >> cpus'")).exits(0);
        sandbox.read("cpus").lines().map(|line| line.split('\t').nth(1).unwrap().to_owned()).collect::<Vec<_>>()
    };
    let [everywhere, _, one, other] = &cpu_lists("")[..] else { panic!("expected two warm-ups and two runs") };
    assert!(one == other && one.parse::<u32>().is_ok(), "{one} {other}");
    assert!(cpu_lists("--pin none").iter().all(|list| list == everywhere));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs python3; scripts/test runs it"]
fn a_command_with_helpers_keeps_its_cpus_however_little_it_uses_them() {
    for (helper, command) in [
        ("threading.Thread(target=time.sleep, args=[0.3]).start()", "./job.py"),
        // This thread ends at once, so a look at the running job will hardly ever meet it.
        ("threading.Thread(target=int).start()", "./job.py"),
        ("threading.Thread(target=int).start(); time.sleep(0.5)", "sh -c './job.py; true'"),
        ("time.sleep(0.5)", "sh -c './job.py | cat'"),
    ] {
        let sandbox = Sandbox::new();
        let note_cpus = "print(os.sched_getaffinity(0), file=open('cpus', 'a'))";
        // The Python on the path may be a wrapper script, with pipelines of its own.
        sandbox.script("job.py", format!("#!/usr/bin/python3\nimport os, threading, time\n{helper}\n{note_cpus}\n"));
        sandbox.spectax(&format!("ab default default --replicates 1 -- {command}")).exits(0);
        let cpus = sandbox.read("cpus");
        let [in_warm_up, _, one, other] = Vec::from_iter(cpus.lines())[..] else { panic!("not four runs: {cpus}") };
        assert_eq!([one, other], [in_warm_up; 2], "{helper} in {command}");
    }
}

#[test]
fn a_command_has_its_resources_beside_its_wall_time_and_run_adds_a_control() {
    let sandbox = Sandbox::new();
    let answer = sandbox
        .spectax("run --replicates 2 --format json -- dd if=/dev/zero of=/dev/null bs=64M count=1")
        .exits(0)
        .complains("Results saved to")
        .json();
    assert_eq!(
        column(&answer["series"], "metric"),
        ["wall time", "user time", "system time", "context switches", "peak memory", "time"]
    );
    assert!(column(&answer["series"], "benchmark")[5].starts_with("empty/"));
    let peak_mib = answer["series"][4]["mean"].as_f64().unwrap() / 1024.0;
    assert!((60.0..90.0).contains(&peak_mib), "{peak_mib}");
}

#[test]
fn before_and_after_are_named_after_their_files_and_allowed_to_drift() {
    let sandbox = Sandbox::new();
    for (file, seconds) in [("before", "0.01"), ("after", "0.02")] {
        sandbox.spectax(&format!("run --replicates 3 -o {file}.json -- sleep {seconds}")).exits(0);
        sandbox
            .write(&format!("{file}.csv"), sandbox.spectax(&format!("show {file}.json --format csv")).exits(0).stdout);
    }
    sandbox
        .spectax("compare before.json after.json")
        .exits(0)
        .prints("after against before")
        .prints("What else changed")
        .prints("sleep 0.02")
        .complains("drift");
    let rows = |kind: &str| {
        sandbox.spectax(&format!("compare before.{kind} after.{kind} --format json")).exits(0).json()["rows"].clone()
    };
    assert!(sandbox.read("before.csv").starts_with("system,condition,benchmark,metric,replicate,block,value,unit\n"));
    assert_eq!(rows("csv"), rows("json"));
}

#[test]
fn results_hold_no_environment() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .command(&["run", "--replicates", "1", "-o", "run.json", "--", "sh", "-c", "test -n \"$TOKEN\""])
        .env("TOKEN", "hunter2")
        .output();
    assert!(ran.unwrap().status.success() && !sandbox.read("run.json").contains("hunter2"));
}

#[test]
fn the_table_fits_and_leads_with_what_moved() {
    let sandbox = Sandbox::new();
    let lines = (0..200).flat_map(|benchmark| {
        let sample = move |(condition, run): (&str, u32)| {
            let value = if (benchmark, condition) == (150, "new") { 2000 } else { 1000 } + run;
            format!("{condition},{}-{benchmark},{value},ns\n", "long".repeat(20))
        };
        ["old", "new"].into_iter().flat_map(|condition| (0..4).map(move |run| (condition, run))).map(sample)
    });
    sandbox.write("many.csv", format!("condition,benchmark,value,unit\n{}", lines.collect::<String>()));
    let table = sandbox
        .spectax("compare many.csv")
        .exits(0)
        .prints("-150")
        .prints("Not shown: 199 benchmarks (199 same)")
        .stdout;
    assert!(
        table.lines().count() < 20 && table.lines().all(|line| line.chars().count() <= 100) && !table.contains('\x1b'),
        "{table}"
    );
    assert_eq!(sandbox.spectax("compare many.csv --format csv").exits(0).stdout.lines().count(), 201);
    sandbox.spectax("compare many.csv --format markdown").exits(0).prints("| ---: |");
}

#[test]
fn the_gate_fails_on_a_cost_and_never_passes_one_that_it_cannot_judge() {
    let sandbox = Sandbox::new();
    sandbox.write("sure.csv", "old,new\n100,110\n100.1,110.1\n99.9,109.9\n");
    sandbox.write("unsure.csv", "old,new\n100,90\n130,170\n70,70\n");
    sandbox.write("small.csv", "old,new\n100,101.5\n100.01,101.51\n99.99,101.49\n");
    sandbox.spectax("compare sure.csv --unit s --fail-above 5%").exits(1).complains("slower by more than 5%");
    sandbox.spectax("compare sure.csv --unit s --fail-above 15%").exits(0);
    sandbox.spectax("compare unsure.csv --unit s --fail-above 5%").exits(3).complains("too uncertain");
    sandbox.write("stall.csv", "old,new\n1.0,1.7\n1.1,1.8\n0.9,1.6\n1.0,1.7\n1.05,1.75\n94,1.7\n");
    sandbox.spectax("compare stall.csv --unit ms --fail-above 10%").exits(3).complains("most extreme replicates");
    sandbox.spectax("compare stall.csv --unit ms --fail-above 100%").exits(0);
    sandbox.spectax("compare small.csv --unit s --fail-above 1%").exits(1);
}

#[test]
fn an_interval_that_misses_zero_without_a_verdict_is_explained() {
    let sandbox = Sandbox::new();
    let rows = |name: &str, new: [u32; 3]| new.map(|value| format!("{name},100,{value}\n")).concat();
    let doubtful = format!("test,old,new\n{}", rows("get", [106, 109, 112]));
    sandbox.write("alone.csv", &doubtful);
    sandbox.write("among.csv", doubtful + &rows("put", [90, 100, 110]) + &rows("del", [90, 100, 110]));
    assert!(!sandbox.spectax("compare alone.csv --unit s").exits(0).prints("slower").stdout.contains("misses zero"));
    sandbox.spectax("compare among.csv --unit s").exits(0).prints("3 inconclusive").prints("misses zero");
}

#[test]
fn the_quick_answer_fits_a_screen_and_starts_with_the_answer() {
    let sandbox = Sandbox::new();
    let long = format!("-- env PAD={} dd if=/dev/zero of=/dev/null bs=1 count=2000", "x".repeat(30));
    for line in ["", &long] {
        let page = sandbox.spectax(line).exits(0).prints("left vulnerable").prints("Next").stdout;
        assert!(page.starts_with("Mitigations ") && page.contains("modelled") && page.lines().count() <= 24, "{page}");
        assert!(page.lines().all(|line| line.chars().count() <= 100 || line.starts_with("    ")), "{page}");
    }
    let verbose = sandbox.spectax("--verbose -- true").exits(0).prints("What entering the kernel costs here");
    verbose.prints("A run takes").prints("opt-in mitigations").prints("What this rests on");
    assert!(sandbox.leftovers().is_empty() && sandbox.path("").read_dir().unwrap().next().is_none());
}

#[test]
fn peak_memory_is_never_that_of_the_worker_that_started_the_command() {
    // `true` is smaller than any fork of spectax, whose size differs from one worker to the next.
    let answer = Sandbox::new().spectax("ab default default --replicates 3 --format json -- true").exits(0).json();
    let has_row = answer["rows"].as_array().unwrap().iter().any(|row| row["metric"] == "peak memory");
    assert!(!has_row, "{answer}");
}
