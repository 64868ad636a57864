//! Goal: for jobs that time slices misjudge, the interval still holds the truth in nine runs of ten.
//!
//! The truth is what whole turns give, in stretches between the runs, so that both meet the same machine.
//! `JOBS=spinning,go` runs only those, and `RUNS=3` runs each that often. `REPLICATES=10` stops each run at the fewest
//! replicates that the defaults ever take, which leaves the audit the least to go by.

use serde_json::Value;

use crate::common::Sandbox;
use crate::common::cpu_limit::CpuLimit;
use crate::precision::{half_width, interval};
use crate::{median, number, report};

const RUNS: usize = 10;
const WHOLE_REPLICATES_FOR_EACH_RUN: usize = 12;
const UNDER_A_QUOTA: &str = "half-a-cpu";

const JOBS: [(&str, &str); 13] = [
    (UNDER_A_QUOTA, "./jobs plain"),
    ("helper-thread", "./jobs helper-thread"),
    ("spinning", "./jobs spinning"),
    ("sleeping", "./jobs sleeping"),
    ("time-limit", "./jobs time-limit"),
    ("cache", "./jobs cache"),
    ("ticking", "./jobs ticking"),
    ("expiring", "./jobs expiring"),
    ("deadline", "./jobs deadline"),
    ("polling", "./jobs polling"),
    ("jvm", "java -XX:+UseSerialGC -XX:-UsePerfData Job"),
    ("go", "./job"),
    ("plain", "./jobs plain"),
];

pub fn measure() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.c", include_str!("jobs.c"));
    sandbox.write("Job.java", include_str!("Job.java"));
    sandbox.write("job.go", include_str!("job.go"));
    let runs = std::env::var("RUNS").map_or(RUNS, |runs| runs.parse().unwrap());
    let is_wanted = |name: &str| std::env::var("JOBS").map_or(true, |jobs| jobs.split(',').any(|job| job == name));
    for (name, command) in JOBS.into_iter().filter(|(name, _)| is_wanted(name)) {
        let build = match name {
            "jvm" => "javac Job.java",
            "go" => "go build job.go",
            _ => "cc -O2 -pthread -o jobs jobs.c",
        };
        assert!(sandbox.program("sh").args(["-c", build]).status().unwrap().success(), "`{build}` failed");
        measure_job(&sandbox, name, command, runs);
    }
}

fn measure_job(sandbox: &Sandbox, name: &str, command: &str, runs: usize) {
    let ab = |flags: &str| format!("ab env.MORE=0 env.MORE=1 --format json {flags} -- {command}");
    let limit = (name == UNDER_A_QUOTA).then(|| CpuLimit::of(0.5));
    let (mut answers, mut files): (Vec<Value>, Vec<String>) = (Vec::new(), Vec::new());
    let mut in_whole_turns: Vec<Value> = Vec::new();
    let stopping = std::env::var("REPLICATES").map_or(String::new(), |count| format!("--replicates {count}"));
    for run in 0..runs {
        // With `auto`, a job is sliced even if it could not show that it is harmless.
        let line = ab(&format!("--slice auto {stopping}"));
        let outcome = limit.as_ref().map_or_else(|| sandbox.spectax(&line), |limit| limit.spectax(sandbox, &line));
        answers.push(outcome.exits(0).json());
        files.push(format!("{name}-{run}.json"));
        let line = ab(&format!("--slice off --replicates {WHOLE_REPLICATES_FOR_EACH_RUN} -o {}", files[run]));
        in_whole_turns.push(sandbox.spectax(&line).exits(0).json()["rows"][0].take());
    }
    let truth =
        sandbox.spectax(&format!("compare --format json {}", files.join(" "))).exits(0).json()["rows"][0].take();
    let cost = number(&truth["cost_pct"]);
    let rows = || answers.iter().map(|answer| &answer["rows"][0]);
    let held_exactly = rows().map(interval).filter(|[low, high]| (*low..=*high).contains(&cost)).count();
    // The truth is an estimate too, and often no more precise than the run that it judges.
    let agrees = |row: &&Value| (number(&row["cost_pct"]) - cost).abs() <= half_width(row).hypot(half_width(&truth));
    let held = rows().filter(agrees).count();
    // If these miss too, then the job's true cost moves from run to run, and slices are not to blame.
    let held_unsliced = in_whole_turns.iter().filter(agrees).count();
    let sliced = answers.iter().filter(|answer| answer["slice_ms"]["command"].is_number()).count();
    let measured = format!(
        "{held} of {runs} hold {cost:+.1}% (±{:.1}), {held_exactly} with no allowance for its error; with `--slice off`, {held_unsliced} do; {sliced} stayed in slices; the median is {:+.1}% ±{:.1}",
        half_width(&truth),
        median(rows().map(|row| number(&row["cost_pct"])).collect()),
        median(rows().map(half_width).collect())
    );
    report(name, "9 of 10", &measured, held * 10 >= runs * 9);
    for row in rows().filter(|row| !agrees(row)) {
        let (found, [low, high]) = (number(&row["cost_pct"]), interval(row));
        println!("| {name}, a run that missed | | {found:+.2}% ({low:+.2} to {high:+.2}) against {cost:+.2}% | |");
    }
}
