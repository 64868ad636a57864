//! Goals: the probes agree with a bare loop and with their peers, and stay small.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use crate::common::{BINARY, Outcome, Sandbox};
use crate::{median, report};

/// How often spectax and its peer take turns.
const TURNS: usize = 15;

pub fn measure() {
    let sandbox = Sandbox::new();
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    agree(&sandbox, "getpid/raw", "a bare assembly loop", 1.0, 4 * TURNS, bare::getpid);
    agree(&sandbox, "context-switch", "`perf bench sched pipe`", 10.0, TURNS, || {
        let output = on_one_cpu(&sandbox, "perf bench sched pipe --loop 50000").exits(0).stdout;
        number_beside(&output, "usecs/op") * 1e3
    });
    agree(&sandbox, "messaging", "`hackbench -g 1 -f 4 -l 100`", 10.0, TURNS, || hackbench(&sandbox, 100));
    agree(&sandbox, "messaging", "`hackbench -g 1 -f 4 -l 5000`", 10.0, TURNS, || hackbench(&sandbox, 5000));
    let megabytes = peak_memory(&sandbox) / 1e6;
    report(
        "memory of `ab` over the probes, without working sets",
        "under 50 MB",
        &format!("{megabytes:.0} MB"),
        megabytes < 50.0,
    );
}

/// Runs a line on the CPU to which spectax pins its probes.
pub fn on_one_cpu(sandbox: &Sandbox, line: &str) -> Outcome {
    let mut command = sandbox.program("taskset");
    command.args(["--cpu-list", &last_cpu().to_string()]).args(shlex::split(line).unwrap());
    command.output().expect("taskset is missing").into()
}

pub fn last_cpu() -> usize {
    let status = fs::read_to_string("/proc/self/status").expect("these goals need Linux");
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    list.rsplit([',', '-']).next().unwrap().trim().parse().unwrap()
}

fn agree(sandbox: &Sandbox, probe: &str, peer: &str, within_pct: f64, turns: usize, peer_ns: impl Fn() -> f64) {
    let ours = || {
        let answer =
            on_one_cpu(sandbox, &format!("'{BINARY}' run -b {probe} --replicates 5 --format json")).exits(0).json();
        let mut series = answer["series"].as_array().unwrap().iter();
        series.find(|series| series["benchmark"] == probe).unwrap()["median"].as_f64().unwrap()
    };
    let pairs: Vec<(f64, f64)> = (0..turns).map(|_| (ours(), peer_ns())).collect();
    let apart = median(pairs.iter().map(|(ours, theirs)| 100.0 * (ours / theirs - 1.0)).collect());
    let (ours, theirs): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
    report(
        &format!("`{probe}` against {peer}"),
        &format!("within {within_pct}%"),
        &format!("{apart:+.1}% ({:.0} ns and {:.0} ns)", median(ours), median(theirs)),
        apart.abs() <= within_pct,
    );
}

/// Nanoseconds for each message, with four senders and four receivers.
fn hackbench(sandbox: &Sandbox, loops: u32) -> f64 {
    let output = on_one_cpu(sandbox, &format!("hackbench --groups 1 --fds 4 --loops {loops}")).exits(0).stdout;
    number_beside(&output, "Time:") * 1e9 / f64::from(16 * loops)
}

fn number_beside(text: &str, label: &str) -> f64 {
    let line = text.lines().find(|line| line.contains(label)).unwrap_or_else(|| panic!("no `{label}` in {text}"));
    line.split_whitespace().find_map(|word| word.parse().ok()).unwrap()
}

/// The most bytes that spectax and all its processes hold at once, with shared pages counted once.
fn peak_memory(sandbox: &Sandbox) -> f64 {
    let probes = "syscalls context-switch socket messaging page-fault mmap malloc epoll_ctl create-* launch-program";
    let mut command = sandbox.command(&["ab", "default", "default", "--replicates", "10"]);
    command.args(probes.split(' ').flat_map(|probe| ["-b", probe]));
    let mut spectax = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0_f64;
    while spectax.try_wait().unwrap().is_none() {
        peak = peak.max(memory_of_tree(&spectax.id().to_string()));
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(spectax.wait().unwrap().success());
    peak
}

fn memory_of_tree(id: &str) -> f64 {
    let rollup = fs::read_to_string(format!("/proc/{id}/smaps_rollup")).unwrap_or_default();
    let own = if rollup.contains("Pss:") { number_beside(&rollup, "Pss:") * 1024.0 } else { 0.0 };
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let children: String = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    own + children.split_whitespace().map(memory_of_tree).sum::<f64>()
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod bare {
    use std::time::Instant;

    use rustix::thread::{CpuSet, sched_setaffinity};

    /// Nanoseconds a call, in a loop that checks nothing.
    pub fn getpid() -> f64 {
        const CALLS: u64 = 4000;
        let mut cpu = CpuSet::new();
        cpu.set(super::last_cpu());
        let slice = || {
            let started = Instant::now();
            // SAFETY: getpid touches no memory, and every register that changes is declared.
            unsafe {
                std::arch::asm!(
                    "2: mov eax, 39", "syscall", "dec {calls}", "jnz 2b",
                    calls = inout(reg) CALLS => _, out("rax") _, out("rcx") _, out("r11") _,
                );
            }
            started.elapsed().as_nanos() as f64 / CALLS as f64
        };
        let pinned = std::thread::spawn(move || {
            sched_setaffinity(None, &cpu).unwrap();
            crate::median((0..40).map(|_| slice()).collect())
        });
        pinned.join().unwrap()
    }
}
