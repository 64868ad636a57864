//! The hosts' answers to the commands that save no results: `inspect`, `price`, `estimate` and `top`.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde_json::Value;

use super::{hardware, left_out, names};
use crate::bill::money::{CpuHour, Money};
use crate::fleet::groups::Hardware;
use crate::fleet::{AnswerKind, HostResult};
use crate::formats::csv_text::{self, Cell};
use crate::model::host::{Host, State};
use crate::model::mitigation::{self, Activity};
use crate::report::document::{Column, Document, Text, Tone};
use crate::report::number::{UNKNOWN, percent, percent_range, quantity};
use crate::report::text::count;
use crate::report::top::cpus;
use crate::report::{incomplete, money};

const MOST_ROWS: usize = 40;

pub fn document(kind: AnswerKind, members: &[HostResult]) -> Document {
    let mut document = match kind {
        AnswerKind::Inspection => inspection(members),
        AnswerKind::Prices => prices(members),
        AnswerKind::Top => tops(members),
        AnswerKind::Estimate | AnswerKind::Results => estimates(members),
    };
    let of_host = |(system, answer)| gaps(answer).into_iter().map(move |(name, gap)| (system, name, gap));
    document.append(super::gaps(answers(members).flat_map(of_host)));
    document
}

/// Each incomplete mitigation in an answer, or in one of its services or prices, with the kernel's words for the gap.
fn gaps(part: &Value) -> Vec<(&str, &str)> {
    let name = part["mitigation"].as_str().or(part["mechanism"].as_str());
    let mut found = Vec::from_iter(name.zip(part["incomplete"].as_str()));
    for list in ["services", "shares", "prices"] {
        found.extend(part[list].as_array().into_iter().flatten().flat_map(gaps));
    }
    found
}

/// One row for each status line, price or estimate of each host.
pub fn csv(kind: AnswerKind, members: &[HostResult]) -> Result<String> {
    let (list, columns): (&str, &[(&str, &str)]) = match kind {
        AnswerKind::Inspection => (
            "vulnerabilities",
            &[
                ("cpu", "/cpu/model"),
                ("pcid", "/cpu/pcid"),
                ("name", "/name"),
                ("state", "/state"),
                ("running", "/running"),
                ("text", "/text"),
            ],
        ),
        AnswerKind::Prices => (
            "prices",
            &[
                ("mechanism", "/mechanism"),
                ("ns", "/ns"),
                ("ns_low", "/ci_ns/0"),
                ("ns_high", "/ci_ns/1"),
                ("active", "/active"),
            ],
        ),
        AnswerKind::Top if money(members).is_some() => (
            "services",
            &[
                ("name", "/name"),
                ("cpu_pct", "/cpu_pct"),
                ("cost_pct", "/cost_pct"),
                ("cost_cpus", "/cost_cpus"),
                ("cost_a_year", "/cost_a_year"),
            ],
        ),
        AnswerKind::Top => (
            "services",
            &[("name", "/name"), ("cpu_pct", "/cpu_pct"), ("cost_pct", "/cost_pct"), ("cost_cpus", "/cost_cpus")],
        ),
        AnswerKind::Estimate | AnswerKind::Results => (
            "",
            &[
                ("basis", "/basis"),
                ("cost_pct", "/cost_pct"),
                ("cost_low_pct", "/cost_range_pct/0"),
                ("cost_high_pct", "/cost_range_pct/1"),
            ],
        ),
    };
    // A status line shows its own gap.
    let shows_costs = kind != AnswerKind::Inspection;
    let rows = answers(members).flat_map(|(system, answer)| {
        let items = answer[list]
            .as_array()
            .filter(|items| !items.is_empty())
            .map_or(std::slice::from_ref(answer), Vec::as_slice);
        items.iter().map(move |item| {
            let cells = columns.iter().map(|(_, path)| match item.pointer(path).or(answer.pointer(path)) {
                Some(Value::String(text)) => text.as_str().into(),
                Some(Value::Bool(flag)) => Cell::Text(flag.to_string()),
                other => other.and_then(Value::as_f64).into(),
            });
            let named = gaps(item).into_iter().map(|(name, gap)| (name.to_owned(), gap));
            [system.into()].into_iter().chain(cells).chain(shows_costs.then(|| incomplete::list(named))).collect()
        })
    });
    let titles = ["system"].into_iter().chain(columns.iter().map(|(title, _)| *title));
    csv_text::write(&Vec::from_iter(titles.chain(shows_costs.then_some("incomplete"))), rows)
}

fn answers(members: &[HostResult]) -> impl Iterator<Item = (&str, &Value)> {
    members.iter().filter_map(|member| Some((member.system.as_str(), member.answer.as_ref()?)))
}

fn inspection(members: &[HostResult]) -> Document {
    let hosts: Vec<(&str, Host)> =
        answers(members).map(|(system, answer)| (system, Host::deserialize(answer).unwrap_or_default())).collect();
    let mut alike: IndexMap<[String; 5], Vec<&str>> = IndexMap::new();
    hosts.iter().for_each(|(system, host)| alike.entry(protection(host)).or_default().push(system));
    alike.sort_by(|_, one, _, other| other.len().cmp(&one.len()));
    let row = |(cells, systems): (&[String; 5], &Vec<&str>)| {
        let tones = [
            Tone::Plain,
            if cells[1] == "no" { Tone::Caution } else { Tone::Plain },
            Tone::Plain,
            Tone::Caution,
            Tone::Bad,
        ];
        let cells =
            tones.into_iter().zip(cells).map(|(tone, cell)| if cell == "none" { Tone::Quiet } else { tone }.of(cell));
        [Tone::Strong.of(names(systems))].into_iter().chain(cells).collect()
    };
    let mut document = Document::default();
    let columns = ["hosts", "machine", "PCID", "running", "partly mitigated", "vulnerable"].map(Column::words);
    document.table(columns.into(), alike.iter().take(MOST_ROWS).map(row).collect());
    left_out(&mut document, alike.len(), MOST_ROWS, "row");
    let lacking = |with_pti: bool| -> Vec<&str> {
        let lacks = |host: &Host| host.cpu.pcid == Some(false) && (host.pti == Some(true)) == with_pti;
        hosts.iter().filter(|(_, host)| lacks(host)).map(|(system, _)| *system).collect()
    };
    for (systems, update) in
        [(lacking(true), "which makes their PTI cost more"), (lacking(false), "and not known to run PTI")]
    {
        if !systems.is_empty() {
            document.paragraph(format!(
                "{} without PCID, {update}: {}.",
                count(systems.len(), "host"),
                names(&systems)
            ));
        }
    }
    document
}

/// The cells that describe a host. Hosts for which all match share a row.
fn protection(host: &Host) -> [String; 5] {
    let list = |names: Vec<&str>| match names[..] {
        _ if host.vulnerabilities.is_empty() => "unknown".to_owned(),
        [] => "none".to_owned(),
        _ => names.join(", "),
    };
    let in_state = |state| {
        list(host.vulnerabilities.iter().filter(|line| line.state == state).map(|line| line.name.as_str()).collect())
    };
    let running = mitigation::of_host(host).filter(|row| row.activity(host) == Activity::Running);
    let machine = hardware(&Hardware { pcid: None, ..Hardware::of(host) });
    [
        format!("{machine}, kernel {}", host.kernel.as_deref().unwrap_or("unknown")),
        host.cpu.pcid.map_or(UNKNOWN, |pcid| if pcid { "yes" } else { "no" }).to_owned(),
        list(running.map(|row| row.name).collect()),
        in_state(State::Partly),
        in_state(State::Vulnerable),
    ]
}

fn prices(members: &[HostResult]) -> Document {
    fn of(answer: &Value) -> impl Iterator<Item = &Value> {
        answer["prices"].as_array().into_iter().flatten()
    }
    let mechanisms: IndexSet<&str> =
        answers(members).flat_map(|(_, answer)| of(answer)).filter_map(|price| price["mechanism"].as_str()).collect();
    let row = |(system, answer): (&str, &Value)| {
        let cells = mechanisms.iter().map(|mechanism| {
            let price = of(answer).find(|price| price["mechanism"] == *mechanism).unwrap_or(&Value::Null);
            let time = price["ns"].as_f64().map_or(UNKNOWN.to_owned(), |ns| quantity(ns, "ns"));
            if price["active"] == true { Tone::Strong.of(format!("{time} (on)")) } else { time.into() }
        });
        [system.into()].into_iter().chain(cells).collect()
    };
    let columns = [Column::words("host")].into_iter().chain(mechanisms.iter().copied().map(Column::numbers));
    per_host(columns.collect(), answers(members).map(row).collect())
}

fn estimates(members: &[HostResult]) -> Document {
    let mut answers: Vec<_> = answers(members).collect();
    let cost = |answer: &Value| answer["cost_pct"].as_f64().unwrap_or(f64::NEG_INFINITY);
    answers.sort_by(|(_, one), (_, other)| cost(other).total_cmp(&cost(one)));
    let row = |(system, answer): (&str, &Value)| {
        let range = match <(f64, Option<f64>)>::deserialize(&answer["cost_range_pct"]) {
            Ok((low, Some(high))) => percent_range([low, high]),
            Ok((low, None)) => format!("{} or more", percent(low)),
            Err(_) => UNKNOWN.to_owned(),
        };
        vec![
            system.into(),
            Tone::Strong.of(percent(cost(answer))),
            range.into(),
            answer["basis"].as_str().unwrap_or(UNKNOWN).into(),
        ]
    };
    let columns =
        vec![Column::words("host"), Column::numbers("cost"), Column::numbers("range"), Column::words("basis")];
    per_host(columns, answers.into_iter().map(row).collect())
}

/// The CPUs' worth of time that all hosts lose to mitigations. It is unknown if no host could say.
pub fn cost_cpus(members: &[HostResult]) -> Option<f64> {
    answers(members).any(|(_, answer)| answer["cost_cpus"].is_number()).then(|| sum(members, "/cost_cpus"))
}

/// The ends of the range of that. A host that could not say leaves it with no upper end.
fn cost_range_cpus(members: &[HostResult]) -> [f64; 2] {
    let has_top = answers(members).all(|(_, answer)| answer["cost_range_cpus"][1].is_number());
    [sum(members, "/cost_range_cpus/0"), if has_top { sum(members, "/cost_range_cpus/1") } else { f64::INFINITY }]
}

/// What that comes to in a year, if the hosts were given a price. All were given the same.
pub fn money(members: &[HostResult]) -> Option<Money> {
    let price = answers(members).find_map(|(_, answer)| {
        let money = &answer["money"];
        Some(CpuHour { price: money["cpu_hour"].as_f64()?, currency: money["currency"].as_str()?.to_owned() })
    })?;
    let cpus = cost_cpus(members);
    Some(Money::of(&price, cpus, cpus.map(|_| cost_range_cpus(members))))
}

fn sum(members: &[HostResult], path: &str) -> f64 {
    answers(members).filter_map(|(_, answer)| answer.pointer(path)?.as_f64()).fold(0.0, |sum, figure| sum + figure)
}

fn tops(members: &[HostResult]) -> Document {
    let figure = |answer: &Value, key: &str| answer[key].as_f64().map_or(UNKNOWN.to_owned(), cpus);
    let mut hosts: Vec<_> = answers(members).collect();
    hosts.sort_by(|(_, a), (_, b)| {
        b["cost_cpus"].as_f64().unwrap_or_default().total_cmp(&a["cost_cpus"].as_f64().unwrap_or_default())
    });
    let is_floor = hosts.iter().any(|(_, answer)| answer["floor"] == true || answer["cost_cpus"].is_null());
    let [cost, busy] = ["/cost_cpus", "/busy_cpus"].map(|path| cpus(sum(members, path)));
    let [low, high] = cost_range_cpus(members);
    let range =
        if high.is_finite() { format!("{} to {}", cpus(low), cpus(high)) } else { format!("{} or more", cpus(low)) };
    let (lead, fix) =
        if is_floor { ("at least", " Some hosts could not count all calls: add --become.") } else { ("about", "") };
    let mut document = Document::default();
    document.paragraph(Tone::Strong.of(format!(
        "Across {}, mitigations take {lead} {cost} of the {busy} CPUs that are busy ({range}, modelled).{fix}",
        count(hosts.len(), "host")
    )));
    let money = money(members);
    let shortest_watch = hosts.iter().filter_map(|(_, answer)| answer["seconds"].as_f64()).fold(f64::NAN, f64::min);
    if let Some(sentences) = money.as_ref().and_then(|money| money::sentences(money, is_floor, shortest_watch)) {
        document.paragraph(sentences);
    }
    let row = |(system, answer): (&str, &Value)| {
        let mut cells = vec![system.into(), figure(answer, "busy_cpus").into(), figure(answer, "cost_cpus").into()];
        if let Some(money) = &money {
            let a_year = answer["money"]["a_year"].as_f64();
            cells.push(a_year.map_or(UNKNOWN.to_owned(), |cost| money::amount(cost, &money.currency)).into());
        }
        cells.push(answer["services"][0]["name"].as_str().unwrap_or_default().into());
        cells
    };
    let mut columns = vec![Column::words("host"), Column::numbers("CPUs busy"), Column::numbers("CPUs lost")];
    if money.is_some() {
        columns.push(Column::numbers("a year"));
    }
    columns.push(Column::words("pays most"));
    document.append(per_host(columns, hosts.into_iter().map(row).collect()));
    document
}

fn per_host(columns: Vec<Column>, rows: Vec<Vec<Text>>) -> Document {
    let (mut document, all) = (Document::default(), rows.len());
    document.table(columns, rows.into_iter().take(MOST_ROWS).collect());
    left_out(&mut document, all, MOST_ROWS, "host");
    document
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::{self, HostOutcome};

    #[test]
    fn the_hosts_money_is_added_up_and_a_host_that_cannot_say_leaves_the_sum_open() {
        let member = |cpus: Option<f64>| HostResult {
            system: "h".to_owned(),
            outcome: HostOutcome { state: fleet::HostState::Done, message: None },
            answer: Some(serde_json::json!({
                "busy_cpus": 8.0,
                "seconds": 4.0,
                "cost_cpus": cpus,
                "cost_range_cpus": cpus.map(|cpus| [cpus / 2.0, cpus * 2.0]),
                "money": { "cpu_hour": 0.05, "currency": "$" },
            })),
            runs: Vec::new(),
        };
        let page = |cpus: &[Option<f64>]| {
            tops(&Vec::from_iter(cpus.iter().copied().map(member))).to_markdown().replace('\\', "")
        };
        assert!(
            page(&[Some(1.0), Some(3.0)]).contains("about $1,800 a year ($880 to $3,500), going by a watch of 4.00 s")
        );
        assert!(page(&[Some(4.0), None]).contains("at least $880 a year"));
        assert_eq!(cost_cpus(&[member(None)]), None);
    }

    #[test]
    fn an_incomplete_mitigation_is_named_once_with_its_hosts() {
        let member = |(system, gap): (&str, Option<&str>)| {
            let shares = serde_json::json!([{ "mitigation": "mds", "incomplete": gap }]);
            let prices = serde_json::json!([{ "mechanism": "verw", "incomplete": gap }]);
            [
                serde_json::json!({ "cost_pct": 5.0, "shares": shares }),
                serde_json::json!({ "services": [{ "shares": shares }, { "shares": shares }] }),
                serde_json::json!({ "prices": prices }),
            ]
            .map(|answer| HostResult {
                system: system.to_owned(),
                outcome: HostOutcome { state: fleet::HostState::Done, message: None },
                answer: Some(answer),
                runs: Vec::new(),
            })
        };
        let mut hosts = [("a", Some("SMT vulnerable")), ("b", None), ("c", Some("SMT vulnerable"))]
            .map(|host| member(host).into_iter());
        for (kind, name) in [(AnswerKind::Estimate, "mds"), (AnswerKind::Top, "mds"), (AnswerKind::Prices, "verw")] {
            let members = Vec::from_iter(hosts.iter_mut().filter_map(Iterator::next));
            let page = document(kind, &members).to_markdown();
            assert_eq!(page.matches(&format!("a, c: The protection from {name} is paid for")).count(), 1, "{page}");
            for line in csv(kind, &members).unwrap().lines().skip(1) {
                assert_eq!(line.ends_with(&format!(",{name} (SMT vulnerable)")), !line.starts_with("b,"), "{line}");
            }
        }
    }

    #[test]
    fn like_hosts_share_a_row_and_those_without_pcid_are_named() {
        let member = |number: usize| {
            let mut host = Host::with_lines(&[("meltdown", "Mitigation: PTI"), ("mds", "Vulnerable")]);
            host.cpu.pcid = Some(number != 7);
            let outcome = HostOutcome { state: fleet::HostState::Done, message: None };
            HostResult {
                system: format!("h{number}"),
                outcome,
                answer: serde_json::to_value(host).ok(),
                runs: Vec::new(),
            }
        };
        let page = document(AnswerKind::Inspection, &Vec::from_iter((0..100).map(member))).to_markdown();
        assert!(page.contains("h5 and 93 more |") && page.contains("| yes | pti | none | mds |"), "{page}");
        assert!(
            page.contains("| h7 |") && page.contains("1 host without PCID, which makes their PTI cost more: h7."),
            "{page}"
        );
    }
}
