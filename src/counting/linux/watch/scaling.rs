//! Scales what the windows saw of some work up to all of its CPU time, and says how sure that is.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::ledger::Account;
use super::overhead::{Overhead, Overheads};
use super::windows::{Slice, Window};
use crate::counting::linux::tally::Tally;
use crate::counting::linux::ticks_per_second;
use crate::model::counts::{Calls, Counts, Sampling, Stretch, Usage};
use crate::model::warning::Warning;

/// Tracing's cost in a real program may differ by this share from its cost in a tight loop.
const OVERHEAD_ERROR: f64 = 0.3;
/// Work that ran in fewer windows is not scaled up with confidence, unless they held a good part of it.
const LEAST_WINDOWS: f64 = 2.5;
const GOOD_PART: f64 = 0.25;
/// /proc gives the kernel's time in hundredths of a second, which is as good as this many looks a second.
const ACCOUNTED_SAMPLES: f64 = 100.0;

/// What some processes did in one window.
pub struct Seen {
    /// The length of the window's slot over its own.
    pub weight: f64,
    pub slice: Slice,
}

impl Seen {
    /// `None` if none of `processes` ran.
    pub fn of(window: &Window, processes: &[u32]) -> Option<Self> {
        let mut slices = processes.iter().filter_map(|process| window.slices.get(process));
        let mut slice = slices.next()?.clone();
        slices.for_each(|other| slice.add(other));
        Some(Self { weight: window.weight, slice })
    }

    /// The CPU time that the same work would have taken untraced.
    pub fn untraced_seconds(&self, overhead: Overhead) -> f64 {
        // Even a loop of the cheapest call keeps a good part of its time.
        (self.slice.seconds - self.slice.overhead(overhead)).max(0.15 * self.slice.seconds)
    }
}

/// For work that could not be traced.
pub fn floor(account: &Account) -> Counts {
    let usage = with_kernel_share(account.usage, account.usage.cpu_seconds(), kernel_share(&account.usage));
    Counts {
        stretch: Stretch::Watch,
        usage,
        calls: Calls::floor(usage.transfers.unwrap_or_default()),
        kernel_time_samples: usage.cpu_seconds() * ACCOUNTED_SAMPLES,
        ticks_per_second: ticks_per_second(),
        ..Counts::default()
    }
}

/// The windows of `earlier` periods help to say what goes with a second of this work. Its time is this period's alone.
pub fn counts(account: &Account, earlier: &[Seen], overheads: &Overheads) -> Counts {
    let overhead = overheads.typical();
    // Work with no CPU time is added up window by window, so earlier windows would be counted again.
    let earlier = if account.is_of_idle_cpus { &[] } else { earlier };
    let seen = &Vec::from_iter(earlier.iter().chain(&account.seen));
    let mut tally = Tally::default();
    seen.iter().for_each(|seen| tally.merge(seen.weight, &seen.slice.tally));
    if account.is_of_idle_cpus {
        let sampling = sampling(seen, |_| 1.0, 0.0, 0.0);
        let calls = Calls::default();
        return Counts { calls, hidden: Some(tally.hidden), sampling: Some(sampling), ..floor(account) };
    }
    let untraced = |seen: &Seen| seen.untraced_seconds(overhead);
    let sum = |figure: &dyn Fn(&Seen) -> f64| seen.iter().fold(0.0, |sum, seen| sum + figure(seen));
    let in_this_period = |figure: &dyn Fn(&Seen) -> f64| account.seen.iter().fold(0.0, |sum, seen| sum + figure(seen));
    let weighted_seconds = sum(&|seen| seen.weight * untraced(seen));
    let with_tracing = account.cpu_seconds(overheads);
    let seconds = (with_tracing - in_this_period(&|seen| seen.slice.seconds - untraced(seen))).max(with_tracing / 2.0);
    if weighted_seconds <= 0.0 || seconds <= 0.0 {
        let mut counts = floor(account);
        // Processes that came and went between two windows have left their time only in the cgroup's account.
        if let Some(exact) = account.of_cgroup
            && exact.cpu_seconds() > account.usage.cpu_seconds()
        {
            counts.usage = with_kernel_share(counts.usage, exact.cpu_seconds(), kernel_share(&exact));
            counts.kernel_time_samples = exact.cpu_seconds() * ACCOUNTED_SAMPLES;
        }
        if seconds > 0.0 {
            counts.warnings.push(too_few_samples());
        }
        return counts;
    }
    let mut tally = tally.scaled(seconds / weighted_seconds);
    let mut overhead_share = sum(&|seen| seen.weight * seen.slice.seconds) / weighted_seconds - 1.0;
    // Each look of the clock makes a running guest exit.
    let looks = sum(&|seen| seen.weight * seen.slice.clock_samples[1]) * seconds / weighted_seconds;
    let runs_guests = tally.hidden.guest_exits > 0.0;
    tally.hidden.guest_exits = (tally.hidden.guest_exits - looks).max(tally.hidden.guest_exits / 4.0);

    // Where /proc has accounted for every process, its exact counts are better than any that are scaled up.
    let is_all_accounted = account.usage.cpu_seconds() > 0.9 * with_tracing;
    let mut usage = Usage { context_switches: tally.context_switches, ..account.usage };
    let mut calls = Calls { names_are_sampled: true, ..tally.calls() };
    let mut exact_share = 0.0;
    if !is_all_accounted {
        (usage.page_faults, usage.transfers) = (tally.page_faults, None);
    } else if let Some(factor) = calls.scale_to(usage.transfers)
        && (0.5..2.0).contains(&factor)
    {
        calls = calls.scaled(factor);
        let transfers = usage.transfers.unwrap_or_default();
        exact_share = ((transfers.reads + transfers.writes) / tally.scaled(factor).all_events()).min(1.0);
        overhead_share *= 1.0 - exact_share;
    }

    let accounted = account.of_cgroup.unwrap_or(account.usage);
    let mut kernel = (kernel_share(&accounted), accounted.cpu_seconds().min(seconds) * ACCOUNTED_SAMPLES);
    // The clock cannot look into a guest, and finds the kernel's handling of the exit instead.
    if !runs_guests {
        kernel = pooled(kernel, by_the_clock(&account.seen, overhead));
    }
    let seen_share = (in_this_period(&untraced) / seconds).min(1.0);
    let mut sampling = sampling(seen, untraced, seen_share, OVERHEAD_ERROR * overhead_share);
    sampling.error_factor = sampling.error_factor.powf(1.0 - 0.7 * exact_share);
    calls.is_floor = evenly_weighted(seen, untraced) < LEAST_WINDOWS && seen_share < GOOD_PART;
    Counts {
        usage: with_kernel_share(usage, seconds, kernel.0),
        kernel_time_samples: kernel.1,
        warnings: if calls.is_floor { vec![too_few_samples()] } else { Vec::new() },
        calls,
        hidden: Some(tally.hidden),
        sampling: Some(sampling),
        ..floor(account)
    }
}

fn too_few_samples() -> Warning {
    let message = "it ran too seldom for the short windows of tracing to catch it, so the cost has no upper end: watch \
                   for longer with --max-time";
    Warning::new("too-few-samples", message)
}

fn kernel_share(usage: &Usage) -> f64 {
    if usage.cpu_seconds() > 0.0 { (usage.system_seconds / usage.cpu_seconds()).clamp(0.0, 1.0) } else { 0.0 }
}

fn with_kernel_share(usage: Usage, seconds: f64, share: f64) -> Usage {
    let seconds = seconds.max(0.0);
    Usage { user_seconds: seconds * (1.0 - share), system_seconds: seconds * share, ..usage.not_negative() }
}

/// The kernel's share of the untraced time by the windows' own clock, and how many plain looks that is worth.
fn by_the_clock(seen: &[Seen], overhead: Overhead) -> (f64, f64) {
    let looks = |seen: &Seen| seen.slice.clock_samples.iter().sum::<f64>();
    let (mut user, mut untraced, mut traced) = (0.0, 0.0, 0.0);
    for seen in seen.iter().filter(|seen| looks(seen) > 0.0) {
        // Tracing happens in the kernel, so it leaves the time in user code as it was.
        user += seen.weight * seen.slice.seconds * seen.slice.clock_samples[0] / looks(seen);
        untraced += seen.weight * seen.untraced_seconds(overhead);
        traced += seen.weight * seen.slice.seconds;
    }
    if untraced <= 0.0 {
        return (0.0, 0.0);
    }
    ((1.0 - user / untraced).max(0.0), seen.iter().map(looks).sum::<f64>() * (untraced / traced).powi(2))
}

/// Joins two shares, each with the looks that it rests on. Work that keeps step with the kernel's tick fools the first.
fn pooled(by_ticks: (f64, f64), by_clock: (f64, f64)) -> (f64, f64) {
    let looks = by_ticks.1 + by_clock.1;
    let noise = 0.5 * (by_ticks.1.recip() + by_clock.1.recip()).sqrt();
    if looks <= 0.0 || (by_ticks.0 - by_clock.0).abs() > 3.0 * noise {
        return by_clock;
    }
    ((by_ticks.0 * by_ticks.1 + by_clock.0 * by_clock.1) / looks, looks)
}

/// How many windows of equal weight would say as much as these.
fn evenly_weighted(seen: &[&Seen], seconds: impl Fn(&Seen) -> f64) -> f64 {
    let weights = || seen.iter().map(|seen| seen.weight * seconds(seen));
    weights().sum::<f64>().powi(2) / weights().map(|weight| weight * weight).sum::<f64>()
}

/// The error of the events for each second, from how much the windows differed and how little of the work they held.
fn sampling(seen: &[&Seen], seconds: impl Fn(&Seen) -> f64, seen_share: f64, other_error: f64) -> Sampling {
    let events = |seen: &Seen| seen.weight * seen.slice.tally.all_events();
    let time = |seen: &Seen| seen.weight * seconds(seen);
    let (all_events, all_time): (f64, f64) =
        (seen.iter().copied().map(events).sum(), seen.iter().copied().map(time).sum());
    let windows = evenly_weighted(seen, &seconds).max(2.0);
    let deviation = |seen: &Seen| events(seen) / all_events.max(f64::MIN_POSITIVE) - time(seen) / all_time;
    let variance = seen.iter().map(|seen| deviation(seen).powi(2)).sum::<f64>() * windows / (windows - 1.0);
    let quantile = StudentsT::new(0.0, 1.0, windows - 1.0).map_or(2.0, |t| t.inverse_cdf(0.975));
    // Windows that agree may still all have missed a phase, of about the size that one of them stands for.
    let unseen = (quantile * variance.sqrt()).hypot(1.0 / windows) * (1.0 - seen_share).sqrt();
    Sampling { windows: seen.len() as u32, seen_share, error_factor: unseen.hypot(other_error).min(3.0).exp() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A second of CPU time, of which each window saw a millisecond with so many calls.
    fn watched(calls: &[f64]) -> Counts {
        let seen = |calls: &f64| {
            let mut slice = Slice { seconds: 1e-3, ..Slice::default() };
            slice.tally.unnamed_calls = *calls;
            Seen { weight: 20.0, slice }
        };
        let usage = Usage { user_seconds: 1.0, ..Usage::default() };
        counts(
            &Account { usage, seen: calls.iter().map(seen).collect(), ..Account::default() },
            &[],
            &Overheads::default(),
        )
    }

    #[test]
    fn windows_that_differ_or_are_few_widen_the_range() {
        let (steady, uneven, few) = (watched(&[50.0; 30]), watched(&[0.0, 100.0].repeat(15)), watched(&[50.0; 4]));
        for counts in [&steady, &uneven, &few] {
            assert!((counts.calls.total - 50_000.0).abs() < 1e-6 && !counts.calls.is_floor);
        }
        let [steady, uneven, few] = [steady, uneven, few].map(|counts| counts.sampling.unwrap().error_factor);
        assert!(steady < 1.05 && uneven > 1.3 && few > 1.2, "{steady} {uneven} {few}");
    }

    #[test]
    fn work_that_was_hardly_seen_is_a_floor_and_says_why() {
        for counts in [watched(&[]), watched(&[50.0])] {
            assert!(counts.calls.is_floor && counts.warnings[0].code == "too-few-samples");
        }
    }

    #[test]
    fn earlier_windows_give_the_rate_and_this_period_gives_the_time() {
        let mut slice = Slice { seconds: 1e-3, ..Slice::default() };
        slice.tally.unnamed_calls = 50.0;
        let earlier = [(); 6].map(|()| Seen { weight: 20.0, slice: slice.clone() });
        let account = Account { usage: Usage { user_seconds: 0.002, ..Usage::default() }, ..Account::default() };
        let counts = counts(&account, &earlier, &Overheads::default());
        assert!((counts.calls.total - 100.0).abs() < 1e-6 && !counts.calls.is_floor);
        assert_eq!(counts.sampling.unwrap().seen_share, 0.0);
    }

    #[test]
    fn the_time_that_tracing_took_is_left_out() {
        let slice = Slice { seconds: 1e-3, events: 2000.0, records: 500.0, ..Slice::default() };
        let seconds = Seen { weight: 1.0, slice }.untraced_seconds(Overhead { event: 250e-9, record: 200e-9 });
        assert!((seconds - 0.4e-3).abs() < 1e-12);
    }

    #[test]
    fn ticks_that_never_fall_in_the_kernel_are_overruled() {
        assert_eq!(pooled((0.0, 100.0), (0.8, 200.0)), (0.8, 200.0));
        assert_eq!(pooled((0.5, 100.0), (0.625, 100.0)), (0.5625, 200.0));
    }

    #[test]
    fn a_service_that_no_window_caught_keeps_the_time_of_its_cgroup() {
        let of_cgroup = Some(Usage { user_seconds: 0.5, system_seconds: 1.5, ..Usage::default() });
        let counts = counts(&Account { of_cgroup, ..Account::default() }, &[], &Overheads::default());
        assert_eq!((counts.usage.user_seconds, counts.usage.system_seconds, counts.calls.is_floor), (0.5, 1.5, true));
    }
}
