//! `--html`: the page holds what the data supports, stands alone, and keeps names as text.

mod bills;
mod browser;
mod made_up;

use crate::common::Sandbox;
use made_up::HOSTILE;
use serde_json::Value;

fn page_of(sandbox: &Sandbox, line: &str) -> String {
    let outcome = sandbox.spectax(&format!("{line} --html page.html"));
    assert!(sandbox.path("page.html").exists(), "{}", outcome.stderr);
    sandbox.read("page.html")
}

fn page(command: &str, runs: impl IntoIterator<Item = Value>) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("results.json", made_up::file(runs));
    page_of(&sandbox, &format!("{command} results.json"))
}

fn page_of_table(table: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("my table.csv", table);
    page_of(&sandbox, "compare 'my table.csv'")
}

fn sections(page: &str) -> Vec<&str> {
    page.split(r#"<section id=""#).skip(1).filter_map(|rest| rest.split('"').next()).collect()
}

#[track_caller]
fn between<'a>(page: &'a str, opening: &str, closing: &str) -> &'a str {
    page.split_once(opening).and_then(|(_, rest)| rest.split_once(closing)).expect(opening).0
}

#[track_caller]
fn section<'a>(page: &'a str, id: &str) -> &'a str {
    between(page, &format!(r#"<section id="{id}">"#), "</section>")
}

#[track_caller]
fn assert_holds(text: &str, wanted: &[&str]) {
    for wanted in wanted {
        assert!(text.contains(wanted), "no `{wanted}` in:\n{text}");
    }
}

/// Where the bars start and how wide they are, in per cent of their chart.
fn bars(markup: &str) -> Vec<[f64; 2]> {
    let place = |bar: &str| [r#"x=""#, r#"width=""#].map(|name| between(bar, name, "%").parse().unwrap());
    markup.split("<figure").skip(1).flat_map(|chart| chart.split(r#"<rect class="bar" "#).skip(1)).map(place).collect()
}

#[test]
fn an_experiment_gets_its_sections_in_order() {
    let page = page("compare", [made_up::probes()]);
    assert_eq!(sections(&page), ["costs", "model", "runs", "forms", "hosts", "warnings", "reproduce"]);
    assert_holds(between(&page, r#"class="answer">"#, "</p>"), &["Mitigations make", "%"]);
    assert_holds(section(&page, "costs"), &["nginx", ">slower<", ">faster<", ">same<", "Geometric mean", ">measured<"]);
    assert_holds(section(&page, "runs"), &["time, in ns", "throughput, in req/s", r#"class="ring""#]);
    assert_holds(section(&page, "forms"), &["getpid", "32-bit", "ns per call"]);
    assert_holds(section(&page, "hosts"), &[">Vulnerable<", "◆\u{a0}Mitigation: PTI"]);
    assert_holds(section(&page, "warnings"), &["the server did not start"]);
    assert_holds(section(&page, "reproduce"), &["spectax ab mitigations=off default", "--seed 4711"]);
}

#[test]
fn a_bare_table_gets_only_what_it_supports_and_bars_to_scale() {
    let page = page_of_table("benchmark,condition,value,unit\na,old,10,s\na,new,14,s\nb,old,10,s\nb,new,9,s\n");
    assert_eq!(sections(&page), ["costs", "reproduce"]);
    assert_holds(section(&page, "costs"), &["+40.0%", "-10.0%", ">unreplicated<", "no interval"]);
    assert_holds(section(&page, "reproduce"), &["spectax compare &#39;my table.csv&#39;"]);
    let [[zero, loss], [start, gain], _] = bars(&page)[..] else { panic!("{page}") };
    assert!((loss / gain - 4.0).abs() < 0.01 && (start + gain - zero).abs() < 0.02);
}

#[test]
fn systems_are_each_normalised_to_themselves() {
    let page = page_of_table("system,condition,value,unit\nbig,old,2,s\nbig,new,3,s\nsmall,old,40,s\nsmall,new,50,s\n");
    assert_holds(section(&page, "systems"), &["big", "150.0%", "small", "125.0%"]);
}

#[test]
fn a_ladder_is_stacked_end_to_end_beside_what_each_step_buys() {
    let page = page("compare", [made_up::ladder()]);
    let attribution = section(&page, "attribution");
    assert_holds(
        attribution,
        &["1.\u{a0}pti", "2.\u{a0}mds", "remainder", "pti=off", "protects against", ">emulated<"],
    );
    assert_holds(between(&page, "<header>", "</header>"), &["nothing about hardware", "comes from pti"]);
    let [[start, pti], [next, mds], ..] = bars(attribution)[..] else { panic!("{attribution}") };
    assert!((start + pti - next).abs() < 0.02 && (2.5..3.5).contains(&(pti / mds)));
}

#[test]
fn a_reboot_of_real_hardware_has_the_model_beside_it() {
    for mut run in [made_up::probes(), made_up::ladder()] {
        run["experiment"]["rig"] = "reboot".into();
        run["series"].as_array_mut().unwrap().iter_mut().for_each(|series| series["basis"] = "measured".into());
        let sandbox = Sandbox::new();
        sandbox.write("results.json", made_up::file([made_up::with_states(run)]));
        let page = page_of(&sandbox, "compare results.json");
        assert_holds(section(&page, "model"), &["The model beside this measurement", "getpid/raw", ">modelled<"]);
    }
}

#[test]
fn an_incomplete_step_of_a_ladder_says_so() {
    let mut run = made_up::with_states(made_up::ladder());
    let line = serde_json::json!({ "name": "mds", "text": "Mitigation: Clear CPU buffers; SMT vulnerable", "state": "partly" });
    run["conditions"][1]["verified"]["vulnerabilities"][1] = line;
    let sandbox = Sandbox::new();
    sandbox.write("ladder.json", made_up::file([run.clone()]));
    sandbox
        .spectax("compare ladder.json --format csv")
        .exits(0)
        .prints(",mds=off,SMT vulnerable\n")
        .prints(",pti=off,\n");
    assert_holds(section(&page("compare", [run]), "attribution"), &["from mds is paid for but incomplete"]);
}

#[test]
fn of_hundreds_of_rows_the_movers_come_first_and_the_rest_are_folded() {
    let page = page("compare", [made_up::many_benchmarks(300)]);
    let (open, folded) = section(&page, "costs").split_once("<details>").unwrap();
    assert_eq!(between(open, r#"class="name">"#, " <"), "case-299");
    assert_eq!((open.matches("case-").count(), folded.matches("case-").count()), (20, 280));
}

#[test]
fn a_thousand_systems_make_a_small_page_that_names_them_all() {
    let page = page("compare", made_up::fleet(1000));
    assert!(page.len() < 500_000, "{} bytes", page.len());
    assert!((0..1000).all(|number| section(&page, "systems").contains(&format!(">host-{number}<"))));
    assert_holds(between(section(&page, "hosts"), "◆\u{a0}6.12.0<", "</tr>"), &[">host-999<"]);
    assert_holds(between(section(&page, "hosts"), "◆\u{a0}on<", "</tr>"), &[">default<"]);
}

#[test]
fn show_draws_the_runs_and_claims_no_cost() {
    let page = page("show", [made_up::probes()]);
    assert_eq!(sections(&page), ["results", "runs", "forms", "hosts", "warnings", "reproduce"]);
    assert!(!page.contains(">slower<"));
}

#[test]
fn no_page_refers_to_anything_outside_itself() {
    let pages = [
        page("compare", [made_up::fleet(20), vec![made_up::probes(), made_up::ladder()]].concat()),
        page("show", [made_up::probes()]),
        page_of(&Sandbox::new(), "list"),
    ];
    for page in pages {
        assert_holds(&page, &["<h1>", "<table", "default-src 'none'"]);
        for reference in ["<script", "<link", "<img", "<iframe", "src=", "url(", "@import", "://"] {
            assert!(!page.contains(reference), "{reference}");
        }
        assert_eq!(page.matches("href=").count(), page.matches("href=\"#").count());
    }
}

#[test]
fn hostile_names_stay_text_in_every_section() {
    let escaped = "&#60;script&#62;alert(2)";
    assert!(HOSTILE.contains("<script>alert(2)"));
    for (command, expected_sections) in [("compare", 8), ("show", 6)] {
        let page = page(command, made_up::hostile());
        assert_eq!(sections(&page).len(), expected_sections);
        sections(&page).into_iter().for_each(|id| assert_holds(section(&page, id), &[escaped]));
        for markup in ["<script", "<img", "-->", "\"'>", "\x1b", "\u{202e}"] {
            assert!(!page.contains(markup), "{markup:?}");
        }
    }
}

#[test]
fn awkward_figures_never_reach_the_page_as_nan() {
    let rows = [("zero", 0.0, 0.0), ("from-zero", 0.0, 5.0), ("tie", 7.0, 7.0), ("huge", 1e-150, 1e150)];
    let lines = rows.map(|(name, old, new)| format!("{name},old,{old:e},s\n{name},new,{new:e},s\n").repeat(3));
    let page = page_of_table(&format!("benchmark,condition,value,unit\n{}", lines.concat()));
    assert_holds(section(&page, "runs"), &["zero", "tie", "huge"]);
    assert!(!page.contains("NaN") && !page.contains("inf%") && !page.contains("inf<"));
}
