//! Which mitigations run which instruction sequences.

use super::{Activity, named};
use crate::model::host::Host;
use crate::model::price::Mechanism;

/// Mitigations that run a mechanism, each if its status line has the words beside it.
pub type Users = &'static [(&'static str, &'static str)];

pub fn users(mechanism: Mechanism) -> Users {
    match mechanism {
        Mechanism::Verw => &[
            ("mds", ""),
            ("tsx_async_abort", ""),
            ("mmio_stale_data", ""),
            ("reg_file_data_sampling", ""),
            ("tsa", ""),
        ],
        Mechanism::Retpoline => &[("spectre_v2", "retpoline")],
        Mechanism::ReturnThunk => &[
            ("spec_rstack_overflow", "safe ret"),
            ("retbleed", "return thunk"),
            ("retbleed", "stuffing"),
            ("indirect_target_selection", ""),
        ],
        Mechanism::Lfence => &[("spectre_v1", "")],
        Mechanism::BhbClear => &[("spectre_bhi", "bhi: sw loop")],
        Mechanism::RsbFill => &[("spectre_v2", "rsb filling")],
    }
}

/// Name, how often it is paid, and users, of which the first is the one to switch by default.
pub const KERNEL_ONLY: [(&str, &str, Users); 3] = [
    ("page-table-switch", "every kernel entry and exit", &[("pti", "")]),
    ("ibrs", "every kernel entry, or all kernel code", &[("spectre_v2", "ibrs")]),
    (
        "ibpb",
        "switches between processes, or every kernel entry",
        &[("spectre_v2_user", "ibpb: always-on"), ("retbleed", "ibpb"), ("spec_rstack_overflow", "ibpb")],
    ),
];

/// Those of `users` that run the mechanism on `host`.
pub fn running(users: Users, host: &Host) -> Vec<&'static str> {
    let runs = |(name, words): &&(&str, &str)| {
        let Some(row) = named(name, host).filter(|row| row.activity(host) == Activity::Running) else {
            return false;
        };
        let text = host.vulnerability(row.file).map(|line| line.text.to_lowercase()).unwrap_or_default();
        // Later clauses of the spectre_v2 line name IBRS and retpolines that kernel code does not run.
        let is_mode = ["retpoline", "ibrs"].contains(words);
        let clauses = if is_mode { text.split([',', ';']).next().unwrap_or_default() } else { &text };
        clauses.contains(words)
    };
    users.iter().filter(runs).map(|(name, _)| *name).collect()
}
