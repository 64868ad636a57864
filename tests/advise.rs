//! `spectax advise`, on described machines and in guests.

use serde_json::json;

use crate::common::Sandbox;

const ZEN: &str = "Linux zen 6.12.9 #1 SMP x86_64 GNU/Linux\n\
    meltdown:Not affected\nretbleed:Not affected\nspec_rstack_overflow:Mitigation: Safe RET\nnew_flaw:Mitigation: Fences\n\
    spectre_v2:Mitigation: Retpolines; IBPB: conditional; STIBP: disabled; RSB filling; PBRSB-eIBRS: Not affected; BHI: Not affected\n";

#[test]
fn a_line_comes_with_its_gain_what_it_gives_up_and_the_state_that_it_leads_to() {
    let sandbox = Sandbox::new();
    sandbox.write("zen", ZEN);
    let advice = sandbox.spectax("advise --machine zen --assume no-guests,trusted-code --format json").exits(0).json();
    assert_eq!(advice["boot_line"], "spec_rstack_overflow=off nospectre_v2");
    assert!(advice["gain_pct"].as_f64() > Some(10.0) && advice["kept"][0]["mitigation"] == "new_flaw", "{advice}");
    let after = advice["after"].as_array().unwrap().iter().find(|line| line["name"] == "spec_rstack_overflow");
    assert_eq!(after.unwrap()["text"], "Vulnerable");
    let page = sandbox.spectax("advise --machine zen --assume no-guests --assume trusted-code").exits(0);
    let page = page.prints("(SRSO)").prints("To undo it").prints("Containers are not virtual machines");
    assert!(page.stdout.starts_with("Assuming no-guests and trusted-code, this boot line frees CPU time"));
    assert_eq!(sandbox.spectax("advise --machine zen --format json").exits(0).json()["boot_line"], "");
    sandbox.spectax("advise --assume trusted").exits(2).complains("trusted-code");
    sandbox.spectax("advise --machine zen --on vm").exits(2).complains("leave out --machine");
}

#[test]
fn somebodys_line_is_judged() {
    let sandbox = Sandbox::new();
    sandbox.write("zen", ZEN);
    let asked = "advise --machine zen --line 'GRUB_CMDLINE_LINUX=\"nopti noibrs nospectre_v2\"'";
    assert_eq!(
        sandbox.spectax(&format!("{asked} --format json")).exits(0).json()["no_effect"],
        json!(["nopti", "noibrs"])
    );
    let page = sandbox.spectax(&format!("{asked} --assume no-guests")).exits(0).prints("do not use this line");
    assert!(!page.prints("Against mitigations=off").stdout.contains("To apply it"));
    sandbox.spectax("advise --machine zen --line ' '").exits(2).complains("--line is empty");
}

#[test]
#[cfg(target_os = "linux")]
fn a_dry_run_runs_nothing_and_the_command_to_measure_keeps_the_line_and_the_work() {
    let sandbox = Sandbox::new();
    sandbox.write("zen", ZEN);
    let asked =
        "advise --machine zen --assume no-guests,trusted-code --dry-run --format json -- sh -c 'touch ran; : $HOME'";
    let advice = sandbox.spectax(asked).exits(0).json();
    assert!(!sandbox.path("ran").exists());
    let command = shlex::split(advice["measure"].as_str().unwrap()).unwrap();
    let line = command.iter().skip_while(|word| *word != "--line").nth(1);
    assert_eq!(
        (line.unwrap().as_str(), command.last().unwrap().as_str()),
        (advice["boot_line"].as_str().unwrap(), "touch ran; : $HOME")
    );
}

#[test]
fn the_command_to_measure_keeps_the_flags_of_the_work() {
    let sandbox = Sandbox::new();
    sandbox.write("zen", ZEN);
    for work in ["--prepare sync --timeout 1h -- true", "-b nginx --set workers=2"] {
        let asked = format!("advise --machine zen --assume no-guests,trusted-code --dry-run --format json {work}");
        let advice = sandbox.spectax(&asked).exits(0).json();
        let command = shlex::split(advice["measure"].as_str().unwrap()).unwrap();
        assert!(command.ends_with(&shlex::split(work).unwrap()), "{command:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_running_browser_opens_the_answer() {
    let sandbox = Sandbox::new();
    let mut browser = sandbox
        .program(sandbox.script("firefox", "#!/bin/sh\nread -r line\n"))
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let page = sandbox.spectax("advise --assume trusted-code").exits(0).stdout;
    browser.wait().unwrap();
    assert!(page.starts_with("Check this first: a browser runs here"), "{page}");
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod in_guests {
    use super::*;
    use crate::common::kernels;

    fn guests(cpu: &str) -> String {
        format!(
            "--on vm --accel tcg --memory 512M --cpu {cpu} --kernel '{}' --replicates 1 -b getpid/raw",
            kernels::kernel("unstable")
        )
    }

    #[test]
    #[ignore = "needs QEMU and Debian's kernels; scripts/test runs it"]
    fn the_whole_line_is_measured_and_verified() {
        let sandbox = Sandbox::new();
        let advice = sandbox
            .spectax(&format!("advise --assume trusted-code --format json -o out.json {}", guests("Nehalem")))
            .exits(0)
            .json();
        assert_eq!([&advice["boot_line"], &advice["basis"]], ["nopti nospectre_v1", "emulated"]);
        assert!(advice["gain_pct"].as_f64() > Some(50.0), "{advice}");
        assert!(
            advice["warnings"].as_array().unwrap().iter().all(|warning| warning["code"] != "not-as-foretold"),
            "{advice}"
        );

        // After reboots, the results file is all that the user has.
        sandbox.spectax("compare out.json").exits(0).prints("nopti nospectre_v1").prints("What you give up");
        let compared = sandbox.spectax("compare out.json --format json").exits(0).json();
        assert_eq!([&compared["advice"]["gain_pct"], &compared["rows"][0]["cost_pct"]], [&advice["gain_pct"]; 2]);
    }
}
