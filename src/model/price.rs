//! The instruction sequences of which mitigations are made, and their timings.

use serde::{Deserialize, Serialize};

use super::host::Host;
use super::mitigation::{self, Mitigation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mechanism {
    Verw,
    Retpoline,
    ReturnThunk,
    Lfence,
    BhbClear,
    RsbFill,
    PageTableSwitch,
    Ibrs,
    Ibpb,
    EntryIbpb,
    EnhancedIbrs,
    BhiControl,
    ItsThunk,
    CallDepth,
    /// Arm's, which may also be an instruction or a firmware call.
    BhbLoop,
    FirmwareCall,
}

impl Mechanism {
    /// Those that user space can run, and so time.
    pub const TIMED: [Self; 6] =
        [Self::Verw, Self::Retpoline, Self::ReturnThunk, Self::Lfence, Self::BhbClear, Self::RsbFill];
    pub const KERNEL_ONLY: [Self; 8] = [
        Self::PageTableSwitch,
        Self::Ibrs,
        Self::EnhancedIbrs,
        Self::Ibpb,
        Self::EntryIbpb,
        Self::BhiControl,
        Self::ItsThunk,
        Self::CallDepth,
    ];
    pub const ARM_ONLY: [Self; 2] = [Self::BhbLoop, Self::FirmwareCall];

    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// RSB filling only ever goes with another mechanism, and is a small addition to it.
    pub fn is_main(self) -> bool {
        self != Self::RsbFill
    }

    /// How often a kernel that uses it pays.
    pub fn paid(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Verw => ("verw", "every return to user mode"),
            Self::Retpoline => ("retpoline", "every indirect call in the kernel"),
            Self::ReturnThunk => ("return-thunk", "every function return in the kernel"),
            Self::Lfence => ("lfence", "every interrupt and page fault"),
            Self::BhbClear => ("bhb-clear", "every system call"),
            Self::RsbFill => ("rsb-fill", "every context switch"),
            Self::PageTableSwitch => ("page-table-switch", "every kernel entry and exit"),
            Self::Ibrs => ("ibrs", "every kernel entry and exit"),
            Self::Ibpb => ("ibpb", "every switch between processes"),
            Self::EntryIbpb => ("entry-ibpb", "every kernel entry"),
            Self::EnhancedIbrs => ("enhanced-ibrs", "every indirect call in the kernel"),
            Self::BhiControl => ("bhi-control", "every indirect call in the kernel"),
            Self::ItsThunk => ("its-thunk", "half of the kernel's returns and indirect calls"),
            Self::CallDepth => ("call-depth", "every function call and return in the kernel"),
            Self::BhbLoop => ("bhb-loop", "every kernel entry"),
            Self::FirmwareCall => ("firmware-call", "every switch between processes"),
        }
    }

    /// What people call it, as it runs on `host`.
    pub fn title(self, host: &Host) -> &'static str {
        match self {
            Self::Verw => "buffer clearing (VERW)",
            Self::Retpoline => "retpolines",
            Self::ReturnThunk if is_safe_ret(host) => "Safe RET",
            Self::ReturnThunk => "the return thunk",
            Self::Lfence => "SWAPGS fences",
            Self::BhbClear | Self::BhbLoop => "branch history clearing",
            Self::RsbFill => "RSB filling",
            Self::PageTableSwitch => "page-table isolation (PTI)",
            Self::Ibrs => "IBRS",
            Self::EnhancedIbrs => "enhanced IBRS",
            Self::Ibpb | Self::EntryIbpb => "predictor barriers (IBPB)",
            Self::BhiControl => "BHI_DIS_S",
            Self::ItsThunk => "ITS thunks",
            Self::CallDepth => "call depth tracking",
            Self::FirmwareCall => "predictor clearing by firmware",
        }
    }

    /// The mitigations that run it on `host`.
    pub fn users(self, host: &Host) -> Vec<&'static Mitigation> {
        mitigation::of_host(host).filter(|row| row.mechanisms(host).contains(&self)).collect()
    }
}

/// Whether the return thunk is Safe RET. It is also the one to show where none is in use.
pub fn is_safe_ret(host: &Host) -> bool {
    let running = Mechanism::ReturnThunk.users(host);
    running.is_empty() || running.iter().any(|row| row.name == "spec_rstack_overflow")
}

/// Nanoseconds, with one value for each round. Rounds are spread over time and count as replicates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timings {
    /// What each sequence takes beyond its unmitigated twin. Empty where they cannot run.
    pub extra: Vec<(Mechanism, Vec<f64>)>,
    /// What a sequence adds inside code like a kernel's. This is timed only for the sequences that every function runs.
    pub in_place: Vec<(Mechanism, Vec<f64>)>,
    /// The cheapest system call, whole.
    pub system_call: Vec<f64>,
}

/// What a bill needs of those timings, in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TimedPrices {
    /// What each sequence adds in real code.
    pub in_place: Vec<(Mechanism, f64)>,
    /// The cheapest system call, with all that it pays today.
    pub system_call: Option<f64>,
}

impl TimedPrices {
    pub fn midpoint(&self, other: &Self) -> Self {
        let halfway =
            |(mechanism, own): &(Mechanism, f64)| (*mechanism, own.midpoint(other.of(*mechanism).unwrap_or(*own)));
        let system_call = self.system_call.zip(other.system_call).map(|(own, other)| own.midpoint(other));
        Self { in_place: self.in_place.iter().map(halfway).collect(), system_call }
    }

    pub fn of(&self, mechanism: Mechanism) -> Option<f64> {
        self.in_place.iter().find(|(timed, _)| *timed == mechanism).map(|(_, price)| price.max(0.0))
    }
}
