//! Goals: callers' shares are within 5 points of the truth, and a foretold saving within a quarter of what `ab` measures
//! after the fix. Needs root, g++, Go, rustc and a JDK.

use std::time::Duration;

use serde_json::Value;

use crate::common::Sandbox;
use crate::common::counting::Service;
use crate::common::planted::{IN_C, IN_CPP, IN_GO, IN_JAVA, IN_RUST, THREE, build, share_of};
use crate::{number, report};

/// Whether the writes are all but the whole bill, so that their planted parts are the truth for the shares as printed.
/// Where starting up pays too, the truth is known only for the shares among the three.
const SPLITS: [(&str, &str, bool); 7] = [
    ("C through stdio, a loop of 10 calls", "./planted three 50000", true),
    ("C, a loop of 1,010 calls", "./planted runs 500", true),
    ("C, a child for every 200 calls", "./planted forking 500", false),
    ("C++", "./planted-cpp three 50000", true),
    ("Rust", "./planted-rust three 50000", true),
    ("Go", "./planted-go three 50000", false),
    ("Java", "java Planted three 100000", false),
];

/// Which of a library's functions count as a call's wrapper was settled on the first and on Go. The rest are held out.
const SAVINGS: [(&str, &str); 9] = [
    ("C, a log file through stdio", "./planted log 100000"),
    ("C, a log file with more work between lines", "./planted rare-log 40000"),
    ("C, events to /dev/null", "./planted events 300000"),
    ("C, a file read byte by byte", "./planted bytes 500000"),
    ("C, a log file through `writev`", "./planted gathered 200000"),
    ("C++, a log file", "./planted-cpp log 60000"),
    ("Rust, a log file", "./planted-rust log 150000"),
    ("Go, a log to /dev/null", "./planted-go log 200000"),
    ("Java, a log to /dev/null", "java Planted log 600000"),
];

pub fn measure() {
    let sandbox = Sandbox::new();
    for line in [IN_C, IN_CPP, IN_GO, IN_JAVA, IN_RUST] {
        build(&sandbox, line);
    }
    let callers = |rest: &str| sandbox.spectax(&format!("estimate --callers --format json {rest}")).exits(0).json();
    for (name, command, is_whole_bill) in SPLITS {
        split(name, &callers(&format!("--runs 1 -- {command}")), is_whole_bill);
    }
    let running = [
        ("C, by `--pid`", "exec ./planted three 0"),
        (
            "Java, by `--pid`",
            "exec java -XX:-UsePerfData '-XX:CompileCommand=dontinline,Planted::*' Planted three 0 >/dev/null",
        ),
    ];
    for (name, script) in running {
        let service = Service::start(&sandbox, script);
        std::thread::sleep(Duration::from_secs(1));
        split(name, &callers(&format!("--max-time 4s --pid {}", service.id())), true);
        let _ = std::fs::remove_file(format!("/tmp/.java_pid{}", service.id()));
    }
    for (name, command) in SAVINGS {
        let foretold = callers(&format!("--runs 3 -- {command}"))["batching"][0]["saving_pct"].as_f64();
        let line = format!("ab env.FIX=0 env.FIX=1 --slice off --replicates 10 --format json -- {command}");
        let measured = -number(&sandbox.spectax(&line).exits(0).json()["rows"][0]["change_pct"]);
        let words = foretold.map_or("nothing".to_owned(), |saving| format!("{saving:.0}%"));
        let is_met = foretold.is_some_and(|saving| (saving - measured).abs() <= measured / 4.0);
        report(
            &format!("saving: {name}"),
            "within a quarter",
            &format!("{words} foretold, {measured:.0}% measured"),
            is_met,
        );
    }
}

fn split(name: &str, estimate: &Value, is_whole_bill: bool) {
    let shares = THREE.map(|(function, _)| share_of(estimate, function, "write"));
    let together: f64 = shares.iter().sum();
    let shares = shares.map(|share| if is_whole_bill { share } else { 100.0 * share / together });
    let is_met = shares.iter().zip(THREE).all(|(share, (_, truth))| (share - truth).abs() <= 5.0);
    let among = if is_whole_bill { String::new() } else { format!(" of the {together:.0}% that they have together") };
    let words = shares.map(|share| format!("{share:.1}")).join(", ") + &among;
    report(&format!("shares: {name}"), "60, 30 and 10, within 5 points", &words, is_met);
}
