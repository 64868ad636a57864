//! The kernel's run-time switches, and the boot parameters that they stand for.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::model::condition::{Condition, key_of};
use crate::model::mitigation;
use crate::model::suggest::did_you_mean;

const SMT: &str = "sys/devices/system/cpu/smt/control";
const L1_FLUSH: &str = "sys/module/kvm_intel/parameters/vmentry_l1d_flush";
const RHEL_PTI: &str = "sys/kernel/debug/x86/pti_enabled";
const RHEL_IBRS: &str = "sys/kernel/debug/x86/ibrs_enabled";
const RHEL_RETPOLINES: &str = "sys/kernel/debug/x86/retp_enabled";
const POWER_RFI: &str = "sys/kernel/debug/powerpc/rfi_flush";
const POWER_COUNT_CACHE: &str = "sys/kernel/debug/powerpc/count_cache_flush";

/// Words, a file, and the value that they put there. A word sets each of its files that the kernel has.
const SWITCHES: [(&[&str], &str, &str); 15] = [
    (&["nosmt"], SMT, "off"),
    (&["kvm-intel.vmentry_l1d_flush=always"], L1_FLUSH, "always"),
    (&["kvm-intel.vmentry_l1d_flush=cond"], L1_FLUSH, "cond"),
    (&["kvm-intel.vmentry_l1d_flush=never"], L1_FLUSH, "never"),
    (&["nopti", "pti=off"], RHEL_PTI, "0"),
    (&["pti=on"], RHEL_PTI, "1"),
    (&["noibrs", "nospectre_v2", "spectre_v2=off"], RHEL_IBRS, "0"),
    (&["nospectre_v2", "spectre_v2=off"], RHEL_RETPOLINES, "0"),
    (&["noibpb"], "sys/kernel/debug/x86/ibpb_enabled", "0"),
    (&["no_rfi_flush", "nopti"], POWER_RFI, "0"),
    (&["no_entry_flush"], "sys/kernel/debug/powerpc/entry_flush", "0"),
    (&["no_uaccess_flush"], "sys/kernel/debug/powerpc/uaccess_flush", "0"),
    (&["no_stf_barrier"], "sys/kernel/debug/powerpc/stf_barrier", "0"),
    (&["nospectre_v1"], "sys/kernel/debug/powerpc/barrier_nospec", "0"),
    (&["nospectre_v2"], POWER_COUNT_CACHE, "0"),
];

/// What a switch reads when it cannot be moved.
const FIXED: [&str; 5] = ["forceoff", "notsupported", "notimplemented", "not required", "EPT disabled"];

/// Values by file, relative to the root folder.
pub type Settings = BTreeMap<String, String>;

/// The settings that a condition asks for on this machine.
pub fn wanted(root: &Path, condition: &Condition) -> Result<Settings> {
    let mut settings = Settings::new();
    for word in &condition.words {
        let spelt = word.replacen("kvm_intel.", "kvm-intel.", 1);
        let rows: Vec<_> = SWITCHES.iter().filter(|(words, ..)| words.contains(&spelt.as_str())).collect();
        let Some((_, first_file, _)) = rows.first() else { return Err(foreign(word)) };
        // Only root can see into debugfs, and a dry run needs no root.
        let is_there = |file: &str| root.join(file).metadata().err().is_none_or(|e| e.kind() != ErrorKind::NotFound);
        let present: Vec<_> = rows.iter().filter(|(_, file, _)| is_there(file)).collect();
        let rigs = if mitigation::beyond_guests(word).is_some() { "--on reboot" } else { "--on vm or --on reboot" };
        ensure!(
            !present.is_empty(),
            "the host rig cannot apply `{word}`, since this kernel has no /{first_file}: use {rigs}"
        );
        for (_, file, value) in present {
            if let Some(state) = read(root, file).ok().filter(|state| FIXED.contains(&state.as_str())) {
                bail!("`{word}` cannot be switched on this machine: /{file} says `{state}`");
            }
            settings.insert((*file).to_owned(), (*value).to_owned());
        }
    }
    Ok(settings)
}

fn foreign(word: &str) -> anyhow::Error {
    let own_rig = (key_of(word) == "syscall_delay").then_some("--on process");
    if let Some(rigs) = own_rig.or_else(|| mitigation::rigs_for(word)).filter(|rigs| !rigs.contains("host")) {
        return anyhow::anyhow!("the host rig cannot apply `{word}`: use {rigs}");
    }
    let hint = did_you_mean(word, SWITCHES.iter().flat_map(|(words, ..)| words.iter().copied()));
    anyhow::anyhow!("the host rig has no switch for `{word}`{hint}; --on vm and --on reboot take any boot parameter")
}

pub fn is_switch(file: &str) -> bool {
    SWITCHES.iter().any(|(_, known, _)| *known == file)
}

/// Every switch that this kernel has, as it stands.
pub fn read_all(root: &Path) -> Settings {
    SWITCHES.iter().filter_map(|(_, file, _)| Some(((*file).to_owned(), read(root, file).ok()?))).collect()
}

pub fn read(root: &Path, file: &str) -> Result<String> {
    Ok(fs::read_to_string(root.join(file)).with_context(|| format!("cannot read /{file}"))?.trim().to_owned())
}

/// Moves a switch and reads it back. True if it had to be moved.
pub fn set(root: &Path, file: &str, value: &str) -> Result<bool> {
    if read(root, file)? == value {
        return Ok(false);
    }
    fs::write(root.join(file), value).with_context(|| format!("cannot write `{value}` to /{file}"))?;
    let state = read(root, file)?;
    ensure!(state == value, "/{file} says `{state}` after `{value}` was written to it");
    Ok(true)
}
