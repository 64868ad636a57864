//! The pages of `estimate`, `top` and `advise`. All come from one frozen recording, so they are the same on any machine.

use serde_json::{Value, json};

use super::made_up::HOSTILE;
use super::{assert_holds, bars, between, page_of, section};
use crate::common::Sandbox;

const FROZEN_TOP: &str = include_str!("../data/formats/recording-v2.json");
const ESTIMATE: &str = "estimate --recording top.json --service work";
/// The right-pointing arrow that ends a whisker with no upper end.
const OPEN_END: &str = "M-5-4 0 0-5 4";

/// Nearly everything runs on it, and its buffer clearing is incomplete.
const SKYLAKE: &str = "\
Linux old 6.1.0-28-amd64 #1 SMP x86_64 GNU/Linux
Architecture: x86_64
Vendor ID: GenuineIntel
Model name: Intel(R) Xeon(R) Gold 6130 CPU @ 2.10GHz
CPU family: 6
Model: 85
Thread(s) per core: 2
Vulnerability Gather data sampling: Mitigation; Microcode
Vulnerability Itlb multihit: KVM: Mitigation: VMX disabled
Vulnerability L1tf: Mitigation; PTE Inversion; VMX conditional cache flushes, SMT vulnerable
Vulnerability Mds: Mitigation; Clear CPU buffers; SMT vulnerable
Vulnerability Meltdown: Mitigation; PTI
Vulnerability Mmio stale data: Mitigation; Clear CPU buffers; SMT vulnerable
Vulnerability Retbleed: Mitigation; IBRS
Vulnerability Spec store bypass: Mitigation; Speculative Store Bypass disabled via prctl
Vulnerability Spectre v1: Mitigation; usercopy/swapgs barriers and __user pointer sanitization
Vulnerability Spectre v2: Mitigation; IBRS; IBPB conditional; STIBP conditional; RSB filling; PBRSB-eIBRS Not affected; BHI Not affected
Vulnerability Srbds: Not affected
Vulnerability Tsx async abort: Mitigation; Clear CPU buffers; SMT vulnerable
";

/// Holds `top.json`, after `change` has had its way with the recording, and descriptions of two machines.
fn sandbox_with(change: impl FnOnce(&mut Value)) -> Sandbox {
    let (sandbox, mut file) = (Sandbox::new(), serde_json::from_str::<Value>(FROZEN_TOP).unwrap());
    change(&mut file["runs"][0]["recording"]);
    sandbox.write("top.json", file.to_string());
    sandbox.write("old.txt", SKYLAKE);
    sandbox.write("new.txt", include_str!("../../docs/xeon.txt"));
    sandbox
}

fn set_line(recording: &mut Value, name: &str, text: &str, state: &str) {
    let lines = recording["host"]["vulnerabilities"].as_array_mut().unwrap();
    *lines.iter_mut().find(|line| line["name"] == name).unwrap() =
        json!({ "name": name, "text": text, "state": state });
}

fn first_chart(page: &str) -> &str {
    between(page, r#"<figure class="chart"#, "</figure>")
}

/// The advice with the most to say: eight changes, three of them to incomplete mitigations.
pub fn longest_advice() -> String {
    page_of(&sandbox_with(|_| ()), "advise --machine old.txt --assume no-guests,trusted-code")
}

pub fn advice_on_long_parameters() -> String {
    let line = "spec_store_bypass_disable=off indirect_target_selection=off l1tf=off";
    page_of(&sandbox_with(|_| ()), &format!("advise --machine old.txt --line '{line}'"))
}

/// Every kind of page, with hostile and very long names for the service, the host, its CPU and a machine's file.
pub fn hostile_pages() -> Vec<String> {
    let name = format!("{HOSTILE}\x1b[2J\u{202e}{}", "W".repeat(70));
    let sandbox = sandbox_with(|recording| {
        recording["work"][1]["owner"]["name"] = json!(name);
        recording["host"]["hostname"] = json!(name);
        recording["host"]["cpu"]["model"] = json!(name);
    });
    let file = format!("<img src=x>{}.txt", "W".repeat(70));
    sandbox.write(&file, SKYLAKE.replace("Intel(R) Xeon(R) Gold 6130", HOSTILE));
    let machines = format!("estimate --recording top.json --machine new.txt --machine '{file}' -o two.json");
    let advise = "advise --recording top.json --assume no-guests,trusted-code";
    let lines = ["top --recording top.json", "estimate --recording top.json", advise, &machines];
    lines.into_iter().map(|line| page_of(&sandbox, line)).collect()
}

#[test]
fn an_estimate_has_a_bar_to_scale_for_each_mitigation_and_one_for_all() {
    let sandbox = sandbox_with(|_| ());
    let bill = sandbox.spectax(&format!("{ESTIMATE} --format json")).exits(0).json();
    let page = page_of(&sandbox, ESTIMATE);
    assert_holds(first_chart(&page), &["Cost by mitigation", "Safe RET", "All mitigations", "whisker"]);
    assert!(page.contains(">modelled<") && !page.contains(OPEN_END));
    let [[_, dearest], .., [_, all]] = bars(&page)[..] else { panic!("{page}") };
    let share = bill["shares"][0]["cost_pct"].as_f64().unwrap() / bill["cost_pct"].as_f64().unwrap();
    assert!((dearest / all - share).abs() < 0.005, "{dearest} {all} {share}");
}

#[test]
fn a_floor_is_open_at_the_top_and_an_unknown_cost_has_no_bar() {
    let floor = sandbox_with(|recording| recording["work"][1]["counts"]["calls"]["is_floor"] = json!(true));
    let unknown = sandbox_with(|recording| recording["host"]["vulnerabilities"] = json!([]));
    for line in [ESTIMATE, "top --recording top.json"] {
        let page = page_of(&floor, line);
        assert_holds(first_chart(&page), &[OPEN_END, " or more"]);
        assert_eq!(first_chart(&page).matches(OPEN_END).count(), first_chart(&page).matches(r#""whisker""#).count());
        assert!(!page.contains("inf%") && !page.contains("NaN"));

        let page = page_of(&unknown, line);
        assert_holds(first_chart(&page), &["<b>unknown</b>"]);
        assert!(bars(&page).is_empty() && !first_chart(&page).contains("<b>0"), "{page}");
    }
}

#[test]
fn services_are_drawn_in_cpus_and_divided_by_mitigation() {
    let page = page_of(&sandbox_with(|_| ()), "top --recording top.json");
    assert_holds(
        first_chart(&page),
        &["Cost by service", "1.\u{a0}Safe RET", ">work <", "The whole machine", " CPUs</b>"],
    );
}

#[test]
fn machines_are_drawn_under_their_names_which_a_saved_file_keeps() {
    let sandbox = sandbox_with(|_| ());
    let fresh = page_of(&sandbox, &format!("{ESTIMATE} --machine old.txt --machine new.txt -o two.json"));
    assert_holds(first_chart(&fresh), &["Cost by machine", ">old <", ">new <", "Gold 6130", "Page-table isolation"]);
    assert_holds(fresh.split_once("Where and when").unwrap().1, &["<li>old: ", "<li>new: "]);
    assert_eq!(first_chart(&page_of(&sandbox, "show two.json")), first_chart(&fresh));
    sandbox.spectax("compare two.json --baseline new").exits(0).prints("The bill of old is");
}

#[test]
fn a_comparison_of_machines_names_each_mechanism_and_what_is_left_open_or_unknown() {
    let sandbox = sandbox_with(|_| ());
    sandbox.write("open.txt", SKYLAKE.replace("Meltdown: Mitigation; PTI", "Meltdown: Vulnerable"));
    sandbox.spectax(&format!("{ESTIMATE} -o here.json")).exits(0);
    for machine in ["old", "open"] {
        sandbox.spectax(&format!("{ESTIMATE} --machine {machine}.txt -o {machine}.json")).exits(0);
    }
    let moved = page_of(&sandbox, "compare here.json old.json");
    assert_holds(&moved, &["Retpolines → RSB filling", "list of flaws lacks", "the microcode against GDS"]);
    assert_eq!(moved.matches(">Buffer clearing (VERW)<").count(), 1, "{moved}");
    assert!(!moved.contains("left vulnerable"), "{moved}");
    assert_holds(&page_of(&sandbox, "compare old.json open.json"), &["open is left vulnerable to meltdown"]);
    let both = page_of(&sandbox, &format!("{ESTIMATE} --machine old.txt --machine open.txt"));
    assert_holds(&both, &["open: It is left vulnerable to meltdown"]);
}

#[test]
fn an_incomplete_mitigation_says_so_wherever_its_cost_is_shown() {
    let sandbox = sandbox_with(|recording| {
        set_line(recording, "spec_rstack_overflow", "Vulnerable: Safe RET, no microcode", "vulnerable")
    });
    let bill = sandbox.spectax(&format!("{ESTIMATE} -o a.json --format json")).exits(0).json();
    assert_eq!(
        [&bill["shares"][0]["incomplete"], &bill["shares"][1]["incomplete"]],
        [&json!("no microcode"), &json!(null)]
    );
    sandbox.spectax(&format!("{ESTIMATE} --machine old.txt -o b.json")).exits(0);
    for (line, gap) in [
        (ESTIMATE, "no microcode"),
        ("top --recording top.json", "no microcode"),
        ("advise --recording top.json --assume no-guests,trusted-code", "no microcode"),
        ("show a.json b.json", "SMT vulnerable"),
        ("compare a.json b.json", "SMT vulnerable"),
    ] {
        sandbox.spectax(&format!("{line} --format markdown")).exits(0).prints("incomplete").prints(gap);
        assert_holds(&page_of(&sandbox, line), &["incomplete", gap]);
        let table = sandbox.spectax(&format!("{line} --format csv")).exits(0).prints(gap).stdout;
        assert!(table.lines().next().unwrap().ends_with("incomplete"), "{table}");
    }
    let machines = format!("{ESTIMATE} --machine old.txt --machine new.txt --format prometheus");
    sandbox.spectax(&machines).exits(0).prints(r#"machine="old",mitigation="mds"#).prints(r#"gap="SMT vulnerable""#);
    for (line, name) in [(ESTIMATE, "estimate"), ("top --recording top.json", "mitigation")] {
        let metrics = sandbox.spectax(&format!("{line} --format prometheus")).exits(0).stdout;
        let is_the_gap = |line: &&str| {
            line.starts_with(&format!("spectax_{name}_incomplete_info{{"))
                && line.contains(r#"mitigation="spec_rstack_overflow",gap="no microcode""#)
        };
        assert_eq!(metrics.lines().filter(is_the_gap).count(), 1, "{metrics}");
    }
}

#[test]
fn system_calls_bear_the_cost_of_the_returns_inside_them() {
    // With no buffer clearing, this machine pays nothing to enter the kernel, and only for the code that runs there.
    let sandbox = sandbox_with(|recording| set_line(recording, "tsa", "Not affected", "not-affected"));
    let bill = sandbox.spectax(&format!("{ESTIMATE} --format json")).exits(0).json();
    let (items, cost) = (bill["items"].as_array().unwrap(), |of: &Value| of["cost_pct"].as_f64().unwrap());
    assert!(items[0]["what"] == "system calls" && cost(&items[0]) > cost(&bill) / 2.0, "{bill}");
    assert!((items.iter().map(cost).sum::<f64>() - cost(&bill)).abs() < 1e-6, "{bill}");
}

#[test]
fn calls_that_cost_nothing_get_no_advice_to_make_fewer() {
    let sandbox = sandbox_with(|recording| {
        let counts = &mut recording["work"][1]["counts"];
        counts["usage"]["page_faults"] = json!(1e6);
        let calls = &mut counts["calls"];
        (calls["total"], calls["by_name"], calls["variants"]) = (json!(200), json!({ "mmap": 200 }), json!([]));
    });
    let bill = sandbox.spectax(&format!("{ESTIMATE} --format json")).exits(0).json();
    assert!(bill["items"][0]["cost_pct"].as_f64().unwrap() < 0.05, "{bill}");
    let tips = bill["tips"].to_string();
    assert!(tips.contains("Page faults") && !tips.contains("mmap"), "{tips}");
}

#[test]
fn a_comparison_of_bills_keeps_the_doubt_that_one_of_them_had() {
    let doubt = json!([{ "code": "work-elsewhere", "message": "a daemon did the work" }]);
    let sandbox = sandbox_with(|recording| recording["work"][1]["counts"]["warnings"] = doubt);
    sandbox.write("sound.json", FROZEN_TOP);
    sandbox.spectax("estimate --recording sound.json --service work -o a.json").exits(0);
    sandbox.spectax(&format!("{ESTIMATE} -o b.json")).exits(0).prints("Do not rely on this");
    assert!(sandbox.spectax("compare a.json b.json").exits(0).stdout.starts_with("Do not rely on this"));
    let page = page_of(&sandbox, "compare a.json b.json");
    assert_holds(between(&page, r#"class="answer">"#, "</p>"), &["Do not rely on this", "The bill of b"]);
}

#[test]
fn advice_makes_its_whole_case_before_the_details() {
    let page = longest_advice();
    let (mut case, _) = page.split_once("<details>").unwrap();
    for next in [
        "Who pays",
        "Page-table isolation",
        "<pre>nopti",
        "With this line",
        "What you give up",
        "Meltdown",
        "To undo it",
    ] {
        case = case.split_once(next).unwrap_or_else(|| panic!("`{next}` is missing or out of order:\n{page}")).1;
    }
    assert_holds(section(&page, "details"), &["What the kernel will report", "To measure it first", "Where and when"]);
    assert!(!page.contains('`'), "{page}");
}

#[test]
fn advice_for_a_whole_machine_names_the_services_that_pay_and_draws_no_gain_without_a_line() {
    let page = page_of(&sandbox_with(|_| ()), "advise --recording top.json");
    assert_holds(first_chart(&page), &[">work <", "The whole machine"]);
    assert_holds(page.split_once("<details>").unwrap().0, &["What stays"]);
    assert!(!page.contains("With this line") && !page.contains("To undo it"));
}

#[test]
fn hostile_names_stay_text_in_every_bill() {
    for page in hostile_pages() {
        assert_holds(&page, &["&#60;script&#62;alert(2)", r#"class="bar""#]);
        for markup in ["<script", "<img", "-->", "\"'>", "\x1b", "\u{202e}", "url(", "://"] {
            assert!(!page.contains(markup), "{markup:?}");
        }
    }
}

#[test]
fn a_page_says_what_is_unknown_and_what_a_years_sum_rests_on() {
    let sandbox = sandbox_with(|_| ());
    let page = page_of(&sandbox, &format!("{ESTIMATE} --machine old.txt"));
    assert_holds(&page, &["unknown: what the microcode against GDS takes", "counting cannot see"]);
    assert!(!page.contains("to 100%"), "{page}");
    assert_holds(
        between(&page_of(&sandbox, "top --recording top.json --cpu-hour 0.04"), "a CPU-hour", "</p>"),
        &["a watch of"],
    );
}
