//! Gives each sampled site its part of the bill.

use std::collections::BTreeMap;

use super::remainders::Reason;
use super::steadiness;
use super::timing::{self, TimeShare};
use crate::bill::bounded::Bounded;
use crate::bill::branches;
use crate::bill::kernel_time::{self, KernelTime};
use crate::bill::pricing::Pricing;
use crate::bill::unit_costs::{Charge, REFILLS, UnitCosts};
use crate::model::callers::{Callers, Entry, Site};
use crate::model::counts::{CallVariant, Calls, Counts, HiddenWork, READS, Transfers, Usage, WRITES};

pub struct Payments<'a> {
    pub of_sites: Vec<Payment<'a>>,
    /// The parts that belong to no site, in per cent of the bill.
    pub of_nobody: Vec<(Reason, f64)>,
    pub are_by_count: bool,
    pub till: Till<'a>,
}

pub struct Payment<'a> {
    pub site: &'a Site,
    /// How many of the events that the bill counted belong to this site.
    pub count: f64,
    pub share_pct: f64,
    /// The time that its events were seen to take. Absent where the clock was not sampled.
    pub time: Option<TimeShare>,
}

/// The events whose number the bill knows, and which the samples divide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind<'a> {
    Call(&'a str),
    PageFaults,
    Switches,
}

/// Works out what any subset of the work's events costs, at the same prices as the whole bill.
pub struct Till<'a> {
    pub counts: Counts,
    pricing: &'a Pricing,
    costs: UnitCosts,
    /// The whole bill, in nanoseconds.
    total: f64,
    /// What refilling the TLB costs after each entry to the kernel.
    refill: f64,
    /// Reads get this fraction of the bytes that they ask for.
    granted: f64,
}

impl Payment<'_> {
    pub fn bytes(&self) -> f64 {
        self.site.bytes * self.count / self.site.count
    }
}

impl<'a> Kind<'a> {
    fn of(entry: &'a Entry) -> Self {
        match entry {
            Entry::Call { name, .. } => Self::Call(name),
            Entry::PageFault => Self::PageFaults,
            Entry::Wait | Entry::Preemption => Self::Switches,
        }
    }
}

impl<'a> Payments<'a> {
    pub fn of(sampled: &'a Callers, counts: &Counts, pricing: &'a Pricing) -> Self {
        let mut till = Till::new(counts, pricing, pricing.costs());
        let are_by_count = till.total == 0.0;
        if are_by_count {
            let one = Bounded::exactly(1.0);
            till = Till::new(counts, pricing, UnitCosts { call: one, page_fault: one, ..UnitCosts::default() });
        }
        let mut sites_by_kind = BTreeMap::<Kind, Vec<usize>>::new();
        for (place, site) in sampled.sites.iter().enumerate() {
            sites_by_kind.entry(Kind::of(&site.entry)).or_default().push(place);
        }
        let mut of_sites =
            Vec::from_iter(sampled.sites.iter().map(|site| Payment { site, count: 0.0, share_pct: 0.0, time: None }));
        let mut parts_sampled = BTreeMap::new();
        for (kind, places) in &sites_by_kind {
            let sampled_count: f64 = places.iter().map(|place| sampled.sites[*place].count).sum();
            let part = steadiness::part_sampled(sampled, counts, till.count(*kind), sampled_count);
            parts_sampled.insert(*kind, part);
            for place in places {
                of_sites[*place].count = sampled.sites[*place].count * part * till.count(*kind) / sampled_count;
            }
        }
        let parts = Vec::from_iter(
            of_sites.iter().map(|payment| till.events(&payment.site.entry, payment.count, payment.bytes())),
        );
        let expected_seconds = Vec::from_iter(parts.iter().map(|part| till.seconds(part)));
        if let Some(times) = timing::of_sites(sampled, &expected_seconds) {
            of_sites.iter_mut().zip(times).for_each(|(payment, time)| payment.time = Some(time));
        }

        // From here on `share_pct` holds nanoseconds. The last step turns them into percentages.
        let kinds = Vec::from_iter(
            till.counts.calls.by_name.keys().map(|name| Kind::Call(name)).chain([Kind::PageFaults, Kind::Switches]),
        );
        let mut bills = Vec::from_iter(kinds.iter().map(|kind| till.price(&till.all_of(*kind))));
        let unnamed = (till.counts.calls.total - till.counts.calls.by_name.values().sum::<f64>()).max(0.0);
        let mut not_sampled =
            till.price(&Counts { calls: Calls { total: unnamed, ..Calls::default() }, ..Counts::default() });
        let counted = till.price(&till.all_counted());
        let of_devices = (counted - not_sampled - bills.iter().sum::<f64>()).max(0.0);

        // Part of the bill is for kernel time that the counted events do not explain. It goes to the kinds of event
        // that the clock saw taking longer than expected.
        let cpu_seconds = till.counts.usage.cpu_seconds();
        let places_of =
            |kind: &Kind| sites_by_kind.iter().find(|(known, _)| *known == kind).map_or(&[][..], |(_, places)| places);
        let in_kernel = |payment: &Payment| payment.time.map_or(0.0, |time| time.kernel * cpu_seconds);
        let excess = Vec::from_iter(kinds.iter().map(|kind| {
            places_of(kind)
                .iter()
                .map(|place| in_kernel(&of_sites[*place]) - expected_seconds[*place])
                .sum::<f64>()
                .max(0.0)
        }));
        let seen_in_kernel = sampled.times.as_ref().map_or(0.0, |times| times.kernel * cpu_seconds);
        let elsewhere = (seen_in_kernel - of_sites.iter().map(in_kernel).sum::<f64>()).max(0.0);
        let (mut unexplained, all_excess) = ((till.total - counted).max(0.0), elsewhere + excess.iter().sum::<f64>());
        if all_excess > 0.0 {
            bills.iter_mut().zip(&excess).for_each(|(bill, excess)| *bill += unexplained * excess / all_excess);
            unexplained *= elsewhere / all_excess;
        }

        let mut of_bursts = 0.0;
        for (kind, bill) in kinds.iter().zip(&bills) {
            let prices = Vec::from_iter(places_of(kind).iter().map(|place| till.price(&parts[*place])));
            let sum: f64 = prices.iter().sum();
            if sum > 0.0 {
                let of_these = bill * parts_sampled[kind];
                of_bursts += bill - of_these;
                for (place, price) in places_of(kind).iter().zip(prices) {
                    of_sites[*place].share_pct = of_these * price / sum;
                }
            } else {
                not_sampled += bill;
            }
        }
        let mut of_nobody = vec![
            (Reason::NotSampled, not_sampled),
            (Reason::Burst, of_bursts),
            (Reason::Devices, of_devices),
            (Reason::OtherKernelWork, unexplained),
        ];
        of_sites.retain(|payment| payment.count > 0.0);
        let mut shares = Vec::from_iter(
            of_sites
                .iter_mut()
                .map(|payment| &mut payment.share_pct)
                .chain(of_nobody.iter_mut().map(|(_, share)| share)),
        );
        let all = shares.iter().map(|share| **share).sum::<f64>().max(f64::MIN_POSITIVE);
        shares.iter_mut().for_each(|share| **share = 100.0 * (**share / all));
        Self { of_sites, of_nobody, are_by_count, till }
    }
}

impl<'a> Till<'a> {
    fn new(counts: &Counts, pricing: &'a Pricing, costs: UnitCosts) -> Self {
        let counts = kernel_time::with_lost_children(counts, pricing.speed.as_ref());
        let kernel_time = KernelTime::of(&counts, pricing.speed.as_ref());
        let counts = Counts { usage: kernel_time.applied_to(counts.usage), ..counts };
        let charges = costs.charges(&counts, &kernel_time.branches(&counts, pricing.kernel.as_deref()));
        let refill = sum(charges.iter().filter(|charge| charge.what == REFILLS)) / entries(&counts).max(1.0);
        let reads = counts.calls.variants.iter().filter(|call| READS.contains(&call.name.as_str()));
        let asked = reads.map(|call| call.bytes).sum::<f64>().max(1.0);
        let granted = counts.usage.transfers.map_or(0.5, |transfers| (transfers.bytes_read / asked).min(1.0));
        Self { total: sum(charges.iter()), counts, pricing, costs, refill, granted }
    }

    /// The counts of some work that consists only of `count` events like `entry`, which move `bytes` in all.
    pub fn events(&self, entry: &Entry, count: f64, bytes: f64) -> Counts {
        let usage = match entry {
            Entry::Call { name, variant } => {
                let variant =
                    CallVariant { name: name.clone(), variant: variant.clone(), calls: count, bytes, batched: 0.0 };
                return self.calls(name, count, vec![variant]);
            }
            Entry::PageFault => Usage { page_faults: count, ..Usage::default() },
            Entry::Wait | Entry::Preemption => Usage { context_switches: count, ..Usage::default() },
        };
        Counts { usage, ..Counts::default() }
    }

    /// The time that `part` should take in the kernel, on the machine where it was counted.
    pub fn seconds(&self, part: &Counts) -> f64 {
        match &self.pricing.speed {
            Some(speed) => kernel_time::explained_seconds(part, speed),
            // Without the machine's speed only proportions matter, so a typical 5 ns is taken for each return.
            None => branches::of(part, None).returns.best * 5e-9,
        }
    }

    /// What the mitigations add to `part`, in nanoseconds.
    fn price(&self, part: &Counts) -> f64 {
        let charges = self.costs.charges(part, &branches::of(part, self.pricing.kernel.as_deref()));
        sum(charges.iter().filter(|charge| charge.what != REFILLS)) + self.refill * entries(part)
    }

    fn count(&self, kind: Kind) -> f64 {
        match kind {
            Kind::Call(name) => self.counts.calls.named(&[name]),
            Kind::PageFaults => self.counts.usage.page_faults,
            Kind::Switches => self.counts.usage.context_switches,
        }
    }

    fn all_of(&self, kind: Kind) -> Counts {
        let Kind::Call(name) = kind else {
            return self.events(
                if kind == Kind::PageFaults { &Entry::PageFault } else { &Entry::Wait },
                self.count(kind),
                0.0,
            );
        };
        let variants = self.counts.calls.variants.iter().filter(|call| call.name == name).cloned().collect();
        let mut part = self.calls(name, self.count(kind), variants);
        // The operations of io_uring belong to the call that submits them.
        part.hidden = self.counts.hidden.clone().map(|HiddenWork { ring_operations, ring_bytes, .. }| match name {
            "io_uring_enter" => HiddenWork { ring_operations, ring_bytes, ..HiddenWork::default() },
            _ => HiddenWork::default(),
        });
        part
    }

    /// The whole work, without what is known only from the kernel's time or from the CPU's counter.
    fn all_counted(&self) -> Counts {
        let usage = self.counts.usage;
        let usage = Usage { user_seconds: usage.cpu_seconds(), system_seconds: 0.0, kernel_returns: None, ..usage };
        Counts { usage, ..self.counts.clone() }
    }

    fn calls(&self, name: &str, count: f64, variants: Vec<CallVariant>) -> Counts {
        let asked =
            |names: &[&str]| if names.contains(&name) { variants.iter().map(|call| call.bytes).sum() } else { 0.0 };
        let transfers = Transfers {
            bytes_read: self.granted * asked(&READS),
            bytes_written: asked(&WRITES),
            ..Transfers::default()
        };
        Counts {
            usage: Usage { transfers: Some(transfers), ..Usage::default() },
            calls: Calls { total: count, by_name: [(name.to_owned(), count)].into(), variants, ..Calls::default() },
            ..Counts::default()
        }
    }
}

/// A condition that saves time has negative prices, and is split in the same way.
fn sum<'a>(charges: impl Iterator<Item = &'a Charge>) -> f64 {
    charges.map(|charge| charge.nanoseconds.best.abs()).sum()
}

fn entries(counts: &Counts) -> f64 {
    let interrupts = counts.hidden.as_ref().map_or(0.0, |hidden| hidden.interrupts);
    counts.calls.total + counts.usage.page_faults + counts.ticks_per_second * counts.usage.cpu_seconds() + interrupts
}
