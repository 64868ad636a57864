//! No flag destroys a file, and no full disk or silent pipe loses a measurement.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{BINARY, Outcome, Sandbox, eventually};

const TABLE: &str = "ms,old,new\nRun 1,1.0,2.0\nRun 2,1.1,2.1\n";

#[test]
fn a_page_replaces_only_an_empty_file_or_an_earlier_page() {
    let sandbox = Sandbox::new();
    for (name, content) in [("a.csv", TABLE), ("b.csv", TABLE), ("own.html", "<!DOCTYPE html><p>mine")] {
        sandbox.write(name, content);
    }
    std::os::unix::fs::symlink("a.csv", sandbox.path("link.html")).unwrap();
    for line in [
        "compare --html a.csv b.csv",
        "compare a.csv --html a.csv",
        "show a.csv --html own.html",
        "inspect --html link.html",
    ] {
        assert_eq!(sandbox.spectax(line).exits(2).complains("--force").stdout, "");
    }
    assert_eq!([sandbox.read("a.csv"), sandbox.read("own.html")], [TABLE, "<!DOCTYPE html><p>mine"]);
    sandbox.write("empty.html", "");
    for page in ["empty.html", "empty.html", "own.html --force"] {
        sandbox.spectax(&format!("compare a.csv --html {page}")).exits(0);
    }
    assert!(sandbox.read("own.html").contains("new"));
}

#[test]
fn a_page_does_not_replace_what_the_command_wrote_meanwhile() {
    let sandbox = Sandbox::new();
    sandbox.spectax("run --replicates 1 --html out -- sh -c 'echo precious > out'").exits(2).complains("Results saved");
    assert_eq!(sandbox.read("out"), "precious\n");
}

#[test]
fn a_pipe_with_no_reader_gives_way_to_a_signal() {
    let sandbox = Sandbox::new();
    assert!(sandbox.program("mkfifo").arg("pipe").status().unwrap().success());
    let mut command = sandbox.command(&["run", "--replicates", "1", "-o", "pipe", "--", "true"]);
    let log = std::fs::File::create(sandbox.path("log")).unwrap();
    let mut spectax = command.stdout(Stdio::null()).stderr(log).spawn().unwrap();
    eventually("it waits for a reader", Duration::from_secs(60), || {
        sandbox.read("log").contains("once it has a reader")
    });
    kill_process(Pid::from_child(&spectax), Signal::TERM).unwrap();
    eventually("it ends", Duration::from_secs(20), || spectax.try_wait().unwrap().is_some());
    spectax.wait().unwrap();
    let log = sandbox.read("log");
    sandbox.run(&["show", log.lines().find_map(|line| line.strip_prefix("Results saved to ")).unwrap()]).exits(0);
}

/// Runs `line` with a file system of 64 KiB on `folder`. `$0` is spectax.
fn with_a_small_disk(sandbox: &Sandbox, folder: &str, line: &str) -> Outcome {
    let script = format!("mount -t tmpfs -o size=64k small {folder} && {line}");
    sandbox.program("unshare").args(["--mount", "sh", "-c", &script, BINARY]).output().unwrap().into()
}

#[test]
#[ignore = "needs root; scripts/test runs it"]
fn a_full_state_folder_does_not_block_results_that_go_elsewhere() {
    let sandbox = Sandbox::new();
    for (fill, output) in [("", "late.json"), ("head -c 64k /dev/zero > ../state/full;", "early.json")] {
        let line = format!("{fill} $0 run --replicates 400 -o {output} -- true");
        with_a_small_disk(&sandbox, "../state", &line).exits(0).complains("cannot be resumed");
        assert_eq!(sandbox.spectax(&format!("show {output} --format json")).json()["series"][0]["n"], 400);
    }
}

#[test]
#[ignore = "needs root; scripts/test runs it"]
fn a_talkative_command_fills_no_disk() {
    with_a_small_disk(&Sandbox::new(), "../tmp", "$0 run --replicates 2 -- sh -c 'head -c 50M /dev/zero >&2'").exits(0);
}

/// Interrupts spectax, which is its parent's parent, in its fifth run.
const INTERRUPTS_ONCE: &str = "echo >> runs; [ $(wc -l < runs) -ne 5 ] || kill -INT $(ps -o ppid= $PPID); sleep 0.01";

#[test]
fn force_covers_only_the_file_that_was_there_when_it_was_given() {
    for way_out in ["abort", "resume", "resume --force"] {
        let sandbox = Sandbox::new();
        sandbox.write("job.sh", INTERRUPTS_ONCE);
        let ab = "ab default default --replicates 3 -o r.json --html r.html --force -- sh job.sh";
        ["r.json", "r.html"].iter().for_each(|name| drop(sandbox.write(name, "old")));
        sandbox.spectax(ab).exits(130);
        sandbox.spectax(ab).exits(0);
        let finished = sandbox.read("r.json");
        sandbox.write("r.html", "precious");
        sandbox.spectax(way_out).complains("is left as it is").complains("Results saved to");
        assert_eq!([sandbox.read("r.json"), sandbox.read("r.html")], [finished, "precious".to_owned()]);
    }
}

#[test]
fn force_does_not_let_a_run_that_measured_nothing_replace_a_file() {
    let sandbox = Sandbox::new();
    sandbox.write("r.json", "precious");
    sandbox.spectax("ab default default -o r.json --force -- false").complains("nothing was measured");
    assert_eq!(sandbox.read("r.json"), "precious");
}

#[test]
fn force_does_not_let_a_run_that_failed_half_way_replace_a_file() {
    let sandbox = Sandbox::new();
    sandbox.write("r.json", "precious");
    sandbox.write("job.sh", "echo >> runs; [ $(wc -l < runs) -lt 9 ]");
    let outcome = sandbox.spectax("ab default default --replicates 20 -o r.json --force -- sh job.sh");
    outcome.complains("failed before it was finished").complains("Results saved to");
    assert_eq!(sandbox.read("r.json"), "precious");
}

#[test]
fn force_does_not_cover_what_the_command_wrote_meanwhile() {
    let sandbox = Sandbox::new();
    sandbox.write("page", "old");
    sandbox.spectax("run --replicates 1 -o out --html page --force -- sh -c 'echo precious | tee out > page'").exits(2);
    assert_eq!([sandbox.read("out"), sandbox.read("page")], ["precious\n"; 2]);
}

#[test]
fn results_that_were_renamed_are_extended_where_they_are_and_keep_their_mode() {
    let sandbox = Sandbox::new();
    sandbox.spectax("ab default default --replicates 2 -o r.json --force -- true").exits(0);
    std::fs::rename(sandbox.path("r.json"), sandbox.path("monday.json")).unwrap();
    std::fs::set_permissions(sandbox.path("monday.json"), PermissionsExt::from_mode(0o640)).unwrap();
    sandbox.write("r.json", "precious");
    sandbox.spectax("resume monday.json --replicates 4").exits(0);
    assert_eq!(sandbox.read("r.json"), "precious");
    assert_eq!(sandbox.spectax("show monday.json --format json").json()["series"][0]["n"], 4);
    assert_eq!(sandbox.path("monday.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
