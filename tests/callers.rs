//! `estimate --callers`, on programs with planted faults. `cargo bench -- callers` holds the figures to their goals.

#![cfg(target_os = "linux")]

use std::time::Duration;

use serde_json::{Value, json};

use crate::common::counting::{Service, unprivileged};
use crate::common::planted::{IN_C, IN_CPP, IN_GO, IN_JAVA, IN_RUST, THREE, build, share_of};
use crate::common::{Sandbox, eventually};

fn with(program: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    build(&sandbox, program);
    sandbox
}

fn callers(sandbox: &Sandbox, rest: &str) -> Value {
    sandbox.spectax(&format!("estimate --callers --format json {rest}")).exits(0).json()
}

fn unattributed(estimate: &Value, code: &str) -> f64 {
    let rows = estimate["unattributed"].as_array().unwrap().iter().filter(|row| row["code"] == code);
    rows.map(|row| row["share_pct"].as_f64().unwrap()).sum()
}

/// The three functions pay in the order in which they write, and all shares make a whole.
#[track_caller]
fn assert_three(estimate: &Value) {
    let [often, sometimes, seldom] = THREE.map(|(function, _)| share_of(estimate, function, "write"));
    assert!(often > sometimes && sometimes > seldom && seldom > 0.0, "{estimate}");
    let shares = |key: &str| {
        Vec::from_iter(estimate[key].as_array().unwrap().iter().map(|row| row["share_pct"].as_f64().unwrap()))
    };
    assert!(shares("callers").is_sorted_by(|a, b| a >= b), "{estimate}");
    assert!((shares("callers").iter().chain(&shares("unattributed")).sum::<f64>() - 100.0).abs() < 1e-6, "{estimate}");
}

#[test]
fn without_privilege_a_command_is_unwound_through_stdio_and_the_recording_keeps_its_callers() {
    let sandbox = with(IN_C);
    let line =
        ["estimate", "--callers", "--format=json", "--runs=1", "-o", "saved.json", "--", "./planted", "three", "300"];
    let outcome = unprivileged(&sandbox, &line).exits(0);
    let estimate = outcome.json();
    assert_three(&estimate);
    assert_eq!(estimate["files"][0]["name"], "/dev/null");
    assert!(outcome.warning("calls-only").is_some() && estimate["batching"][0]["saving_pct"].is_null(), "{estimate}");

    assert_eq!(callers(&sandbox, "--recording saved.json")["callers"], estimate["callers"]);
    assert_eq!(sandbox.spectax("show saved.json --format json").exits(0).json()["callers"], estimate["callers"]);
    sandbox.write("xeon.txt", include_str!("../docs/xeon.txt"));
    assert_three(&callers(&sandbox, "--recording saved.json --machine xeon.txt"));
    sandbox.write("other.txt", include_str!("../docs/xeon.txt"));
    sandbox
        .spectax("estimate --callers --recording saved.json --machine xeon.txt --machine other.txt --html two.html")
        .exits(0);
    let page = sandbox.read("two.html");
    let (first, second) = page.rsplit_once("Which code pays on other").unwrap();
    assert!(first.contains("<title>often (") && second.contains("<title>often ("));

    // Names are the user's text, whatever they hold.
    sandbox.write("odd.json", sandbox.read("saved.json").replace("sometimes", "<script>a;b 7"));
    sandbox.spectax("estimate --callers --recording odd.json --html page.html").exits(0).prints("<script>a;b 7");
    let page = sandbox.read("page.html");
    assert!(page.contains("<title>often (") && page.contains("&lt;script&gt;a:b") && !page.contains("<script"));

    let mut saved: Value = serde_json::from_str(&sandbox.read("saved.json")).unwrap();
    saved["runs"][0]["recording"]["callers"]["functions"] = json!([]);
    sandbox.write("damaged.json", saved.to_string());
    sandbox.spectax("estimate --callers --recording damaged.json").exits(2).complains("damaged");
    saved["runs"][0]["recording"].as_object_mut().unwrap().remove("callers");
    sandbox.write("plain.json", saved.to_string());
    sandbox.spectax("estimate --callers --recording plain.json").exits(2).complains("record it again");
    assert!(sandbox.spectax("estimate --format json --recording plain.json").exits(0).json()["callers"].is_null());
}

#[test]
fn a_stripped_program_is_said_to_be_so_under_the_name_that_it_was_run_by() {
    let sandbox = with(&format!("{IN_C} -s && ln -s planted server"));
    let line = ["estimate", "--callers", "--format=json", "--runs=1", "--", "./server", "three", "1000"];
    let estimate = unprivileged(&sandbox, &line).exits(0).json();
    assert!(estimate["callers"] == json!([]) && unattributed(&estimate, "stripped") > 0.0, "{estimate}");
    let stripped = estimate["unattributed"].as_array().unwrap().iter().find(|row| row["code"] == "stripped").unwrap();
    assert!(
        stripped["what"] == "code without symbols in server" && stripped["calls"][0]["call"] == "write",
        "{estimate}"
    );
}

#[test]
fn a_running_process_is_refused_without_the_right_to_sample_it() {
    let sandbox = Sandbox::new();
    let service = Service::start(&sandbox, "exec sleep 60");
    let outcome = unprivileged(&sandbox, &["estimate", "--callers", "--pid", &service.id()]).exits(2);
    let outcome = outcome.complains("--callers cannot sample stacks");
    assert!(["sudo", "CAP_PERFMON"].iter().any(|fix| outcome.stderr.contains(fix)), "{}", outcome.stderr);
}

#[test]
#[ignore = "needs root, g++, Go and rustc; scripts/test runs it"]
fn each_languages_own_functions_are_named() {
    let statically = format!("{IN_C} -static");
    let programs = [
        (IN_C, "planted"),
        (&statically, "planted"),
        (IN_CPP, "planted-cpp"),
        (IN_GO, "planted-go"),
        (IN_RUST, "planted-rust"),
    ];
    for (line, program) in programs {
        assert_three(&callers(&with(line), &format!("--runs 1 -- ./{program} three 30000")));
    }
}

#[test]
#[ignore = "needs root; scripts/test runs it"]
fn a_running_process_is_split_beside_a_busier_neighbour() {
    let sandbox = with(IN_C);
    let _neighbour = Service::start(&sandbox, "exec ./planted events 0");
    let service = Service::start(&sandbox, "exec ./planted three 0");
    let estimate = callers(&sandbox, &format!("--pid {}", service.id()));
    assert_three(&estimate);
    assert_eq!(share_of(&estimate, "send_event", "write"), 0.0);
    assert_eq!(estimate["files"][0]["name"], "/dev/null");
}

#[test]
#[ignore = "needs root and a JDK; scripts/test runs it"]
fn java_methods_are_named_in_a_command_and_in_a_running_jvm_with_no_frame_pointers() {
    let sandbox = with(IN_JAVA);
    assert_three(&callers(&sandbox, "--runs 1 -- java Planted three 100000"));

    let service = Service::start(
        &sandbox,
        "exec java -XX:-UsePerfData '-XX:CompileCommand=dontinline,Planted::*' Planted three 0 >/dev/null",
    );
    let writes = || {
        let text = std::fs::read_to_string(format!("/proc/{}/io", service.id())).unwrap();
        text.lines().find_map(|line| line.strip_prefix("syscw: ")?.parse::<u64>().ok()).unwrap()
    };
    eventually("the JVM has warmed up", Duration::from_secs(120), || writes() > 1_000_000);
    assert_three(&callers(&sandbox, &format!("--pid {}", service.id())));
    assert!(!std::path::Path::new(&format!("/tmp/perf-{}.map", service.id())).exists());
    let _ = std::fs::remove_file(format!("/tmp/.java_pid{}", service.id()));
}

#[test]
#[ignore = "needs root; scripts/test runs it"]
fn advice_fits_how_the_file_is_used() {
    let sandbox = with(IN_C);
    let cases = [
        ("log 200000", "log_line", Value::Null),
        ("sequential 200000", "fetch_at", Value::Null),
        ("direct 20000", "fetch_at", json!("scattered")),
        ("synced 1000", "commit", json!("synced")),
        ("asking 20000", "ask", json!("request-reply")),
        ("copied 20000", "ask_by_copy", json!("request-reply")),
        ("truncated 5000", "replace_status", json!("scattered")),
        ("large 5000", "dump", json!("large")),
        ("gathered 200000", "log_parts", Value::Null),
        ("datagrams 50000", "send_parts", json!("datagrams")),
    ];
    for (case, function, obstacle) in cases {
        let estimate = callers(&sandbox, &format!("--runs 1 -- ./planted {case}"));
        let advice = estimate["batching"].as_array().unwrap().iter().find(|advice| advice["function"] == function);
        let advice = advice.unwrap_or_else(|| panic!("{estimate}"));
        assert!(advice["obstacle"] == obstacle && advice["saving_pct"].is_number() == obstacle.is_null(), "{estimate}");
    }
    assert!(share_of(&callers(&sandbox, "--runs 1 -- ./planted faults 2000"), "touch_pages", "page fault") > 0.0);
}
