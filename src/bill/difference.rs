//! How bills differ. A bill is itself a percentage, so a difference is in points, and never a ratio of the two.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{Bill, CountSummary, Estimate, Share, UserCodeCost};
use crate::model::counts::Stretch;
use crate::model::mitigation;
use crate::model::mitigation_set::MitigationSet;
use crate::model::results::Basis;
use crate::model::suggest::did_you_mean;
use crate::model::warning::{self, Warning};

/// Which bill the others are held against.
pub enum Against<'a> {
    First,
    Previous,
    Named(&'a str),
}

#[derive(Debug, Serialize)]
pub struct Differences {
    pub basis: Basis,
    pub bills: Vec<Difference>,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub baseline: Side,
    pub candidate: Side,
    /// The candidate's cost less the baseline's.
    pub change_points: Option<f64>,
    /// Whether the two ranges have a part in common, so that the model cannot be sure of the order.
    pub ranges_overlap: Option<bool>,
    pub shares: Vec<ShareChange>,
    pub counts: Vec<CountChange>,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub name: String,
    pub subject: String,
    pub cost_pct: Option<f64>,
    pub cost_range_pct: Option<[f64; 2]>,
    pub floor: bool,
    /// The CPU and the kernel that the bill is for.
    pub cpu: Option<String>,
    pub kernel: Option<String>,
    /// The status lines that the machine's list lacks. What it pays for those flaws is not in its bill.
    pub missing_lines: Vec<String>,
    /// Nor is what it pays against these, which spectax does not know.
    pub unknown_lines: Vec<String>,
    /// See [`Bill::unprotected`].
    pub unprotected: Vec<String>,
    /// What slows the work's own code, and is not in its bill.
    pub user_code: Vec<UserCodeCost>,
}

#[derive(Debug, Serialize)]
pub struct ShareChange {
    pub mitigation: MitigationSet,
    /// It names both mechanisms if the two sides use different ones against the same flaw.
    pub title: String,
    /// Absent for a side whose list of flaws has no line for this mitigation.
    pub baseline_pct: Option<f64>,
    pub candidate_pct: Option<f64>,
    pub change_points: Option<f64>,
    /// The kernel's words for what the mitigation leaves open on each side, although it is paid for.
    pub baseline_incomplete: Option<String>,
    pub candidate_incomplete: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct CountChange {
    pub what: &'static str,
    /// `run` where both sides are runs, and otherwise `cpu-second`.
    pub per: &'static str,
    pub baseline: f64,
    pub candidate: f64,
    pub change_pct: Option<f64>,
}

/// Each baseline with its candidate.
pub fn pairs<'a>(bills: &'a [(String, Bill)], against: &Against) -> Result<Vec<[&'a (String, Bill); 2]>> {
    ensure!(bills.len() > 1, "one estimate has nothing to be compared with: give another, or use `spectax show`");
    let mut first = 0;
    if let Against::Named(wanted) = against {
        let names = || bills.iter().map(|(name, _)| name.as_str());
        let place = names().position(|name| name == *wanted);
        let all = Vec::from_iter(names()).join("`, `");
        ensure!(place.is_some(), "there is no estimate `{wanted}`{}; there are `{all}`", did_you_mean(wanted, names()));
        first = place.unwrap_or_default();
    }
    let baseline_of = |place: usize| if matches!(against, Against::Previous) { place - 1 } else { first };
    let others = (0..bills.len()).filter(|place| *place != first);
    Ok(others.map(|place| [&bills[baseline_of(place)], &bills[place]]).collect())
}

pub fn between(bills: &[(String, Bill)], against: &Against) -> Result<Differences> {
    let warnings = bills.iter().flat_map(|(name, bill)| {
        bill.estimate.warnings.iter().map(move |said| Warning::new(&said.code, format!("{name}: {}", said.message)))
    });
    Ok(Differences {
        basis: Basis::Modelled,
        bills: pairs(bills, against)?
            .into_iter()
            .map(|[baseline, candidate]| difference(baseline, candidate))
            .collect(),
        warnings: warning::distinct(warnings),
    })
}

fn difference(baseline: &(String, Bill), candidate: &(String, Bill)) -> Difference {
    let [before, after] = [baseline, candidate].map(|(_, bill)| &bill.estimate);
    let side = |(name, bill @ Bill { estimate, host }): &(String, Bill)| Side {
        name: name.clone(),
        subject: estimate.subject.clone(),
        cost_pct: estimate.cost_pct,
        cost_range_pct: estimate.cost_range_pct,
        floor: estimate.counts.floor,
        cpu: host.cpu.model.clone(),
        kernel: host.kernel.clone(),
        missing_lines: estimate.gaps.missing_lines.clone(),
        unknown_lines: estimate.gaps.unknown_lines.clone(),
        unprotected: bill.unprotected().into_iter().map(str::to_owned).collect(),
        user_code: estimate.beside.user_code.clone(),
    };
    let change_points = after.cost_pct.zip(before.cost_pct).map(|(after, before)| after - before);
    let ranges = before.cost_range_pct.zip(after.cost_range_pct);
    Difference {
        baseline: side(baseline),
        candidate: side(candidate),
        change_points,
        ranges_overlap: ranges.map(|(before, after)| before[0] <= after[1] && after[0] <= before[1]),
        shares: if change_points.is_some() { share_changes(&baseline.1, &candidate.1) } else { Vec::new() },
        counts: count_changes(&before.counts, &after.counts),
    }
}

fn share_changes(before: &Bill, after: &Bill) -> Vec<ShareChange> {
    let (mut changes, mut unmatched) = (Vec::new(), Vec::from_iter(&before.estimate.shares));
    for new in &after.estimate.shares {
        // One mechanism can serve other flaws on each machine, as buffer clearing does on Intel and on AMD.
        let of_its_flaws = unmatched.iter().position(|old| old.mitigation == new.mitigation);
        let place = of_its_flaws.or_else(|| unmatched.iter().position(|old| is_same_mechanism(old, new, after)));
        changes.push(share_change(place.map(|place| unmatched.remove(place)), Some(new), before, after));
    }
    changes.extend(unmatched.into_iter().map(|old| share_change(Some(old), None, before, after)));
    let size = |change: &ShareChange| change.change_points.map_or(f64::INFINITY, f64::abs);
    changes.sort_by(|a, b| size(b).total_cmp(&size(a)));
    changes
}

/// Whether `old` is the same mechanism as `new`, and has no better match among the shares of `after`.
fn is_same_mechanism(old: &Share, new: &Share, after: &Bill) -> bool {
    old.title == new.title && after.estimate.shares.iter().all(|share| share.mitigation != old.mitigation)
}

/// `old` is a share of `before` and `new` one of `after`. At least one of them is present.
fn share_change(old: Option<&Share>, new: Option<&Share>, before: &Bill, after: &Bill) -> ShareChange {
    let mitigation: MitigationSet = old.into_iter().chain(new).flat_map(|share| share.mitigation.names()).collect();
    let mechanisms = |Bill { host, .. }: &Bill| {
        let rows = mitigation.names().filter_map(|name| mitigation::named(name, host));
        Vec::from_iter(rows.flat_map(|row| row.mechanisms(host)))
    };
    let title = match (old, new) {
        (Some(old), Some(new)) if old.title != new.title && mechanisms(before) != mechanisms(after) => {
            format!("{} → {}", old.title, new.title)
        }
        _ => new.or(old).map(|share| share.title.clone()).unwrap_or_default(),
    };
    let baseline_pct = cost_of(old, &mitigation, &before.estimate);
    let candidate_pct = cost_of(new, &mitigation, &after.estimate);
    ShareChange {
        mitigation,
        title,
        baseline_pct,
        candidate_pct,
        change_points: candidate_pct.zip(baseline_pct).map(|(after, before)| after - before),
        baseline_incomplete: old.and_then(|share| share.incomplete.clone()),
        candidate_incomplete: new.and_then(|share| share.incomplete.clone()),
    }
}

/// A mitigation that has no share in a bill does not run there, unless it is not known what the machine does
/// about its flaw.
fn cost_of(share: Option<&Share>, mitigation: &MitigationSet, bill: &Estimate) -> Option<f64> {
    if let Some(share) = share {
        return Some(share.cost_pct);
    }
    let is_unknown =
        bill.gaps.missing_lines.iter().chain(&bill.gaps.unknown_lines).any(|line| mitigation.contains(line));
    if is_unknown { None } else { Some(0.0) }
}

/// Watches may differ in length and in load, so their counts are compared for each second of CPU time.
fn count_changes(before: &CountSummary, after: &CountSummary) -> Vec<CountChange> {
    let are_runs = [before, after].iter().all(|side| side.per == Stretch::Run);
    let mut changes = Vec::new();
    for ((what, baseline), (_, candidate)) in before.by_kind().into_iter().zip(after.by_kind()) {
        let (Some(baseline), Some(candidate)) = (baseline, candidate) else { continue };
        let [baseline, candidate] = [(baseline, before), (candidate, after)]
            .map(|(count, side)| count as f64 / if are_runs { 1.0 } else { side.cpu_seconds });
        if (baseline + candidate).is_normal() {
            let change_pct = (baseline > 0.0).then(|| 100.0 * (candidate / baseline - 1.0));
            let per = if are_runs { "run" } else { "cpu-second" };
            changes.push(CountChange { what, per, baseline, candidate, change_pct });
        }
    }
    changes
}
