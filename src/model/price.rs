//! The instruction sequences of which mitigations are made, and their timings.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Verw,
    Retpoline,
    ReturnThunk,
    Lfence,
    BhbClear,
    RsbFill,
}

impl Mechanism {
    pub const ALL: [Self; 6] =
        [Self::Verw, Self::Retpoline, Self::ReturnThunk, Self::Lfence, Self::BhbClear, Self::RsbFill];

    pub fn name(self) -> &'static str {
        match self {
            Self::Verw => "verw",
            Self::Retpoline => "retpoline",
            Self::ReturnThunk => "return-thunk",
            Self::Lfence => "lfence",
            Self::BhbClear => "bhb-clear",
            Self::RsbFill => "rsb-fill",
        }
    }

    /// How often a kernel that uses it pays.
    pub fn paid(self) -> &'static str {
        match self {
            Self::Verw => "every return to user mode",
            Self::Retpoline => "every indirect call in the kernel",
            Self::ReturnThunk => "every function return in the kernel",
            Self::Lfence => "about once a kernel entry",
            Self::BhbClear => "every system call",
            Self::RsbFill => "every context switch",
        }
    }
}

impl serde::Serialize for Mechanism {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Nanoseconds, with one value for each round. Rounds are spread over time and count as replicates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timings {
    /// What each sequence takes beyond its unmitigated twin. Empty where they cannot run.
    pub extra: Vec<(Mechanism, Vec<f64>)>,
    /// The cheapest system call, whole.
    pub system_call: Vec<f64>,
}
