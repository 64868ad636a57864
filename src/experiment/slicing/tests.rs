//! The audit, on simulated jobs whose true cost is known.

use super::{Audit, Manner};
use crate::model::results::{AuditedReplicate, Better};
use crate::stats::ratio::Ratio;
use crate::stats::simulation::Noise;
use crate::stats::summary::median;

const TRIALS: u64 = 1000;

/// The times of the sides in whole turns, in the usual slices and in harsh ones. The second side is the one judged.
type Job<const SIDES: usize = 2> = [[f64; SIDES]; 3];

/// The deviation of log time: of the machine from one run to the next, and of a side within a sliced replicate.
#[derive(Clone, Copy, Debug)]
struct Day {
    machine: f64,
    slices: f64,
}

/// As gzip met them on a shared virtual machine.
const NOISY: Day = Day { machine: 0.08, slices: 0.0032 };
const QUIET: Day = Day { machine: 0.01, slices: 0.0015 };

struct Trial {
    holds_the_truth: bool,
    half_width: f64,
    failed: bool,
}

fn trial<const SIDES: usize>(job: Job<SIDES>, day: Day, wanted: usize, seed: u64) -> Trial {
    let mut noise = Noise::new(seed);
    let mut take = |manner: Manner| {
        let shared = day.machine * noise.normal();
        let (times, shared, own) = match manner {
            Manner::Whole => (job[0], 0.0, day.machine),
            Manner::Sliced => (job[1], shared, day.slices),
            Manner::Harsh => (job[2], shared, day.slices),
        };
        AuditedReplicate {
            manner,
            seconds: 2.0,
            values: times.iter().map(|time| time * (shared + own * noise.normal()).exp()).collect(),
        }
    };
    let (warm_up, mut taken, mut failed) = (take(Manner::Whole).values, Vec::new(), false);
    loop {
        let audit = Audit::new(&taken, Some(warm_up.clone()), Better::Lower, false);
        if !failed && audit.failure().or(audit.drawback(1.0)).is_some() {
            failed = true;
            taken.clear();
        }
        let counted = taken.iter().filter(|replicate| (replicate.manner == Manner::Whole) == failed);
        let (under, over): (Vec<f64>, Vec<f64>) = counted.map(|it| (it.values[0], it.values[1])).unzip();
        if under.len() >= wanted && (failed || !audit.wants_whole_turns()) {
            let ratio = Ratio::paired(&under, &over).unwrap();
            let half_width = ratio.spread.unwrap().half_width() + if failed { 0.0 } else { audit.leeway(1) };
            let error = (ratio.value * job[0][0] / job[0][1]).ln();
            return Trial { holds_the_truth: error.abs() <= half_width, half_width, failed };
        }
        taken.push(take(if failed { Manner::Whole } else { audit.next_manner() }));
    }
}

fn share(trials: &[Trial], holds: fn(&Trial) -> bool) -> f64 {
    trials.iter().filter(|trial| holds(trial)).count() as f64 / trials.len() as f64
}

fn trials<const SIDES: usize>(job: Job<SIDES>, day: Day, replicates: usize) -> Vec<Trial> {
    (0..TRIALS).map(|seed| trial(job, day, replicates, seed)).collect()
}

/// A job of which slices hide `hidden` of the candidate's time, because it is spent waiting.
fn waiting(hidden: f64) -> Job {
    [1.0, 0.5, 0.25].map(|counted| [1.0, 1.2 + 2.0 * hidden * counted])
}

/// A job in which a timer adds `added` to the candidate's time for each moment that it is stopped.
fn with_a_timer(added: f64) -> Job {
    [0.0, 1.0, 3.0].map(|stops| [1.0, 1.1 + added * stops])
}

#[test]
fn the_interval_holds_the_truth_whatever_the_size_of_the_error() {
    for error in [0.005, 0.01, 0.02, 0.04, 0.15] {
        for (job, day) in [(waiting(error), NOISY), (waiting(error), QUIET), (with_a_timer(error), NOISY)] {
            let held = share(&trials(job, day, 10), |trial| trial.holds_the_truth);
            assert!(held >= 0.88, "{held} for {job:?} on {day:?}");
        }
    }
}

/// A job whose whole cost is a wait, of which slices count only the part during which its side runs.
fn only_waiting<const SIDES: usize>(cost: f64) -> Job<SIDES> {
    let in_usual = 1.0 / SIDES as f64;
    [1.0, in_usual, in_usual / 2.0].map(|counted| {
        let mut times = [1.0; SIDES];
        times[1] += cost * counted;
        times
    })
}

#[test]
fn the_interval_holds_a_cost_that_is_all_waiting_however_many_sides_hide_it() {
    for cost in [0.005, 0.01, 0.02, 0.04, 0.08, 0.2] {
        let [two, four] = [trials(only_waiting::<2>(cost), NOISY, 10), trials(only_waiting::<4>(cost), NOISY, 10)];
        let held = [two, four].map(|trials| share(&trials, |trial| trial.holds_the_truth));
        assert!(held.iter().all(|held| *held >= 0.88), "{held:?} for {cost}");
    }
}

#[test]
fn a_clock_that_cuts_both_sides_short_is_found_although_it_leaves_no_cost() {
    let time_limit = [[1.0, 1.2], [0.8, 0.8], [0.4, 0.4]];
    assert!(share(&trials(time_limit, NOISY, 10), |trial| trial.failed) > 0.95);
}

#[test]
fn an_error_that_is_the_same_in_all_slices_is_found_if_whole_turns_can_see_it() {
    for (cost, day) in [(0.1, QUIET), (0.6, NOISY)] {
        let hidden_wait = [[1.0, 1.0 + cost], [1.0, 1.0], [1.0, 1.0]];
        let held = share(&trials(hidden_wait, day, 10), |trial| trial.holds_the_truth);
        assert!(held >= 0.9, "{held} for {cost} on {day:?}");
    }
}

#[test]
fn sound_slices_are_seldom_given_up_and_stay_far_narrower_than_whole_turns() {
    // Seven whole replicates would give ±10%.
    for (ratio, most_half_width) in [(1.0, 0.01), (1.3, 0.03)] {
        let trials = trials([[1.0, ratio]; 3], NOISY, 7);
        let half_width = median(&Vec::from_iter(trials.iter().map(|trial| trial.half_width))).unwrap();
        assert!(half_width <= most_half_width, "{half_width} for {ratio}");
        assert!(share(&trials, |trial| trial.failed) <= 0.04 && share(&trials, |trial| trial.holds_the_truth) >= 0.92);
    }
}

#[test]
fn one_harsh_replicate_that_disagrees_is_repeated_before_slices_are_given_up() {
    let replicate = |manner, cost: f64| AuditedReplicate { manner, seconds: 3.0, values: vec![1.0, 1.0 + cost] };
    let mut taken = Vec::from([0.002, -0.002, 0.001, -0.001].map(|cost| replicate(Manner::Sliced, cost)));
    taken.extend([replicate(Manner::Whole, 0.0), replicate(Manner::Harsh, 0.12)]);
    let audit_of = |taken: &[AuditedReplicate]| Audit::new(taken, None, Better::Lower, true);
    let three_usual = audit_of(&taken[1..]);
    assert_eq!((three_usual.failure(), three_usual.next_manner()), (None, Manner::Harsh));
    assert!(three_usual.leeway(1) > 0.12);

    let fails_after =
        |cost| audit_of(&[taken.clone(), vec![replicate(Manner::Harsh, cost)]].concat()).failure().is_some();
    assert!(fails_after(0.12) && !fails_after(0.0));
}

#[test]
fn slices_give_way_where_their_leeway_is_wider_than_whole_turns_would_be() {
    let erratic = Day { machine: 0.02, slices: 0.06 };
    let trials = trials([[1.0, 1.4]; 3], erratic, 20);
    assert!(share(&trials, |trial| trial.failed && trial.half_width < 0.03) > 0.9);
    assert!(share(&trials, |trial| trial.holds_the_truth) >= 0.9);
}

#[test]
fn a_long_job_gives_up_wide_slices_before_it_has_had_many_whole_turns() {
    // As PostgreSQL met them. Seven replicates include only two whole ones.
    let calm_machine = Day { machine: 0.02, slices: 0.03 };
    let trials = trials([[1.0, 1.35]; 3], calm_machine, 7);
    let half_width = median(&Vec::from_iter(trials.iter().map(|trial| trial.half_width))).unwrap();
    assert!(half_width < 0.04, "{half_width}");
    assert!(share(&trials, |trial| trial.holds_the_truth) >= 0.92);
}

#[test]
fn with_no_time_left_slices_give_way_only_to_the_whole_turns_that_have_been_taken() {
    let gives_way = |scatter_in_slices: f64, part_repeatable: f64| {
        let replicate = |manner, number: usize, scatter: f64| {
            let off = if number.is_multiple_of(2) { scatter } else { -scatter };
            AuditedReplicate { manner, seconds: 2.0, values: vec![1.0, 1.4 * off.exp()] }
        };
        let mut taken = Vec::from_iter((0..4).map(|number| replicate(Manner::Whole, number, 0.03)));
        taken.extend((0..12).map(|number| replicate(Manner::Sliced, number, scatter_in_slices)));
        taken.extend((0..4).map(|number| replicate(Manner::Harsh, number, scatter_in_slices)));
        Audit::new(&taken, None, Better::Lower, false).drawback(part_repeatable).is_some()
    };
    assert!(gives_way(0.02, 1.0) && !gives_way(0.02, 0.0));
    assert!(gives_way(0.06, 0.0) && !gives_way(0.005, 1.0));
}
