//! What each kind of kernel entry costs, and how to multiply that by a program's counts.

use std::collections::BTreeMap;
use std::ops::Add;

use super::bounded::Bounded;
use super::branches::{Branches, Cause, INDIRECT_SHARE};
use crate::model::counts::{Counts, HiddenWork};

/// Extra nanoseconds under the condition that is priced. They are negative where it saves time.
#[derive(Clone, Debug, Default)]
pub struct UnitCosts {
    pub call: Bounded,
    /// The calls that have a price of their own.
    pub named_calls: BTreeMap<&'static str, Bounded>,
    pub page_fault: Bounded,
    pub context_switch: Bounded,
    /// For the timer's interrupts, and those of devices.
    pub interrupt: Bounded,
    pub guest_exit: Bounded,
    /// The further price of an exit that goes on to the guest's monitor.
    pub monitor_exit: Bounded,
    pub kernel_return: Bounded,
    pub indirect_call: Bounded,
    /// For each nanosecond in the kernel that the prices above do not cover.
    pub kernel_work: Bounded,
    /// For the TLB misses after a kernel entry, in a program that runs for [`USUAL_GAP_NS`] between two.
    pub misses: Bounded,
    pub covered: Covered,
    pub refills: Option<Refills>,
}

/// Adds the prices of two mechanisms. Only an experiment's prices have named calls, refills or covered time, and those
/// are never added to others, so they are left as they are.
impl Add for UnitCosts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            call: self.call + other.call,
            page_fault: self.page_fault + other.page_fault,
            context_switch: self.context_switch + other.context_switch,
            interrupt: self.interrupt + other.interrupt,
            guest_exit: self.guest_exit + other.guest_exit,
            monitor_exit: self.monitor_exit + other.monitor_exit,
            kernel_return: self.kernel_return + other.kernel_return,
            indirect_call: self.indirect_call + other.indirect_call,
            kernel_work: self.kernel_work + other.kernel_work,
            misses: self.misses + other.misses,
            ..self
        }
    }
}

/// The kernel time of one event, in nanoseconds, that its price already accounts for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Covered {
    pub call: f64,
    pub page_fault: f64,
    pub context_switch: f64,
}

/// What it costs to refill the TLB after a kernel entry.
#[derive(Clone, Debug)]
pub struct Refills {
    /// The nanoseconds that it takes to read from a page that the TLB holds.
    pub hit: f64,
    /// Bytes touched between two entries, ascending, and the extra nanoseconds for touching them.
    pub curve: Vec<(f64, f64)>,
}

/// Programs return to the same pages, so the number that they touch between two kernel entries
/// grows like the square root of the time between them. This is that number, over the root of the
/// time in TLB hits. Counting cannot see it, which is why a range is wide where refills are dear.
const LOCALITY: Bounded = Bounded { low: 0.0, best: 0.5, high: 1.5 };
const USUAL_GAP_NS: f64 = 20_000.0;
/// A longer time between two kernel entries costs no more, because by then a program has refilled the whole TLB.
const LONGEST_GAP_NS: f64 = 100_000.0;
const PAGE_BYTES: f64 = 4096.0;

pub const SYSTEM_CALLS: &str = "system calls";
pub const RING_OPERATIONS: &str = "io_uring operations";
pub const PAGE_FAULTS: &str = "page faults";
const CONTEXT_SWITCHES: &str = "context switches";
const TIMER_INTERRUPTS: &str = "timer interrupts";
const DEVICE_INTERRUPTS: &str = "device interrupts";
const GUEST_EXITS: &str = "exits of a guest";
pub const RETURNS: &str = "returns in the kernel";
pub const INDIRECT_CALLS: &str = "indirect calls in the kernel";
pub const UNEXPLAINED: &str = "other work in the kernel";
pub const REFILLS: &str = "TLB refills";

/// One line of a bill.
#[derive(Clone, Debug)]
pub struct Charge {
    pub what: &'static str,
    pub count: Option<f64>,
    pub nanoseconds: Bounded,
}

/// The sum of an experiment's charges. The prices of counted events come from the same boots, so their errors add up in
/// full. Each of the other charges rests on a guess of its own, and errs independently.
pub fn likely_total(charges: &[Charge]) -> Bounded {
    let (counted, guessed): (Vec<&Charge>, Vec<&Charge>) = charges.iter().partition(|charge| charge.count.is_some());
    let entries = counted.iter().fold(Bounded::default(), |sum, charge| sum + charge.nanoseconds);
    guessed.iter().fold(entries, |sum, charge| sum.plus_independent(charge.nanoseconds))
}

impl UnitCosts {
    pub fn is_for_guests_only(&self) -> bool {
        let of_any_work =
            [self.call, self.interrupt, self.context_switch, self.kernel_return, self.indirect_call, self.kernel_work];
        (self.guest_exit + self.monitor_exit).high > 0.0 && of_any_work.iter().all(|price| price.high == 0.0)
    }

    pub fn price_of(&self, call: &str) -> Bounded {
        self.named_calls.get(call).copied().unwrap_or(self.call)
    }

    pub fn charges(&self, counts: &Counts, branches: &Branches) -> Vec<Charge> {
        let (usage, calls) = (&counts.usage, &counts.calls);
        let unnamed = (calls.total - calls.by_name.values().sum::<f64>()).max(0.0);
        let for_calls = calls.by_name.iter().fold(self.call * unnamed, |sum, (name, n)| sum + self.price_of(name) * *n);
        let ticks = counts.ticks_per_second * usage.cpu_seconds();
        let each = |what, count: f64, price: Bounded| Charge { what, count: Some(count), nanoseconds: price * count };
        let covered = calls.total * self.covered.call
            + usage.page_faults * self.covered.page_fault
            + usage.context_switches * self.covered.context_switch;
        let other_work = (usage.system_seconds * 1e9 - covered).max(0.0);
        let mut charges = vec![
            Charge { what: SYSTEM_CALLS, count: Some(calls.total), nanoseconds: for_calls },
            each(PAGE_FAULTS, usage.page_faults, self.page_fault),
            each(CONTEXT_SWITCHES, usage.context_switches, self.context_switch),
            each(TIMER_INTERRUPTS, ticks, self.interrupt),
        ];
        let interrupts = counts.hidden.as_ref().map_or(0.0, |hidden| hidden.interrupts);
        let rarer = [
            each(DEVICE_INTERRUPTS, interrupts, self.interrupt),
            each(GUEST_EXITS, counts.guest_exits(), self.guest_exit),
            each("exits to its monitor", counts.monitor_exits(), self.monitor_exit),
        ];
        charges.extend(rarer.into_iter().filter(|charge| charge.count >= Some(0.5)));
        self.add_branches(&mut charges, counts, branches);
        let entries = (calls.total + usage.page_faults + ticks + interrupts).max(1.0);
        let gap = (usage.cpu_seconds() * 1e9 / entries).min(LONGEST_GAP_NS);
        let inside = [
            Charge { what: REFILLS, count: None, nanoseconds: self.misses * (entries * (gap / USUAL_GAP_NS).sqrt()) },
            Charge {
                what: UNEXPLAINED,
                count: None,
                nanoseconds: branches.unexplained * (self.kernel_return + self.indirect_call * INDIRECT_SHARE).best,
            },
            Charge { what: "work inside the kernel", count: None, nanoseconds: self.kernel_work * other_work },
        ];
        charges.extend(inside.into_iter().filter(|charge| charge.nanoseconds != Bounded::default()));
        if let Some(refills) = &self.refills {
            let after_each = refills.after_an_entry(usage.user_seconds * 1e9 / entries, usage.resident_bytes);
            charges.push(Charge { what: REFILLS, count: None, nanoseconds: after_each * entries });
        }
        charges
    }

    /// Adds what the kernel's returns and indirect calls cost to the lines of the events that make it run them. A line of
    /// their own would show system calls as free wherever only thunks are paid, although fewer calls are the remedy.
    fn add_branches(&self, charges: &mut Vec<Charge>, counts: &Counts, branches: &Branches) {
        let returns = branches.returns.times(self.kernel_return);
        let indirect_calls = branches.indirect_calls.times(self.indirect_call);
        let mut add = |what, count, nanoseconds: Bounded| {
            if let Some(line) = charges.iter_mut().find(|line| line.what == what) {
                line.nanoseconds = line.nanoseconds + nanoseconds;
            } else if nanoseconds != Bounded::default() {
                charges.push(Charge { what, count, nanoseconds });
            }
        };
        let Some(fractions) = branches.fractions else {
            add(RETURNS, Some(branches.returns.best), returns);
            add(INDIRECT_CALLS, Some(branches.indirect_calls.best), indirect_calls);
            return;
        };
        for (cause, [of_returns, of_indirect_calls]) in Cause::ALL.into_iter().zip(fractions) {
            let (what, count) = line_of(cause, counts);
            add(what, count, returns * of_returns + indirect_calls * of_indirect_calls);
        }
    }
}

/// The name of a cause's line on a bill, and how many such events there were, if that is known.
fn line_of(cause: Cause, counts: &Counts) -> (&'static str, Option<f64>) {
    let (usage, hidden) = (&counts.usage, counts.hidden.as_ref());
    match cause {
        Cause::SystemCalls => (SYSTEM_CALLS, Some(counts.calls.total)),
        Cause::PageFaults => (PAGE_FAULTS, Some(usage.page_faults)),
        Cause::ContextSwitches => (CONTEXT_SWITCHES, Some(usage.context_switches)),
        Cause::TimerInterrupts => (TIMER_INTERRUPTS, Some(counts.ticks_per_second * usage.cpu_seconds())),
        Cause::DeviceInterrupts => (DEVICE_INTERRUPTS, hidden.map(|hidden| hidden.interrupts)),
        Cause::GuestExits => (GUEST_EXITS, Some(counts.guest_exits())),
        Cause::RingOperations => (RING_OPERATIONS, hidden.map(HiddenWork::all_ring_operations)),
        Cause::Packets => ("packets from other hosts", hidden.map(|hidden| hidden.packets)),
        Cause::Disk => ("disk requests", hidden.map(|hidden| hidden.disk_requests)),
    }
}

impl Refills {
    fn after_an_entry(&self, user_nanoseconds: f64, working_set_bytes: f64) -> Bounded {
        let pages = LOCALITY * (user_nanoseconds / self.hit).sqrt();
        pages.map(|pages| self.extra_for((pages * PAGE_BYTES).min(working_set_bytes)))
    }

    /// Interpolates between the measured sizes. Beyond the largest, the cost stays the same.
    fn extra_for(&self, bytes: f64) -> f64 {
        let mut below = (0.0, 0.0);
        for &(size, extra) in &self.curve {
            if bytes <= size {
                return below.1 + (extra - below.1) * (bytes - below.0) / (size - below.0);
            }
            below = (size, extra);
        }
        below.1
    }
}
