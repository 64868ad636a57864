//! Reads the sections of a workload file that hold commands.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::node::{Node, Table, offer};
use super::parameter::read_duration;
use super::{pattern, template};
use crate::model::results::{Better, Metric};
use crate::model::unit;
use crate::model::workload::{Measure, PatternMetric, Reader, Requirement, Server, Setup, StopSignal};

pub const MEASURE_KEYS: &[&str] =
    &["warmup", "prepare", "command", "reader", "metric", "work", "expect", "check", "parallel"];

const SERVER_KEYS: &[&str] = &["prepare", "command", "ready", "ready_timeout", "stop_signal"];
const READY_TIMEOUT: Duration = Duration::from_secs(120);
const READERS: [(&str, Reader); 4] = [
    ("wall-time", Reader::WallTime),
    ("wrk", Reader::Wrk),
    ("pgbench", Reader::Pgbench),
    ("redis-benchmark", Reader::RedisBenchmark),
];
const SIGNALS: [(&str, StopSignal); 3] =
    [("TERM", StopSignal::Term), ("INT", StopSignal::Int), ("QUIT", StopSignal::Quit)];

/// The placeholder for the server's process id, which exists only while the server runs.
pub const PID: &str = "pid";

/// The names that placeholders may have.
#[derive(Clone)]
pub struct Scope(pub Vec<String>);

impl Scope {
    fn while_serving(&self) -> Self {
        Self([&self.0[..], &[PID.to_owned()]].concat())
    }

    fn template(&self, node: Node) -> Result<String> {
        let text = node.text()?;
        match template::placeholders(&text).find(|(_, name)| !self.0.iter().any(|known| known == name)) {
            None => {}
            Some((written, PID)) => {
                return Err(node.error_at(written, format!("`{written}` is known only while a [server] runs")));
            }
            Some((written, name)) => {
                let offer = offer(name, self.0.iter().map(String::as_str));
                return Err(node.error_at(written, format!("unknown placeholder `{written}`; {offer}")));
            }
        }
        Ok(text)
    }

    fn command(&self, node: Node) -> Result<String> {
        let command = self.template(node)?;
        if command.trim().is_empty() {
            return Err(node.error(format!("`{}` is empty: write a shell command", node.key)));
        }
        if let Some(written) = template::placeholder_after_a_here_document(&command) {
            let message =
                format!("`{written}` follows a here-document, where it cannot be quoted: put the text in [files]");
            return Err(node.error_at(written, message));
        }
        Ok(command)
    }

    fn commands(&self, table: &Table, key: &str) -> Result<Vec<String>> {
        table.list(key, |node| self.command(node))
    }

    pub fn setup(&self, top: &Table, workload: &str) -> Result<Setup> {
        Ok(Setup {
            workload: workload.to_owned(),
            requires: top.list("requires", |node| self.requirement(node))?,
            path: top.list("path", Node::text)?,
            unprivileged: top.optional("unprivileged", Node::flag)?.unwrap_or(false),
            files: top.entries("files")?.into_iter().map(|node| self.file(node)).collect::<Result<_>>()?,
            fetch: self.commands(top, "fetch")?,
            commands: self.commands(top, "setup")?,
            cleanup: self.commands(top, "cleanup")?,
        })
    }

    fn requirement(&self, node: Node) -> Result<Requirement> {
        if !node.value.is_table() {
            return Ok(Requirement { program: node.text()?, package: None, version: None });
        }
        let table = node.table(&["program", "package", "version"])?;
        Ok(Requirement {
            program: table.need("program")?.text()?,
            package: table.optional("package", Node::text)?,
            version: table.optional("version", |node| self.command(node))?,
        })
    }

    fn file(&self, node: Node) -> Result<(String, String)> {
        if node.value.is_table() {
            return Err(node.error(format!("a file name with a dot needs quotes, as in \"{}.conf\"", node.key)));
        }
        if node.key.contains(['/', '\0']) || matches!(node.key, "" | "." | "..") {
            return Err(node.error(format!("`{}` is not a plain file name: make folders in `setup`", node.key)));
        }
        Ok((node.key.to_owned(), self.template(node)?))
    }

    pub fn server(&self, node: Node, files: &BTreeMap<String, String>) -> Result<Server> {
        let table = node.table(SERVER_KEYS)?;
        let (prepare, command) = (self.commands(&table, "prepare")?, self.command(table.need("command")?)?);
        let texts = files.values().chain(&prepare).chain([&command]);
        let listens =
            texts.flat_map(|text| template::placeholders(text)).any(|(_, name)| matches!(name, "port" | "endpoint"));
        let ready = table.optional("ready", |node| self.while_serving().command(node))?;
        if !listens && ready.is_none() {
            return Err(node.error("nothing tells when the server is up: give it `{{port}}`, or add a `ready` command"));
        }
        Ok(Server {
            prepare,
            command,
            listens,
            ready,
            ready_timeout: table.optional("ready_timeout", read_duration)?.unwrap_or(READY_TIMEOUT),
            stop_signal: table.optional("stop_signal", |node| node.choice(&SIGNALS))?.unwrap_or(StopSignal::Term),
        })
    }

    pub fn measure(&self, table: &Table, has_server: bool) -> Result<Measure> {
        let scope = if has_server { &self.while_serving() } else { self };
        let mut patterns: Vec<PatternMetric> = Vec::new();
        for node in table.list("metric", Ok)? {
            let metric = pattern_metric(node)?;
            if patterns.iter().any(|earlier| earlier.metric.name == metric.metric.name) {
                return Err(node.error(format!("two metrics are named `{}`: rename one", metric.metric.name)));
            }
            patterns.push(metric);
        }
        let reader = table.optional("reader", |node| node.choice(&READERS))?;
        Ok(Measure {
            warmup: scope.commands(table, "warmup")?,
            prepare: scope.commands(table, "prepare")?,
            command: scope.command(table.need("command")?)?,
            reader: match reader {
                None if patterns.is_empty() => Some(unstated_reader(table.need("command")?, has_server)?),
                stated => stated,
            },
            patterns,
            work: table.optional("work", capturing_pattern)?,
            expect: table.optional("expect", |node| Ok(read_pattern(node)?.as_str().to_owned()))?,
            check: scope.commands(table, "check")?,
            parallel: table.optional("parallel", Node::flag)?.unwrap_or(true),
        })
    }
}

/// A load generator runs for as long as it is told to, so its wall time would always say `same`.
/// Beside a server it counts anywhere in the command, since it may follow `taskset` or `cd`.
fn unstated_reader(command: Node, has_server: bool) -> Result<Reader> {
    let command = command.text()?;
    let words: Vec<&str> = if has_server {
        command.split_whitespace().collect()
    } else {
        Vec::from_iter(template::first_program(&command))
    };
    let reader_of = |word: &&str| READERS.iter().find(|(name, _)| Some(*name) == word.rsplit('/').next());
    Ok(words.iter().find_map(reader_of).map_or(Reader::WallTime, |(_, reader)| *reader))
}

fn pattern_metric(node: Node) -> Result<PatternMetric> {
    let table = node.table(&["name", "unit", "better", "pattern"])?;
    let (name, unit) = (table.need("name")?.text()?, table.need("unit")?.text()?);
    let stated =
        table.optional("better", |node| node.choice(&[("lower", Better::Lower), ("higher", Better::Higher)]))?;
    let better = stated.or_else(|| unit::direction(&unit)).ok_or_else(|| {
        node.error(format!("the unit `{unit}` does not tell which way is better: add better = \"lower\" or \"higher\""))
    })?;
    Ok(PatternMetric { metric: Metric::new(&name, &unit, better), pattern: capturing_pattern(table.need("pattern")?)? })
}

fn read_pattern(node: Node) -> Result<regex_lite::Regex> {
    let text = node.text()?;
    pattern(&text).map_err(|error| node.error(format!("`{}` is not a regular expression: {error}", node.key)))
}

fn capturing_pattern(node: Node) -> Result<String> {
    if read_pattern(node)?.captures_len() != 2 {
        return Err(node.error(format!("`{}` needs exactly one group around the number: 'took ([0-9.]+)'", node.key)));
    }
    node.text()
}
