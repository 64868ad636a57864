//! The parameters of a workload, and the values that each accepts.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use toml::de::DeValue;

use super::node::Node;

/// Every workload has this parameter, which limits each of its commands.
pub const TIMEOUT: &str = "timeout";

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
    pub default: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Integer,
    Number,
    Flag,
    Duration,
    /// Made absolute, since commands run in another folder. It may be empty.
    Path,
}

impl Parameter {
    pub fn default_timeout() -> Self {
        Self { name: TIMEOUT.to_owned(), kind: Kind::Duration, default: "10m".to_owned() }
    }

    pub(super) fn read(node: Node) -> Result<Self> {
        let (kind, default) = match node.value {
            _ if node.key == TIMEOUT => (Kind::Duration, read_duration(node).and(node.text())?),
            DeValue::Table(_) => (Kind::Path, node.table(&["path"])?.need("path")?.text()?),
            _ => scalar(node)?,
        };
        Ok(Self { name: node.key.to_owned(), kind, default })
    }

    /// Checks that `value` is of the same kind as the default.
    pub fn accept(&self, value: &str) -> Result<()> {
        let (fits, wanted) = match self.kind {
            Kind::Text | Kind::Path => return Ok(()),
            Kind::Duration => return duration(value).map(drop),
            // Shells and C programs read a leading zero as octal.
            Kind::Integer if self.default.starts_with('-') => (is_written_as::<i64>(value), "a whole number"),
            Kind::Integer => (is_written_as::<u64>(value), "a whole number from 0 up"),
            Kind::Number => (value.parse().is_ok_and(f64::is_finite), "a number"),
            Kind::Flag => (is_written_as::<bool>(value), "true or false"),
        };
        ensure!(fits, "`{}` takes {wanted}, such as {}", self.name, self.default);
        Ok(())
    }
}

fn is_written_as<T: std::str::FromStr + ToString>(text: &str) -> bool {
    text.parse::<T>().is_ok_and(|value| value.to_string() == text)
}

pub(super) fn scalar(node: Node) -> Result<(Kind, String)> {
    Ok(match node.value {
        DeValue::String(text) => (Kind::Text, text.to_string()),
        DeValue::Integer(_) => (Kind::Integer, node.integer()?.to_string()),
        DeValue::Float(number) => (Kind::Number, number.as_str().to_owned()),
        DeValue::Boolean(flag) => (Kind::Flag, flag.to_string()),
        _ => return Err(node.wrong_type("a string, a number, true or false")),
    })
}

pub fn duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.with_context(|| format!("`{text}` is not a length of time: write one like 30s, 10m or 2h"))
}

pub(super) fn read_duration(node: Node) -> Result<Duration> {
    let text = node.value.as_str().ok_or_else(|| node.wrong_type("a length of time, such as \"30s\""))?;
    duration(text).map_err(|error| node.error(error))
}
