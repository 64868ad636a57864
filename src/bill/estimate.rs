//! The bill of one subject.

use anyhow::Result;

use super::bounded::Bounded;
use super::branches::{self, Branches};
use super::elsewhere::TimeThere;
use super::figures::{CallCost, CountSummary, Estimate, Item, PriceSource, Share};
use super::kernel_time::{self, KernelTime};
use super::polling::Polling;
use super::pricing::{Part, Pricing, Tariff, Translation};
use super::unit_costs::{self, Charge, UnitCosts};
use super::{callers, subject, tips};
use crate::model::counts::{Counts, HiddenWork, Stretch};
use crate::model::host::{Host, State};
use crate::model::recording::Recording;
use crate::model::results::Basis;
use crate::model::warning::{WORK_ELSEWHERE, Warning};

/// Whatever the prices say, a program does some work of its own.
const MOST_OF_ITS_TIME: f64 = 0.95;
/// And so does the kernel. The most that was published is 87%, for a call that does nothing, on Skylake with IBRS.
const MOST_OF_KERNEL_TIME: f64 = 0.88;
/// The share of one CPU below which a service is taken to have no work.
const IDLE_BELOW: f64 = 0.01;
/// Below this cost, in per cent, nothing is worth changing.
const NEGLIGIBLE_PCT: f64 = 1.0;

/// An estimate, and the machine that it is for.
#[derive(Clone, Debug)]
pub struct Bill {
    pub estimate: Estimate,
    pub host: Host,
}

impl Bill {
    /// The flaws to which the kernel calls the machine vulnerable, and against which it pays for nothing.
    pub fn unprotected(&self) -> Vec<&str> {
        let is_paid_for = |flaw: &str| self.estimate.shares.iter().any(|share| share.mitigation.contains(flaw));
        let open = self.host.vulnerabilities.iter().filter(|line| line.state == State::Vulnerable);
        open.map(|line| line.name.as_str()).filter(|flaw| !is_paid_for(flaw)).collect()
    }
}

/// The bill of all that `recording` holds.
pub fn of_recording(recording: &Recording, tariff: &Tariff) -> Result<Bill> {
    let (name, counts) = subject::as_one(recording);
    let pricing = tariff.pricing(recording)?;
    let mut estimate = Estimate { made: Some(recording.made.clone()), ..estimate(&name, &counts, &pricing) };
    if let Some(sampled) = &recording.callers {
        callers::add(&mut estimate, sampled, &counts, &pricing);
    }
    estimate.equal_delay = super::delay::of(&estimate, recording);
    Ok(Bill { estimate, host: tariff.machine(recording).clone() })
}

pub(super) fn is_worth_cutting(cost_pct: Option<f64>) -> bool {
    cost_pct.is_some_and(|cost| cost.abs() >= NEGLIGIBLE_PCT)
}

pub(super) fn estimate(subject: &str, counts: &Counts, pricing: &Pricing) -> Estimate {
    let counts = &kernel_time::with_lost_children(counts, pricing.speed.as_ref());
    let kernel_time = KernelTime::of(counts, pricing.speed.as_ref());
    let mut counts = Counts { usage: kernel_time.applied_to(counts.usage), ..counts.clone() };
    // The time in which a server waits is its load generator's, which pays a machine's mitigations too.
    if counts.is_server && !matches!(pricing.source, PriceSource::Experiment { .. }) {
        counts.stretch = Stretch::Watch;
    }
    let counts = &counts;
    let mut branches = kernel_time.branches(counts, pricing.kernel.as_deref());
    let costs = pricing.costs();
    let there = time_there(counts, pricing);
    if there.is_some() {
        // The time on another machine is made of all the counted returns, so the bill must have them all too.
        branches.returns = branches::of(counts, pricing.kernel.as_deref()).returns;
    }
    // Timer ticks and TLB misses go by the time that the work takes where it is billed.
    let billed = Counts { usage: there.map_or(counts.usage, |time| time.applied_to(counts.usage)), ..counts.clone() };
    let charges = costs.charges(&billed, &branches);
    let bills = pricing.bills(&billed, &branches);
    let likely = match pricing.source {
        PriceSource::Experiment { .. } => unit_costs::likely_total(&charges),
        _ => independent_sum(&bills),
    };
    let is_priced = counts.usage.cpu_seconds() > 0.0 && pricing.parts.is_some();
    let sampled = likely.widened(sampling_error(counts));
    let cost_for = |counts: &Counts| match time_there(counts, pricing) {
        Some(time) => sampled.times(time.total().map(f64::recip)) * 100.0,
        None => cost_of(sampled, counts, &kernel_time, pricing),
    };
    let as_timed = (is_priced && counts.most_queued_seconds > 0.0).then(|| cost_for(counts));
    let cost = is_priced.then(|| with_or_without_queueing(counts, cost_for));

    // Each part gets its share of the whole, so that the parts add up.
    let portion = |bill: Bounded| {
        let cost = cost?;
        let part = |end: fn(Bounded) -> f64| if end(likely) == 0.0 { 0.0 } else { end(bill) / end(likely) * end(cost) };
        Some(Bounded::covering(part(|it| it.best), [part(|it| it.low), part(|it| it.high)]))
    };
    // A floor has no upper end, unless there is nothing to pay.
    let has_price = pricing.parts.iter().flatten().any(|part| !part.costs.is_for_guests_only());
    let range = |cost: Bounded| match (counts.calls.is_floor && has_price, cost.best < 0.0) {
        (false, _) => [cost.low, cost.high],
        (true, false) => [cost.low, f64::INFINITY],
        (true, true) => [-100.0, cost.high],
    };
    let item = |charge: &Charge| Item {
        what: charge.what.to_owned(),
        count: charge.count.map(whole),
        cost_pct: portion(charge.nanoseconds).map(|share| share.best),
        cost_range_pct: portion(charge.nanoseconds).map(range),
    };
    let items: Vec<Item> = charges.iter().map(item).collect();
    let mut shares = Vec::new();
    for (part, bill) in pricing.parts.iter().flatten().zip(&bills) {
        if let Some(cost) = portion(*bill)
            && (counts.guest_exits() > 0.0 || !part.costs.is_for_guests_only())
        {
            let Part { mitigation, title, parameter, protects, incomplete, source: price, .. } = part.clone();
            let (cost_pct, cost_range_pct) = (cost.best, range(cost));
            shares.push(Share { mitigation, title, parameter, protects, incomplete, price, cost_pct, cost_range_pct });
        }
    }
    shares.sort_by(|a, b| b.cost_pct.total_cmp(&a.cost_pct));
    let calls = call_costs(counts, &costs, pricing.kernel.as_deref());
    Estimate {
        basis: Basis::Modelled,
        subject: subject.to_owned(),
        made: None,
        prices: pricing.source.clone(),
        counts: summary(counts, &branches, &kernel_time),
        cost_pct: cost.map(|cost| cost.best),
        cost_range_pct: cost.map(range),
        as_timed_range_pct: as_timed.map(range),
        shares,
        tips: if is_worth_cutting(cost.map(|cost| cost.best)) {
            tips::tips(&items, &calls, counts)
        } else {
            Vec::new()
        },
        items,
        calls,
        left_out: pricing.left_out.clone(),
        equal_delay: None,
        gaps: pricing.gaps.clone(),
        beside: pricing.beside.clone(),
        by_caller: None,
        warnings: counts.warnings.iter().chain(&pricing.warnings).cloned().chain(idleness(counts)).collect(),
    }
}

/// Waiting for a CPU dilutes a cost, and is no part of the work. Where there may have been some, the range holds both the
/// cost as it was timed and the cost on a quiet machine. The figure stays the former, since the work may really sleep.
fn with_or_without_queueing(counts: &Counts, cost_for: impl Fn(&Counts) -> Bounded) -> Bounded {
    let as_timed = cost_for(counts);
    if counts.most_queued_seconds <= 0.0 {
        return as_timed;
    }
    let mut quiet = counts.clone();
    quiet.usage.elapsed_seconds -= counts.most_queued_seconds;
    let alone = cost_for(&quiet);
    Bounded::covering(as_timed.best, [as_timed.low, as_timed.high, alone.low, alone.high])
}

/// Each mitigation's price has an error of its own.
fn independent_sum(bills: &[Bounded]) -> Bounded {
    bills.iter().copied().fold(Bounded::default(), Bounded::plus_independent)
}

fn sampling_error(counts: &Counts) -> f64 {
    counts.sampling.map_or(1.0, |sampling| sampling.error_factor)
}

fn idleness(counts: &Counts) -> Vec<Warning> {
    let (mut warnings, seconds) = (Vec::new(), counts.usage.cpu_seconds());
    if seconds <= 0.0 {
        let message = "it used no CPU time while it was watched, so there is nothing to price: watch it under load";
        warnings.push(Warning::new("idle", message));
    }
    if counts.stretch == Stretch::Watch && seconds <= IDLE_BELOW * counts.usage.elapsed_seconds {
        let message = "it was all but idle while it was watched, so any figure is for its housekeeping, and not for its \
                       work: watch it under load, or watch the process that does the work";
        warnings.push(Warning::new(WORK_ELSEWHERE, message));
    }
    warnings
}

fn time_there(counts: &Counts, pricing: &Pricing) -> Option<TimeThere> {
    let Some(Translation::FromParts(machines)) = &pricing.translation else { return None };
    let (there, origin) = &**machines;
    Some(there.time_of(counts, origin.as_ref(), nanoseconds(counts) - counts.usage.cpu_seconds() * 1e9))
}

/// A bill in nanoseconds as a cost in per cent.
fn cost_of(bill: Bounded, counts: &Counts, kernel_time: &KernelTime, pricing: &Pricing) -> Bounded {
    let Some(Translation::Scaled { slowness, paid_here }) = &pricing.translation else {
        return paid(bill, counts, kernel_time, pricing);
    };
    let time = nanoseconds(counts);
    let unmitigated = paid_here.as_ref().map_or(Bounded::exactly(time), |here| {
        let bill = independent_sum(&here.bills(counts, &kernel_time.branches(counts, here.kernel.as_deref())));
        paid(bill, counts, kernel_time, here).map(|paid| time / (1.0 + paid / 100.0))
    });
    // Waiting takes as long on any CPU.
    let waiting = time - counts.usage.cpu_seconds() * 1e9;
    let there = unmitigated.map(|time| time - waiting).times(*slowness).map(|busy| busy + waiting);
    bill.times(there.map(f64::recip)) * 100.0
}

/// The cost on the machine where the work was counted: extra time over the time without it.
fn paid(bill: Bounded, counts: &Counts, kernel_time: &KernelTime, pricing: &Pricing) -> Bounded {
    let (bill, removable, polling) = if matches!(pricing.source, PriceSource::Experiment { .. }) {
        (bill, counts.usage.cpu_seconds() * MOST_OF_ITS_TIME * 1e9, Polling::of(counts, &pricing.costs()))
    } else {
        // A bill that is being paid lies within the kernel's time, which is evidence where it comes close.
        let removable = kernel_time.seconds.high * MOST_OF_KERNEL_TIME * 1e9;
        (bill.at_most(removable), removable, Polling::default())
    };
    let time = nanoseconds(counts);
    bill.map(|bill| {
        let on_the_other_side = |sign| polling.time_with(time, bill, sign).max(time - removable);
        let ratio = if pricing.is_paying { time / on_the_other_side(-1.0) } else { on_the_other_side(1.0) / time };
        100.0 * (ratio - 1.0)
    })
}

/// Threads that run side by side share the bill. A service's waiting for work is not its time.
fn nanoseconds(counts: &Counts) -> f64 {
    1e9 * if counts.stretch == Stretch::Watch { counts.usage.cpu_seconds() } else { counts.usage.seconds_on_one_cpu() }
}

fn call_costs(counts: &Counts, costs: &UnitCosts, kernel: Option<&str>) -> Vec<CallCost> {
    let price = |[returns, indirect_calls]: [f64; 2]| {
        returns * costs.kernel_return.best + indirect_calls * costs.indirect_call.best
    };
    let (inside, of_an_entry) = (branches::by_call(counts, kernel), price(branches::of_an_entry(kernel)));
    let mut calls = Vec::new();
    for (name, count) in counts.calls.by_name.iter().filter(|(_, count)| whole(**count) > 0) {
        // Where calls have no price, their numbers still say which matter.
        let at_entry = count * costs.price_of(name).best.abs().max(f64::EPSILON);
        let weight = at_entry + price(inside.get(name.as_str()).copied().unwrap_or_default());
        let entry_pct = Some((100.0 * (at_entry + count * of_an_entry) / weight).min(100.0));
        calls.push(CallCost { name: name.clone(), count: whole(*count), share_pct: weight, entry_pct });
    }
    let total: f64 = calls.iter().map(|call| call.share_pct).sum();
    calls.iter_mut().for_each(|call| call.share_pct *= 100.0 / total);
    calls.sort_by(|a, b| b.share_pct.total_cmp(&a.share_pct));
    calls
}

fn summary(counts: &Counts, branches: &Branches, kernel_time: &KernelTime) -> CountSummary {
    let usage = &counts.usage;
    let returns = branches.returns.plus_independent(branches.unexplained).widened(sampling_error(counts));
    let hidden = |count: fn(&HiddenWork) -> f64| counts.hidden.as_ref().map(count).map(whole);
    let messages = counts.calls.variants.iter().filter(|call| call.name.ends_with("mmsg")).map(|call| call.batched);
    CountSummary {
        syscalls: whole(counts.calls.total),
        context_switches: whole(usage.context_switches),
        page_faults: whole(usage.page_faults),
        kernel_returns: whole(returns.best),
        kernel_indirect_calls: whole(
            branches.indirect_calls.best + branches.unexplained.best * branches::INDIRECT_SHARE,
        ),
        returns_by_hardware: branches.is_by_hardware,
        floor: counts.calls.is_floor,
        names_sampled: counts.calls.names_are_sampled,
        method: counts.calls.method,
        per: counts.stretch,
        seconds: usage.elapsed_seconds,
        cpu_seconds: usage.cpu_seconds(),
        cpus: counts.cpus,
        kernel_share_pct: (usage.cpu_seconds() > 0.0).then(|| 100.0 * usage.system_seconds / usage.cpu_seconds()),
        working_set_bytes: whole(usage.resident_bytes),
        kernel_returns_range: Some(
            [returns.low, if counts.calls.is_floor { f64::INFINITY } else { returns.high }].map(f64::round),
        ),
        kernel_time_explained_pct: kernel_time.explained_share.map(|share| 100.0 * share),
        batched_messages: (!counts.calls.is_floor).then(|| whole(messages.sum())),
        io_uring_operations: hidden(HiddenWork::all_ring_operations),
        interrupts: hidden(|hidden| hidden.interrupts),
        packets: hidden(|hidden| hidden.packets),
        disk_requests: hidden(|hidden| hidden.disk_requests),
        vm_exits: hidden(|hidden| hidden.guest_exits),
        windows: counts.sampling.map(|sampling| sampling.windows),
        seen_pct: counts.sampling.map(|sampling| 100.0 * sampling.seen_share),
    }
}

fn whole(count: f64) -> u64 {
    count.round() as u64
}
