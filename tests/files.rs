//! Reading tables and other tools' output, as `show` and `compare` do.

mod machines;
mod pasted;
mod reports;
mod tables;
mod tools;

use crate::common::{Outcome, Sandbox};

/// One line a series: `condition | benchmark | metric | unit | values`.
fn series(outcome: &Outcome) -> Vec<String> {
    let mut lines: Vec<(String, String)> = Vec::new();
    for record in csv::Reader::from_reader(outcome.stdout.as_bytes()).records().map(Result::unwrap) {
        let name = [1, 2, 3, 7].map(|column| &record[column]).join(" | ");
        match lines.last_mut().filter(|(last, _)| *last == name) {
            Some((_, values)) => *values += &format!(" {}", &record[6]),
            None => lines.push((name, record[6].to_owned())),
        }
    }
    lines.into_iter().map(|(name, values)| format!("{name} | {values}")).collect()
}

fn show(table: &str, flags: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("t.txt", table);
    sandbox.spectax(&format!("show t.txt --format csv {flags}"))
}

#[track_caller]
fn table_reads(table: &str, flags: &str, wanted: &[&str]) -> Outcome {
    let outcome = show(table, flags).exits(0);
    assert_eq!(series(&outcome), wanted);
    outcome
}

#[test]
fn what_is_broken_is_refused_with_its_place() {
    for (content, message) in [
        ("ms,a,b\nRun 1,1,2\n\nRun 2,1O,2\n", "`1O` (line 4, column 2) is not a number"),
        ("ms,a,b\nRun 1,1,5,2,5\nRun 2,1,6,2,6\n", "put quotes around numbers"),
        ("condition,value\na,1,234\n", "put quotes around numbers"),
        ("ms;a;b\nRun 1;1.5;2,5\n", "different decimal marks"),
        ("ms,a,b\nRun 1,1,2\nMulti-core\nRun 1,8,9\n", "repeats the labels"),
        ("ms,a,a\nRun 1,1,2\n", "repeats a title"),
        ("ms,a,b\nRun 1,1,2\nRun 2,1,2\n,1,2\n", "line 4 has values but no"),
        ("read,1,2\nwrite,3,4\n", "line 1 looks like values"),
        ("ms,a,b\n\"Run 1,1,2\nRun 2,1,2\n", "never closed"),
        ("main;work;read 12\nmain;work 3\n", "spectax profile --folded"),
        ("{\"format\":\"spectax-results\",\"version\":1,\"runs\":[{", "truncated"),
        ("{\"results\":[{\"comm", "truncated"),
        ("Running 1s test @ http://a/\n 1 threads and 1 connections\n", "ends before its result"),
        (" \n", "empty"),
        ("Dear reader\n", "found no table"),
    ] {
        show(content, "").exits(2).complains("t.txt").complains(message);
    }
}

#[test]
fn files_beyond_the_limits_are_refused() {
    show(&"[".repeat(129), "").exits(2).complains("deeper than the limit of 128");
    show(&format!("<PhoronixTestSuite>{}", "<a>".repeat(128)), "").exits(2).complains("deeper than the limit of 128");
    let sandbox = Sandbox::new();
    std::fs::File::create(sandbox.path("huge.csv")).unwrap().set_len((256 << 20) + 1).unwrap();
    sandbox.spectax("show huge.csv").exits(2).complains("limit of 256 MiB");
}

#[test]
fn files_that_name_no_condition_are_named_apart() {
    let sandbox = Sandbox::new();
    sandbox.write("a/times.txt", "seconds\n1\n");
    sandbox.write("b/times.txt", "seconds\n2\n");
    let outcome = sandbox.spectax("show a/times.txt b/times.txt a/times.txt --format csv").exits(0);
    let names: Vec<String> = series(&outcome).iter().map(|line| line.split(" | ").next().unwrap().to_owned()).collect();
    assert_eq!(names, ["a/times", "b/times", "a/times#2"]);
}

#[test]
fn a_copy_of_a_file_is_not_more_evidence() {
    let sandbox = Sandbox::new();
    let rows = |files: &str| sandbox.spectax(&format!("compare {files} --format json")).exits(0).json()["rows"].take();
    sandbox.spectax("run --replicates 3 --label old -o old.json -- true").exits(0);
    sandbox.spectax("run --replicates 3 -o new.json -- true").exits(0);
    sandbox.write("t.csv", "test,old (s),new (s)\nget,10,20\nget,11,22\n");
    for name in ["old.json", "new.json", "t.csv"] {
        sandbox.write(&format!("copy-{name}"), sandbox.read(name));
    }
    assert_eq!(rows("old.json copy-old.json new.json"), rows("old.json new.json"));
    assert_eq!(rows("t.csv copy-t.csv"), rows("t.csv"));
    sandbox.spectax("show old.json copy-old.json").exits(0).complains("hold the same run, which counts once");
    sandbox.spectax("compare new.json copy-new.json").exits(0).complains("so they cannot differ");
}

#[test]
fn the_gate_does_not_pass_what_failed_or_is_missing() {
    let sandbox = Sandbox::new();
    let gate = |table: &str| {
        sandbox.write("t.csv", table);
        sandbox.spectax("compare t.csv --unit s --fail-above 5%")
    };
    gate("test,old,new\nget,1,1\nput,1,N/A\n").exits(3).complains("no cost to judge for put under new");
    gate("test,old,new,newer\nget,1,1,N/A\n").exits(3).complains("no values: `newer`");
    gate("system,test,old,new\none,get,1,1\ntwo,get,1,N/A\n").exits(3).complains("no cost to judge for two");
    gate("test,old,new\nget,1,1\nadded,N/A,1\nempty/raw,1,N/A\n").exits(0);

    let report = "Running 1s test @ http://a/\n 1 threads and 1 connections\n 100 requests in 1s\n";
    sandbox.write("old.txt", format!("{report}Requests/sec: 100\n"));
    sandbox.write("new.txt", format!("{report} Non-2xx or 3xx responses: 100\nRequests/sec: 900\n"));
    sandbox.spectax("compare old.txt new.txt --fail-above 5%").exits(3).complains("the results hold failures");
    sandbox.spectax("compare old.txt new.txt").exits(0);
}

#[test]
fn the_report_says_where_the_rest_is_and_what_to_do_about_zeros() {
    let sandbox = Sandbox::new();
    let rows: String = (0..14).map(|version| format!("v{version},{version}\nv{version},{version}\n")).collect();
    sandbox.write("t.csv", format!("condition,value\n{rows}"));
    let outcome = sandbox.spectax("compare t.csv --unit s").exits(0);
    outcome.prints("with lower costs; --format csv lists all.").prints("A side that reads zero");
}

/// Returns the CSV.
#[track_caller]
fn assert_round_trip(sandbox: &Sandbox, files: &str) -> String {
    let csv = sandbox.spectax(&format!("show {files} --format csv")).exits(0).stdout;
    sandbox.write("samples.csv", &csv);
    let rows = |files: &str| sandbox.spectax(&format!("compare {files} --format json")).exits(0).json()["rows"].take();
    assert_eq!(rows("samples.csv"), rows(files));
    csv
}

#[test]
fn raw_samples_of_measured_runs_read_back_to_the_same_answer() {
    let sandbox = Sandbox::new();
    sandbox.spectax("ab default default --replicates 3 -o ab.json -- true").exits(0);
    let csv = assert_round_trip(&sandbox, "ab.json");
    assert!(csv.starts_with("system,condition,benchmark,metric,replicate,block,value,unit\n"), "{csv}");
    for name in ["before", "after"] {
        let printed = sandbox.spectax(&format!("run --replicates 3 --format csv -o {name}.json -- true")).exits(0);
        sandbox.write(&format!("{name}.csv"), printed.stdout);
    }
    assert_eq!(
        assert_round_trip(&sandbox, "before.json after.json"),
        assert_round_trip(&sandbox, "before.csv after.csv")
    );
}

#[test]
fn raw_samples_keep_direction_basis_pairing_and_odd_names() {
    let sandbox = Sandbox::new();
    let header = "condition,benchmark,block,value,unit,better,basis";
    let day = |values: [u32; 4]| {
        let rows = ["=a,total2,1", "b,total2,1", "=a,total2,2", "b,total2,2"].iter().zip(values);
        header.to_owned()
            + &rows.map(|(row, value)| format!("\n{row},{value},frobs,higher,emulated")).collect::<String>()
    };
    sandbox.write("monday.csv", day([100, 90, 200, 182]));
    sandbox.write("tuesday.csv", day([300, 268, 400, 361]));
    assert!(assert_round_trip(&sandbox, "monday.csv tuesday.csv").contains(",'=a,"));
}

#[test]
fn a_cost_that_wanders_gets_a_wide_interval_however_the_rows_are_sorted() {
    let pair = |block: u32| {
        let cost = if block < 20 { 1.1 } else { 1.3 } + 0.001 * f64::from(block % 3);
        format!("off,job,{block},{block},1.000,s\non,job,{block},{block},{cost:.3},s\n")
    };
    let interval = |step: u32| {
        let sandbox = Sandbox::new();
        let rows: String = (0..40).map(|place| pair(place * step % 40)).collect();
        sandbox.write("t.csv", format!("condition,benchmark,replicate,block,value,unit\n{rows}"));
        sandbox.spectax("compare t.csv --fail-above 25%").exits(3).complains("for a part of the run");
        sandbox.spectax("compare t.csv --fail-above 35%").exits(0).complains("changed while it was measured");
        sandbox.spectax("compare t.csv --format json").exits(0).json()["rows"][0]["cost_ci_pct"].take()
    };
    let in_order = interval(1);
    assert!(in_order[0].as_f64().unwrap() < 10.0 && in_order[1].as_f64().unwrap() > 30.0, "{in_order}");
    assert_eq!(interval(17), in_order);
}
