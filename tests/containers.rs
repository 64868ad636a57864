//! `spectax exec`, and servers that a daemon starts: with real Podman, and with real systemd in a guest.

#![cfg(target_os = "linux")]

use crate::common::guest::{Guest, Hardware};
use crate::common::{BINARY, Sandbox};

#[test]
fn exec_becomes_the_command_under_the_condition() {
    let sandbox = Sandbox::new();
    let script = "grep Seccomp: /proc/self/status; echo $A; exit 7";
    sandbox
        .run(&["exec", "syscall_delay=1us env.A=set", "--", "sh", "-c", script])
        .exits(7)
        .prints("Seccomp:\t2")
        .prints("set");
    sandbox.spectax("exec nopti -- true").exits(2).complains("--on vm");
    sandbox.spectax("exec default -- no-such-program").exits(2).complains("no-such-program");
}

/// Podman with a store of its own, for containers that see this machine's files and no network but its loopback.
struct Podman(Sandbox);

impl Podman {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let root = sandbox.root().display();
        sandbox.write(
            "storage.conf",
            format!("[storage]\ndriver = 'vfs'\ngraphroot = '{root}/store'\nrunroot = '{root}/run'\n"),
        );
        sandbox.write("containers.conf", format!("[containers]\ndefault_sysctls = []\ndefault_ulimits = ['nofile=1024:1024', 'nproc=1024:1024']\n[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\ntmp_dir = '{root}/libpod'\n"));
        for folder in ["bin", "lib", "lib64"] {
            std::fs::create_dir_all(sandbox.path("rootfs")).unwrap();
            std::os::unix::fs::symlink(format!("usr/{folder}"), sandbox.path("rootfs").join(folder)).unwrap();
        }
        Self(sandbox)
    }

    fn run_line(&self, name: &str, command: &str) -> String {
        let rootfs = self.0.path("rootfs");
        format!(
            "podman run -d --rm --name {name} --network host -v /usr:/usr:ro -v {BINARY}:/spectax:ro --rootfs {} {command}",
            rootfs.display()
        )
    }

    fn sh(&self, line: &str) -> crate::common::Outcome {
        let mut shell = self.0.program("sh");
        shell
            .env("CONTAINERS_STORAGE_CONF", self.0.path("storage.conf"))
            .env("CONTAINERS_CONF", self.0.path("containers.conf"));
        shell.args(["-c", line]).output().unwrap().into()
    }

    fn workload(&self, entry_point: &str) {
        let start = self.run_line(
            "spx-{{port}}",
            &format!("{entry_point} redis-server --bind 127.0.0.1 --port {{{{port}}}} --save ''"),
        );
        let load = "redis-benchmark -p {{port}} -t get -n 6000 -c 4";
        let server =
            format!("command = \"{start}\"\ncgroup = 'spx-{{{{port}}}}'\nstop = 'podman rm -f -t 0 spx-{{{{port}}}}'");
        self.0.write(
            "boxed.toml",
            format!("format = 1\n[server]\n{server}\n[measure]\nslice = 'auto'\ncommand = '{load}'\n"),
        );
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        self.sh("podman rm -af -t 0");
    }
}

#[test]
#[ignore = "needs root and Podman; scripts/test runs it"]
fn a_server_in_a_container_is_found_verified_sliced_and_ended() {
    let podman = Podman::new();
    let ab = format!("{BINARY} ab default syscall_delay=15us -b boxed.toml --replicates 2 --slice 10ms --format json");
    podman.workload("/spectax exec {{condition}} --");
    let answer = podman.sh(&ab).exits(0).json();
    assert!(answer["rows"][0]["cost_pct"].is_number() && answer["slice_ms"]["boxed"] == 10.0, "{answer}");
    podman.workload("");
    podman.sh(&ab).exits(3).complains("the condition did not reach");
    assert_eq!(podman.sh("podman ps -aq").exits(0).stdout, "");

    podman.sh(&podman.run_line("busy", "dd if=/dev/zero of=/dev/null bs=1")).exits(0);
    let estimate = podman.sh(&format!("{BINARY} estimate --cgroup busy --max-time 1s --format json")).exits(0).json();
    assert!(estimate["counts"]["syscalls"].as_f64() > Some(1000.0), "{estimate}");
    podman.sh(&format!("{BINARY} top --max-time 1s --format csv")).exits(0).prints("podman busy,");
    podman.sh(&format!("{BINARY} estimate --cgroup 'podman bussy'")).exits(2).complains("did you mean `podman busy`?");
}

#[test]
#[ignore = "needs root and QEMU; scripts/test runs it"]
fn a_server_in_a_unit_is_verified_and_leaves_nothing_after_a_kill() {
    let mut guest = Guest::start(Hardware::Bios);
    let server =
        "command = 'systemd-run --unit spx-{{port}} spectax exec {{condition}} -- dd if=/dev/zero of=/dev/null bs=1'";
    // The condition is in force only once `spectax exec` has become the server.
    let ready = "ready = 'pgrep -x dd | grep -qxFf /sys/fs/cgroup/system.slice/spx-{{port}}.service/cgroup.procs'";
    let rest = "cgroup = 'spx-{{port}}'\nstop = 'systemctl stop spx-{{port}}'\n[parameters]\nwait = 0\n[measure]\ncommand = 'touch /loaded; sleep {{wait}}'";
    guest.write("/unit.toml", &format!("format = 1\n[server]\n{server}\n{ready}\n{rest}"));
    guest
        .sh("spectax ab default syscall_delay=20us -b /unit.toml --replicates 1 && ! pgrep -x dd && rm /loaded")
        .exits(0);
    guest.sh("spectax run -b /unit.toml --set wait=600 >/dev/null 2>&1 & until [ -e /loaded ]; do sleep 1; done; pgrep -x dd && kill -KILL $!").exits(0);
    guest.until("! pgrep -x dd");
    guest
        .sh("systemd-run --unit busy dd if=/dev/zero of=/dev/null bs=1; spectax estimate --cgroup busy")
        .exits(0)
        .prints("Mitigations make busy");
}
