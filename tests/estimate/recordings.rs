//! Counts that are saved once, and billed or compared later.

use serde_json::Value;

use super::{DD, SKYLAKE, number};
use crate::common::Sandbox;
use crate::common::counting::Service;

const OLD_ESTIMATE: &str = include_str!("../data/formats/estimate-v1.json");
const FROZEN_TOP: &str = include_str!("../data/formats/recording-v2.json");

#[test]
fn a_recording_gives_the_same_bill_again_and_one_for_each_machine() {
    let sandbox = Sandbox::new();
    let json = |line: &str| sandbox.spectax(line).exits(0).json();
    let first = json(&format!("estimate --runs 1 -o dd.json --format json -- {DD} count=20000"));
    assert_eq!(json("estimate --recording dd.json --format json"), first);

    sandbox.write("with.txt", SKYLAKE);
    sandbox.write("without.txt", SKYLAKE.replace("Mitigation; PTI", "Not affected"));
    let table = json("estimate --recording dd.json --machine with.txt --machine without.txt -o two.json --format json");
    let alone = json("estimate --recording dd.json --machine without.txt --format json");
    let [with, without] = [0, 1].map(|place| &table["machines"][place]);
    assert_eq!((&without["name"], &without["cost_pct"]), (&"without".into(), &alone["cost_pct"]));
    assert!(number(&with["cost_pct"]) > number(&without["cost_pct"]), "{table}");
    assert_eq!(json("show two.json --format json")["machines"][1]["cost_pct"], alone["cost_pct"]);
    sandbox.spectax("advise --recording dd.json --machine with.txt").exits(0);
    sandbox.spectax("top --recording dd.json").exits(2).complains("one subject");
}

#[test]
fn what_top_saved_is_shown_as_it_was_printed() {
    let sandbox = Sandbox::new();
    let _service = Service::start(&sandbox, &format!("exec {DD}"));
    let top = sandbox.spectax("top --max-time 1500ms -o top.json --format json").exits(0).json();
    assert_eq!(sandbox.spectax("show top.json --format json").exits(0).json(), top);
}

#[test]
fn a_frozen_recording_of_a_machine_bills_each_service_as_top_does() {
    let sandbox = Sandbox::new();
    sandbox.write("top.json", FROZEN_TOP);
    let json = |line: &str| sandbox.spectax(&format!("{line} --format json")).exits(0).json();
    let (top, one) = (json("top --recording top.json"), json("estimate --recording top.json --service work"));
    assert_eq!((&top["services"][0]["name"], &top["services"][0]["cost_pct"]), (&"work".into(), &one["cost_pct"]));
    let all = json("estimate --recording top.json");
    assert!(number(&all["counts"]["syscalls"]) >= number(&one["counts"]["syscalls"]) && number(&one["cost_pct"]) > 1.0);
    sandbox.spectax("estimate --recording top.json --service wrok").exits(2).complains("`work`");

    sandbox.write("damaged.json", FROZEN_TOP.replace(r#""page_faults":"#, r#""page_faults":-1"#));
    sandbox.spectax("estimate --recording damaged.json").exits(2).complains("damaged");
}

#[test]
fn top_leaves_an_idle_service_out_of_its_table_but_not_out_of_its_json() {
    let sandbox = Sandbox::new();
    let mut file: Value = serde_json::from_str(FROZEN_TOP).unwrap();
    // Over ten times as long, the same work leaves the kernel's threads all but idle.
    let seconds = &mut file["runs"][0]["recording"]["seconds"];
    *seconds = (10.0 * number(seconds)).into();
    sandbox.write("top.json", file.to_string());
    let table = sandbox.spectax("top --recording top.json").exits(0).prints("Not shown: 1 idle or cheaper service");
    assert!(!table.stdout.contains("[kernel threads]"));
    let json = sandbox.spectax("top --recording top.json --format json").exits(0).json();
    assert_eq!(json["services"][1]["name"], "[kernel threads]");
}

#[test]
fn old_estimates_open_and_are_compared_in_points() {
    let sandbox = Sandbox::new();
    for (name, cost, calls) in [("before", 7.0, 1000), ("after", 40.0, 3000)] {
        let mut file: Value = serde_json::from_str(OLD_ESTIMATE).unwrap();
        file["runs"][0]["id"] = name.into();
        let estimate = &mut file["runs"][0]["estimate"];
        (estimate["cost_pct"], estimate["counts"]["syscalls"]) = (cost.into(), calls.into());
        sandbox.write(&format!("{name}.json"), file.to_string());
    }
    sandbox.spectax("show before.json").exits(0).prints("about 7.0% of a run");
    sandbox.spectax("compare before.json after.json").exits(0).prints("33.0 points higher");
    let difference = sandbox.spectax("compare before.json after.json --format json").exits(0).json()["bills"][0].take();
    assert_eq!([&difference["change_points"], &difference["counts"][0]["change_pct"]], [33.0, 200.0]);
    sandbox.spectax("compare before.json after.json --fail-above 30").exits(1);
    sandbox.spectax("compare before.json after.json --fail-above 35").exits(0);
    sandbox.spectax("estimate --recording before.json").exits(2).complains("older spectax");
}
