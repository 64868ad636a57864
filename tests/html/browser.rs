//! What a real browser makes of the pages.

use std::process::Command;

use serde_json::{Value, json};

use super::made_up::{self, HOSTILE};
use super::{bills, page};
use crate::common::{BINARY, Outcome, Sandbox};

const PHONE: u32 = 390;
const DESKTOP: u32 = 1000;

fn chromium(sandbox: &Sandbox) -> Command {
    let mut chromium = sandbox.program(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--hide-scrollbars"]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", sandbox.path("profile").display()));
    chromium
}

fn examine(page: &str, width: u32) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("page.html", page);
    let examiner = sandbox.write("examine.html", include_str!("../data/html/examine.html"));
    let mut chromium = chromium(&sandbox);
    chromium.args(["--allow-file-access-from-files", "--dump-dom", &format!("file://{}#{width}", examiner.display())]);
    let dump = Outcome::from(chromium.output().expect("chromium is not installed")).exits(0).stdout;
    let findings = dump.split_once(r#"<pre id="findings">"#).and_then(|(_, rest)| rest.split_once("</pre>"));
    serde_json::from_str(findings.unwrap().0).unwrap()
}

#[track_caller]
fn assert_fits(findings: &Value) {
    assert_eq!(findings["sticking_out"], json!([]));
    assert_eq!(findings["overflow"], 0);
    assert_eq!(findings["colliding"], json!([]));
    assert!(findings["smallest_label"].as_f64().unwrap() >= 11.0);
}

#[test]
#[ignore = "needs Chromium; scripts/test runs it"]
fn hostile_names_are_only_text_and_do_not_break_the_layout() {
    let findings = examine(&page("compare", made_up::hostile()), PHONE);
    assert!(findings["text"].as_str().unwrap().contains(HOSTILE));
    for (kind, unwanted) in [("tags", "img"), ("tags", "script"), ("attributes", "src"), ("attributes", "onerror")] {
        assert!(!findings[kind].as_array().unwrap().contains(&json!(unwanted)), "{}", findings[kind]);
    }
    assert_fits(&findings);
}

#[test]
#[ignore = "needs Chromium; scripts/test runs it"]
fn every_chart_fits_and_stays_legible_on_a_phone_and_a_desktop() {
    let mut runs = made_up::fleet(20);
    runs.extend([made_up::probes(), made_up::ladder()]);
    runs[21]["system"] = json!("web2");
    let page = page("compare", runs);
    for width in [PHONE, DESKTOP] {
        assert_fits(&examine(&page, width));
    }
}

#[test]
#[ignore = "needs Chromium; scripts/test runs it"]
fn bills_with_hostile_names_fit_a_phone_and_a_desktop() {
    for page in bills::hostile_pages() {
        for width in [PHONE, DESKTOP] {
            let findings = examine(&page, width);
            assert!(findings["text"].as_str().unwrap().contains(HOSTILE));
            assert_fits(&findings);
        }
    }
}

#[test]
#[ignore = "needs Chromium; scripts/test runs it"]
fn a_kernel_parameter_stays_in_one_piece() {
    let page = bills::advice_on_long_parameters();
    assert!(page.contains(">spec_store_bypass_disable=off</td>"));
    for width in [PHONE, DESKTOP] {
        let findings = examine(&page, width);
        assert_eq!(findings["broken_parameters"], json!([]));
        assert_fits(&findings);
    }
}

#[test]
#[ignore = "needs Chromium; scripts/test runs it"]
fn the_longest_advice_prints_on_one_sheet() {
    let sandbox = Sandbox::new();
    let page = sandbox.write("page.html", bills::longest_advice());
    let mut chromium = chromium(&sandbox);
    chromium.args(["--print-to-pdf=page.pdf", &format!("file://{}", page.display())]);
    Outcome::from(chromium.output().expect("chromium is not installed")).exits(0);
    let pdf = String::from_utf8_lossy(&std::fs::read(sandbox.path("page.pdf")).unwrap()).into_owned();
    assert_eq!(pdf.matches("/Type /Page").count() - pdf.matches("/Type /Pages").count(), 1);
}

#[test]
#[ignore = "needs Chromium; scripts/test runs it"]
fn the_screenshot_script_makes_a_small_picture() {
    let sandbox = Sandbox::new();
    let results = sandbox.write("results.json", made_up::file([made_up::probes()]));
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/screenshot-report"));
    script.arg(results).arg(sandbox.path("top.png")).env("SPECTAX", BINARY);
    Outcome::from(script.output().unwrap()).exits(0);
    let picture = std::fs::read(sandbox.path("top.png")).unwrap();
    assert_eq!((&picture[1..4], &picture[16..20]), (&b"PNG"[..], &DESKTOP.to_be_bytes()[..]));
    assert!((20_000..200_000).contains(&picture.len()), "{} bytes", picture.len());
}
