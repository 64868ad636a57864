//! `spectax fleet`, with real Ansible and real sshd servers on loopback.
//!
//! Every "host" is this machine, so none may ever run `--on reboot` or `--on host` for real.
//! The tests of the rollout give them a stand-in for the binary, and restart sshd in place of a reboot.

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::common::sshd::{self, Sshd};
use crate::common::{BINARY, Outcome, Sandbox, eventually};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(600);
const NAMES: [&str; 3] = ["one", "two", "three"];
/// Notes that it was started, and then waits for the test to "reboot" its host or to finish it.
const STAND_IN: &str = r#"#!/bin/sh
case $1 in
--version) echo stand-in ;;
status) cat "$HOST_FOLDER/status" ;;
ab)
    until [ -s "$(dirname "$0")/pid" ]; do sleep 0.1; done
    echo "{ \"experiments\": [{ \"state\": \"running\", \"output\": \"$3\" }] }" >"$HOST_FOLDER/status"
    echo "$3" >>"$HOST_FOLDER/starts"
    while [ -d "$HOST_FOLDER" ] && [ ! -e "$3" ]; do sleep 1; done
    ;;
esac
"#;

/// Real spectax refuses `no-such-benchmark` before it touches anything, should it ever get here.
const REBOOTING_JOB: &str = "--patience 20s --format json -- ab default nopti --on reboot --yes -b no-such-benchmark";

struct Host {
    name: &'static str,
    address: SocketAddr,
    sshd: Option<Sshd>,
}

struct Fleet {
    hosts: Vec<Host>,
    sandbox: Sandbox,
}

/// A `spectax fleet` that runs while the test plays the hosts.
struct Rollout {
    process: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Rollout {
    fn outcome(&mut self) -> Outcome {
        let status = self.process.wait().unwrap().code();
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|path| std::fs::read_to_string(path).unwrap());
        Outcome { status, stdout, stderr }
    }
}

impl Drop for Rollout {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if std::thread::panicking() {
            eprintln!("The rollout said:\n{}", self.outcome().stderr);
        }
    }
}

impl Fleet {
    /// `variables` are lines for the inventory's `[all:vars]`.
    fn start(variables: &str) -> Self {
        let sandbox = Sandbox::new();
        sshd::make_keys(&sandbox);
        // An address of its own keeps other programs from taking the port of a host that is down.
        let host = |name| {
            let address = format!("127.{}.{}.1:0", fastrand::u8(1..), fastrand::u8(..));
            Host { name, address: TcpListener::bind(address).unwrap().local_addr().unwrap(), sshd: None }
        };
        let mut fleet = Self { hosts: NAMES.map(host).into(), sandbox };
        fleet.write_inventory(variables);
        (0..NAMES.len()).for_each(|place| fleet.bring_up(place));
        fleet
    }

    fn of_stand_ins() -> Self {
        let fleet = Self::start("spectax_binary=@/stand-in");
        fleet.sandbox.script("stand-in", STAND_IN);
        fleet.sandbox.spectax("ab default default --replicates 2 -o results.json -- true").exits(0);
        fleet
    }

    fn write_inventory(&self, variables: &str) {
        let folder = self.sandbox.path("").display().to_string();
        let line = |host: &Host| {
            format!("{} ansible_host={} ansible_port={}\n", host.name, host.address.ip(), host.address.port())
        };
        let hosts: String = self.hosts.iter().map(line).collect();
        let shared = format!(
            "spectax_dir={folder}jobs\nansible_python_interpreter=/no/python\n{}",
            variables.replace("@/", &folder)
        );
        self.sandbox.write("hosts.ini", format!("{hosts}[all:vars]\n{shared}\n"));
        self.sandbox.write("known_hosts", format!("* {}", self.sandbox.read("host_key.pub")));
        let ssh = format!(
            "-F /dev/null -i {folder}user_key -o UserKnownHostsFile={folder}known_hosts -o ControlMaster=auto -o ControlPersist=10s"
        );
        self.sandbox.write(
            "ansible.cfg",
            format!("[defaults]\nhome={folder}a\nlocal_tmp={folder}a\nremote_tmp={folder}r\ntimeout=60\n[ssh_connection]\npipelining=true\ncontrol_path_dir={folder}c\nssh_args={ssh}\n"),
        );
    }

    fn bring_up(&mut self, place: usize) {
        let (folder, host) = (self.sandbox.path("").display().to_string(), &mut self.hosts[place]);
        let own = format!("{folder}{}", host.name);
        let settings = format!("Subsystem sftp internal-sftp\nSetEnv XDG_STATE_HOME={own} HOST_FOLDER={own}\n");
        host.sshd = Some(Sshd::start(&self.sandbox, host.name, host.address, &settings));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(&["fleet", "-i", "hosts.ini"]);
        command.args(shlex::split(line).unwrap()).env("ANSIBLE_CONFIG", self.sandbox.path("ansible.cfg"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, line: &str) -> Outcome {
        self.command(line).output().unwrap().into()
    }

    /// Where the stand-in was asked to save its results, once for each time that it was started.
    fn starts(&self, place: usize) -> Vec<String> {
        let starts = std::fs::read_to_string(self.sandbox.path(&format!("{}/starts", NAMES[place])));
        starts.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    fn begin(&self, line: &str) -> Rollout {
        let [stdout, stderr] = ["rollout.out", "rollout.err"].map(|name| self.sandbox.path(name));
        let create = |path| File::create(path).unwrap();
        let process = self.command(line).stdout(create(&stdout)).stderr(create(&stderr)).spawn().unwrap();
        Rollout { process, stdout, stderr }
    }

    fn started(&self) -> Vec<usize> {
        (0..NAMES.len()).filter(|place| !self.starts(*place).is_empty()).collect()
    }

    /// Waits until this many hosts have started, and requires that they are these.
    #[track_caller]
    fn await_started(&self, places: &[usize], rollout: &mut Rollout) {
        eventually("another host starts", PATIENCE, || {
            self.started().len() >= places.len() || rollout.process.try_wait().unwrap().is_some()
        });
        assert_eq!(self.started(), places);
    }

    /// Ends a stand-in's experiment, as the last boot would.
    fn finish(&self, place: usize) {
        std::fs::copy(self.sandbox.path("results.json"), &self.starts(place)[0]).unwrap();
        self.sandbox.write(&format!("{}/status", NAMES[place]), r#"{ "experiments": [] }"#);
    }
}

impl Host {
    fn take_down(&mut self) {
        self.sshd = None;
    }
}

fn states(answer: &Value) -> Vec<&str> {
    answer["hosts"].as_array().unwrap().iter().map(|host| host["state"].as_str().unwrap()).collect()
}

fn main_rows(answer: &Value) -> Vec<&Value> {
    answer["rows"].as_array().unwrap().iter().filter(|row| row["main"] == true).collect()
}

#[test]
#[ignore = "needs ansible-core and sshd; scripts/test runs it"]
fn a_host_that_is_down_loses_nothing_for_the_others_and_is_finished_later() {
    let mut fleet = Fleet::start("");
    fleet.hosts[1].take_down();
    // The words would not survive a template or a careless shell.
    let job = r#"-- ab default syscall_delay=10us --replicates 10 --max-time 10m
                 -- sh -c 'test "$0" = "{{ it'\''s }} \$x" && exec dd if=/dev/zero of=/dev/null bs=1 count=5000' "{{ it's }} \$x""#;
    let first = fleet
        .run(&format!("--serial 1 --format json -o all.json {job}"))
        .exits(3)
        .complains("two is unreachable")
        .json();
    assert_eq!(states(&first), ["done", "unreachable", "done"]);
    assert_eq!(main_rows(&first).iter().map(|row| &row["system"]).collect::<Vec<_>>(), ["one", "three"]);
    assert!(main_rows(&first).iter().all(|row| row["cost_pct"].as_f64().unwrap() > 100.0), "{first}");
    assert_eq!(first["groups"][0]["systems"], serde_json::json!(["one", "three"]));

    fleet.bring_up(1);
    [0, 2].into_iter().for_each(|place| fleet.hosts[place].take_down());
    let second = fleet.run(&format!("--format json -o all.json {job}")).exits(0).json();
    assert_eq!(states(&second), ["done"; 3]);
    assert_eq!(main_rows(&second)[0]["candidate"], main_rows(&first)[0]["candidate"]);
    assert_eq!(fleet.sandbox.spectax("compare all.json --format json").exits(0).json()["rows"], second["rows"]);
    assert_eq!(std::fs::read_dir(fleet.sandbox.path("jobs")).unwrap().count(), 0);

    for loses_runs in ["--fresh", "--limit one"] {
        fleet.run(&format!("{loses_runs} -o all.json {job}")).exits(2).complains("--force");
    }
    fleet.run(&format!("--html page.html {job}")).exits(0).prints("3 hosts").prints("Verdicts:").complains("--fresh");
    assert!(fleet.sandbox.read("page.html").contains("three"));
    assert_eq!(
        states(&fleet.run(&format!("--fresh --limit one --format json {job}")).exits(3).json()),
        ["unreachable"]
    );
}

#[test]
#[ignore = "needs ansible-core and sshd; scripts/test runs it"]
fn inspect_gives_one_table_and_a_foreign_binary_is_refused() {
    let fleet = Fleet::start("[foreign]\nthree\n[foreign:vars]\nspectax_binary=@/foreign");
    let mut header = std::fs::read(BINARY).unwrap()[..4096].to_vec();
    const MACHINE_FIELD: usize = 18;
    header[MACHINE_FIELD] = 0xfe;
    fleet.sandbox.write("foreign", header);
    let kernel = fleet.sandbox.spectax("inspect --format json").json()["kernel"].take();
    let outcome = fleet.run("--format markdown -- inspect").exits(3).complains("three cannot run this spectax binary");
    outcome.prints("| one, two |").prints("PCID").prints(kernel.as_str().unwrap());
}

#[test]
#[ignore = "needs ansible-core and sshd; scripts/test runs it"]
fn top_is_summed_over_the_hosts() {
    let answer = Fleet::start("").run("--format json -- top --max-time 1s").exits(0).json();
    let costs: Vec<f64> =
        answer["hosts"].as_array().unwrap().iter().map(|host| host["answer"]["cost_cpus"].as_f64().unwrap()).collect();
    assert!(
        costs.len() > 1 && (costs.iter().sum::<f64>() - answer["cost_cpus"].as_f64().unwrap()).abs() < 1e-9,
        "{answer}"
    );
}

#[test]
#[ignore = "needs ansible-core and sshd; scripts/test runs it"]
fn a_failing_command_is_reported_with_its_words_and_tried_again() {
    let fleet = Fleet::start("");
    let gate = fleet.sandbox.path("gate");
    let job = format!("--limit one --format json -- run --replicates 2 -- cat {}", gate.display());
    assert_eq!(states(&fleet.run(&job).exits(3).complains("No such file").json()), ["failed"]);
    fleet.sandbox.write("gate", "");
    let answer = fleet.run(&job).exits(0).json();
    assert_eq!((states(&answer), &answer["series"][0]["system"]), (vec!["done"], &"one".into()));
}

#[test]
#[ignore = "needs ansible-core and sshd; scripts/test runs it"]
fn reboots_go_one_at_a_time_and_stop_at_a_host_that_does_not_come_back() {
    let (mut fleet, job) = (Fleet::of_stand_ins(), REBOOTING_JOB);
    let mut rollout = fleet.begin(job);

    fleet.await_started(&[0], &mut rollout);
    fleet.hosts[0].take_down();
    std::thread::sleep(Duration::from_secs(2));
    fleet.bring_up(0);
    std::thread::sleep(Duration::from_secs(6));
    assert!(fleet.starts(1).is_empty(), "the second host did not wait for the first");
    fleet.finish(0);
    fleet.await_started(&[0, 1], &mut rollout);
    fleet.hosts[1].take_down();

    let outcome = rollout.outcome().exits(3).complains("two did not come back");
    assert_eq!(states(&outcome.json()), ["done", "lost", "not-started"]);
    assert_eq!(states(&fleet.run(job).exits(3).json()), ["done", "lost", "not-started"]);
    fleet.run(&job.replace("nopti", "nosmt")).exits(2).complains("two began `ab default nopti");
    assert!(fleet.starts(2).is_empty());

    fleet.finish(1);
    fleet.bring_up(1);
    let mut rollout = fleet.begin(job);
    fleet.await_started(&[0, 1, 2], &mut rollout);
    fleet.finish(2);
    assert_eq!(states(&rollout.outcome().exits(0).json()), ["done"; 3]);
    assert_eq!([0, 1, 2].map(|place| fleet.starts(place).len()), [1; 3]);
}

#[test]
#[ignore = "needs ansible-core and sshd; scripts/test runs it"]
fn a_host_that_is_underway_is_awaited_before_an_earlier_one_starts() {
    let fleet = Fleet::of_stand_ins();
    let mut interrupted = fleet.begin(&format!("--limit two {REBOOTING_JOB}"));
    fleet.await_started(&[1], &mut interrupted);
    drop(interrupted);

    let mut rollout = fleet.begin(&format!("--limit one,two {REBOOTING_JOB}"));
    let is_delivered = || std::fs::read_dir(fleet.sandbox.path("jobs")).unwrap().count() == 2;
    eventually("the first host has its folder", PATIENCE, is_delivered);
    std::thread::sleep(Duration::from_secs(15));
    assert_eq!(fleet.started(), [1], "two hosts were down at once");
    fleet.finish(1);
    fleet.await_started(&[0, 1], &mut rollout);
}

/// The results of an update that costs 30%: 20 points of a new mitigation, which is incomplete, and 10 of all else.
fn update_results() -> String {
    let series = |(condition, time): (&str, f64)| {
        let samples = [0, 1, 2].map(|boot| json!({ "value": time, "replicate": boot, "block": boot }));
        let metric = json!({ "name": "time", "unit": "ns", "better": "lower" });
        json!({ "condition": condition, "benchmark": "getpid/raw", "basis": "emulated", "metric": metric, "samples": samples })
    };
    let sides =
        [("old", 100.0), ("new", 130.0), ("old, all off", 80.0), ("new, all off", 90.0), ("new, mds off", 110.0)];
    let steps = json!([["mds", ["old", sides[4].0]]]);
    let line = json!({ "name": "mds", "text": "Mitigation: Clear CPU buffers; SMT vulnerable", "state": "partly" });
    let conditions = sides.map(|(name, _)| {
        let state = if name == "new" { json!({ "vulnerabilities": [line] }) } else { Value::Null };
        json!({ "name": name, "words": [], "verified": state, "facts": {} })
    });
    let design =
        json!({ "kind": "update", "all_on": ["old", "new"], "all_off": [sides[2].0, sides[3].0], "steps": steps });
    let experiment = json!({
        "spectax_version": "0.1.0", "arguments": [], "started": "2026-01-02T03:04:05Z", "seconds": 61.0, "rig": "vm",
        "seed": 1, "boots": 12, "stop": "replicates", "design": design,
    });
    let run = json!({
        "id": "1", "experiment": experiment, "series": sides.map(series),
        "conditions": conditions, "attachments": [], "failures": [], "warnings": [],
    });
    json!({ "format": "spectax-results", "version": 2, "runs": [run] }).to_string()
}

#[test]
#[ignore = "needs ansible-core and sshd; scripts/test runs it"]
fn an_update_keeps_its_split_across_the_fleet_and_in_the_saved_file() {
    let fleet = Fleet::start("spectax_binary=@/stand-in");
    let results = fleet.sandbox.write("update.json", update_results());
    fleet.sandbox.script("stand-in", format!("#!/bin/sh\n[ $1 = --version ] || cp {} \"$3\"\n", results.display()));
    let gathered = fleet.run("--limit one,two -o all.json --format json -- attribute --on vm --since /boot/old");
    for outcome in [gathered, fleet.sandbox.spectax("compare all.json --format json")] {
        let answer = outcome.exits(0).json();
        assert_eq!(main_rows(&answer).len(), 2, "{answer}");
        for (split, system) in [0, 1].map(|place| &answer["update"][place]).into_iter().zip(NAMES) {
            let parts = ["mitigations", "rest"].map(|part| split[part]["cost_pct"].as_f64().unwrap().round());
            assert_eq!((split["system"].as_str(), parts), (Some(system), [20.0, 10.0]));
        }
    }
    let printed = fleet.run("--limit one,two -- attribute --on vm --since /boot/old");
    printed.exits(0).prints("one, two: The protection from mds is paid for but incomplete");
}

#[test]
fn an_updates_new_mitigation_says_that_it_is_incomplete() {
    let sandbox = Sandbox::new();
    sandbox.write("update.json", update_results());
    let compare = |format: &str| sandbox.spectax(&format!("compare update.json --format {format}")).exits(0);
    compare("table").prints("mds (incomplete)").prints("The protection from mds is paid for but incomplete");
    compare("csv").prints(",basis,incomplete\n").prints(",emulated,SMT vulnerable\n");
    let shares = compare("json").json()["shares"].take();
    assert_eq!([&shares[0]["incomplete"], &shares[1]["incomplete"]], [&json!("SMT vulnerable"), &Value::Null]);
}

#[test]
fn mistakes_are_found_before_any_host_is_contacted() {
    let sandbox = Sandbox::new();
    for (job, message) in [
        ("compare a b", "name one of"),
        ("run --no-such-flag", "--no-such-flag"),
        ("run -o x.json", "before the `--`"),
        ("ab default nopti --on reboot", "--yes"),
    ] {
        sandbox.spectax(&format!("fleet -i absent.ini -- {job}")).exits(2).complains(message);
    }
    let without_ansible =
        sandbox.command(&["fleet", "-i", "absent.ini", "--", "inspect"]).env("PATH", "/absent").output();
    Outcome::from(without_ansible.unwrap()).exits(2).complains("install ansible-core");
}
