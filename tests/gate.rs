//! `--fail-above` over a series of versions, and for bills.

use serde_json::{Value, json};

use crate::common::Sandbox;

const OLD_ESTIMATE: &str = include_str!("data/formats/estimate-v1.json");
const RECORDING: &str = include_str!("data/formats/recording-v2.json");

/// Raw samples: three replicates for each system, version and time in seconds.
fn samples(versions: &[(&str, &str, f64)]) -> String {
    let mut table = "system,condition,benchmark,metric,replicate,block,value,unit\n".to_owned();
    for (system, version, seconds) in versions {
        for (replicate, noise) in [1.0, 1.001, 0.999].into_iter().enumerate() {
            table += &format!("{system},{version},job,time,{replicate},,{},s\n", seconds * noise);
        }
    }
    table
}

#[test]
fn only_the_newest_step_of_a_series_is_judged() {
    let sandbox = Sandbox::new();
    let gate = |versions: &[(&str, &str, f64)]| {
        sandbox.write("t.csv", samples(versions));
        sandbox.spectax("compare t.csv --baseline previous --fail-above 5%")
    };
    let series = [("a", "v1", 1.0), ("a", "v2", 2.0), ("a", "v3", 2.0), ("a", "v4", 3.0)];
    gate(&series[..2]).exits(1);
    gate(&series[..3]).exits(0).prints("It judged only the newest step, from v2 to v3.");
    let outcome = gate(&series).exits(1).complains("job under v4");
    assert!(!outcome.stderr.contains("under v2"), "{}", outcome.stderr);
    sandbox.spectax("compare t.csv --fail-above 5%").exits(1).complains("job under v2");

    // A system that lacks the newest version is missed once, and then counts as retired.
    let ended = [("b", "v1", 1.0), ("b", "v2", 5.0)];
    gate(&[&series[..3], &ended].concat()).exits(3).complains("no cost to judge for b");
    gate(&[&series[..3], &ended, &[("a", "v4", 2.0)]].concat()).exits(0);
    // Systems that share no version each have a newest step.
    gate(&[&[("b", "w1", 1.0), ("b", "w2", 5.0)], &series[..3]].concat()).exits(1).complains("job under w2");
}

#[test]
fn a_series_moves_on_from_errors_and_gaps_but_not_from_the_newest() {
    let sandbox = Sandbox::new();
    let report = "Running 1s test @ http://a/\n 1 threads and 1 connections\n 100 requests in 1s\n";
    sandbox.write("bad.txt", format!("{report} Non-2xx or 3xx responses: 100\nRequests/sec: 100\n"));
    sandbox.write("one.txt", format!("{report}Requests/sec: 101\n"));
    sandbox.write("two.txt", format!("{report}Requests/sec: 102\n"));
    let gate = |files: &str| sandbox.spectax(&format!("compare {files} --baseline previous --fail-above 5%"));
    gate("bad.txt one.txt two.txt").exits(0);
    gate("one.txt bad.txt two.txt").exits(3);
    gate("one.txt two.txt bad.txt").exits(3);

    sandbox.write("t.csv", "test,old,new,newer\nget,1,1,1\nput,1,N/A,N/A\n");
    gate("t.csv --unit s").exits(0);
    sandbox.write("t.csv", "test,old,new,newer\nget,1,1,1\nput,1,1,N/A\n");
    gate("t.csv --unit s").exits(3).complains("put under newer");
}

#[test]
fn a_newest_version_that_failed_altogether_does_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.spectax("run --replicates 2 -o good.json -- true").exits(0);
    let good: Value = serde_json::from_str(&sandbox.read("good.json")).unwrap();
    for name in ["one", "two", "failed"] {
        let mut file = good.clone();
        let run = &mut file["runs"][0];
        run["id"] = name.into();
        if name == "failed" {
            run["series"] = json!([]);
            run["failures"] = json!([{ "condition": "default", "benchmark": "command", "message": "it crashed" }]);
        }
        sandbox.write(&format!("{name}.json"), file.to_string());
    }
    let gate = |files: &str| sandbox.spectax(&format!("compare {files} --baseline previous --fail-above 5%"));
    gate("one.json two.json failed.json").exits(3).complains("the results hold failures");
    gate("failed.json one.json two.json").exits(0);
}

#[test]
fn a_bill_is_held_to_a_limit_and_a_floor_never_passes() {
    let sandbox = Sandbox::new();
    sandbox.write("top.json", RECORDING);
    sandbox.write("floor.json", RECORDING.replace(r#""is_floor":false"#, r#""is_floor":true"#));
    let estimate =
        |file: &str, flags: &str| sandbox.spectax(&format!("estimate --recording {file} --service work {flags}"));
    let cost = estimate("top.json", "--format json").exits(0).json()["cost_pct"].as_f64().unwrap();
    estimate("top.json", &format!("--fail-above {}", cost + 0.01)).exits(0).prints("range leaves room for it");
    let failed = estimate("top.json", &format!("--fail-above {} -o saved.json --format json", cost - 0.01)).exits(1);
    assert_eq!(failed.complains("The gate failed").json()["cost_pct"], cost);
    sandbox.spectax("show saved.json").exits(0);
    estimate("floor.json", "--fail-above 1000%").exits(3).complains("only a floor");
    estimate("floor.json", "--fail-above 0.01%").exits(1).complains("the bill is at least");

    let xeon = include_str!("../docs/xeon.txt");
    sandbox.write("xeon.txt", xeon);
    let without_mds = xeon.lines().filter(|line| !line.to_lowercase().contains("mds"));
    sandbox.write("cut.txt", Vec::from_iter(without_mds).join("\n"));
    estimate("top.json", "--machine xeon.txt --fail-above 10000% -o xeon.json").exits(0);
    sandbox.write("newer.txt", format!("{}\nVulnerability New flaw: Mitigation; Fences\n", xeon.trim_end()));
    estimate("top.json", "--machine newer.txt --fail-above 10000% -o newer.json").exits(3).prints("new_flaw");
    sandbox.spectax("compare xeon.json newer.json --fail-above 5").exits(3).complains("no price for");
    estimate("top.json", "--machine xeon.txt --machine cut.txt --fail-above 10000%").exits(3).complains("bill on cut");
}

#[test]
fn a_series_of_bills_is_judged_by_its_newest_rise() {
    let sandbox = Sandbox::new();
    for (name, cost, is_floor) in
        [("small", 7.0, false), ("large", 40.0, false), ("same", 41.0, false), ("floor", 30.0, true)]
    {
        let mut file: Value = serde_json::from_str(OLD_ESTIMATE).unwrap();
        file["runs"][0]["id"] = name.into();
        let estimate = &mut file["runs"][0]["estimate"];
        (estimate["cost_pct"], estimate["cost_range_pct"]) = (cost.into(), json!([cost - 1.0, cost + 1.0]));
        estimate["counts"]["floor"] = is_floor.into();
        sandbox.write(&format!("{name}.json"), file.to_string());
    }
    let gate = |files: &str| sandbox.spectax(&format!("compare {files} --baseline previous --fail-above 5"));
    gate("small.json large.json same.json").exits(0).prints("only the newest step, from large to same.");
    gate("same.json small.json large.json").exits(1).complains("the bill of large rose by 33.00 points");
    gate("large.json floor.json").exits(3).complains("only a floor");
    gate("floor.json large.json").exits(3).complains("the bill of floor cannot be judged");
    gate("small.json floor.json").exits(1).complains("at least 22.00 points");
}

#[test]
fn a_rise_is_not_judged_if_both_the_work_and_the_cpu_are_others() {
    let sandbox = Sandbox::new();
    for (name, cpu, cpu_seconds) in [("old", "Xeon", 1.0), ("new", "Xeon", 1.1), ("moved", "EPYC", 1.0)] {
        let mut file: Value = serde_json::from_str(OLD_ESTIMATE).unwrap();
        let run = &mut file["runs"][0];
        (run["id"], run["host"]["cpu"]["model"]) = (name.into(), cpu.into());
        run["estimate"]["counts"]["cpu_seconds"] = cpu_seconds.into();
        sandbox.write(&format!("{name}.json"), file.to_string());
    }
    let gate = |files: &str| sandbox.spectax(&format!("compare {files} --fail-above 5"));
    gate("old.json new.json").exits(0);
    gate("old.json moved.json").exits(0);
    gate("new.json moved.json").exits(3).complains("another CPU");
}

#[test]
fn an_empty_column_stops_a_series_only_while_it_is_the_newest() {
    let sandbox = Sandbox::new();
    let gate = |figures: &str, flags: &str| {
        sandbox.write("t.csv", format!("test,v1,v2,v3,v4\nget,{figures}\nput,{figures}\n"));
        sandbox.spectax(&format!("compare t.csv --unit s --fail-above 5% {flags}"))
    };
    gate("1,N/A,1,1", "--baseline previous").exits(0).prints("from v3 to v4").complains("have no values");
    gate("1,1,N/A,1", "--baseline previous").exits(0).prints("from v2 to v4");
    gate("1,1,1,N/A", "--baseline previous").exits(3);
    gate("1,N/A,1,1", "").exits(3);

    gate("1,1,1,N/A", "").exits(3);
    sandbox.write("later.csv", "test,v5,v6\nget,1,1\nput,1,1\n");
    sandbox.spectax("compare t.csv later.csv --unit s --baseline previous --fail-above 5%").exits(0);
}

#[test]
fn a_series_in_a_shells_order_is_refused() {
    let sandbox = Sandbox::new();
    for build in [8, 9, 10] {
        sandbox.write(&format!("build-{build}.csv"), samples(&[("a", &format!("v{build}"), 1.0)]));
    }
    let compare = |arguments: &str| sandbox.spectax(&format!("compare {arguments}"));
    let globbed = "build-10.csv build-8.csv build-9.csv";
    compare(&format!("{globbed} --baseline previous"))
        .exits(2)
        .complains("build-10.csv comes before build-8.csv")
        .complains("ls -v");
    compare(globbed).exits(0);
    compare("build-8.csv build-9.csv build-10.csv --baseline previous").exits(0);
    // No shell puts 9 before 8, so that order is meant.
    compare("build-9.csv build-8.csv --baseline previous").exits(0);
}

#[test]
fn a_bill_from_a_busy_machine_decides_only_if_its_whole_range_does() {
    let sandbox = Sandbox::new();
    let busy = json!([{ "code": "busy", "message": "the machine is busy" }]);
    for (name, warnings) in [("old", json!([])), ("quiet", json!([])), ("dear", json!([])), ("busy", busy)] {
        let mut file: Value = serde_json::from_str(OLD_ESTIMATE).unwrap();
        file["runs"][0]["id"] = name.into();
        let estimate = &mut file["runs"][0]["estimate"];
        let cost = match name {
            "old" => 10.0,
            "dear" => 26.0,
            _ => 12.0,
        };
        (estimate["cost_pct"], estimate["cost_range_pct"]) = (cost.into(), json!([8.0, 20.0]));
        estimate["warnings"] = warnings;
        sandbox.write(&format!("{name}.json"), file.to_string());
    }
    let gate =
        |name: &str, points: u32| sandbox.spectax(&format!("compare old.json {name}.json --fail-above {points}"));
    gate("quiet", 5).exits(0);
    gate("busy", 5).exits(3).complains("cannot be judged, because the machine was busy");
    gate("busy", 11).exits(0);
    gate("busy", 1).exits(1);
    let against_busy = |points: u32| sandbox.spectax(&format!("compare busy.json dear.json --fail-above {points}"));
    against_busy(5).exits(1);
    against_busy(7).exits(3).complains("cannot be judged, because the machine was busy");
    against_busy(15).exits(0);
}

#[test]
fn a_rise_between_two_watches_fails_only_beyond_their_scatter() {
    let sandbox = Sandbox::new();
    for (name, cost, cpu_seconds) in
        [("old", 28.0, 1.0), ("again", 33.0, 1.1), ("noisy", 40.0, 1.1), ("dear", 45.0, 1.1), ("moved", 33.0, 1.0)]
    {
        let mut file: Value = serde_json::from_str(OLD_ESTIMATE).unwrap();
        file["runs"][0]["id"] = name.into();
        let estimate = &mut file["runs"][0]["estimate"];
        (estimate["cost_pct"], estimate["warnings"]) = (cost.into(), json!([]));
        (estimate["counts"]["per"], estimate["counts"]["cpu_seconds"]) = ("watch".into(), cpu_seconds.into());
        sandbox.write(&format!("{name}.json"), file.to_string());
    }
    let gate =
        |name: &str, points: u32| sandbox.spectax(&format!("compare old.json {name}.json --fail-above {points}"));
    gate("again", 2).exits(3).complains("two watches of one service");
    gate("again", 6).exits(0);
    gate("noisy", 2).exits(3);
    gate("dear", 2).exits(1);
    gate("moved", 2).exits(1);
}
