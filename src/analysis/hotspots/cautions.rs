//! What a profile cannot be trusted to show.

use super::Profile;
use crate::model::warning::Warning;

/// With fewer, even a function that takes a tenth of the time is lost in the noise.
const FEW_SAMPLES: u64 = 200;
/// The samples should explain at least this part of the least cost that the timings allow.
const EXPLAINED: f64 = 0.5;
const NOTABLE_COST_PCT: f64 = 2.0;

pub fn about(profile: &Profile) -> Vec<Warning> {
    let subject = profile.benchmark.as_ref().map_or_else(String::new, |benchmark| format!("{benchmark}: "));
    let found = [
        ("no-samples", no_samples(profile)),
        ("few-samples", few_samples(profile)),
        ("sampled-differently", sampled_differently(profile)),
        ("cost-not-sampled", cost_not_sampled(profile)),
    ];
    found.into_iter().filter_map(|(code, message)| Some(Warning::new(code, format!("{subject}{}", message?)))).collect()
}

fn no_samples(profile: &Profile) -> Option<String> {
    let side = profile.sides().into_iter().find(|side| side.total.is_none())?;
    Some(format!(
        "there are no samples under `{}`, so its time is unknown, not zero: give it more work, or raise --rate",
        side.condition
    ))
}

fn few_samples(profile: &Profile) -> Option<String> {
    profile.growth_pct()?;
    let side = profile.sides().into_iter().min_by_key(|side| side.samples).filter(|side| side.samples < FEW_SAMPLES)?;
    let remedy = if profile.benchmark.is_some() { "raise --replicates or --rate" } else { "profile for longer" };
    Some(format!(
        "`{}` has too few samples ({}) to show any but large differences: {remedy}",
        side.condition, side.samples
    ))
}

fn sampled_differently(profile: &Profile) -> Option<String> {
    profile.growth_pct()?;
    if profile.baseline.kernel != profile.candidate.kernel {
        let side = profile.sides().into_iter().find(|side| !side.kernel)?;
        return Some(format!(
            "only `{}` has no frames marked as the kernel's: if its kernel time was not sampled, the sides cannot be compared",
            side.condition
        ));
    }
    (profile.baseline.trigger != profile.candidate.trigger).then(|| {
        "one side was sampled by cycles and the other by a timer, which charge the same time to different functions"
            .to_owned()
    })
}

fn cost_not_sampled(profile: &Profile) -> Option<String> {
    let timed = profile.timed.as_ref()?;
    let ([least, _], cost, sampled) = (timed.cost_ci_pct?, timed.cost_pct?, profile.growth_pct()?);
    let elsewhere =
        if profile.candidate.kernel { "waiting, or in other processes" } else { "in the kernel, or waiting" };
    (least > NOTABLE_COST_PCT && sampled < EXPLAINED * least).then(|| {
        format!(
            "the timings give a cost of {cost:+.1}%, but the sampled time changed by {sampled:+.1}%: the rest may be \
             spent {elsewhere}"
        )
    })
}
