//! The kinds of event whose stacks are sampled: how to ask the kernel for each, and how to read its reports.

use std::io;

use perf_event::events::{Software, Tracepoint};
use perf_event::{Counter, SampleFlag};

use super::collector::{Cause, STACK_BYTES};
use crate::counting::linux::probes::{Event, Probe};
use crate::counting::linux::ring::{self, Ring};
use crate::profile::linux::unwind::{Registers, Snapshot};

#[derive(Clone, Copy)]
pub enum Kind {
    Clock {
        period_ns: u64,
    },
    Call(Probe),
    PageFault,
    /// A report says in what state the thread left the CPU, and `state_at` is the offset of that field.
    Switch {
        tracepoint: u64,
        state_at: usize,
    },
}

impl Kind {
    /// Opens an event that writes a report to `ring` once in every `period`. It starts turned off.
    pub fn open(self, cpu: usize, period: u64, ring: &Ring) -> io::Result<Counter> {
        let mut builder = match self {
            Self::Clock { .. } => ring::builder(Software::CPU_CLOCK),
            Self::Call(probe) => probe.builder(1),
            Self::PageFault => ring::builder(Software::PAGE_FAULTS),
            Self::Switch { tracepoint, .. } => ring::builder(Tracepoint::with_id(tracepoint)),
        };
        builder.sample_period(period);
        if matches!(self, Self::Clock { .. }) {
            builder.exclude_idle(true);
        }
        builder.sample(SampleFlag::RAW | SampleFlag::REGS_USER | SampleFlag::STACK_USER);
        builder.sample_regs_user(Registers::SAMPLED).sample_stack_user(STACK_BYTES as u32);
        let event = builder.any_pid().one_cpu(cpu).build()?;
        ring.attach(&event)?;
        Ok(event)
    }

    /// The thread that a tracepoint's report is about. Its id follows the report's length and a header, of four bytes each.
    pub fn thread(self, report: &[u8]) -> Option<u32> {
        match self {
            Self::Call(_) | Self::Switch { .. } => Some(u32::from_ne_bytes(*report.get(8..)?.first_chunk()?)),
            Self::Clock { .. } | Self::PageFault => None,
        }
    }

    /// Why the sample was taken, and the rest of the report, from which [`snapshot`] reads the stack.
    pub fn decode(self, process: u32, in_kernel: bool, report: &[u8]) -> Option<(Cause, &[u8])> {
        /// A thread that went to sleep has one of these bits in its state. One that was preempted has none.
        const ASLEEP: u32 = 0xff;
        let (length, rest) = report.split_first_chunk()?;
        let (fields, rest) = rest.split_at_checked(u32::from_ne_bytes(*length) as usize)?;
        let cause = match self {
            Self::Clock { .. } => Cause::Clock { in_kernel },
            Self::PageFault => Cause::PageFault,
            Self::Switch { state_at, .. } => {
                Cause::Switch { is_wait: u32::from_ne_bytes(*fields.get(state_at..)?.first_chunk()?) & ASLEEP != 0 }
            }
            Self::Call(probe) => {
                let Event::Call(call) = probe.decode(process, report)? else { return None };
                Cause::Call(call)
            }
        };
        Some((cause, rest))
    }
}

/// Reads the end of a report. That holds the process's word size, its registers, the size of the room for the stack, the
/// room itself, and how many of its bytes were filled. A 32-bit process gets no snapshot.
pub fn snapshot(report: &[u8]) -> Option<Snapshot> {
    const ABI_64: u64 = 2;
    let word = |bytes: &[u8], place: usize| Some(u64::from_ne_bytes(*bytes.get(8 * place..)?.first_chunk()?));
    if word(report, 0)? != ABI_64 {
        return None;
    }
    let count = Registers::SAMPLED.count_ones() as usize;
    let registers = Registers::of_sample(&(1..=count).map(|place| word(report, place)).collect::<Option<Vec<_>>>()?)?;
    let (room, rest) = report.get(8 * (count + 2)..)?.split_at_checked(word(report, count + 1)? as usize)?;
    Some(Snapshot { registers, stack: room.get(..word(rest, 0)? as usize)?.to_vec() })
}
