//! The built-in workloads, and how files and flags become cases.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{GROUP, programs};
use crate::bench::catalog::Entry;
use crate::formats::workload::parameter::{self, Parameter, TIMEOUT, ValueType};
use crate::formats::workload::{self, Case, Workload, offer};
use crate::model::rate::{FixedRate, RATE, Rate};
use crate::model::workload::{Measure, Reader, RemoteLoad, Setup, Values, WorkloadCase};

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../workloads/", $name, ".toml")))),*] };
}

const BUILT_IN: &[(&str, &str)] = built_in!(
    "nginx",
    "apache",
    "redis",
    "postgres",
    "jvm-http",
    "compile",
    "source-tree",
    "unpack",
    "gimp",
    "hercules",
    "cpu-score"
);

pub enum Source {
    /// The name of an entry.
    BuiltIn(String),
    File(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Later ones win.
    pub assignments: Vec<Assignment>,
    pub remote: Option<RemoteLoad>,
}

/// One `--set`.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// `NAME` for every workload that has the parameter, or `WORKLOAD.NAME` for one.
    pub target: String,
    pub value: String,
}

impl Assignment {
    fn sets(&self, workload: &Workload, parameter: &Parameter) -> bool {
        self.target == parameter.name || self.target == qualified(workload, parameter)
    }
}

fn qualified(workload: &Workload, parameter: &Parameter) -> String {
    format!("{}.{}", workload.setup.workload, parameter.name)
}

fn built_ins() -> impl Iterator<Item = Workload> {
    BUILT_IN.iter().map(|(name, text)| workload::parse(text, name).expect("a test parses the built-in workloads"))
}

/// A built-in workload's file, or with no name one to fill in.
pub fn text_of(name: Option<&str>) -> Result<&'static str> {
    let Some(name) = name else { return Ok(include_str!("../../../templates/workload.toml")) };
    let found = BUILT_IN.iter().find(|(own, _)| name.split('/').next() == Some(own)).map(|(_, text)| *text);
    let names: Vec<&str> = BUILT_IN.iter().map(|(own, _)| *own).collect();
    found.ok_or_else(|| anyhow::anyhow!("there is no workload `{name}`: choose from {}", names.join(", ")))
}

pub fn entries() -> Vec<Entry> {
    Options::default().entries()
}

impl Options {
    /// The built-in cases. A load generator that runs elsewhere need not be installed here.
    pub fn entries(&self) -> Vec<Entry> {
        let entry = |workload: &Workload, case: &Case| Entry {
            name: case.name.clone(),
            group: GROUP,
            description: case.description.clone(),
            // A rate that cannot be had is reported if the case is chosen.
            lacks: self.load_of(workload, case).ok().and_then(|load| self.lacks(workload, &load)),
        };
        built_ins()
            .flat_map(|workload| Vec::from_iter(workload.cases.iter().map(|case| entry(&workload, case))))
            .collect()
    }

    fn lacks(&self, workload: &Workload, load: &Load) -> Option<String> {
        let uses_ssh = self.remote.as_ref().is_some_and(|remote| !remote.is_on_the_host());
        let measures = programs::measures(&load.measure, load.fixed_rate.as_ref());
        programs::lacks(&load.setup, &measures, uses_ssh && workload.server.is_some())
    }

    /// Picks the load for the rate that `--set` or the file asks for.
    fn load_of(&self, workload: &Workload, case: &Case) -> Result<Load> {
        let parameter = workload.parameters.iter().find(|parameter| parameter.kind == ValueType::Rate);
        let set = parameter.and_then(|parameter| self.assignments.iter().rfind(|it| it.sets(workload, parameter)));
        let fault = |fault: &str| {
            let flag = set.map(|Assignment { target, value }| format!("--set {target}={value}: ")).unwrap_or_default();
            anyhow!("{flag}the `{RATE}` of {} {fault}", case.name)
        };
        let rate = set.map_or(Ok(case.loads.rate), |set| Rate::parse(&set.value)).map_err(fault)?;
        let (measure, flat_out) = case.loads.at(rate).map_err(|message| fault(&message))?;
        let fixed_rate =
            rate.map(|asked| FixedRate { asked, flat_out: flat_out.cloned(), peak: None, most_sent: None });
        let setup = programs::needed_for(workload, &case.loads, &programs::measures(measure, fixed_rate.as_ref()));
        Ok(Load { setup, measure: measure.clone(), fixed_rate })
    }
}

/// One of a case's ways to be loaded.
struct Load {
    /// Without the programs that only the other way needs.
    setup: Setup,
    measure: Measure,
    fixed_rate: Option<FixedRate>,
}

/// A workload with only the chosen cases, and the folder of its file.
struct Chosen {
    workload: Workload,
    here: PathBuf,
}

pub fn load(sources: &[Source], options: &Options) -> Result<Vec<WorkloadCase>> {
    let chosen = sources.iter().map(read).collect::<Result<Vec<_>>>()?;
    options.assignments.iter().try_for_each(|assignment| check_target(assignment, &chosen))?;
    if let Some(remote) = options.remote.as_ref().filter(|_| chosen.iter().all(|it| it.workload.server.is_none())) {
        bail!("{} needs a workload with a server, such as -b nginx", remote.flag());
    }
    chosen.iter().flat_map(|chosen| chosen.workload.cases.iter().map(|case| settle(chosen, case, options))).collect()
}

fn read(source: &Source) -> Result<Chosen> {
    match source {
        Source::BuiltIn(name) => {
            let (family, _) = name.split_once('/').unwrap_or((name, ""));
            let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == family).context("no such workload")?;
            let mut workload = workload::parse(text, family)?;
            workload.cases.retain(|case| case.name == *name);
            Ok(Chosen { workload, here: PathBuf::new() })
        }
        Source::File(path) => {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let workload = workload::parse(&text, &stem).with_context(|| path.display().to_string())?;
            Ok(Chosen { workload, here: std::path::absolute(path)?.parent().unwrap_or(Path::new("/")).to_owned() })
        }
    }
}

fn check_target(assignment: &Assignment, chosen: &[Chosen]) -> Result<()> {
    let target = &assignment.target;
    ensure!(!chosen.is_empty(), "--set {target} needs a workload: name one with -b");
    let mut names = Vec::new();
    for Chosen { workload, .. } in chosen {
        for parameter in &workload.parameters {
            if assignment.sets(workload, parameter) {
                return Ok(());
            }
            let name = if target.contains('.') { qualified(workload, parameter) } else { parameter.name.clone() };
            if !names.contains(&name) {
                names.push(name);
            }
        }
    }
    bail!("no chosen workload has the parameter `{target}`; {}", offer(target, names.iter().map(String::as_str)))
}

fn settle(chosen: &Chosen, case: &Case, options: &Options) -> Result<WorkloadCase> {
    let workload = &chosen.workload;
    let load = options.load_of(workload, case)?;
    if let Some(lack) = options.lacks(workload, &load) {
        bail!("`{}` cannot run here: it lacks {lack}", case.name);
    }
    let remote = options.remote.clone().filter(|_| workload.server.is_some());
    if let Some(remote) = remote.as_ref().filter(|_| load.measure.reader == Some(Reader::WallTime)) {
        bail!(
            "`{}` is timed by the wall clock, which would include reaching {}: give it a reader or a metric, or drop {}",
            case.name,
            remote.destination,
            remote.flag()
        );
    }
    let settled = |parameter: &Parameter| Ok((parameter.name.clone(), value_of(parameter, chosen, options)?));
    let parameters = workload.parameters.iter().filter(|parameter| parameter.kind != ValueType::Rate);
    let parameters: Values = parameters.map(settled).collect::<Result<_>>()?;
    let mut constants = case.values.clone();
    constants.insert("here".to_owned(), chosen.here.to_string_lossy().into_owned());
    constants.extend(cache_folder().map(|folder| ("cache".to_owned(), folder.to_string_lossy().into_owned())));
    let case = WorkloadCase {
        name: case.name.clone(),
        description: case.description.clone(),
        timeout: parameter::duration(&parameters[TIMEOUT])?,
        parameters,
        constants,
        setup: load.setup,
        server: workload.server.clone(),
        measure: load.measure,
        could_take_a_rate: load.fixed_rate.is_none() && case.loads.at_rate.is_some(),
        fixed_rate: load.fixed_rate,
        remote,
    };
    super::load::check(&case)?;
    if let Some(flat_out) = case.fixed_rate.as_ref().and_then(|rate| rate.flat_out.clone()) {
        super::load::check(&WorkloadCase { measure: flat_out, ..case.clone() })?;
    }
    Ok(case)
}

fn value_of(parameter: &Parameter, chosen: &Chosen, options: &Options) -> Result<String> {
    let set = options.assignments.iter().rfind(|assignment| assignment.sets(&chosen.workload, parameter));
    if let Some(Assignment { target, value }) = set {
        parameter.accept(value).with_context(|| format!("--set {target}={value}"))?;
    }
    let value = set.map_or(&parameter.default, |assignment| &assignment.value);
    if parameter.kind != ValueType::Path || value.is_empty() {
        return Ok(value.clone());
    }
    let path = if set.is_some() { PathBuf::from(value) } else { chosen.here.join(value) };
    let found = path.canonicalize().with_context(|| format!("cannot find {} (--set {})", value, parameter.name))?;
    found.into_os_string().into_string().ok().with_context(|| format!("the full path of {value} is not UTF-8"))
}

/// Settled on the user's side, since a guest or a boot-time service has another home or none.
fn cache_folder() -> Option<PathBuf> {
    let stated = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(stated.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("spectax"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_workload_is_well_formed() {
        for (workload, (name, _)) in built_ins().zip(BUILT_IN) {
            assert_eq!(workload.setup.workload, *name);
            assert!(workload.cases.iter().all(|case| !case.description.is_empty()), "{name}");
            assert!(workload.setup.requires.iter().all(|required| required.package.is_some()), "{name}");
        }
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/workloads")).unwrap();
        assert_eq!(files.count(), BUILT_IN.len());
    }
}
