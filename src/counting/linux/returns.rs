//! Counts the returns that the kernel runs, where the CPU has a counter and lets this user read it.

use perf_event::events::Raw;
use perf_event::{Builder, Counter};

use crate::model::host::Cpu;

/// The model numbers of Intel's CPUs that have only small cores, from Silvermont to Clearwater Forest.
const SMALL_CORES: [u32; 17] =
    [0x37, 0x4a, 0x4c, 0x4d, 0x57, 0x5a, 0x5c, 0x5f, 0x7a, 0x85, 0x86, 0x96, 0x9c, 0xaf, 0xb6, 0xbe, 0xdd];

pub struct ReturnCounter(Vec<Counter>);

/// AMD's PMCx0C8, retired near returns, or Intel's BR_INST_RETIRED.NEAR_RETURN.
fn event(cpu: &Cpu) -> Option<u64> {
    match (cpu.vendor.as_deref()?, cpu.family?) {
        ("AuthenticAMD", _) => Some(0xc8),
        ("GenuineIntel", 6) if SMALL_CORES.contains(&cpu.model_number?) => Some(0xf7c4),
        ("GenuineIntel", 6) => Some(0x08c4),
        _ => None,
    }
}

impl ReturnCounter {
    /// For these threads, and whatever they start.
    pub fn open(threads: &[u32], cpu: &Cpu) -> Option<Self> {
        let mut builder = Builder::new(Raw::new(event(cpu)?));
        // A hybrid CPU has no `cpu` unit, but one for each kind of core, and their events differ.
        std::fs::metadata("/sys/bus/event_source/devices/cpu").ok()?;
        builder.exclude_user(true).exclude_kernel(false).exclude_hv(false).inherit(true).enabled(true);
        // A guest's kernel pays for its own mitigations, and not for this one's.
        builder.exclude_guest(true);
        let mut counters = Vec::new();
        for thread in threads {
            match builder.observe_pid(thread.cast_signed()).build() {
                Ok(counter) => counters.push(counter),
                // The thread has ended since it was listed.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(_) => return None,
            }
        }
        Some(Self(counters))
    }

    /// `None` if the counter had to take turns with others.
    pub fn read(&mut self) -> Option<f64> {
        let whole = |counter: &mut Counter| {
            let read = counter.read_count_and_time().ok()?;
            if read.time_running == read.time_enabled { Some(read.count as f64) } else { None }
        };
        self.0.iter_mut().map(whole).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intels_small_cores_have_an_event_of_their_own() {
        let intel = |family, model| {
            let vendor = Some("GenuineIntel".to_owned());
            event(&Cpu { vendor, family: Some(family), model_number: Some(model), ..Cpu::default() })
        };
        // Sierra Forest, Sapphire Rapids, and a family whose events are not known.
        assert_eq!([intel(6, 0xaf), intel(6, 0x8f), intel(19, 1)], [Some(0xf7c4), Some(0x08c4), None]);
    }
}
