//! What is known about each mitigation, as one table of data.
//!
//! The rows are in `x86.rs` and `others.rs`. Their order is the order in which they can be switched
//! off so that each step shows: one that holds another on, or is undone with another, comes first.
//! The table says what each mode protects. Which modes a boot line leads to is worked out in `model/boot`.

mod activity;
mod changes;
pub mod modes;
mod others;
mod status_line;
pub mod switch;
mod symbols;
mod x86;

pub use activity::Activity;
pub use changes::{Change, changes};
pub use modes::Mode;
use status_line::StatusLine;
pub use switch::{Effect, beyond_guests, known_words, protections_off, rigs_for};
pub use symbols::of_symbol;

use indexmap::IndexSet;

use super::host::{Host, State};
use super::price::Mechanism;
use super::threat::{Assumptions, Vector};

#[derive(Clone, Copy, Debug)]
pub struct Mitigation {
    pub name: &'static str,
    pub arch: Arch,
    /// Its file in /sys/devices/system/cpu/vulnerabilities.
    pub file: &'static str,
    /// Its boot parameters. The first switches it off.
    pub switches: &'static [(&'static str, Effect)],
    /// The files through which some kernels switch it with no reboot.
    pub runtime: &'static [RuntimeSwitch],
    pub taxes: &'static str,
    /// Completes "It protects against".
    pub protects: &'static str,
    /// The attack vectors for which the kernel keeps it on. Without any, it stays on whatever is assumed.
    pub vectors: &'static [Vector],
    /// Those of its vectors whose attack also works from one thread of a core on the other.
    pub across_threads: &'static [Vector],
    /// The first that fits is the mode that a machine is in. If none does, the line's leading word decides.
    pub modes: &'static [ModeRow],
    /// Why a guest cannot switch it, or would misjudge it.
    beyond_guests: Option<&'static str>,
    /// What it runs, in each of its modes.
    mechanisms: &'static [(Mechanism, When)],
    cheaper: &'static [Cheaper],
    /// Kernel functions that exist for it alone. A final `*` stands for a register.
    symbols: &'static [&'static str],
}

type When = fn(&StatusLine) -> bool;
const ALWAYS: When = |_| true;

/// A mode, the boot word that asks for it (empty if none does), and how the status line shows it.
pub type ModeRow = (&'static Mode, &'static str, When);

/// A file below the root folder, and the value that each boot parameter stands for there.
pub type RuntimeSwitch = (&'static str, &'static [(&'static str, &'static str)]);

/// A way to pay less. One with a parameter is offered only where the state that it leads to bears that out.
#[derive(Clone, Copy, Debug)]
pub struct Cheaper {
    when: When,
    /// Empty where no boot parameter brings it about.
    pub parameter: &'static str,
    pub advice: &'static str,
    /// For a way that is no boot parameter: how the machine would then read, where that can be priced.
    pub after: Option<fn(&mut Host)>,
}

const CHEAPER: Cheaper = Cheaper { when: ALWAYS, parameter: "", advice: "", after: None };

/// Architectures that share their mitigations and parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86,
    Arm,
    Power,
    S390,
    Other,
}

impl Arch {
    /// A machine that does not give its architecture is most likely x86.
    pub fn of(host: &Host) -> Self {
        match host.architecture.as_deref() {
            None | Some("x86_64" | "x86" | "i386" | "i486" | "i586" | "i686") => Self::X86,
            Some(name) if name.starts_with("aarch64") || name.starts_with("arm") => Self::Arm,
            Some(name) if name.starts_with("ppc") => Self::Power,
            Some(name) if name.starts_with("s390") => Self::S390,
            Some(_) => Self::Other,
        }
    }
}

/// What a row has unless it says otherwise.
const ROW: Mitigation = Mitigation {
    name: "",
    arch: Arch::X86,
    file: "",
    switches: &[],
    runtime: &[],
    taxes: "",
    protects: "",
    vectors: &[],
    across_threads: &[],
    modes: &[],
    beyond_guests: None,
    mechanisms: &[],
    cheaper: &[],
    symbols: &[],
};

/// Every row, of every architecture.
pub fn all() -> impl Iterator<Item = &'static Mitigation> {
    x86::ROWS.iter().chain(others::ROWS)
}

/// The rows of this machine's architecture.
pub fn of_host(host: &Host) -> impl Iterator<Item = &'static Mitigation> + use<> {
    let arch = Arch::of(host);
    all().filter(move |row| row.arch == arch)
}

pub fn named(name: &str, host: &Host) -> Option<&'static Mitigation> {
    of_host(host).find(|row| row.name == name)
}

/// The kernel's words for what the named mitigations still leave open, where they are switched on.
pub fn gap_in<'a>(names: impl IntoIterator<Item = &'a str>, host: &Host) -> Option<String> {
    let mut gaps = IndexSet::new();
    for row in names.into_iter().filter_map(|name| named(name, host)) {
        // Several mitigations report in the line of Spectre v2, and its gaps are put down to that one alone.
        if row.file == row.name
            && row.activity(host).is_switched_on()
            && let Some(line) = host.vulnerability(row.file)
        {
            gaps.extend(line.gaps());
        }
    }
    (!gaps.is_empty()).then(|| Vec::from_iter(gaps).join("; "))
}

/// The flaws against which `host` runs something that the table lacks, as a kernel may that is newer than spectax.
pub fn unknown_lines(host: &Host) -> Vec<&str> {
    // Other architectures have no table of mechanisms.
    if !matches!(Arch::of(host), Arch::X86 | Arch::Arm) {
        return Vec::new();
    }
    let is_known = |flaw: &str| match of_host(host).find(|row| row.file == flaw && row.name == flaw) {
        Some(row) => !row.runs_something_unknown(host),
        None => of_host(host).any(|row| row.file == flaw),
    };
    let mitigated = host.vulnerabilities.iter().filter(|line| matches!(line.state, State::Mitigated | State::Partly));
    mitigated.map(|line| line.name.as_str()).filter(|flaw| !is_known(flaw)).collect()
}

/// One mechanism runs as long as any of its mitigations is on, so they can only go off together.
pub fn group_by_mechanism<'a>(rows: &[&'a Mitigation], host: &Host) -> Vec<Vec<&'a Mitigation>> {
    let mut groups: Vec<Vec<&Mitigation>> = Vec::new();
    for row in rows {
        let mechanism = row.shared_mechanism(host);
        match groups.iter_mut().find(|group| mechanism.is_some() && group[0].shared_mechanism(host) == mechanism) {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    groups
}

impl Mitigation {
    /// The mode that `host` reports.
    pub fn mode(&self, host: &Host) -> &'static Mode {
        let line = StatusLine::new(self.file, host);
        if let Some((mode, ..)) = self.modes.iter().find(|(.., is_shown)| is_shown(&line)) {
            return mode;
        }
        match line.state {
            None => &modes::UNREPORTED,
            Some(State::NotAffected) => &modes::NOT_AFFECTED,
            Some(State::Mitigated | State::Partly) => &modes::ON,
            Some(State::Vulnerable) if line.says("no microcode") => &modes::NO_MICROCODE,
            Some(State::Vulnerable) => &modes::OFF,
            Some(State::Unknown) => &modes::UNKNOWN,
        }
    }

    /// Whether its mechanism runs on `host`.
    pub fn activity(&self, host: &Host) -> Activity {
        self.mode(host).activity
    }

    /// The boot word that asks for `mode`.
    pub fn word_for(&self, mode: &Mode) -> Option<&'static str> {
        if mode.does_nothing() {
            return self.off_word();
        }
        self.modes.iter().find(|(own, word, _)| *own == mode && !word.is_empty()).map(|(_, word, _)| *word)
    }

    /// The boundaries that still need it under these assumptions.
    pub fn needed_for(&self, assumed: &Assumptions) -> Vec<Vector> {
        let mut needed = assumed.kept(self.vectors);
        if assumed.keeps(Vector::CrossThread) && !assumed.kept(self.across_threads).is_empty() {
            needed.push(Vector::CrossThread);
        }
        needed
    }

    /// The boot parameter that switches it off.
    pub fn off_word(&self) -> Option<&'static str> {
        self.switches.first().map(|(word, _)| *word)
    }

    pub fn is_switched_off_by(&self, word: &str) -> bool {
        self.switches.iter().any(|(own, effect)| *own == word && *effect == Effect::Off)
    }

    /// What it runs on `host`, for every process.
    pub fn mechanisms(&self, host: &Host) -> Vec<Mechanism> {
        let line = StatusLine::new(self.file, host);
        let is_running = self.activity(host) == Activity::Running;
        self.mechanisms.iter().filter(|(_, when)| is_running && when(&line)).map(|(mechanism, _)| *mechanism).collect()
    }

    /// Whether its line names none of its known modes.
    fn runs_something_unknown(&self, host: &Host) -> bool {
        let has_a_main_mechanism = self.mechanisms(host).into_iter().any(Mechanism::is_main);
        !self.mechanisms.is_empty() && *self.mode(host) == modes::ON && !has_a_main_mechanism
    }

    /// The mechanism that stays on until every mitigation that runs it is off.
    pub fn shared_mechanism(&self, host: &Host) -> Option<Mechanism> {
        self.mechanisms(host).into_iter().find(|mechanism| mechanism.users(host).len() > 1)
    }

    pub fn cheaper(&self, host: &Host) -> Vec<&'static Cheaper> {
        let line = StatusLine::new(self.file, host);
        self.cheaper.iter().filter(|option| (option.when)(&line)).collect()
    }

    pub fn can_be_judged_in_a_guest(&self) -> bool {
        self.beyond_guests.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_named_only_for_a_mitigation_that_is_paid_for() {
        for (name, text, expected) in [
            ("spec_rstack_overflow", "Vulnerable: Safe RET, no microcode", Some("no microcode")),
            ("spec_rstack_overflow", "Mitigation: Safe RET", None),
            ("mds", "Mitigation: Clear CPU buffers; SMT vulnerable", Some("SMT vulnerable")),
            (
                "mds",
                "Vulnerable: Clear CPU buffers attempted, no microcode; SMT vulnerable",
                Some("no microcode; SMT vulnerable"),
            ),
            ("mds", "Vulnerable; SMT vulnerable", None),
            ("spectre_v2", "Mitigation: Enhanced IBRS; RSB filling; BHI: Vulnerable", Some("BHI: Vulnerable")),
            ("spectre_v2", "Vulnerable: LFENCE", Some("Vulnerable: LFENCE")),
        ] {
            assert_eq!(gap_in([name], &Host::with_lines(&[(name, text)])).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn new_words_and_new_flaws_are_unknown_and_old_ones_are_not() {
        for (name, text, is_unknown) in [
            ("spec_rstack_overflow", "Mitigation: Something new", true),
            ("spectre_v2", "Mitigation: Something new; RSB filling", true),
            ("new_flaw", "Mitigation: Fences", true),
            ("new_flaw", "Not affected", false),
            ("spec_rstack_overflow", "Mitigation: SMT disabled", false),
            ("l1tf", "Mitigation: PTE Inversion", false),
            ("meltdown", "Mitigation: PTI", false),
        ] {
            assert_eq!(!unknown_lines(&Host::with_lines(&[(name, text)])).is_empty(), is_unknown, "{name}: {text}");
        }
    }

    #[test]
    fn every_row_is_complete_and_leads_with_its_off_switch() {
        for row in all() {
            assert!([row.name, row.file, row.taxes, row.protects].iter().all(|text| !text.is_empty()), "{row:?}");
            assert!(row.switches.first().is_none_or(|(_, effect)| *effect == Effect::Off), "{}", row.name);
            let runtime_words = row.runtime.iter().flat_map(|(_, values)| *values).map(|(word, _)| word);
            let mode_words = row.modes.iter().map(|(_, word, _)| word).filter(|word| !word.is_empty());
            for word in runtime_words.chain(mode_words) {
                assert!(!switch::meanings(word).is_empty(), "{word}");
            }
            assert_eq!(all().filter(|other| (other.name, other.arch) == (row.name, row.arch)).count(), 1);
        }
    }
}
