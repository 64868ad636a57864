//! What each mechanism that a kernel runs adds to each kind of event, with prices that are timed or looked up.

use super::bounded::Bounded;
use super::guests;
use super::pricing::Part;
use super::published::{Published, Source};
use super::today::Here;
use super::unit_costs::UnitCosts;
use crate::model::host::Host;
use crate::model::mitigation::{self, Activity, Arch, Mitigation};
use crate::model::price::{Mechanism, is_safe_ret};

/// How far a return thunk's true cost in linked programs has been from its timed price.
const RETURN_ERROR: Bounded = Bounded { low: 0.83, best: 1.0, high: 1.15 };
/// A retpoline is timed against a call that is predicted. It adds little to one that would have been mispredicted anyway.
const RETPOLINE_ERROR: Bounded = Bounded { low: 0.12, best: 1.0, high: 1.45 };
/// A sequence at a kernel entry can overlap with the work around it, or stall more of that than it does in a loop.
const AT_AN_ENTRY: Bounded = Bounded { low: 0.7, best: 1.0, high: 1.4 };
/// The cheapest system call was timed with all mitigations in it, so together they can be at most this share of it.
const MOST_OF_A_CALL: f64 = 0.9;

/// On POWER, s390 and RISC-V: all mitigations' part of the cheapest system call, and of all other kernel work.
const UNPRICED_ENTRY: Bounded = Bounded { low: 0.0, best: 0.4, high: 0.9 };
const UNPRICED_WORK: Bounded = Bounded { low: 0.0, best: 0.05, high: 0.5 };
const USUAL_CALL_NS: f64 = 300.0;

/// A part for each mitigation that runs. `timed` is given if the machine is the one on which prices were timed.
pub fn parts(published: Published, timed: Option<Here>) -> Vec<Part> {
    let host = published.host;
    let call_ns = timed.and_then(|here| here.prices.system_call);
    let price_of = |mechanism| {
        let timed = timed.and_then(|here| timed_price(mechanism, host, here));
        timed.unwrap_or_else(|| looked_up(mechanism, published))
    };
    let others = match Arch::of(host) {
        Arch::X86 => guests::parts(published, price_of),
        Arch::Arm => Vec::from_iter(arm_store_bypass(published)),
        _ => return Vec::from_iter(unpriced_part(host, call_ns)),
    };
    let mut prices = Vec::new();
    for mechanism in Mechanism::TIMED.into_iter().chain(Mechanism::KERNEL_ONLY).chain(Mechanism::ARM_ONLY) {
        if !mechanism.users(host).is_empty() {
            let (price, source) = price_of(mechanism);
            prices.push((mechanism, price, source));
        }
    }
    // A part is named after its first mechanism, so a main one must lead.
    prices.sort_by_key(|(mechanism, ..)| !mechanism.is_main());
    if let Some(call_ns) = call_ns {
        fit_into_a_call(&mut prices, call_ns);
    }
    let part_of = |(mechanism, price, source): (Mechanism, Bounded, Source)| {
        let mut costs = costs_of(mechanism, price) + side_effects(mechanism, published);
        if dispatches_by_pointer(host) {
            costs.call = costs.call + costs.indirect_call;
        }
        Part::of(&mechanism.users(host), mechanism.title(host), source, costs)
    };
    let mut parts: Vec<Part> = Vec::new();
    for part in prices.into_iter().map(part_of).chain(others) {
        match parts.iter_mut().find(|known| known.mitigation == part.mitigation) {
            // The first of a mitigation's mechanisms is its main one.
            Some(known) => known.costs = known.costs.clone() + part.costs,
            None => parts.push(part),
        }
    }
    parts
}

/// The name under which the table of figures has the price of `mechanism`, in the form that `host` runs.
pub fn figure_of(mechanism: Mechanism, host: &Host) -> &'static str {
    match mechanism {
        Mechanism::PageTableSwitch if lacks_pcid(host) => "page-table-switch-without-pcid",
        Mechanism::Retpoline if is_lfence_retpoline(host) => "retpoline-lfence",
        Mechanism::ReturnThunk if is_safe_ret(host) => "safe-ret",
        // Such a kernel is older than the microcode that made the write cheaper.
        Mechanism::Ibrs if knows_only_flaws_of_2018(host) => "ibrs-2018",
        Mechanism::EntryIbpb => "ibpb",
        _ => mechanism.name(),
    }
}

fn looked_up(mechanism: Mechanism, published: Published) -> (Bounded, Source) {
    if mechanism != Mechanism::BhbLoop {
        return published.price(figure_of(mechanism, published.host));
    }
    published.of_this_core("bhb-without-a-loop").unwrap_or_else(|| {
        let ((barriers, first), (turn, second)) = (published.price("bhb-loop"), published.price("bhb-turn"));
        (barriers + turn.times(published.value("bhb-turns")), first.max(second))
    })
}

fn timed_price(mechanism: Mechanism, host: &Host, here: Here) -> Option<(Bounded, Source)> {
    // A timing is of no use if it was of another kind of thunk, or of a VERW that cleared nothing because the
    // mitigation's microcode was not loaded.
    let is_other = match mechanism {
        Mechanism::ReturnThunk => is_safe_ret(host) != is_safe_ret(here.host),
        Mechanism::Retpoline => is_lfence_retpoline(host),
        Mechanism::Verw => mechanism.users(here.host).is_empty(),
        _ => false,
    };
    if is_other {
        return None;
    }
    let price = here.prices.of(mechanism)?;
    let error = match mechanism {
        Mechanism::ReturnThunk => RETURN_ERROR,
        Mechanism::Retpoline => RETPOLINE_ERROR,
        _ => AT_AN_ENTRY,
    };
    Some((error * price, Source::Timed))
}

/// Shrinks looked-up prices until they fit into the cheapest call, which was timed with them in it. Their high ends are
/// left alone, because a mitigation can also slow the code that runs after the call.
fn fit_into_a_call(prices: &mut [(Mechanism, Bounded, Source)], call_ns: f64) {
    let in_a_call = |timed: bool| -> f64 {
        let own = prices.iter().filter(|(.., source)| (*source == Source::Timed) == timed);
        own.map(|(mechanism, price, _)| costs_of(*mechanism, *price).call.best).sum()
    };
    let room = (MOST_OF_A_CALL * call_ns - in_a_call(true)).max(0.2 * call_ns);
    let factor = (room / in_a_call(false)).min(1.0);
    for (mechanism, price, source) in prices {
        if *source != Source::Timed && costs_of(*mechanism, *price).call.best > 0.0 {
            *price = Bounded { high: price.high, ..*price * factor };
        }
    }
}

fn costs_of(mechanism: Mechanism, price: Bounded) -> UnitCosts {
    use Mechanism::*;
    let none = UnitCosts::default();
    match mechanism {
        Verw | PageTableSwitch | EntryIbpb | Ibrs | BhbLoop => on_each_entry(price),
        Lfence => UnitCosts { page_fault: price, interrupt: price, ..none },
        BhbClear => UnitCosts { call: price, ..none },
        RsbFill | Ibpb | FirmwareCall => UnitCosts { context_switch: price, ..none },
        ReturnThunk | CallDepth => UnitCosts { kernel_return: price, ..none },
        ItsThunk => UnitCosts { kernel_return: price, indirect_call: price, ..none },
        Retpoline | EnhancedIbrs | BhiControl => UnitCosts { indirect_call: price, ..none },
    }
}

/// What a mechanism costs beyond its own instructions, such as the TLB misses that follow a page-table switch.
fn side_effects(mechanism: Mechanism, published: Published) -> UnitCosts {
    let none = UnitCosts::default();
    match mechanism {
        Mechanism::PageTableSwitch => {
            let figure = if lacks_pcid(published.host) { "misses-without-pcid" } else { "misses" };
            UnitCosts { misses: published.value(figure), ..none }
        }
        Mechanism::ReturnThunk => on_each_entry(published.value("untrain")),
        Mechanism::EnhancedIbrs => on_each_entry(published.value("enhanced-ibrs-entry")),
        Mechanism::Ibrs => UnitCosts { kernel_return: published.value("ibrs-return"), ..none },
        _ => none,
    }
}

fn on_each_entry(price: Bounded) -> UnitCosts {
    UnitCosts { call: price, page_fault: price, interrupt: price, ..UnitCosts::default() }
}

fn lacks_pcid(host: &Host) -> bool {
    Arch::of(host) == Arch::X86 && host.cpu.pcid == Some(false)
}

fn knows_only_flaws_of_2018(host: &Host) -> bool {
    const FLAWS: [&str; 5] = ["meltdown", "spectre_v1", "spectre_v2", "spec_store_bypass", "l1tf"];
    host.vulnerabilities.iter().all(|line| FLAWS.contains(&line.name.as_str()))
}

fn spectre_v2_line(host: &Host) -> String {
    host.vulnerability("spectre_v2").map(|line| line.text.to_lowercase()).unwrap_or_default()
}

fn is_lfence_retpoline(host: &Host) -> bool {
    let line = spectre_v2_line(host);
    line.contains("amd retpoline") || line.contains("lfence")
}

/// Until 6.9, every system call went through an indirect call, which the table of counts lacks. The patches that ended
/// that also put BHI into the status line, so the line shows whether an older kernel has them.
fn dispatches_by_pointer(host: &Host) -> bool {
    !spectre_v2_line(host).contains("bhi") && host.kernel_version().is_none_or(|version| version < [6, 9])
}

/// Arm's kernel disables store bypass for its own code, even where no process has asked for it.
fn arm_store_bypass(published: Published) -> Option<Part> {
    let host = published.host;
    let row = mitigation::named("spec_store_bypass", host)?;
    if !row.activity(host).is_switched_on() {
        return None;
    }
    let (percent, source) = published.price("store-bypass-in-the-kernel");
    let entry = match published.of_this_core("store-bypass-firmware") {
        Some((price, _)) if !host.cpu.has("ssbs") => price,
        _ => Bounded::default(),
    };
    let costs = UnitCosts { kernel_work: percent * 0.01, ..on_each_entry(entry) };
    Some(Part::of(&[row], "store-bypass disable in the kernel", source, costs))
}

fn unpriced_part(host: &Host, call_ns: Option<f64>) -> Option<Part> {
    let running: Vec<&Mitigation> =
        mitigation::of_host(host).filter(|row| row.activity(host) == Activity::Running).collect();
    let entry = on_each_entry(UNPRICED_ENTRY * call_ns.unwrap_or(USUAL_CALL_NS));
    let costs = UnitCosts { kernel_work: UNPRICED_WORK, ..entry };
    (!running.is_empty()).then(|| Part::of(&running, "what this kernel runs", Source::Assumed, costs))
}

impl Part {
    pub(super) fn of(rows: &[&Mitigation], title: &str, source: Source, costs: UnitCosts) -> Self {
        let joined = |part: fn(&Mitigation) -> Option<&'static str>, joiner| {
            Vec::from_iter(rows.iter().filter_map(|row| part(row))).join(joiner)
        };
        Self {
            mitigation: rows.iter().map(|row| row.name).collect(),
            title: title.to_owned(),
            parameter: joined(Mitigation::off_word, " "),
            protects: joined(|row| Some(row.protects), "; "),
            incomplete: None,
            source,
            costs,
        }
    }
}
