//! Guests that panic, hang or are killed, and a spectax that is.

use super::*;

const PROBE: &str = "default default -b getpid/raw";

#[test]
#[ignore = "needs QEMU and kernels; scripts/test runs it"]
fn a_panic_while_booting_is_reported_with_the_console() {
    let rest = "initcall_blacklist=populate_rootfs default -b getpid/raw";
    let outcome = finish(&mut ab(&Sandbox::new(), &kernel("cloud"), rest));
    outcome.exits(3).complains("its kernel panicked: VFS").complains("| [");
}

#[test]
#[ignore = "needs QEMU and kernels; scripts/test runs it"]
fn a_panic_under_the_command_is_reported() {
    let fragile = "'sysctl.vm.panic_on_oom=1 sysctl.vm.overcommit_memory=1'";
    let rest = format!("{fragile} {fragile} --memory 384M -- dd if=/dev/zero of=/dev/null bs=500M count=1");
    let outcome = finish(&mut ab(&Sandbox::new(), &kernel("6.12"), &rest));
    outcome.exits(3).complains("its kernel panicked: Out of memory").complains("--memory");
}

#[test]
#[ignore = "needs QEMU and kernels; scripts/test runs it"]
fn an_image_without_its_modules_says_where_they_belong() {
    let sandbox = Sandbox::new();
    fs::copy(kernel("cloud"), sandbox.path("vmlinuz")).unwrap();
    let outcome = finish(&mut ab(&sandbox, "vmlinuz", PROBE));
    outcome.exits(3).complains("lacks the module virtio_pci").complains("lib/modules/6.1.");
}

#[test]
#[ignore = "needs QEMU and kernels; scripts/test runs it"]
fn a_killed_guest_leaves_the_finished_replicates() {
    let sandbox = Sandbox::new();
    let spectax = Started::new(&mut ab(&sandbox, &kernel("cloud"), &format!("{PROBE} --replicates 3 -o out.json")));
    let qemus = spectax.await_qemus(3);
    send(qemus[2], Signal::KILL);
    spectax.ends_within(SLOW_BOOT, &qemus).exits(3).complains("QEMU was killed by SIGKILL");
    let shown = sandbox.spectax("show out.json --format json").json();
    let series = shown["series"].as_array().unwrap();
    assert!(series.len() >= 2 && series.iter().all(|series| series["n"].as_u64() >= Some(1)), "{shown}");
}

#[test]
#[ignore = "needs QEMU and kernels; scripts/test runs it"]
fn a_boot_that_crashes_once_is_tried_again() {
    let sandbox = Sandbox::new();
    let spectax = Started::new(&mut ab(&sandbox, &kernel("cloud"), &format!("{PROBE} --replicates 1")));
    let qemus = spectax.await_qemus(1);
    send(qemus[0], Signal::ABORT);
    spectax.ends_within(SLOW_BOOT, &qemus).exits(0).complains("was booted again").complains("SIGABRT");
}

#[test]
#[ignore = "needs QEMU and kernels; scripts/test runs it"]
fn a_long_command_is_no_hang_but_a_frozen_guest_is() {
    let sandbox = Sandbox::new();
    let spectax = Started::new(&mut ab(&sandbox, &kernel("6.12"), "default default -- sleep 900"));
    spectax.await_qemus(2);
    // A guest's CPU is pinned once it has booted, unless there is only one to choose from.
    let is_pinned = |thread: fs::DirEntry| {
        let status = fs::read_to_string(thread.path().join("status")).unwrap_or_default();
        status.lines().any(|line| line.starts_with("Cpus_allowed_list") && !line.contains(['-', ',']))
    };
    let has_booted =
        |qemu: &u32| fs::read_dir(format!("/proc/{qemu}/task")).into_iter().flatten().flatten().any(is_pinned);
    let booted = || spectax.qemus().into_iter().filter(has_booted).collect::<Vec<u32>>();
    eventually("the guests have booted", SLOW_BOOT, || booted().len() == 2 || !is_running(spectax.id()));
    let qemus = booted();
    assert!(qemus.len() == 2, "{}", spectax.ends_within(SLOW_BOOT, &qemus).stderr);
    std::thread::sleep(Duration::from_secs(35));
    assert!(qemus.iter().all(|qemu| is_running(*qemu)), "a quiet guest was given up");

    qemus.iter().for_each(|qemu| send(*qemu, Signal::STOP));
    spectax.ends_within(Duration::from_secs(150), &qemus).exits(3).complains("it hung");
}

#[test]
#[ignore = "needs QEMU and kernels; scripts/test runs it"]
fn nothing_outlives_a_killed_or_interrupted_spectax() {
    for (signal, status) in [(Signal::KILL, None), (Signal::INT, Some(130))] {
        let sandbox = Sandbox::new();
        let spectax = Started::new(&mut ab(&sandbox, &kernel("6.1"), PROBE));
        let qemus = spectax.await_qemus(1);
        send(spectax.id(), signal);
        assert_eq!(spectax.ends_within(Duration::from_secs(20), &qemus).status, status);
        eventually("no folder is left", Duration::from_secs(20), || sandbox.leftovers().is_empty());
    }
}
