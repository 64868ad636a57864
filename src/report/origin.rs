//! Where and when figures were taken, for a report that gets forwarded.

use std::time::SystemTime;

use super::document::Document;
use super::inspect;
use crate::model::host::Host;
use crate::model::mitigation::{self, Activity};
use crate::model::results::Results;

const MOST_LINES: usize = 8;

/// A machine that an answer is about.
pub struct Origin<'a> {
    /// What the answer calls it, if the answer is about several.
    pub name: Option<&'a str>,
    pub host: &'a Host,
    /// The time of its figures in RFC 3339, unless that is now.
    pub time: Option<&'a str>,
}

impl<'a> Origin<'a> {
    pub fn of(host: &'a Host, time: Option<&'a str>) -> Self {
        Self { name: None, host, time }
    }
}

pub fn of_results(results: &Results) -> Vec<Origin<'_>> {
    let mut origins = Vec::new();
    for run in &results.runs {
        let Some(record) = &run.experiment else { continue };
        let verified: Vec<_> = run.conditions.iter().filter_map(|condition| condition.verified.as_ref()).collect();
        let hosts = if verified.is_empty() { Vec::from_iter(&run.host) } else { verified };
        origins.extend(hosts.into_iter().map(|host| Origin::of(host, Some(&record.started))));
    }
    origins
}

/// The machine and the day, for the top of a page.
pub fn byline(Origin { host, time, .. }: &Origin) -> Vec<String> {
    vec![inspect::one_line(host), day(*time)]
}

/// The date of a time in RFC 3339, or else today's.
fn day(time: Option<&str>) -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    time.unwrap_or(&now).split('T').next().unwrap_or_default().to_owned()
}

pub fn document(origins: &[Origin]) -> Document {
    let line = |Origin { name, host, time }: &Origin| {
        let running: Vec<&str> = mitigation::of_host(host)
            .filter(|row| row.activity(host) == Activity::Running)
            .map(|row| row.name)
            .collect();
        let running = if host.vulnerabilities.is_empty() {
            "unknown".to_owned()
        } else if running.is_empty() {
            "none".to_owned()
        } else {
            running.join(", ")
        };
        let name = name.map(|name| format!("{name}: ")).unwrap_or_default();
        format!("{name}{}, on {}. Mitigations running: {running}.", inspect::one_line(host), day(*time))
    };
    let lines = indexmap::IndexSet::<String>::from_iter(origins.iter().map(line));
    let mut document = Document::default();
    if !lines.is_empty() {
        document.heading("Where and when");
        let more = (lines.len() > MOST_LINES).then(|| format!("And {} more.", lines.len() - MOST_LINES));
        document.bullets(lines.into_iter().take(MOST_LINES).chain(more));
    }
    document
}
