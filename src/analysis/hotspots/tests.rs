use super::*;
use crate::model::attachment::Folded;
use crate::model::results::ConditionRecord;

fn stacks(counts: &[(&str, u32)]) -> Stacks {
    let folded = Folded(counts.iter().map(|(stack, count)| ((*stack).to_owned(), f64::from(*count))).collect());
    let kernel = counts.iter().any(|(stack, _)| stack.contains("_[k]"));
    Stacks { trigger: Trigger::CpuClock, kernel, samples: folded.total() as u64, squares: folded.total(), folded }
}

/// Each side is a list of replicates: their work and their stacks.
fn profiled(sides: [Vec<(f64, Stacks)>; 2]) -> Hotspots {
    let mut run = Run::default();
    for (name, replicates) in ["before", "after"].into_iter().zip(sides) {
        run.conditions.push(ConditionRecord { name: name.to_owned(), ..ConditionRecord::default() });
        for (replicate, (work, stacks)) in (0..).zip(replicates) {
            let (condition, benchmark, content) = (name.to_owned(), "app".to_owned(), Content::Stacks(stacks));
            run.attachments.push(Attachment { condition, benchmark, replicate, work, content });
        }
    }
    of_results(&Results { runs: vec![run] })
}

fn once(before: &[(&str, u32)], after: &[(&str, u32)]) -> Hotspots {
    profiled([vec![(1.0, stacks(before))], vec![(1.0, stacks(after))]])
}

fn table(found: &Hotspots) -> Vec<(&str, f64, f64)> {
    found.hotspots.iter().map(|row| (row.symbol.as_str(), row.baseline, row.candidate)).collect()
}

#[test]
fn the_same_samples_over_half_the_work_are_twice_the_time() {
    let same = stacks(&[("app;parse", 1000), ("app;read;vfs_read_[k]", 3000)]);
    let found = profiled([vec![(100.0, same.clone())], vec![(50.0, same)]]);
    assert_eq!(table(&found), [("vfs_read", 30.0, 60.0), ("parse", 10.0, 20.0)]);
    assert_eq!(
        (found.profiles[0].growth_pct(), found.profiles[0].candidate.kernel_share_pct),
        (Some(100.0), Some(75.0))
    );
    assert!(found.hotspots.iter().all(|row| !row.within_noise));
}

#[test]
fn addresses_go_to_their_caller_and_mitigations_are_marked() {
    let after = [
        ("app;filter_[k];0xffffffffc0001000", 5),
        ("app;filter_[k];[unknown]_[k];[unknown]_[k]", 4),
        ("app;filter+0x1f_[k]", 1),
        ("app;read;fffffe0000006000", 3),
        ("app;clear_bhb_loop_[k]", 2),
        ("app;face", 1),
    ];
    let found = once(&[("app;filter_[k]", 1)], &after);
    assert_eq!(
        table(&found),
        [("filter", 1.0, 10.0), ("read", 0.0, 3.0), ("clear_bhb_loop", 0.0, 2.0), ("face", 0.0, 1.0)]
    );
    let marked: Vec<_> = found.hotspots.iter().map(|row| row.mitigation.is_some()).collect();
    assert_eq!(marked, [false, false, true, false]);
    assert_eq!(found.profiles[0].candidate.kernel_share_pct, Some(100.0 * 15.0 / 16.0));
}

#[test]
fn a_side_without_samples_is_unknown_and_not_free() {
    let found = once(&[("app;work", 500)], &[]);
    assert!(found.hotspots.is_empty() && found.is_incomplete());
    assert_eq!((found.profiles[0].candidate.total, found.warnings[0].code.as_str()), (None, "no-samples"));
}

#[test]
fn unmarked_stacks_match_marked_ones_and_have_no_kernel_share() {
    let found = once(&[("app;vfs_read", 300)], &[("app;vfs_read_[k]", 400)]);
    assert_eq!(table(&found), [("vfs_read", 300.0, 400.0)]);
    assert_eq!((found.profiles[0].baseline.kernel_share_pct, found.hotspots[0].kernel), (None, None));
    assert_eq!(found.warnings[0].code, "sampled-differently");
}

#[test]
fn many_samples_do_not_outvote_replicates_that_disagree() {
    let side = |counts: [u32; 4]| counts.map(|count| (1.0, stacks(&[("app;work", count)]))).to_vec();
    let is_noise = |after| profiled([side([50_000; 4]), side(after)]).hotspots[0].within_noise;
    assert!(is_noise([40_000, 70_000, 45_000, 65_000]));
    assert!(!is_noise([55_000; 4]));
}

#[test]
fn one_stray_sample_on_the_side_with_less_work_is_noise() {
    let after = stacks(&[("app;work", 75), ("app;stray", 1)]);
    let found = profiled([vec![(2000.0, stacks(&[("app;work", 75)]))], vec![(100.0, after)]]);
    assert_eq!(Vec::from_iter(found.hotspots.iter().map(|row| row.within_noise)), [false, true]);
}

#[test]
fn two_draws_from_one_profile_seldom_differ() {
    let mut random = fastrand::Rng::with_seed(6);
    let names: Vec<String> = (0..60).map(|number| format!("app;f{number}")).collect();
    let mut draw = |samples: u32| {
        let mut counts: Vec<(&str, u32)> = names.iter().map(|name| (name.as_str(), 0)).collect();
        (0..samples).for_each(|_| counts[(random.f64().powi(3) * 60.0) as usize].1 += 1);
        vec![(f64::from(samples), stacks(&counts))]
    };
    let has_a_finding = |found: Hotspots| found.hotspots.iter().any(|row| !row.within_noise);
    let false_alarms = (0..100).filter(|_| has_a_finding(profiled([draw(1000), draw(2000)]))).count();
    assert!(false_alarms <= 8, "{false_alarms} of 100");
}
