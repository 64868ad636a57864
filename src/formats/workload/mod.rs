//! The workload file: TOML that says how to set up, load and check an application.
//!
//! All that can be wrong with a file is found here, with its line, before anything runs.

mod node;
pub mod parameter;
mod sections;
pub mod template;
#[cfg(test)]
mod tests;

use anyhow::Result;
use regex_lite::{Regex, RegexBuilder};

pub use self::node::offer;
use self::node::{Node, Table};
use self::parameter::{Parameter, TIMEOUT};
use self::sections::{MEASURE_KEYS, PID, Scope};
use crate::model::benchmark::COMMAND;
use crate::model::workload::{Measure, Server, Setup, Values};

const VERSION: i64 = 1;

const TOP_KEYS: &[&str] = &[
    "format",
    "name",
    "description",
    "requires",
    "path",
    "unprivileged",
    "fetch",
    "setup",
    "cleanup",
    "parameters",
    "files",
    "server",
    "measure",
    "case",
];

/// The placeholders that spectax fills in itself.
const PROVIDED: [&str; 10] =
    ["address", "port", "endpoint", "secret", "cpus", "folder", "here", "cache", "spectax", "profiling"];

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub parameters: Vec<Parameter>,
    pub setup: Setup,
    pub server: Option<Server>,
    /// Never empty.
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The benchmark's whole name.
    pub name: String,
    pub description: String,
    pub values: Values,
    pub measure: Measure,
}

/// Compiles a pattern of a workload file, in which `^` and `$` match at every line.
pub fn pattern(text: &str) -> Result<Regex> {
    Ok(RegexBuilder::new(text).multi_line(true).build()?)
}

/// Reads a workload, which is called `file_stem` unless it names itself.
pub fn parse(text: &str, file_stem: &str) -> Result<Workload> {
    let document = node::parse(text)?;
    let root = Node::root(text, &document);
    // A later format may have keys that this one lacks, so its number is the thing to report.
    if let Some(format) = root.entries()?.into_iter().find(|entry| entry.key == "format")
        && format.integer()? != VERSION
    {
        let stated = format.integer()?;
        return Err(format.error(format!("this spectax reads format {VERSION}, not {stated}: use a newer one")));
    }
    let top = root.table(TOP_KEYS)?;
    top.get("format").ok_or_else(|| root.error(format!("a workload file starts with `format = {VERSION}`")))?;

    let name = top.optional("name", read_name)?.unwrap_or_else(|| file_stem.to_owned());
    if name == COMMAND || name == "empty" {
        return Err(top.get("name").unwrap_or(root).error(format!("the name `{name}` is taken: set another `name`")));
    }
    let parameters = read_parameters(&top)?;
    let tables = top.list("case", |node| node.table(&["name", "description", "values", "measure"]))?;
    let values = read_case_values(&tables, &parameters)?;
    let own_names =
        parameters.iter().map(|parameter| &parameter.name).chain(values.iter().take(1).flat_map(Values::keys));
    let scope = Scope(own_names.cloned().chain(PROVIDED.map(str::to_owned)).collect());

    let setup = scope.setup(&top, &name)?;
    let server = top.optional("server", |node| scope.server(node, &setup.files))?;
    let description = top.optional("description", Node::text)?.unwrap_or_default();
    let shared = top.optional("measure", |node| node.table(MEASURE_KEYS))?;
    let mut cases: Vec<Case> = Vec::new();
    for (table, values) in tables.iter().zip(values) {
        let name = format!("{name}/{}", read_name(table.need("name")?)?);
        if cases.iter().any(|earlier| earlier.name == name) {
            return Err(table.node.error(format!("two cases are named `{name}`: rename one")));
        }
        let description = table.optional("description", Node::text)?.unwrap_or_else(|| description.clone());
        let measure = scope.measure(&measure_of(table, shared.as_ref())?, server.is_some())?;
        cases.push(Case { name, description, values, measure });
    }
    if cases.is_empty() {
        let measure = scope.measure(&measure_of(&top, None)?, server.is_some())?;
        cases.push(Case { name, description, values: Values::new(), measure });
    }
    Ok(Workload { parameters, setup, server, cases })
}

fn measure_of<'a>(owner: &Table<'a>, shared: Option<&Table<'a>>) -> Result<Table<'a>> {
    match (owner.get("measure"), shared) {
        (None, Some(shared)) => Ok(shared.clone()),
        (Some(own), Some(shared)) => Ok(own.table(MEASURE_KEYS)?.over(shared)),
        (_, None) => owner.need("measure")?.table(MEASURE_KEYS),
    }
}

fn read_name(node: Node) -> Result<String> {
    let name = node.text()?;
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c)) {
        return Err(node.error(format!("`{name}` cannot be a name: use letters, digits, `-`, `_`, `.` and `+`")));
    }
    Ok(name)
}

fn read_parameters(top: &Table) -> Result<Vec<Parameter>> {
    let read = |node| check_placeholder_name(node, &[]).and_then(|()| Parameter::read(node));
    let mut parameters = top.entries("parameters")?.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    if parameters.iter().all(|parameter| parameter.name != TIMEOUT) {
        parameters.push(Parameter::default_timeout());
    }
    Ok(parameters)
}

/// Every case must fix the same names, since the commands that use them are shared.
fn read_case_values(cases: &[Table], parameters: &[Parameter]) -> Result<Vec<Values>> {
    let mut all: Vec<Values> = Vec::new();
    for case in cases {
        let mut values = Values::new();
        for node in case.entries("values")? {
            check_placeholder_name(node, parameters)?;
            if let Some(first) = all.first().filter(|first| !first.contains_key(node.key)) {
                let offer =
                    if first.is_empty() { "add it".into() } else { offer(node.key, first.keys().map(|k| &**k)) };
                return Err(node.error(format!("the first case has no value `{}`; {offer}", node.key)));
            }
            values.insert(node.key.to_owned(), parameter::scalar(node)?.1);
        }
        if let Some(name) = all.iter().take(1).flat_map(Values::keys).find(|name| !values.contains_key(*name)) {
            return Err(case.node.error(format!("this case lacks the value `{name}`, which the first has: add it")));
        }
        all.push(values);
    }
    Ok(all)
}

fn check_placeholder_name(node: Node, parameters: &[Parameter]) -> Result<()> {
    let name = node.key;
    if PROVIDED.contains(&name) || name == PID {
        return Err(node.error(format!("spectax fills in `{name}` itself: choose another name")));
    }
    if parameters.iter().any(|parameter| parameter.name == name) {
        return Err(node.error(format!("`{name}` is a parameter already: choose another name")));
    }
    if template::placeholders(&format!("{{{{{name}}}}}")).next().is_none_or(|(_, read)| read != name) {
        return Err(node.error(format!("`{name}` cannot be a placeholder: use letters, digits and `_`")));
    }
    Ok(())
}
