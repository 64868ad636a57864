//! The sentences that open the advice.

use crate::advice::doubts::{CONTRADICTED, NOT_AS_FORETOLD};
use crate::advice::{Advice, Verdict};
use crate::bill::Effect;
use crate::model::host::Host;
use crate::model::missing_lines::missing_lines_sentence;
use crate::model::results::Basis;
use crate::model::threat::{NO_GUESTS, TRUSTED_CODE};
use crate::model::warning::FLOOR;
use crate::report::doubt;
use crate::report::number::{roughly, roughly_between};
use crate::report::text::{count, subject};

/// A modelled gain whose whole range is below this, in per cent, is none.
const NO_GAIN_PCT: f64 = 0.05;

pub fn headline(advice: &Advice, host: &Host) -> String {
    let against =
        advice.warnings.iter().filter(|warning| [CONTRADICTED, NOT_AS_FORETOLD].contains(&warning.code.as_str()));
    let mut sentences: Vec<String> = Vec::new();
    for warning in against {
        let opening = if sentences.is_empty() { "Check this first" } else { "Also" };
        sentences.push(format!("{opening}: {}.", warning.message));
    }
    sentences.extend(doubt::sentence(&advice.warnings));
    sentences.push(match &advice.verdict {
        Some(verdict) => of_a_given_line(advice, verdict),
        None => of_the_advice(advice),
    });
    if advice.smt.may_change {
        sentences.push(match advice.smt.after {
            Some(true) => "It switches SMT back on, which the gain leaves out.".to_owned(),
            Some(false) => "It switches SMT off, and the gain leaves out what that costs.".to_owned(),
            None => "It may change whether SMT is on, which the gain leaves out.".to_owned(),
        });
    }
    if advice.is_below_threshold {
        sentences.push("That is under the threshold, so give up nothing for it.".to_owned());
    }
    if !advice.assumed.is_empty() && advice.warnings.iter().any(|warning| warning.code == FLOOR) {
        sentences.push("Not every system call was counted, so there may be more to gain.".to_owned());
    }
    sentences.extend(missing_lines_sentence(host));
    sentences.join(" ")
}

fn of_the_advice(advice: &Advice) -> String {
    let assumed = advice.assumed.join(" and ");
    if assumed.is_empty() {
        format!(
            "Nothing is assumed, so every mitigation stays. Say whom you trust to see what could go: --assume {NO_GUESTS} \
             (none, or only trusted ones), {TRUSTED_CODE} (nothing here runs anyone else's code), or both."
        )
    } else if !advice.boot_line.is_empty() {
        format!("Assuming {assumed}, this boot line {}", effect(advice))
    } else if advice.options.is_empty() {
        format!("Assuming {assumed}, no boot line is advised: what costs anything has to stay, for the reasons below.")
    } else {
        format!(
            "Assuming {assumed}, no boot line is advised: what could go is not shown to be worth it, and is listed below."
        )
    }
}

fn of_a_given_line(advice: &Advice, verdict: &Verdict) -> String {
    if advice.changes.is_empty() && !advice.smt.may_change && advice.gain_pct.is_none_or(|gain| gain == 0.0) {
        return "This line changes none of the mitigations that spectax knows on this machine.".to_owned();
    }
    let exposed: Vec<&str> = advice
        .changes
        .iter()
        .filter(|change| change.gives_up != "nothing")
        .map(|change| change.mitigation.as_str())
        .collect();
    let assumed = advice.assumed.join(" and ");
    let broken = verdict.breaks.iter().map(|broken| broken.mitigation.as_str()).collect::<Vec<_>>().join(", ");
    let effect = effect(advice);
    match verdict.keeps_assumptions {
        Some(false) => {
            format!("Assuming {assumed}, do not use this line: it weakens what is still needed ({broken}). It {effect}")
        }
        Some(true) => format!("This line {effect} It keeps all that is needed, assuming {assumed}."),
        None if exposed.is_empty() => format!("This line {effect} It gives up no protection."),
        None => {
            format!("This line {effect} It weakens {}: {}.", count(exposed.len(), "mitigation"), exposed.join(", "))
        }
    }
}

/// Completes "This boot line".
fn effect(advice: &Advice) -> String {
    let Some(gain) = advice.gain_pct else { return "has a gain that is unknown.".to_owned() };
    let (work, is_modelled) = (subject(&advice.subject), advice.basis == Basis::Modelled);
    if is_modelled && advice.gain_range_pct.is_some_and(|ends| ends.iter().all(|end| end.abs() < NO_GAIN_PCT)) {
        return format!(
            "is not shown to gain {work} anything (modelled). Measure your own work before you give up protection for it."
        );
    }
    let range = advice.gain_range_pct.map(|ends| format!("{}, ", roughly_between(ends))).unwrap_or_default();
    let is_undecided = !is_modelled && advice.gain_range_pct.is_none_or(|[low, high]| low <= 0.0 && high >= 0.0);
    let doubt = if is_undecided { " That cannot be told from no gain." } else { "" };
    let size = roughly(gain);
    // Only work that is bound by its CPU is sure to get faster. Any other work is left with CPU time to spare.
    let kind = advice.today.as_ref().map_or(Effect::Speed, |bill| bill.counts.effect());
    let effect = match (&advice.latency_metric, kind, gain < 0.0) {
        (Some(metric), _, false) => format!("lowers the {metric} of {work}, which is about {size} higher without it"),
        (Some(metric), _, true) => format!("raises the {metric} of {work}, for a gain of about {size}"),
        (_, Effect::Speed, false) => format!("makes {work} about {size} faster"),
        (_, Effect::Speed, true) => format!("gains nothing: it changes the speed of {work} by about {size}"),
        (_, Effect::CpuTime | Effect::CpuTimeInParallel, false) => {
            format!("frees CPU time, enough for {work} to do about {size} more work")
        }
        (_, Effect::CpuTimeOfARun, false) => format!("frees CPU time worth about {size} of a run of {work}"),
        (_, _, true) => format!("gains nothing: it takes more CPU time from {work}, for a gain of about {size}"),
    };
    format!("{effect} ({range}{}).{doubt}", advice.basis.word())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::advice::{Request, advise};
    use crate::bill::Payer;
    use crate::model::counts::Stretch;
    use crate::model::threat::Assumptions;
    use crate::model::warning::Warning;

    #[test]
    fn the_headline_owns_up_to_no_gain_to_a_loss_and_to_a_partial_count() {
        let host = Host::with_lines(&[("meltdown", "Mitigation: PTI")]);
        let assumed = Assumptions::parse(&[TRUSTED_CODE]).unwrap();
        let advice =
            advise(&Request { host: &host, assumed: &assumed, line: None, payer: None, threshold_pct: None }).unwrap();
        let says = |advice: &Advice, words: &str| {
            assert!(headline(advice, &host).contains(words), "{}", headline(advice, &host))
        };

        says(
            &Advice { gain_pct: Some(0.01), gain_range_pct: Some([0.0, 0.02]), ..advice.clone() },
            "is not shown to gain",
        );
        let gain = Advice { gain_pct: Some(3.0), gain_range_pct: Some([1.0, 9.0]), ..advice };
        says(&gain, "faster (1.0% to 9.0%, modelled).");
        let mut bill = Payer::typical(&host, None).today();
        says(&Advice { today: Some(bill.clone()), ..gain.clone() }, "frees CPU time, enough for");
        bill.counts.per = Stretch::Run;
        says(&Advice { today: Some(bill.clone()), ..gain.clone() }, "about 3.0% faster");
        bill.counts.seconds *= 2.0;
        says(&Advice { today: Some(bill), ..gain.clone() }, "frees CPU time worth about 3.0% of a run");
        says(&Advice { latency_metric: Some("median latency".into()), ..gain.clone() }, "lowers the median latency");
        let loss =
            Advice { basis: Basis::Measured, gain_pct: Some(-3.0), gain_range_pct: Some([-4.0, -2.0]), ..gain.clone() };
        says(&loss, "by about -3.0% (-4.0% to -2.0%, measured).");
        says(&Advice { warnings: vec![Warning::new(FLOOR, "")], ..gain }, "there may be more to gain.");
    }
}
