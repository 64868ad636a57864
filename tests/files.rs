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
fn phoronix_means_over_all_tests_are_not_benchmarks() {
    let result = |title: &str| {
        format!(
            "<Result><Title>{title}</Title><Scale>Seconds</Scale>\
             <Data><Entry><Identifier>a</Identifier><Value>5</Value></Entry></Data></Result>"
        )
    };
    let results = ["Build", "Geometric Mean Of All Test Results"].map(result).concat();
    table_reads(&format!("<PhoronixTestSuite>{results}</PhoronixTestSuite>"), "", &["t | Build | time | s | 5"])
        .complains("worked out from the rest");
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

#[test]
fn text_after_a_unit_keeps_rows_and_columns_apart() {
    let wanted = ["a | read (ms) cold | time | ms | 9", "a | read (ms, warm) | time | ms | 1"];
    table_reads("test,a\nread (ms) cold,9\n\"read (ms, warm)\",1\n", "", &wanted);
    let wanted = ["pti (ms) on | get | time | ms | 9", "pti (ms) off | get | time | ms | 1"];
    table_reads("test,pti (ms) on,pti (ms) off\nget,9,1\n", "", &wanted);
}

#[test]
fn a_setting_above_the_table_does_not_give_its_unit() {
    let wanted = ["a | get | throughput | req/s | 9", "b | get | throughput | req/s | 8"];
    for setting in ["Duration (s),30", "Duration (s): 30", "Timeout (s),none"] {
        table_reads(&format!("Served (req/s)\n{setting}\ntest,a,b\nget,9,8\n"), "", &wanted);
        show(&format!("{setting}\ntest,a,b\nget,9,8\n"), "").exits(2).complains("--unit");
    }
    table_reads("Unit,req/s\ntest,a,b\nget,9,8\n", "", &wanted);
}

#[test]
fn names_that_look_like_units_stay_names() {
    let names = ["mark", "alloc", "nano", "gc (mark)", "latency (min)", "latency (max)", "latency (cold)"];
    let wanted = names.map(|name| format!("a | {name} | time | ms | 5"));
    let rows = names.map(|name| format!("{name},5\n")).concat();
    for (header, flags) in [("test,a (ms)", ""), ("ms,a", ""), ("test,a", "--unit ms")] {
        table_reads(&format!("{header}\n{rows}"), flags, &wanted.each_ref().map(String::as_str)).complains("`mark`");
    }
    show("test,a\nmark,5\n", "").exits(2).complains("--unit");
    table_reads(
        "test,a\nbuild (min),5\ntps,7\n",
        "",
        &["a | build | time | min | 5", "a | tps | throughput | tps | 7"],
    );
    let wanted = ["t | get | latency (min) | ms | 1", "t | get | latency (max) | ms | 9"];
    table_reads("test,latency (min),latency (max)\nget,1,9\n", "--unit ms", &wanted);
}

#[test]
fn versions_are_labels_in_any_column() {
    let wanted = ["4.14 | get | time | s | 10", "5.10 | get | time | s | 12"];
    for title in ["kernel", "version", "Kernel version"] {
        table_reads(&format!("test,{title},time (s)\nget,4.14,10\nget,5.10,12\n"), "", &wanted);
    }
    let wanted =
        ["off | get | time | s | 1", "off | put | time | s | 3", "on | get | time | s | 2", "on | put | time | s | 4"];
    table_reads("test,kernel,off,on\nget,4.14,1,2\nput,4.14,3,4\n", "--unit s", &wanted);
    let wanted = ["kernel | get | time | s | 4.14", "dpdk | get | time | s | 2"];
    table_reads("test,kernel,dpdk\nget,4.14,2\n", "--unit s", &wanted).complains("if it holds versions");
    for table in ["test,user,kernel,time\nget,1.25,1.53,2.9\n", "test,kernel,total time\nget,0.53,1.9\n"] {
        show(table, "--unit s").exits(0).prints(",kernel,get,time,");
    }
}

#[test]
fn a_first_condition_may_have_a_title_that_labels_have() {
    for (first, second) in [("no", "yes"), ("no", "full"), ("Mitigations", "No mitigations")] {
        let wanted = [format!("{first} | t | time | s | 12 10"), format!("{second} | t | time | s | 20 22")];
        table_reads(&format!("{first},{second}\n12,20\n10,22\n"), "--unit s", &[&wanted[0], &wanted[1]]);
    }
    table_reads("no,a\n1,20\n2,22\n", "--unit s", &["a | t | time | s | 20 22"]);
    table_reads("no,a\n1,20\n3,22\n", "--unit s", &["a | t | time | s | 20 22"]).complains("numbers of the runs");
    table_reads("no (s),a (s)\n1,20\n", "", &["no | t | time | s | 1", "a | t | time | s | 20"]);
}

#[test]
fn a_second_table_does_not_inherit_the_unit_of_the_first() {
    let two = |heading: &str, titles: &str| {
        format!(
            "## Latency (ms)\n\n|test|1.0|2.0|\n|-|-|-|\n|get|1|2|\n\n## {heading}\n\n{titles}\n|-|-|-|\n|put|3|4|\n"
        )
    };
    let same = "|test|1.0|2.0|";
    show(&two("Throughput (req/s)", same), "").exits(2).complains("(line 7, column 1) gives another unit");
    show(&two("Throughput", same), "").exits(2).complains("line 9 starts another table, with no unit");
    show(&two("Uptime (ms), higher is better", same), "").exits(2).complains("another direction");
    show(&two("More", "|req/s|1.0|2.0|"), "").exits(2).complains("line 9 starts another table, with other titles");
    let wanted = [
        "1.0 | get | time | ms | 1",
        "1.0 | put | time | ms | 3",
        "2.0 | get | time | ms | 2",
        "2.0 | put | time | ms | 4",
    ];
    table_reads(&two("Writes (ms)", same), "", &wanted);
    table_reads(&two("Writes", same), "--unit ms", &wanted);
}

#[test]
fn a_direction_is_taken_from_any_label_or_title() {
    let sandbox = Sandbox::new();
    for table in [
        "test;a;b\ncached (MB, higher is better);10;5\n",
        "test;a (s);b (s)\nuptime (higher is better);10;5\n",
        "test;a (MB), higher is better;b (MB)\nget;10;5\n",
        "Uptime (s), higher is better\ntest;a;b\nget;10;5\n",
        "condition;value (MB, higher is better)\na;10\nb;5\n",
    ] {
        sandbox.write("t.csv", table);
        let row = &sandbox.spectax("compare t.csv --format json").exits(0).json()["rows"][0];
        assert_eq!((&row["better"], &row["cost_pct"]), (&"higher".into(), &100.0.into()), "{table}");
    }
    show("Higher is better\ntest,a\nget (s),1\n", "").exits(0).complains("direction does not apply");
}

#[test]
fn a_value_in_an_odd_unit_is_pointed_out() {
    show("run,a\n1,5 req/s\n2,6 MB/s\n", "").exits(0).complains("`MB/s` beside `req/s`");
}

#[test]
fn summaries_are_skipped_whatever_else_their_names_say() {
    let wanted =
        ["off | get | time | s | 1", "off | put | time | s | 3", "on | get | time | s | 2", "on | put | time | s | 4"];
    for label in ["Average time", "Total time (s)", "Geometric Mean Of All Test Results"] {
        table_reads(&format!("seconds,off,on\nget,1,2\nput,3,4\n{label},9,9\n"), "", &wanted).complains(label);
    }
    for title in ["Average time", "Total time", "off stddev", "off (s) stddev", "on_sd", "off (max)"] {
        table_reads(&format!("seconds,off,{title},on\nget,1,9,2\nput,3,9,4\n"), "", &wanted).complains(title);
    }
    table_reads("seconds,a\n1,5\n2,7\nAverage time,6\n", "", &["a | t | time | s | 5 7"]);
    // With nothing to sum up, they are the measurements.
    table_reads("what,a\nTotal time (s),1\n", "", &["a | Total time | time | s | 1"]);
    table_reads(
        "test,Total time (s),memory (MB)\nget,1,2\n",
        "",
        &["t | get | Total time | s | 1", "t | get | memory | MB | 2"],
    );
    let wanted =
        ["a | get | throughput | tps | 1", "a | set | throughput | tps | 2", "a | Average latency | time | ms | 3"];
    table_reads("test,a\nget (tps),1\nset (tps),2\nAverage latency (ms),3\n", "", &wanted);
}

#[test]
fn prose_is_not_the_output_of_redis_benchmark() {
    let table = "\n\n|test|a (ms)|\n|-|-|\n|get|5|\n";
    for prose in ["Peak load: 1200 requests per second", "We used 50 parallel clients", "50 parallel clients"] {
        table_reads(&format!("{prose}{table}"), "", &["a | get | time | ms | 5"]);
    }
    let wanted = ["t | GET | throughput | req/s | 12.5"];
    table_reads("We hoped for 20 requests per second.\nGET: 12.50 requests per second\n", "", &wanted);
    table_reads(&format!("GET: 12.50 requests per second{table}"), "", &wanted).complains("ignored a table");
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
