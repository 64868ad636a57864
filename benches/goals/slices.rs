//! Goals: time slices give narrow intervals, round the right values. Each figure stands beside `--slice off`.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::common::Sandbox;
use crate::precision::{Gzip, answer, half_width, hog, interval, report_false_findings};
use crate::{median, number, report};

const TRIALS: usize = 60;
const MODES: [&str; 2] = ["--slice auto", "--slice off"];
/// Out of reach, so that the time limit ends the experiment.
const UNTIL_TIME_IS_UP: &str = "--precision 0.01%";

fn main_rows(answer: &Value) -> Vec<Value> {
    answer["rows"].as_array().unwrap().iter().filter(|row| row["main"] == true).cloned().collect()
}

/// `SUBJECTS=gzip,nginx` measures only those, and `WHOLE=no` leaves out the figures in whole turns.
pub fn precision() {
    let gzip = Gzip::lasting(1.0);
    let subjects = [
        ("gzip", "-- gzip -c input", 25, 0.5),
        ("nginx", "-b nginx", 30, 1.0),
        ("postgres/read-only", "-b postgres/read-only", 30, 2.0),
        ("jvm-http/plaintext", "-b jvm-http/plaintext", 120, 4.0),
    ];
    let is_wanted =
        |name: &str| std::env::var("SUBJECTS").map_or(true, |names| names.split(',').any(|it| name.starts_with(it)));
    for (name, subject, seconds, goal) in subjects.into_iter().filter(|(name, ..)| is_wanted(name)) {
        let row = |mode: &str| {
            let line = format!("ab default default {UNTIL_TIME_IS_UP} --max-time {seconds}s {mode} {subject}");
            let mut answer = answer(&gzip.sandbox, &line);
            for warning in answer["warnings"].as_array().unwrap().iter().filter(|it| it["code"] == "whole-turns") {
                println!("| {name} | | {} | |", warning["message"]);
            }
            answer["rows"][0].take()
        };
        let words = |row: &Value| format!("±{:.2}% (n = {})", half_width(row), row["baseline"]["n"]);
        let sliced = row("");
        let mut measured = words(&sliced);
        if !std::env::var("WHOLE").is_ok_and(|whole| whole == "no") {
            measured += &format!(" against {}", words(&row(MODES[1])));
        }
        report(&format!("{name}, {seconds} s"), &format!("±{goal}%"), &measured, half_width(&sliced) <= goal);
    }
}

pub fn applications() {
    let sandbox = Sandbox::new();
    let [sliced, whole] =
        MODES.map(|mode| main_rows(&answer(&sandbox, &format!("ab default default -b apps --max-time 8m {mode}"))));
    let width = |row: &Value| if row["cost_ci_pct"].is_null() { f64::INFINITY } else { half_width(row) };
    let [ours, theirs] = [&sliced, &whole].map(|rows| median(rows.iter().map(width).collect()));
    report(
        "`-b apps`, two conditions, 8 minutes",
        "a median of ±2.5%",
        &format!("±{ours:.2}% against ±{theirs:.2}%"),
        ours <= 2.5,
    );
    for row in &sliced {
        let other = whole.iter().find(|other| other["benchmark"] == row["benchmark"]).map_or(f64::INFINITY, width);
        println!(
            "| {} | | ±{:.1}% (n = {}) against ±{other:.1}% | |",
            row["benchmark"],
            width(row),
            row["baseline"]["n"]
        );
    }
}

pub fn trials() {
    let gzip = Gzip::lasting(0.07);
    let trials = || -> Vec<Value> {
        let answers: Vec<Value> =
            (0..TRIALS).map(|_| answer(&gzip.sandbox, "ab default default --replicates 6 -- gzip -c input")).collect();
        let sliced = answers.iter().filter(|answer| answer["slice_ms"]["command"].is_number()).count();
        println!("| trials that were sliced, unasked | | {sliced} of {TRIALS} | |");
        answers.into_iter().map(|mut answer| answer["rows"][0].take()).collect()
    };
    report_false_findings("quiet", &trials());
    let done = AtomicBool::new(false);
    let rows = std::thread::scope(|scope| {
        hog(scope, &done);
        let rows = trials();
        done.store(true, Ordering::Relaxed);
        rows
    });
    report_false_findings("beside a bursty hog on every CPU", &rows);
}

/// Each does `$N` units of work, in about a tenth of a second for 100.
const JOBS: [(&str, &str); 4] = [
    ("busy", "head -c $((N * 25000)) input | gzip -c"),
    ("forking", "i=0; while [ $i -lt $N ]; do /bin/true; i=$((i + 1)); done"),
    ("threaded", "head -c $((N * 8000)) input | xz -1 -T2 --block-size=20000 -c"),
    ("half-asleep", "head -c $((N * 12000)) input | gzip -c; sleep 0.05"),
];

/// The truth comes from whole turns, in which each side gets four times as long.
pub fn known_costs() {
    let gzip = Gzip::lasting(0.2);
    let sandbox = &gzip.sandbox;
    let has_ssbd = sandbox.spectax("ab default ssbd -b empty --replicates 2").status == Some(0);
    let mut costs = vec![
        ("3% more work", "env.N=103"),
        ("20% more work", "env.N=120"),
        ("syscall_delay=4us", "'env.N=100 syscall_delay=4us'"),
    ];
    match has_ssbd {
        true => costs.push(("ssbd", "'env.N=100 ssbd'")),
        false => report("ssbd", "within 1.5 points", "this machine has no such switch", false),
    }
    // Each cost is sliced against the baseline alone, while the truth takes all of them in one run.
    let compare = |name: &str, baseline: &str, costs: &[(&str, &str)], subject: &str, seconds: u32| {
        let ab = |sides: &str, mode: &str, seconds: u32| {
            answer(sandbox, &format!("ab {baseline} {sides} {mode} {UNTIL_TIME_IS_UP} --max-time {seconds}s {subject}"))
        };
        let all = Vec::from_iter(costs.iter().map(|(_, side)| *side)).join(" ");
        let truths = main_rows(&ab(&all, MODES[1], 2 * seconds * (costs.len() as u32 + 1)));
        for ((cost, side), truth) in costs.iter().zip(&truths) {
            let sliced = ab(side, MODES[0], seconds);
            let turns = if sliced["slice_ms"].as_object().unwrap().is_empty() { "whole turns" } else { "slices" };
            let ours = &main_rows(&sliced)[0];
            let [found, wanted] = [ours, truth].map(|row| number(&row["cost_pct"]));
            let [low, high] = interval(truth);
            let measured = format!(
                "{found:+.1}% ±{:.1} in {turns}, against {wanted:+.1}% ({low:+.1} to {high:+.1})",
                half_width(ours)
            );
            let is_met = (found - wanted).abs() <= (wanted.abs() / 10.0).max(1.5);
            report(&format!("{name}, {cost}"), "within 1.5 points, or a tenth", &measured, is_met);
        }
    };
    for (name, job) in JOBS {
        sandbox.write("job.sh", job);
        compare(name, "env.N=100", &costs, "-- sh job.sh", 4);
    }
    // Each run calibrates `syscall_delay` anew, and differs by a tenth. So both get the same filter by hand.
    // `nobody` may have no way to this binary, so root stays root, in nginx's workers too.
    let delayed = "command = \"{{spectax}} exec delay_divisions=$D -- nginx -g 'user root;'";
    let nginx =
        sandbox.spectax("init nginx").stdout.replace("command = \"nginx", delayed).replace("unprivileged = true", "");
    sandbox.write("delayed.toml", nginx);
    compare("nginx", "env.D=0", &[("a fixed delay", "env.D=300")], "-b delayed.toml", 15);
}
