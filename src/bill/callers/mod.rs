//! Splits a bill by the program's own functions.
//!
//! The bill's own counts say what each kind of call costs in all. The samples of stacks only divide that among the sites
//! that make the call (`payments`), so an error in sampling cannot move cost from one call to another. What belongs to no
//! function that has a name is listed by its reason, and never spread over the others. `batching` says what to do about
//! small reads and writes.

mod batching;
mod figures;
mod payments;
mod remainders;
mod steadiness;
#[cfg(test)]
mod tests;
mod timing;

use std::collections::BTreeMap;

use indexmap::IndexMap;

pub use self::figures::{BusyFile, ByCaller, Caller, NamelessCall, Remainder};
use self::payments::{Payment, Payments};
use self::remainders::{Reason, add_remainder, nameless_part};
use super::estimate::is_worth_cutting;
use super::pricing::Pricing;
use super::{Estimate, tips};
use crate::model::attachment::{JIT_MARK, KERNEL_MARK};
use crate::model::callers::{self, Callers, Entry, Function, Nameless, Site, Stack};
use crate::model::counts::Counts;
use crate::model::warning::Warning;

/// A share whose error may be larger than this many points gets a warning.
const MOST_ERROR_POINTS: f64 = 5.0;
/// Narrower stacks could not be seen in a flame graph, and are drawn as one.
const NARROWEST_STACK_PCT: f64 = 0.05;
const MOST_FILES: usize = 20;
/// If a smaller part of a file's calls has a known size, those say nothing of the rest.
const LEAST_PART_SIZED: f64 = 0.2;

/// Adds the split to `estimate`, which is the bill of `counts`.
pub fn add(estimate: &mut Estimate, sampled: &Callers, counts: &Counts, pricing: &Pricing) {
    let payments = Payments::of(sampled, counts, pricing);
    let (callers, mut unattributed) = by_function(sampled, &payments.of_sites);
    for (reason, share_pct) in &payments.of_nobody {
        add_remainder(&mut unattributed, reason.remainder(*share_pct));
    }
    unattributed.sort_by(|a, b| b.share_pct.total_cmp(&a.share_pct));
    // The time in which a server waits is its load generator's, so its saving is one of CPU time at any prices.
    let effect = if counts.is_server { super::Effect::CpuTime } else { estimate.counts.effect() };
    let batching = batching::of(sampled, &payments, effect);
    // Advice about one function replaces the general tip about the same call.
    estimate.tips.retain(|tip| !batching.iter().any(|case| tips::is_led_by(tip, &case.call)));
    estimate.tips.iter_mut().for_each(|tip| *tip = tip.replace(tips::ASK_FOR_CALLERS, ""));
    if is_worth_cutting(estimate.cost_pct) {
        estimate.tips.splice(0..0, batching.iter().map(|case| case.advice.clone()));
    }
    estimate.warnings.extend(steadiness::warning(sampled, counts));
    if let Some(error) = callers.iter().map(|caller| caller.error_points).reduce(f64::max)
        && error > MOST_ERROR_POINTS
    {
        let message = format!(
            "few of its stacks could be sampled, so a caller's share may be off by {error:.0} points: raise --max-time, or \
             run it while less else is running"
        );
        estimate.warnings.push(Warning::new("few-stacks", message));
    }
    estimate.by_caller = Some(ByCaller {
        callers,
        unattributed,
        callers_by_count: payments.are_by_count,
        stacks_sampled: sampled.sites.iter().map(|site| u64::from(site.samples)).sum(),
        files: files(&payments.of_sites),
        batching,
        stacks: stacks(sampled, &payments),
    });
}

/// The name of a way into the kernel, as the `call` column shows it.
fn call_name(entry: &Entry) -> &str {
    match entry {
        Entry::Call { name, .. } => name,
        Entry::PageFault => "page fault",
        Entry::Wait | Entry::Preemption => "context switch",
    }
}

/// The function to blame for a payment.
fn payer<'a>(sampled: &'a Callers, payment: &Payment) -> Result<&'a Function, Nameless> {
    let stack = &payment.site.stack;
    callers::caller(stack, &sampled.functions).map(|place| &sampled.functions[stack.functions[place]])
}

fn by_function(sampled: &Callers, payments: &[Payment]) -> (Vec<Caller>, Vec<Remainder>) {
    let (mut groups, mut remainders) = (IndexMap::<_, Vec<&Payment>>::new(), Vec::new());
    for payment in payments {
        let call = call_name(&payment.site.entry);
        match payer(sampled, payment) {
            _ if payment.site.entry == Entry::Preemption => {
                add_remainder(&mut remainders, Reason::Preemption.remainder(payment.share_pct));
            }
            Ok(function) => groups.entry((function, call)).or_default().push(payment),
            Err(nameless) => {
                let mut part = nameless_part(sampled, &payment.site.stack, nameless, payment.share_pct);
                let count = payment.count.round() as u64;
                part.calls.push(NamelessCall { call: call.to_owned(), count, share_pct: payment.share_pct });
                add_remainder(&mut remainders, part);
            }
        }
    }
    let mut callers = Vec::new();
    for ((function, call), group) in groups {
        let all = || payments.iter().filter(|payment| call_name(&payment.site.entry) == call);
        let samples: f64 = all().map(|payment| f64::from(payment.site.samples)).sum();
        let own_samples: f64 = group.iter().map(|payment| f64::from(payment.site.samples)).sum();
        // Two samples are added to each side, so that a part of none or all still has an error.
        let part = (own_samples + 2.0) / (samples + 4.0);
        let of_call: f64 = all().map(|payment| payment.share_pct).sum();
        callers.push(Caller {
            function: function.name.clone().unwrap_or_default(),
            call: call.to_owned(),
            share_pct: group.iter().map(|payment| payment.share_pct).sum(),
            error_points: 1.96 * of_call * (part * (1.0 - part) / (samples + 4.0)).sqrt(),
            count: group.iter().map(|payment| payment.count).sum::<f64>().round() as u64,
            file: function.file.clone(),
        });
    }
    callers.sort_by(|a, b| b.share_pct.total_cmp(&a.share_pct));
    (callers, remainders)
}

fn files(payments: &[Payment]) -> Vec<BusyFile> {
    let mut groups = IndexMap::<_, Vec<&Payment>>::new();
    for payment in payments {
        if let Some(file) = &payment.site.file {
            groups.entry((&file.name, &file.kind)).or_default().push(payment);
        }
    }
    let mut files = Vec::new();
    for ((name, kind), group) in groups {
        // A read from a stream asks for as much as there is room for, which says nothing of what it gets.
        let is_stream = !["file", "device"].contains(&kind.as_str());
        let is_sized = |site: &Site| site.bytes > 0.0 && !(is_stream && batching::is_read(call_name(&site.entry)));
        let sized = || group.iter().filter(|payment| is_sized(payment.site));
        let sized_calls: f64 = sized().map(|payment| payment.count).sum();
        let bytes: f64 = sized().map(|payment| payment.bytes()).sum();
        let calls: f64 = group.iter().map(|payment| payment.count).sum();
        files.push(BusyFile {
            name: name.clone(),
            kind: if kind.is_empty() { None } else { Some(kind.clone()) },
            calls: calls.round() as u64,
            bytes_each: if sized_calls > LEAST_PART_SIZED * calls { Some(bytes / sized_calls) } else { None },
            share_pct: group.iter().map(|payment| payment.share_pct).sum(),
        });
    }
    files.sort_by(|a, b| b.share_pct.total_cmp(&a.share_pct));
    files.truncate(MOST_FILES);
    files
}

/// Every stack in folded form, with its share of the bill, for the flame graph.
fn stacks(sampled: &Callers, payments: &Payments) -> BTreeMap<String, f64> {
    let mut all = BTreeMap::<String, f64>::new();
    for Payment { site, share_pct, .. } in &payments.of_sites {
        let mut frames = vec![site.stack.program.clone()];
        if !site.stack.is_whole {
            frames.push("[outer frames not unwound]".to_owned());
        }
        frames.extend(site.stack.functions.iter().map(|place| frame(sampled, &site.stack, *place)));
        frames.dedup_by(|inner, outer| inner == outer && inner.starts_with('['));
        frames.push(format!("{}{KERNEL_MARK}", call_name(&site.entry)));
        if site.entry == Entry::Preemption {
            frames = vec![format!("[{}]", Reason::Preemption.remainder(0.0).what)];
        }
        // The folded form reserves these two characters.
        let frames = Vec::from_iter(frames.iter().map(|frame| frame.replace([';', '\n'], ":")));
        *all.entry(frames.join(";")).or_default() += share_pct;
    }
    for (reason, share_pct) in &payments.of_nobody {
        *all.entry(format!("[{}]", reason.remainder(0.0).what)).or_default() += share_pct;
    }
    let narrow: f64 = all.values().filter(|share| **share < NARROWEST_STACK_PCT).sum();
    all.retain(|_, share| *share >= NARROWEST_STACK_PCT);
    if narrow > 0.0 {
        all.insert("[many narrow stacks]".to_owned(), narrow);
    }
    all
}

fn frame(sampled: &Callers, stack: &Stack, place: usize) -> String {
    let function = &sampled.functions[place];
    match (&function.name, &function.file) {
        (Some(name), Some(_)) => name.clone(),
        (Some(name), None) => format!("{name}{JIT_MARK}"),
        (None, Some(path)) => format!("[{}]", sampled.known_name(path, stack).trim_matches(['[', ']'])),
        (None, None) => format!("[unknown]{JIT_MARK}"),
    }
}
