//! The tools of this field, and the files that only look like tables.

use super::*;

fn compare(before: &str, after: &str, flags: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("before.txt", before);
    sandbox.write("after.txt", after);
    sandbox.spectax(&format!("compare before.txt after.txt --format json {flags}"))
}

#[test]
fn a_log_is_no_table() {
    for log in [
        "test parse ... bench:   81,250 ns/iter (+/- 90)\ntest print ... bench:   7,400 ns/iter (+/- 12)\n",
        "step: 1.0 s, 300 ops/s, queue 4\nstep: 2.0 s, 310 ops/s, queue 5\n",
        "tick 1 s, 300 ops/s\ntick 2 s, 310 ops/s\n",
        "Elapsed: 3.5 [sec]\n12 ms\n",
    ] {
        show(log, "--unit s").exits(2).complains("--input-format").complains("sysbench");
    }
    let mixed = "name,Time,Time margin\ncopy,20,1\n";
    show(mixed, "--unit s").exits(2).complains("--input-format table");
    table_reads(
        mixed,
        "--unit s --input-format table",
        &["Time | copy | time | s | 20", "Time margin | copy | time | s | 1"],
    );
    show("ms,a,b\nRun 1,1,2\n", "--input-format fio").exits(2).complains("JSON");
}

#[test]
fn at_a_fixed_rate_latency_is_the_result() {
    let pgbench =
        |ms| format!("latency average = {ms} ms\nrate limit schedule lag: avg 0.1 (max 1.0) ms\ntps = 500.0\n");
    let wrk2 = |ms| {
        format!(
            "Running 30s test @ http://a/\n Thread calibration: mean lat.: 1ms\n Latency {ms}ms 1ms 9ms 70%\nRequests/sec: 500\nTransfer/sec: 1MB\n"
        )
    };
    let valkey = |ms| {
        format!(
            "====== GET ======\n9 requests completed in 1 seconds\n5 parallel clients\ntarget RPS: 500.00\navg min p50\n499 498 500\n\
             throughput summary: 500.00 requests per second\nlatency summary (msec):\navg min p50\n{ms} 0.1 0.2\n"
        )
    };
    let sysbench = |ms| {
        format!(
            "sysbench 1.0\nNumber of threads: 1\nTarget transaction rate: 500/sec\ntransactions: 9 (500.0 per sec.)\navg: {ms}\n"
        )
    };
    let tools: [&dyn Fn(f64) -> String; 4] = [&pgbench, &wrk2, &valkey, &sysbench];
    for report in tools {
        let [before, after] = [[1.01, 1.02, 1.03], [2.01, 2.02, 2.03]].map(|runs| runs.map(report).concat());
        assert_eq!(compare(&before, &after, "--fail-above 5%").exits(1).json()["rows"][0]["metric"], "mean latency");
    }
}

#[test]
fn an_interval_is_no_narrower_than_the_rounding() {
    let verdict = |old: &str, new: &str| {
        let side = |value: &str| format!("s\n{}", format!("{value}\n").repeat(4));
        compare(&side(old), &side(new), "").exits(0).json()["rows"][0]["verdict"].clone()
    };
    assert_eq!([verdict("7", "8"), verdict("7.00", "8.00"), verdict("7", "21")], ["inconclusive", "slower", "slower"]);
}

#[test]
fn names_that_differ_only_in_spelling_are_matched_or_warned_of() {
    let table =
        |names: &[&str]| names.iter().fold("benchmark,value,unit\n".to_owned(), |rows, name| rows + name + ",1.5,s\n");
    let outcome = compare(&table(&["build", "caf\u{e9}"]), &table(&["BUILD", "cafe\u{301}"]), "").exits(0);
    assert!(outcome.json()["rows"].as_array().unwrap().len() == 2 && outcome.warning("names-merged").is_some());
    show(&table(&["build", "BUILD"]), "").exits(0).complains("differ only in letter case");
    assert!(!show(&table(&["a\x1b[2Jb\u{9b}"]), "").exits(0).stdout.contains(['\x1b', '\u{9b}']));
}

#[test]
fn settings_and_machines_are_compared() {
    let go = |cpus| format!("BenchmarkRead-{cpus} 100 50.5 ns/op\n");
    assert!(compare(&go(8), &go(4), "").exits(0).warning("sides-differ").unwrap().contains("GOMAXPROCS"));
    let mix = |share| format!("tps = 9.0\nSQL script 1: a.sql\n - weight: 1 (targets {share}% of total)\n");
    assert!(compare(&mix(10), &mix(50), "").exits(0).warning("sides-differ").unwrap().contains("script mix"));
    let suite = |state| {
        format!(
            r#"<PhoronixTestSuite><System><Identifier>x</Identifier><JSON>{{"security": "l1tf: Not affected + mds: {state}"}}</JSON></System>
            <Result><Title>T</Title><Scale>Seconds</Scale><Data><Entry><Identifier>x</Identifier><Value>2.5</Value></Entry></Data></Result></PhoronixTestSuite>"#
        )
    };
    assert!(
        compare(&suite("Vulnerable"), &suite("Mitigation"), "")
            .exits(0)
            .warning("sides-differ")
            .unwrap()
            .contains("in mds:")
    );
}

#[test]
fn jmh_is_read_in_its_three_forms() {
    let wanted = ["t | a.B.get | time | ns | 12.5"];
    table_reads(
        "\"Benchmark\",\"Mode\",\"Samples\",\"Score\",\"Score Error (99.9%)\",\"Unit\"\n\"a.B.get\",\"avgt\",5,\"12,5\",\"0,2\",\"ns/op\"\n",
        "",
        &wanted,
    );
    table_reads(
        "Benchmark  (n)  Mode  Cnt   Score   Error  Units\na.B.get     10  avgt    5  12.500 ± 0.200  ns/op\n",
        "",
        &wanted,
    );
    let json = r#"[{"benchmark": "a.B.get", "mode": "avgt", "primaryMetric": {"scoreUnit": "ns/op", "rawData": [[10, 12], [13, 15]]}}]"#;
    table_reads(json, "", &["t | a.B.get | time | ns | 11 14"]);
}

#[test]
fn perf_stat_is_read_in_any_locale() {
    let text = "Performance counter stats for 'x':\n\n 1.234,50 msec task-clock # 1,0 CPUs\n 2.000.000 cycles\n <not supported> branches\n\n 1,250 seconds time elapsed\n";
    let wanted = ["elapsed time | s | 1.25", "task-clock | ms | 1234.5", "cycles | count | 2000000"]
        .map(|rest| format!("t | perf stat | {rest}"));
    table_reads(text, "", &wanted.each_ref().map(String::as_str)).complains("branches");
}

#[test]
fn a_slow_run_of_perf_bench_counts_although_it_has_another_unit() {
    let report = |rate: &str| format!("# Running 'mem/memset' benchmark:\n# function 'default' (x)\n {rate}\n");
    let rates = ["2.000000 GB/sec", "512.000000 MB/sec", "524288.000000d KB/sec", "536870912.000000 bytes/sec"];
    table_reads(&rates.map(report).concat(), "", &["t | mem/memset default | throughput | GB/s | 2 0.5 0.5 0.5"]);

    // Only the first run is fast, and it is one of the warm-up.
    let sandbox = Sandbox::new();
    sandbox.write("next", report(rates[0]));
    sandbox.write("slow", report(rates[1]));
    let (next, slow) = (sandbox.path("next"), sandbox.path("slow"));
    let command = format!("cat {0} && cp {1} {0}", next.display(), slow.display());
    sandbox.write("w.toml", format!("format = 1\n[measure]\ncommand = '{command}'\nreader = 'perf-bench'"));
    let main = sandbox.spectax("run -b w.toml --replicates 2 --format json").exits(0).json()["series"][0].take();
    assert!(main["unit"] == "GB/s" && main["mean"] == 0.5, "{main}");
}

/// Each tool is run for real, once for `show` and once as a workload.
#[test]
#[ignore = "needs perf, sysbench, fio, nginx and ab; scripts/test runs it"]
fn real_tools_give_the_same_metric_to_show_and_to_a_workload() {
    let sandbox = Sandbox::new();
    for (reader, command, metric) in [
        ("perf-bench", "perf bench sched pipe -l 2000", "time"),
        ("perf-bench", "perf bench mem memset -f default -s 1MB", "throughput"),
        ("perf-stat", "perf stat -e task-clock,page-faults true", "elapsed time"),
        ("perf-stat", "perf stat -x, -r 2 -e page-faults,task-clock true", "task-clock"),
        ("sysbench", "sysbench cpu --events=50 run", "throughput"),
        ("sysbench", "sysbench mutex --mutex-locks=500 run", "throughput"),
        ("fio", "fio --name=j --ioengine=null --size=4M --numjobs=2 --output-format=json", "throughput"),
    ] {
        assert!(
            sandbox.program("sh").args(["-c", &format!("{command} > out 2>&1")]).status().unwrap().success(),
            "{command}"
        );
        sandbox.write("w.toml", format!("format = 1\n[measure]\ncommand = '{command}'\nreader = '{reader}'"));
        for line in ["show out", "run -b w.toml --replicates 1"] {
            let main = sandbox.spectax(&format!("{line} --format json")).exits(0).json()["series"][0].take();
            assert!(
                main["metric"] == metric && main["n"] == 1 && main["mean"].as_f64().unwrap() > 0.0,
                "{command}: {main}"
            );
        }
    }
    let nginx = include_str!("../../workloads/nginx.toml").split("[measure]").next().unwrap();
    for (page, status) in [("page.html", 0), ("missing", 3)] {
        sandbox.write(
            "w.toml",
            format!("{nginx}[measure]\ncommand = 'ab -n 200 -c 2 http://{{{{endpoint}}}}/{page}'\nreader = 'ab'"),
        );
        sandbox.spectax("run -b w.toml --replicates 1").exits(status);
    }
}

#[test]
#[ignore = "reads large files; scripts/test runs it"]
fn a_file_is_read_or_refused_within_a_gigabyte() {
    let sandbox = Sandbox::new();
    for (header, row, rows, status) in [
        ("ms,a,b\n", "run,1.5,2.5\n", 999_000, 0),
        ("ms,a,b\n", "run,1.5,2.5\n", 9_000_000, 2),
        ("a (ms),b (ms),c (ms),d (ms)\n", "1,2,3,4\n", 8_000_000, 2),
        ("{\"results\": [", "1,", 30_000_000, 2),
    ] {
        sandbox.write("big", header.to_owned() + &row.repeat(rows));
        let mut capped = sandbox.program("sh");
        capped.args(["-c", "ulimit -v 1000000; exec $0 compare big", crate::common::BINARY]);
        let outcome = Outcome::from(capped.output().unwrap()).exits(status);
        assert!(status == 0 || outcome.stderr.contains("limit"), "{}", outcome.stderr);
    }
}
