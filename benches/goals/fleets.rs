//! Merging and reporting the results of 1,000 hosts.

use serde_json::Value;

use crate::common::Sandbox;
use crate::files::cost;
use crate::report;

const HOSTS: usize = 1000;
const CPU_MODELS: usize = 5;
const JOB: &str = "-- ab default syscall_delay=300ns -b syscalls --replicates 10";
/// About what fits on five screens.
const MOST_LINES: usize = 300;

pub fn measure() {
    let sandbox = Sandbox::new();
    answer_for_every_host(&sandbox);
    for (what, line) in [
        ("merge, save and report 1,000 hosts", &*format!("fleet -i hosts.ini -o all.json --html page.html {JOB}")),
        ("compare the saved file", "compare all.json"),
    ] {
        let (seconds, megabytes) = cost(&sandbox, &line.split(' ').collect::<Vec<_>>());
        let measured = format!("{seconds:.1} s, {megabytes:.0} MB");
        report(what, "under 10 s and 1 GB", &measured, seconds < 10.0 && megabytes < 1000.0);
    }
    let page = sandbox.read("page.html");
    let rows = page.matches("<tr").count();
    let measured = format!("{rows} table rows, {} kB", page.len() / 1000);
    report("its page", &format!("under {MOST_LINES} table rows"), &measured, rows < MOST_LINES);
}

/// Measures one host for real, and copies its answer to the others, as if an earlier call had fetched them.
fn answer_for_every_host(sandbox: &Sandbox) {
    let inventory =
        |hosts: &str| format!("{hosts} ansible_connection=local spectax_dir={}\n", sandbox.path("jobs").display());
    sandbox.write("hosts.ini", inventory("host1"));
    sandbox.spectax(&format!("fleet -i hosts.ini {JOB}")).exits(0);
    let campaign = sandbox.root().join("state/spectax/fleets").read_dir().unwrap().next().unwrap().unwrap();
    let path = |host: usize| campaign.path().join(format!("hosts/host{host}.json"));
    let mut answer: Value = serde_json::from_slice(&std::fs::read(path(1)).unwrap()).unwrap();
    for host in 1..=HOSTS {
        answer["runs"][0]["id"] = format!("{host:012x}").into();
        answer["runs"][0]["host"]["cpu"]["model"] = format!("Model {}", host % CPU_MODELS).into();
        std::fs::write(path(host), answer.to_string()).unwrap();
    }
    sandbox.write("hosts.ini", inventory(&format!("host[1:{HOSTS}]")));
}
