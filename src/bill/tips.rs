//! What would make a program enter the kernel less.

use super::figures::{CallCost, Item};
use super::unit_costs::{PAGE_FAULTS, REFILLS, RING_OPERATIONS, SYSTEM_CALLS};
use crate::model::counts::{Counts, READS, RECEIVES, SENDS, SYNCS, WRITES};

/// A tip is given for what carries at least this share of the cost.
const WORTH_A_TIP: f64 = 0.1;
pub const SMALL_TRANSFER_BYTES: f64 = 4096.0;
/// Ends the tip on buffering.
pub const ASK_FOR_CALLERS: &str = ": `estimate --callers` says where, and how much";

/// The calls that a remedy is for, and the remedy.
const REMEDIES: [(&str, &str); 10] = [
    ("read write pread64 pwrite64 readv writev", "move more in each request"),
    ("recvfrom sendto recvmsg sendmsg", "send fewer and larger messages, as by pipelining requests"),
    (
        "gettimeofday clock_gettime time",
        "the vDSO reads the clock without the kernel, if the clock source allows it (tsc does) and the program uses \
         the C library",
    ),
    ("fsync fdatasync sync_file_range", "each waits for the disk, so commit several records with one"),
    ("sched_yield", "the program yields while it waits for a lock: spin a little first, or sleep on a futex"),
    ("futex", "threads wait for each other: use fewer of them, or hand over work in batches"),
    ("epoll_ctl", "register each socket once, edge-triggered, instead of changing its events for every request"),
    ("epoll_wait epoll_pwait poll ppoll select pselect6", "handle more events for each wake-up, in batches"),
    (
        "openat open close stat lstat fstat newfstatat statx access getdents64 fcntl",
        "these come with every file: keep files open, cache what is known of them, or use fewer and larger ones",
    ),
    ("mmap munmap brk madvise mprotect", "let the allocator keep its memory (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD)"),
];

/// The calls of which several can be made in one entry to the kernel, and how.
const BATCHES: [(&str, &str); 2] = [
    ("read write pread64 pwrite64 readv writev", "io_uring"),
    ("recvfrom sendto recvmsg sendmsg", "sendmmsg, recvmmsg or io_uring"),
];
/// Batching has work of its own, so it is suggested only where entering is at least this much of a call's cost.
const WORTH_BATCHING_PCT: f64 = 50.0;

/// Any program makes up to this many calls of a kind just to start.
const CALLS_TO_START_UP: u64 = 100;

/// `calls` come dearest first.
pub fn tips(items: &[Item], calls: &[CallCost], counts: &Counts) -> Vec<String> {
    let total: f64 = items.iter().filter_map(|item| item.cost_pct).map(f64::abs).sum();
    let mut of_calls: f64 = calls.iter().map(|call| call.share_pct).sum();
    // io_uring's operations take the place of calls, so the few calls beside a busy ring are not worth a tip.
    if cost_of(items, SYSTEM_CALLS) > 0.0 {
        of_calls *= 1.0 + cost_of(items, RING_OPERATIONS) / cost_of(items, SYSTEM_CALLS);
    }
    let mut tips = Vec::new();
    for (names, remedy) in REMEDIES {
        let matching = || calls.iter().filter(|call| names.split(' ').any(|name| name == call.name));
        let share: f64 = matching().map(|call| call.share_pct).sum();
        let count: u64 = matching().map(|call| call.count).sum();
        if count > CALLS_TO_START_UP && share >= WORTH_A_TIP * of_calls && calls_cost_something(items) {
            let names: Vec<&str> = matching()
                .filter(|call| call.share_pct >= share / 20.0)
                .take(3)
                .map(|call| call.name.as_str())
                .collect();
            let remedy = for_transfers(names[0], counts).unwrap_or(remedy.to_owned());
            let at_entry = matching().map(|call| call.share_pct * call.entry_pct.unwrap_or_default()).sum::<f64>();
            let batching = batching(names[0], at_entry / share).unwrap_or_default();
            tips.push((share, format!("{}: {remedy}.{batching}", names.join(", "))));
        }
    }
    tips.sort_by(|a, b| b.0.total_cmp(&a.0));
    let carries =
        |what| items.iter().any(|it| it.what == what && it.cost_pct.unwrap_or(0.0).abs() > WORTH_A_TIP * total);
    let memory = [
        (PAGE_FAULTS, "Page faults: huge pages take one fault where small pages take hundreds."),
        (REFILLS, "TLB refills: huge pages need fewer entries, and PCID keeps them across a kernel entry."),
    ];
    let memory = memory.into_iter().filter(|(what, _)| carries(*what)).map(|(_, tip)| tip.to_owned());
    for_io_uring(items, calls, counts).into_iter().chain(tips.into_iter().map(|(_, tip)| tip)).chain(memory).collect()
}

/// Says whether a ring pays for entering the kernel, which larger batches would cut, or for its operations.
fn for_io_uring(items: &[Item], calls: &[CallCost], counts: &Counts) -> Option<String> {
    const ENTER: &str = "io_uring_enter";
    /// Where the calls are a smaller part of the ring's cost than this, larger batches are not worth their work.
    const WORTH_LARGER_BATCHES_PCT: f64 = 20.0;
    let entries = counts.calls.named(&[ENTER]);
    let share_of_calls = calls.iter().find(|call| call.name == ENTER).map_or(0.0, |call| call.share_pct / 100.0);
    let share_of_refills = entries / (counts.calls.total + counts.usage.page_faults).max(1.0);
    let of_entries = share_of_calls * cost_of(items, SYSTEM_CALLS) + share_of_refills * cost_of(items, REFILLS);
    let of_ring = of_entries + cost_of(items, RING_OPERATIONS);
    let total: f64 = items.iter().filter_map(|item| item.cost_pct).map(f64::abs).sum();
    if of_ring <= WORTH_A_TIP * total {
        return None;
    }

    let traced = counts.hidden.as_ref().map(|hidden| &hidden.ring_operations).filter(|kinds| !kinds.is_empty());
    let operations: f64 = match traced {
        Some(kinds) => kinds.values().sum(),
        // Without tracepoints, each call still says how many operations it submits.
        None => counts.calls.variants.iter().filter(|call| call.name == ENTER).map(|call| call.batched).sum(),
    };
    let batch = match operations / entries {
        ..0.75 => "most calls submit nothing, and only wait or look for results".to_owned(),
        ..1.5 => "each call submits about one operation".to_owned(),
        each @ ..10_000.0 => format!("each call submits about {each:.0} operations"),
        _ => "the ring works with hardly any calls".to_owned(),
    };
    let commonest = traced.and_then(|kinds| kinds.iter().max_by(|a, b| a.1.total_cmp(b.1)));
    let what = match commonest {
        Some((kind, count)) if kind != "other" && *count > operations / 2.0 => {
            format!("the operations, mostly `{kind}`")
        }
        _ => "the operations".to_owned(),
    };
    let entries_pct = 100.0 * of_entries / of_ring;
    let remedy = if entries_pct >= WORTH_LARGER_BATCHES_PCT {
        format!(
            "Submitting and collecting more at once can save up to {entries_pct:.0}% of what the ring pays for mitigations. \
             The calls' own time is saved on top of that."
        )
    } else {
        format!(
            "Larger batches would save little of what the ring pays for mitigations, since {:.0}% of that is for the \
             kernel's work on {what}. Only fewer and larger operations would cut that.",
            100.0 - entries_pct
        )
    };
    Some(format!("{ENTER}: {batch}. {remedy}"))
}

/// Making fewer calls is no remedy where the bill shows them all as 0.0%, as for a program that only takes page faults.
fn calls_cost_something(items: &[Item]) -> bool {
    cost_of(items, SYSTEM_CALLS) >= 0.05
}

/// The size of one line of the bill, in per cent.
fn cost_of(items: &[Item], what: &str) -> f64 {
    items.iter().find(|item| item.what == what).and_then(|item| item.cost_pct).map_or(0.0, f64::abs)
}

/// Batching saves the entries alone. The kernel still does the work of each request, and pays for that as before.
fn batching(call: &str, entry_pct: f64) -> Option<String> {
    let (_, means) = BATCHES.iter().find(|(names, _)| names.split(' ').any(|name| name == call))?;
    (entry_pct >= WORTH_BATCHING_PCT).then(|| {
        format!(
            " Batching with {means} saves only the entries to the kernel: at most {entry_pct:.0}% of what these calls pay \
             for mitigations."
        )
    })
}

/// Whether `tip` is one of those above, and `call` the dearest of the calls that it is for.
pub fn is_led_by(tip: &str, call: &str) -> bool {
    tip.split([',', ':']).next() == Some(call)
}

/// A remedy that fits how the program uses `call`, as far as the counts show that. `--callers` sees each file by itself.
fn for_transfers(call: &str, counts: &Counts) -> Option<String> {
    let calls = &counts.calls;
    let is_read = READS.contains(&call) || RECEIVES.contains(&call);
    // /proc counts the bytes of reads and writes, but not those of the calls that only sockets have.
    let average = match counts.usage.transfers {
        Some(all) if READS.contains(&call) => all.bytes_read / all.reads,
        Some(all) if WRITES.contains(&call) => all.bytes_written / all.writes,
        _ if RECEIVES.contains(&call) || SENDS.contains(&call) => f64::NAN,
        _ => return None,
    };
    let on_udp: f64 =
        calls.variants.iter().filter(|it| it.name == call && it.variant == "udp").map(|it| it.calls).sum();
    let on_sockets = |names: &[&str]| -> f64 {
        let is_meant = |name: &str, variant: &str| names.contains(&name) && ["tcp", "udp", "unix"].contains(&variant);
        calls.variants.iter().filter(|call| is_meant(&call.name, &call.variant)).map(|call| call.calls).sum()
    };
    let replies =
        if is_read { on_sockets(&WRITES) + on_sockets(&SENDS) } else { on_sockets(&READS) + on_sockets(&RECEIVES) };
    let half = calls.named(&[call]) / 2.0;
    let remedy = if WRITES.contains(&call) && calls.named(&SYNCS) > half {
        "the program syncs about as often as it writes, so only fewer syncs would help: commit several records with one"
    } else if on_sockets(&[call]) > half && replies > half {
        "requests and replies take turns on its sockets, so fewer calls need more requests in each turn, by pipelining \
         them or by making a pipeline deeper"
    } else if on_udp > half {
        "a buffer cannot join datagrams, so have the sender put more into each"
    } else if SENDS.contains(&call) {
        return Some(format!(
            "if these are small and follow each other on one stream, buffering would save most of them{ASK_FOR_CALLERS}"
        ));
    } else if RECEIVES.contains(&call) {
        "each gets only what has come, so fewer calls need a larger buffer here, or a sender that sends more at once"
    } else if call.starts_with('p') || calls.named(&["lseek"]) > half {
        "each names its place in a file. Join those that are neighbours, cache what is read again, and write less often \
         what is overwritten"
    } else if average >= SMALL_TRANSFER_BYTES {
        "each moves a page or more already, so most of the cost goes with the bytes: move fewer of them"
    } else if calls.named(&["close"]) > half {
        "the program closes a file after a call or two, so keep files open, or use fewer and larger ones"
    } else if average.is_finite() {
        let size = if average < 1.5 { "about a byte".to_owned() } else { format!("{average:.0} bytes") };
        return Some(format!(
            "the average {call} moves {size}. If they follow each other in one file or stream, buffering would save most of \
             them{ASK_FOR_CALLERS}"
        ));
    } else {
        return None;
    };
    Some(remedy.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::counts::{CallVariant, Calls, Transfers, Usage};

    /// For the first of these calls, of each of which there are a thousand.
    fn remedy(names: &[&str], variant: &str, bytes_each: f64) -> String {
        let variant = |name: &&str| CallVariant {
            name: (*name).into(),
            variant: variant.into(),
            calls: 1e3,
            ..CallVariant::default()
        };
        let by_name = names.iter().map(|name| ((*name).into(), 1e3)).collect();
        let calls = Calls { by_name, variants: names.iter().map(variant).collect(), ..Calls::default() };
        let transfers =
            Transfers { reads: 1e3, writes: 1e3, bytes_read: 1e3 * bytes_each, bytes_written: 1e3 * bytes_each };
        let usage = Usage { transfers: Some(transfers), ..Usage::default() };
        for_transfers(names[0], &Counts { calls, usage, ..Counts::default() }).unwrap()
    }

    #[test]
    fn what_larger_batches_save_a_ring_is_a_share_of_its_mitigations_and_no_limit_on_time() {
        let item =
            |what: &str, cost| Item { what: what.into(), count: None, cost_pct: Some(cost), cost_range_pct: None };
        let enter = CallCost { name: "io_uring_enter".into(), count: 1000, share_pct: 100.0, entry_pct: None };
        let calls = Calls { total: 1e3, by_name: [(enter.name.clone(), 1e3)].into(), ..Calls::default() };
        let items = [item(SYSTEM_CALLS, 4.0), item(RING_OPERATIONS, 6.0)];
        let tip = for_io_uring(&items, &[enter], &Counts { calls, ..Counts::default() }).unwrap();
        assert!(
            tip.contains("40% of what the ring pays for mitigations. The calls' own time is saved on top"),
            "{tip}"
        );
    }

    #[test]
    fn syncs_that_carry_the_cost_get_a_tip_of_their_own() {
        let item = Item { what: SYSTEM_CALLS.into(), count: None, cost_pct: Some(4.0), cost_range_pct: None };
        let syncs = CallCost { name: "fsync".into(), count: 1000, share_pct: 90.0, entry_pct: None };
        let tips = tips(&[item], &[syncs], &Counts::default());
        assert_eq!(tips, ["fsync: each waits for the disk, so commit several records with one."]);
    }

    #[test]
    fn buffering_is_suggested_only_where_the_counts_allow_that_it_helps() {
        assert!(remedy(&["write"], "file", 24.0).contains("buffering"));
        assert!(remedy(&["write"], "tcp", 24.0).contains("buffering"));
        assert!(remedy(&["writev"], "file", 24.0).contains("buffering"));
        assert!(remedy(&["sendmsg"], "tcp", 24.0).contains("buffering"));
        let others = [
            (remedy(&["sendto"], "udp", 24.0), "datagrams"),
            (remedy(&["sendmsg", "recvmsg"], "tcp", 24.0), "pipelining"),
            (remedy(&["pread64"], "file", 512.0), "neighbours"),
            (remedy(&["read", "lseek"], "file", 512.0), "neighbours"),
            (remedy(&["write", "fdatasync"], "file", 24.0), "fewer syncs"),
            (remedy(&["write", "recvfrom"], "tcp", 24.0), "pipelining"),
            (remedy(&["write"], "file", 65_536.0), "with the bytes"),
            (remedy(&["read", "close"], "file", 300.0), "keep files open"),
        ];
        for (remedy, words) in others {
            assert!(remedy.contains(words) && !remedy.contains("buffering"), "{remedy}");
        }
    }
}
