//! `resume` pools only like with like, survives a false start, and adds to a finished experiment.

use serde_json::Value;

use crate::common::{Outcome, Sandbox};

/// Interrupts spectax, which is its parent's parent, in the second replicate.
const JOB: &str = "#!/bin/sh\necho >> runs\n[ $(wc -l < runs) -ne 5 ] || kill -INT $(ps -o ppid= $PPID)\nsleep 0.01\n";

fn interrupted() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("job", JOB);
    sandbox.write("runs", "");
    sandbox.spectax("ab default default --replicates 3 -o out.json -- sh -c 'exec ./job'").exits(130);
    sandbox
}

fn replicates(outcome: Outcome) -> Value {
    outcome.exits(0).json()["rows"][0]["candidate"]["n"].clone()
}

/// Rewrites the plan in the sandbox's one journal.
fn edit_plan(sandbox: &Sandbox, edit: impl Fn(&mut Value)) {
    let files = sandbox.root().join("state/spectax").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in files.filter(|path| path.extension().unwrap() == "journal") {
        let text = std::fs::read_to_string(&path).unwrap();
        let (header, entries) = text.split_once('\n').unwrap();
        let mut header: Value = serde_json::from_str(header).unwrap();
        edit(&mut header["plan"]);
        std::fs::write(path, format!("{header}\n{entries}")).unwrap();
    }
}

#[test]
fn a_changed_or_missing_script_is_refused_until_it_is_back() {
    let sandbox = interrupted();
    sandbox.script("job", JOB.replace("0.01", "0.02"));
    sandbox.spectax("resume").exits(2).complains("job has changed").complains("spectax abort");
    std::fs::remove_file(sandbox.path("job")).unwrap();
    sandbox.spectax("resume").exits(2).complains("job is gone");
    sandbox.script("job", JOB);
    assert_eq!(replicates(sandbox.spectax("resume --format json")), 3);
}

#[test]
fn another_kernel_or_host_is_refused() {
    for (fact, said) in [("kernel", "kernel was `other`"), ("hostname", "host was `other`")] {
        let sandbox = interrupted();
        edit_plan(&sandbox, |plan| plan["host"][fact] = "other".into());
        sandbox.spectax("resume").exits(2).complains(said).complains("spectax abort");
        sandbox.spectax("abort").exits(0);
        assert_eq!(replicates(sandbox.spectax("compare out.json --format json")), 1);
    }
}

#[test]
fn a_resume_that_cannot_start_can_be_tried_again() {
    let sandbox = interrupted();
    for (variable, value) in [("TMPDIR", "/no/such/folder"), ("PATH", "/no/such/folder")] {
        let outcome = Outcome::from(sandbox.command(&["resume"]).env(variable, value).output().unwrap());
        outcome.exits(3).complains("cannot resume");
    }
    assert_eq!(replicates(sandbox.spectax("resume --format json")), 3);
    assert!(!sandbox.read("out.json").contains("/no/such/folder"));
}

#[test]
fn a_job_that_does_other_work_after_a_resume_is_doubted() {
    let sandbox = Sandbox::new();
    sandbox.write("job.sh", "sleep ${NAP:-0}");
    let line = "ab default default --replicates 3 -o out.json -- sh job.sh";
    let words: Vec<&str> = line.split(' ').collect();
    let first = Outcome::from(sandbox.command(&words).env("NAP", "0.5").output().unwrap()).exits(0);
    assert!(!first.stdout.contains("Do not rely on this"));
    sandbox.spectax("resume out.json --replicates 6").exits(0).prints("Do not rely on this").complains("was resumed");
}

#[test]
fn a_finished_experiment_takes_more_replicates_and_pays_for_the_second_look() {
    let sandbox = Sandbox::new();
    sandbox.spectax("ab default default --replicates 3 -o out.json -- true").exits(0);
    sandbox.spectax("resume").exits(2).complains("--replicates N adds");
    sandbox.spectax("resume out.json --replicates 4").exits(2).complains("--replicates 6 or more");
    sandbox.spectax("resume out.json --replicates 8").exits(0).prints("widened");
    sandbox.write("once.json", sandbox.read("out.json").replace(r#""extensions":1"#, r#""extensions":0"#));
    let width = |file: &str| {
        let row = sandbox.spectax(&format!("compare {file} --format json")).json()["rows"][0].take();
        assert_eq!(row["candidate"]["n"], 8);
        let end = |end: usize| (row["cost_ci_pct"][end].as_f64().unwrap() / 100.0).ln_1p();
        end(1) - end(0)
    };
    // The quantiles of t with 7 degrees of freedom, at 99.5% and at 97.5%.
    assert!((width("out.json") / width("once.json") - 3.4995 / 2.3646).abs() < 1e-3);
    sandbox.spectax("status").exits(0).prints("No experiment");
}

#[test]
fn the_journal_of_every_version_resumes() {
    for frozen in [
        include_str!("data/formats/journal-v1.journal"),
        include_str!("data/formats/journal-v2.journal"),
        include_str!("data/formats/journal-v3.journal"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("../state/spectax/00000001.journal", frozen);
        sandbox.write("input.txt", "x");
        // It was made on another machine, and in another folder.
        let here = sandbox.spectax("__state").exits(0).json();
        edit_plan(&sandbox, |plan| {
            (plan["host"], plan["folder"]) = (here.clone(), sandbox.path("").to_str().into());
            plan["stopping"]["goal"] = serde_json::json!({ "replicates": 4 });
            plan["stopping"]["least"] = 4.into();
        });
        let answer = sandbox.spectax("resume --format json").exits(0).json();
        let main_rows: Vec<&Value> =
            answer["rows"].as_array().unwrap().iter().filter(|row| row["main"] == true).collect();
        assert!(!main_rows.is_empty() && main_rows.iter().all(|row| row["candidate"]["n"] == 4), "{answer}");
    }
}
