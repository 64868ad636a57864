//! Goals: a small experiment in guests is quick, and spectax adds little to a boot.

use std::fs::File;
use std::process::{Child, Stdio};

use crate::common::Sandbox;
use crate::{kernels, median, report, timed};

const BOOT_PAIRS: usize = 5;

pub fn measure() {
    let sandbox = Sandbox::new();
    let (seconds, _) = timed(|| ab(&sandbox, "6.1", "nopti pti=on -b getpid/raw --replicates 3", 0));
    let what = "two conditions, three boots each, one probe (6.1, emulated)";
    report(what, "under 60 s", &format!("{seconds:.1} s"), seconds < 60.0);

    // These two come out the same, so spectax boots both, verifies them and stops.
    let with_spectax = || timed(|| ab(&sandbox, "6.12", "default pti=on -b getpid/raw", 3)).0;
    write_bare_initramfs(&sandbox);
    let bare = || timed(|| bare_boots(&sandbox, "6.12")).0;
    let (bare, added): (Vec<f64>, Vec<f64>) =
        (0..BOOT_PAIRS).map(|_| (bare(), with_spectax())).map(|(bare, ours)| (bare, ours - bare)).unzip();
    let (bare, added) = (median(bare), median(added));
    let what = "added to a bare QEMU boot, up to a verified worker (6.12, emulated)";
    report(what, "under 1 s", &format!("{added:.2} s, to {bare:.1} s"), added < 1.0);
}

fn ab(sandbox: &Sandbox, kernel: &str, rest: &str, status: i32) {
    let kernel = kernels::kernel(kernel);
    let outcome = sandbox.spectax(&format!("ab --on vm --accel tcg --cpu Nehalem --kernel '{kernel}' {rest}"));
    let stderr = outcome.exits(status).stderr;
    assert!(status == 0 || stderr.contains("the same"), "{stderr}");
}

/// Its init does nothing but end the guest.
fn write_bare_initramfs(sandbox: &Sandbox) {
    sandbox.write("init.c", "#include <sys/reboot.h>\nint main(void) { return reboot(RB_AUTOBOOT); }\n");
    assert!(sandbox.program("cc").args(["-static", "-s", "-o", "init", "init.c"]).status().unwrap().success());
    let init = (cpio::NewcBuilder::new("init").mode(0o100_755), File::open(sandbox.path("init")).unwrap());
    cpio::write_cpio([init].into_iter(), File::create(sandbox.path("initramfs")).unwrap()).unwrap();
}

/// Two at once, as spectax boots them.
fn bare_boots(sandbox: &Sandbox, kernel: &str) {
    let start = |_| {
        let mut qemu = sandbox.program("qemu-system-x86_64");
        qemu.args("-machine q35 -accel tcg -cpu Nehalem -m 2G -nodefaults -no-user-config -no-reboot".split(' '));
        qemu.args("-display none -nic none -serial null -initrd initramfs -kernel".split(' '))
            .arg(kernels::kernel(kernel));
        qemu.args(["-append", "console=ttyS0 quiet panic=-1 no_timer_check"]).stderr(Stdio::null());
        qemu.spawn().expect("needs qemu-system-x86_64")
    };
    let guests: Vec<Child> = (0..2).map(start).collect();
    for mut guest in guests {
        assert!(guest.wait().unwrap().success());
    }
}
