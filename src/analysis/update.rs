//! Splits what a kernel update cost into the mitigations' part and the rest.
//!
//! Times add, so every part is in per cent of the old kernel's time with its mitigations on, and the parts add up.

use serde::Serialize;

use super::attribution::contrast::contrast;
use super::attribution::{Cost, REMAINDER, Share, main_series};
use super::comparison::Remedy;
use super::ladder;
use super::replicates;
use crate::model::condition::Condition;
use crate::model::design::Update;
use crate::model::host::Host;
use crate::model::mitigation::switch::KERNEL_KEY;
use crate::model::mitigation::{self, Activity, Mitigation};
use crate::model::mitigation_set::MitigationSet;
use crate::model::results::{Basis, Results, Run, Series};
use crate::model::warning::{GUEST_DIFFERS, Warning};
use crate::stats::ratio::Spread;

#[derive(Clone, Debug, Serialize)]
pub struct UpdateSplit {
    pub system: Option<String>,
    pub benchmark: String,
    pub basis: Basis,
    pub total: Cost,
    pub mitigations: Cost,
    /// The change that is there with every mitigation off.
    pub rest: Cost,
    /// The mitigations' part, split among those that changed. The remainder is the change in what all the others cost.
    pub shares: Vec<Share>,
    /// What would settle the split. It is present while either part, the mitigations or the rest, may or may not
    /// matter.
    pub remedy: Option<Remedy>,
}

/// The conditions are the old and the new kernel, each again with everything off, and then those of the steps.
pub fn plan(old_kernel: &str, old: &Host, new: &Host) -> (Update, Vec<Condition>) {
    const SIDES: [&str; 2] = ["old", "new"];
    let hosts = [old, new];
    let mut conditions = Vec::new();
    let mut add = |side: usize, state: &str, words: Vec<String>| {
        let kernel = (side == 0).then(|| format!("{KERNEL_KEY}={old_kernel}"));
        let name = if state.is_empty() { SIDES[side].to_owned() } else { format!("{}, {state}", SIDES[side]) };
        conditions.push(Condition { name: name.clone(), words: kernel.into_iter().chain(words).collect() });
        name
    };
    let all_on = [0, 1].map(|side| add(side, "", Vec::new()));
    let all_off = [0, 1].map(|side| add(side, "all off", ladder::all_off(hosts[side])));
    let changed = mitigation::changes(hosts[0], new);
    let running = hosts.map(|host| {
        Vec::from_iter(ladder::switchable(host).into_iter().filter(|row| row.activity(host) == Activity::Running))
    });
    let groups = [0, 1].map(|side| ladder::group_by_mechanism(&running[side], hosts[side]));
    let (mut steps, mut names, mut off) = (Vec::new(), all_on.clone(), [Vec::<&Mitigation>::new(), Vec::new()]);
    for change in &changed {
        let mut gone = indexmap::IndexSet::from([change.mitigation.as_str()]);
        // Mitigations that share a mechanism can only go off together, and they must go off under both kernels.
        for group in groups.iter().chain(&groups).flatten() {
            if group.iter().any(|row| gone.contains(row.name)) {
                gone.extend(group.iter().map(|row| row.name));
            }
        }
        let (mitigation, before) = (MitigationSet::from_iter(&gone), names.clone());
        for side in [0, 1] {
            let more: Vec<_> = running[side]
                .iter()
                .filter(|row| gone.contains(row.name) && off[side].iter().all(|own| own.name != row.name))
                .collect();
            if !more.is_empty() {
                off[side].extend(more);
                names[side] = add(
                    side,
                    &format!("{mitigation} off"),
                    [ladder::kept_words(hosts[side]), ladder::off_words(&off[side])].concat(),
                );
            }
        }
        if names != before {
            steps.push((mitigation, names.clone()));
        }
    }
    (Update { all_on, all_off, steps }, conditions)
}

/// One split for each benchmark of each run that measured an update.
pub fn splits(results: &Results, threshold_pct: f64) -> Vec<UpdateSplit> {
    let mut splits = Vec::new();
    for run in &results.runs {
        let Some(update) = run.design().update() else { continue };
        splits.extend(main_series(run, &update.all_on[0]).filter_map(|old| split(run, update, old, threshold_pct)));
    }
    splits
}

fn split(run: &Run, update: &Update, unit: &Series, threshold_pct: f64) -> Option<UpdateSplit> {
    // The update's cost in one state of the mitigations, less its cost in another.
    let between = |state: &[String; 2], less: Option<&[String; 2]>| {
        let pairs = [(1.0, state)].into_iter().chain(less.map(|less| (-1.0, less)));
        let terms = pairs
            .flat_map(|(sign, [old, new])| [(-sign, old), (sign, new)])
            .map(|(sign, name)| Some((sign, run.series_like(unit, name)?)));
        let (value, spread) = contrast(&terms.collect::<Option<Vec<_>>>()?, unit)?;
        Some(Cost::new(value, spread))
    };
    let mitigations = between(&update.all_on, Some(&update.all_off))?;
    let new_kernel = run.state_under(&update.all_on[1]);
    let share = |name: &str, cost: Cost| Share {
        mitigation: name.to_owned(),
        share_pct: (!mitigations.may_be_zero()).then(|| 100.0 * cost.cost_pct / mitigations.cost_pct),
        cost,
        incomplete: new_kernel.and_then(|host| mitigation::gap_in(MitigationSet::from(name).names(), host)),
    };
    let (mut shares, mut above) = (Vec::new(), &update.all_on);
    for (name, below) in &update.steps {
        let Some(cost) = between(above, Some(below)) else { break };
        shares.push(share(&name.to_string(), cost));
        above = below;
    }
    shares.push(share(REMAINDER, between(above, Some(&update.all_off))?));
    let (total, rest) = (between(&update.all_on, None)?, between(&update.all_off, None)?);
    Some(UpdateSplit {
        system: run.system.clone(),
        benchmark: unit.benchmark.clone(),
        basis: unit.basis,
        total,
        mitigations,
        rest,
        shares,
        remedy: remedy([mitigations, rest], replicates::means(unit).len(), threshold_pct),
    })
}

/// A part is settled once its interval excludes zero, or lies inside the threshold. This supposes that the estimates
/// stay where they are, and finds the number of boots that would settle every part.
fn remedy(parts: [Cost; 2], boots: usize, threshold_pct: f64) -> Option<Remedy> {
    const FEWEST_WITH_AN_INTERVAL: u64 = 3;
    const MOST_WORTH_NAMING: u64 = 200;
    let narrowing = |boots: f64| Spread { error: boots.sqrt().recip(), freedom: boots - 1.0 }.half_width();
    let mut needed = None;
    for part in parts {
        let Some([low, high]) = part.cost_ci_pct else {
            return Some(Remedy::Replicate { replicates: FEWEST_WITH_AN_INTERVAL });
        };
        let (half_width, size) = ((high - low) / 2.0, part.cost_pct.abs());
        let settled_at = size.max(threshold_pct - size);
        if half_width <= settled_at {
            continue;
        }
        let settles = |more: &u64| half_width * narrowing(*more as f64) / narrowing(boots as f64) <= settled_at;
        // A few boots give only a rough spread, so the advice is always to double them at least.
        let Some(more) = (2 * boots as u64..=MOST_WORTH_NAMING).find(settles) else {
            return Some(Remedy::RaiseThreshold);
        };
        needed = needed.max(Some(more));
    }
    needed.map(|replicates| Remedy::Replicate { replicates })
}

/// Guests stand in for their host only as far as they run the same mitigations.
pub fn guests_unlike_their_host(run: &Run) -> Option<Warning> {
    let update = run.design().update()?;
    if run.experiment.as_ref()?.rig != "vm" {
        return None;
    }
    let host = run.host.as_ref()?;
    // The host may not have booted the new kernel yet.
    let guests: Vec<&Host> = update.all_on.iter().filter_map(|name| run.state_under(name)).collect();
    let guest = guests.iter().rfind(|guest| guest.kernel == host.kernel).or(guests.last())?;
    let mut changes = mitigation::changes(host, guest);
    changes
        .retain(|change| mitigation::named(&change.mitigation, guest).is_none_or(|row| row.can_be_judged_in_a_guest()));
    if changes.is_empty() {
        return None;
    }
    let list: Vec<String> =
        changes.iter().map(|it| format!("{} ({} here, {} there)", it.mitigation, it.before, it.after)).collect();
    let message = format!(
        "the guests differ from this host in {}, so their split is not this host's: --on reboot measures the host itself",
        list.join(", ")
    );
    Some(Warning::new(GUEST_DIFFERS, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_split_says_how_many_boots_would_settle_it() {
        let part = |cost_pct: f64, half: f64| Cost { cost_pct, cost_ci_pct: Some([cost_pct - half, cost_pct + half]) };
        assert_eq!(remedy([part(20.0, 5.0), part(0.5, 1.0)], 3, 2.0), None);
        // With t(2) = 4.303 the deviation is 8.05, and t(12) * 8.05 / sqrt(13) is the first to fall below 5.
        assert_eq!(remedy([part(5.0, 20.0), part(0.5, 1.0)], 3, 2.0), Some(Remedy::Replicate { replicates: 13 }));
        assert_eq!(remedy([part(1.0, 90.0), part(9.0, 1.0)], 3, 2.0), Some(Remedy::RaiseThreshold));
    }
}
