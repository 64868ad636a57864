//! Reading tables and other tools' output, as `show` and `compare` do.

mod common;

use common::{Outcome, Sandbox};

fn sample(name: &str) -> String {
    format!("{}/tests/data/files/{name}", env!("CARGO_MANIFEST_DIR"))
}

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

#[track_caller]
fn tool_reads(name: &str, wanted: &[&str]) -> Outcome {
    let outcome = Sandbox::new().run(&["show", &sample(name), "--format", "csv"]).exits(0);
    assert_eq!(series(&outcome), wanted);
    outcome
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
fn wrk_runs_are_repeats_only_if_their_settings_match() {
    let wanted = [
        "wrk | wrk (connections=8) | throughput | req/s | 20000 20100",
        "wrk | wrk (connections=8) | median latency | ms | 0.375",
        "wrk | wrk (connections=8) | p99 latency | ms | 1250",
        "wrk | wrk (connections=8) | mean latency | ms | 0.4 0.5",
        "wrk | wrk (connections=64) | throughput | req/s | 30000",
        "wrk | wrk (connections=64) | mean latency | ms | 2",
    ];
    tool_reads("wrk.txt", &wanted).complains("12 of 201000 responses were not 2xx");
}

#[test]
fn a_file_with_one_setting_meets_its_like_in_a_file_with_several() {
    let sandbox = Sandbox::new();
    let all = std::fs::read_to_string(sample("wrk.txt")).unwrap();
    sandbox.write("one.txt", all[all.rfind("Running").unwrap()..].replace("30000.00", "20000.00"));
    let answer = sandbox.run(&["compare", &sample("wrk.txt"), "one.txt", "--format", "json"]).exits(0).json();
    assert_eq!(answer["rows"][0]["benchmark"], "wrk (connections=64)");
    assert_eq!(answer["rows"][0]["cost_pct"].as_f64().unwrap().round(), 50.0);
}

#[test]
fn pgbench_gives_its_rate_without_connecting() {
    let wanted =
        ["pgbench | pgbench | throughput | tps | 8000 8100", "pgbench | pgbench | mean latency | ms | 0.5 0.25"];
    tool_reads("pgbench.txt", &wanted).complains("3 transactions failed");
}

#[test]
fn redis_benchmark_is_read_in_each_of_its_forms() {
    let plain = [
        "redis | SET | throughput | req/s | 50000",
        "redis | SET | median latency | ms | 0.5",
        "redis | SET | p99 latency | ms | 1.5",
        "redis | SET | mean latency | ms | 0.6",
        "redis | GET | throughput | req/s | 100000",
        "redis | INCR | throughput | req/s | 70000",
        "redis | INCR | median latency | ms | 0.25",
    ];
    tool_reads("redis.txt", &plain);
    let csv = [
        "redis | SET | throughput | req/s | 50000 51000",
        "redis | SET | median latency | ms | 0.5 0.4",
        "redis | SET | p99 latency | ms | 1.5 1.25",
        "redis | SET | mean latency | ms | 0.6 0.5",
    ];
    tool_reads("redis.csv", &csv);
    table_reads("\"GET\",\"12.50\"\n", "", &["t | GET | throughput | req/s | 12.5"]);
    show("\"build\",\"12.50\"\n", "").exits(2).complains("--unit");
}

#[test]
fn hyperfine_commands_are_conditions_only_in_a_lone_file() {
    let wanted = ["./old | command | time | s | 1 2", "./new | command | time | s | 2 4"];
    tool_reads("hyperfine-1.json", &wanted).complains("1 of 2 runs of `./new`");
    let files = ["compare", &sample("hyperfine-1.json"), &sample("hyperfine-2.json"), "--format", "json"];
    let row = &Sandbox::new().run(&files).exits(0).json()["rows"][0];
    assert_eq!((&row["benchmark"], &row["candidate"]["condition"]), (&"./old".into(), &"hyperfine-2".into()));
    assert_eq!(row["cost_pct"].as_f64().unwrap().round(), 200.0);
}

#[test]
fn google_benchmark_aggregates_are_not_samples() {
    let copy = ["google | BM_Copy | time | us | 10 12", "google | BM_Copy | cpu time | us | 9 11"];
    let only_means = ["google | BM_Sort | time | ms | 5", "google | BM_Sort | cpu time | ms | 4"];
    tool_reads("google.json", &[copy, only_means].concat()).complains("no file").complains("only the mean");
    let lookalike = [
        "google | running_mean | time | ns | 7",
        "google | running_mean | cpu time | ns | 7",
        "google | running_mean | bandwidth | B/s | 2000000",
    ];
    tool_reads("google.csv", &[&copy[..], &lookalike].concat()).complains("no file");
}

#[test]
fn tools_files_survive_a_paste_or_a_spreadsheet() {
    let read = |name| std::fs::read_to_string(sample(name)).unwrap();
    let same = |changed: String, name| assert_eq!(show(&changed, "").exits(0).stdout, show(&read(name), "").stdout);
    same(format!("Running ./bench\n```json\n{}```\n", read("google.json")), "google.json");
    same(read("google.csv").replace("true", "TRUE").replace(',', ";") + "Total;1;2;3;;;;;;\n", "google.csv");
}

#[test]
fn go_packages_stay_apart_and_logs_do_no_harm() {
    let wanted = [
        "go | BenchmarkParse-4 (pkg=example.test/a) | time | ns | 120 124",
        "go | BenchmarkParse-4 (pkg=example.test/a) | memory | B | 16 16",
        "go | BenchmarkParse-4 (pkg=example.test/b) | time | ns | 900",
    ];
    tool_reads("go.txt", &wanted).complains("BenchmarkWrite-4").complains("--better");
}

#[test]
fn phoronix_systems_are_conditions_and_their_hardware_is_checked() {
    let wanted = ["off | Pack: Tar & Zip | value | Widgets | 99 101", "on | Pack: Tar & Zip | value | Widgets | 80"];
    tool_reads("composite.xml", &wanted).complains("sensor traces").complains("`Build` on `on`");
    let outcome =
        Sandbox::new().run(&["compare", &sample("composite.xml"), "--format", "json"]).exits(0).complains("CPU");
    assert_eq!(outcome.json()["rows"][0]["cost_pct"].as_f64().unwrap().round(), 25.0);
}

#[test]
fn s370_perf_gives_the_time_of_each_instruction() {
    tool_reads("s370.dat", &["s370 | T100 LR R,R | time | ns | 2", "s370 | D621 TS m (ones) | time | ns | 300.5"]);
}

#[test]
fn tables_are_read_whichever_way_they_are_laid_out() {
    let wanted = ["old | t | time | s | 10 11", "new | t | time | s | 20 22"];
    for table in [
        "seconds,old,new\nRun 1,10,20\nRun 2,11,22\n",
        "old (s),new (s)\n10,20\n11,22\n",
        ",old,new\n1,10 s,20 s\n2,11000 ms,22 s\n",
        "Run,old,new,Change,Notes\n,s,s,%,\n1,10,20,100,cold\n2,11,22,100,\nMin,10,20,,\n",
        "Exported,2020-01-01\nRows,2\n\nnew?,,\nseconds,old,new\n#1,10,20\n#2,11,22\n",
        "seconds,Run 1,Run 2,Mean\nold,10,11,10.5\nnew,20,22,21\n",
        "Kernel,Time (s)\nold,10\nnew,20\nold,11\nnew,22\n",
        "condition,iterations,value,unit\n,,-,\nold,9,10,s\nold,9,11,s\nnew,9,20,s\nnew,9,22,s\n",
        "run,old,new\n1,0:10,0m20.0s\n2,0:11,0m22.0s\n",
    ] {
        table_reads(table, "", &wanted);
    }
    table_reads("10\n11\n", "--unit s", &["t | benchmark | time | s | 10 11"]);
    table_reads("seconds,4.14,4.15\nRun 1,1,2\n", "", &["4.14 | t | time | s | 1", "4.15 | t | time | s | 2"]);
    let by_threads = ["old | t (threads=1) | throughput | tps | 5", "old | t (threads=2) | throughput | tps | 9"];
    table_reads("threads,old\n1,5\n2,9\n", "--unit tps", &by_threads);
}

#[test]
fn a_missing_first_value_does_not_change_the_baseline() {
    let wanted = ["old | t | time | s | 11", "new | t | time | s | 20 22"];
    table_reads("seconds,old,new\nRun 1,N/A,20\nRun 2,11,22\nAverage,11,21\n", "", &wanted)
        .complains("`N/A` (line 2, column 2)")
        .complains("`Average` (line 4, column 1)");
}

#[test]
fn what_is_ambiguous_names_the_cell_and_the_flag_that_settles_it() {
    for (table, place, flags, settled) in [
        ("ms;a\nRun 1;1,234\n", "`1,234` (line 2, column 2)", "--decimal comma", "a | t | time | ms | 1.234"),
        ("ms\ta\nRun 1\t1.234\nRun 2\t987\n", "`1.234` (line 2", "--decimal comma", "a | t | time | ms | 1234 987"),
        ("run,a\n1,5\n", "`5` (line 2, column 2)", "--unit score", "a | t | score | score | 5"),
        ("run,a\n1,5 frobs\n", "`frobs`", "--better higher", "a | t | value | frobs | 5"),
        ("ms,a\nRun 1,5\nagain,6\n", "`again` (line 3", "--rows runs", "a | t | time | ms | 5 6"),
        ("Kernel,read (ns)\nold,5\n", "`Kernel` (line 1", "--rows conditions", "old | read | time | ns | 5"),
    ] {
        show(table, "").exits(2).complains(place).complains(flags.split(' ').next().unwrap());
        table_reads(table, flags, &[settled]);
    }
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
