//! What a line changes, with each change's part of the gain, and what it leaves running.

use super::trial::Trials;
use super::{Change, Kept};
use crate::model::boot::{Fate, Foretold};
use crate::model::boot_line;
use crate::model::host::{Host, State};
use crate::model::mitigation::{self, Activity, Mitigation, modes};
use crate::model::threat::{Assumptions, Vector};

pub fn changes(trials: &Trials, words: &[String], state: &Foretold) -> Vec<Change> {
    let gains = parts_of_the_gain(trials, state);
    let prefixes: Vec<Foretold> = (1..=words.len()).map(|count| trials.machine.with_added(&words[..count])).collect();
    let change = |fate: &Fate| {
        let is_reached = |prefix: &Foretold| prefix.fate(fate.row.name).is_some_and(|own| own.is_like(fate));
        let first_to_reach = prefixes.iter().position(is_reached).map(|place| &words[place]);
        // The change is credited to the mitigation's own word only if the mitigation ends up off. Otherwise another
        // word has overruled that one.
        let is_off = fate.mode().is_some_and(|mode| mode.does_nothing());
        let own = words.iter().rfind(|word| is_off && fate.row.is_switched_off_by(&boot_line::usual_spelling(word)));
        Change {
            mitigation: fate.row.name.to_owned(),
            parameter: own.or(first_to_reach).cloned().unwrap_or_default(),
            becomes: fate.mode().filter(|mode| **mode != modes::UNKNOWN).map(|mode| mode.name),
            gives_up: gives_up(fate),
            gain_pct: gains.iter().find(|(name, _)| *name == fate.row.name).map(|(_, gain)| *gain),
        }
    };
    state.changes().map(change).collect()
}

/// Splits the line's gain among the mitigations that it changes. It makes the changes one after another, in the table's
/// order, and bills the state after each, so that the parts add up to the whole.
fn parts_of_the_gain(trials: &Trials, state: &Foretold) -> Vec<(&'static str, f64)> {
    let host = trials.host();
    let groups = mitigation::group_by_mechanism(&priced_changes(host, state), host);
    let (mut parts, mut words, mut so_far) = (Vec::new(), Vec::new(), 0.0);
    for (place, group) in groups.iter().enumerate() {
        let word_of = |row: &&Mitigation| row.word_for(state.fate(row.name)?.mode()?).map(str::to_owned);
        words.extend(group.iter().filter_map(word_of));
        let is_last = place + 1 == groups.len();
        let gain = if is_last { trials.gain(state) } else { trials.gain(&trials.machine.with_replaced(&words)) };
        let Some(gain) = gain else { return Vec::new() };
        parts.extend(group.iter().map(|row| (row.name, (gain.pct - so_far) / group.len() as f64)));
        so_far = gain.pct;
    }
    parts
}

/// Whether the line changes only mitigations that the bill has no price for. Its gain is then unknown, and not zero.
pub fn are_all_unpriced(host: &Host, state: &Foretold) -> bool {
    state.changes().next().is_some() && priced_changes(host, state).is_empty()
}

/// The mitigations that change, and that have a price before the change or after it.
fn priced_changes(host: &Host, state: &Foretold) -> Vec<&'static Mitigation> {
    let afterwards = state.as_hosts(host);
    let is_priced = |row: &&Mitigation| afterwards.iter().chain([host]).any(|host| is_modelled(&[row], host));
    state.changes().map(|fate| fate.row).filter(is_priced).collect()
}

/// Whether the bill has a price for any of these mitigations. One that only slows user code has no price.
pub fn is_modelled(rows: &[&Mitigation], host: &Host) -> bool {
    rows.iter().any(|row| !row.mechanisms(host).is_empty())
        || (!matches!(mitigation::Arch::of(host), mitigation::Arch::X86 | mitigation::Arch::Arm)
            && rows.iter().any(|row| row.activity(host) == Activity::Running))
}

fn gives_up(fate: &Fate) -> String {
    let (opens, row) = (fate.opens(), fate.row);
    let is_now_on_request = fate
        .cases
        .iter()
        .any(|[before, after]| before.mode.activity == Activity::Running && after.mode.activity == Activity::OnRequest);
    if opens.is_empty() && is_now_on_request {
        return format!("for processes that do not ask for it, protection against {}", row.protects);
    }
    if opens.is_empty() {
        return "nothing".to_owned();
    }
    let is_whole = row.vectors.iter().all(|vector| opens.contains(vector));
    let part = if is_whole { String::new() } else { format!(", in the case of {}", attacks(&opens)) };
    let doubt = if fate.will_change() { "" } else { "perhaps " };
    format!("{doubt}protection against {}{part}", row.protects)
}

/// What `state` gives up beyond `earlier`, as a sentence that follows another. It is empty if that is nothing.
pub fn further_losses(earlier: &Foretold, state: &Foretold) -> String {
    let is_new = |fate: &&Fate| earlier.fate(fate.row.name).is_none_or(|own| own.opens() != fate.opens());
    let losses: Vec<String> = state.changes().filter(is_new).map(gives_up).collect();
    if losses.is_empty() { String::new() } else { format!(" It gives up {}.", losses.join("; and ")) }
}

/// The mitigations that run today and that the line leaves alone, each with the reason why it stays. `reasons` holds
/// the reasons for those that no boundary needs.
pub fn kept(trials: &Trials, state: &Foretold, reasons: &[(&str, String)]) -> Vec<Kept> {
    let host = trials.host();
    let mut kept = Vec::new();
    for fate in state.fates.iter().filter(|fate| !fate.may_change()) {
        let (row, activity) = (fate.row, fate.row.activity(host));
        let is_hidden =
            activity == Activity::Unknown && fate.cases.iter().any(|[before, _]| before.mode.activity.is_switched_on());
        if !activity.is_switched_on() && !is_hidden {
            continue;
        }
        let needed = trials.assumed.kept(row.vectors);
        let needed_for = match reasons.iter().find(|(name, _)| *name == row.name) {
            _ if row.vectors.is_empty() => "spectax has no table of what needs it".to_owned(),
            _ if !needed.is_empty() => attacks(&needed),
            Some((_, reason)) => reason.clone(),
            None if activity == Activity::OnRequest => {
                "the processes that ask for it, and it costs the others nothing".to_owned()
            }
            None if is_hidden => {
                "nothing, but the kernel's line does not show its state, so it is left as it is".to_owned()
            }
            None => "nothing under these assumptions".to_owned(),
        };
        kept.push(Kept { mitigation: row.name.to_owned(), needed_for });
    }
    for line in host.vulnerabilities.iter().filter(|line| line.state != State::NotAffected && line.text != "Vulnerable")
    {
        let is_unknown = mitigation::of_host(host)
            .filter(|row| row.file == line.name)
            .all(|row| row.activity(host) == Activity::Unknown);
        let is_untouched = state.lines.iter().any(|own| own.name == line.name && own.text() == Some(&line.text));
        if is_unknown && is_untouched {
            kept.push(Kept {
                mitigation: line.name.clone(),
                needed_for: "unknown to spectax, so it is left as it is".to_owned(),
            });
        }
    }
    kept
}

pub fn attacks(vectors: &[Vector]) -> String {
    vectors.iter().map(|vector| vector.attack()).collect::<Vec<_>>().join("; ")
}

/// The boundaries that a state opens although they are kept, by mitigation.
pub fn broken(state: &Foretold, assumed: &Assumptions) -> Vec<Kept> {
    let of_fate = |fate: &Fate| {
        let broken = fate.breaks(assumed);
        (!broken.is_empty()).then(|| Kept { mitigation: fate.row.name.to_owned(), needed_for: attacks(&broken) })
    };
    state.fates.iter().filter_map(of_fate).collect()
}
