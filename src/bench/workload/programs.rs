//! Finds the programs that a workload needs.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::distribution;
use crate::formats::workload::{Loads, Workload, template};
use crate::model::rate::FixedRate;
use crate::model::workload::{Measure, Requirement, Setup};
use crate::sys::file::find_program;

/// Servers live here, off an ordinary user's `PATH`.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/local/sbin", "/usr/sbin", "/sbin"];

fn folders(setup: &Setup, env: &[(String, String)]) -> Vec<PathBuf> {
    let of_condition = env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.into());
    let inherited =
        of_condition.or_else(|| std::env::var_os("PATH")).unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    // Commands run in another folder, where a relative entry would mean something else.
    let inherited = std::env::split_paths(&inherited).flat_map(std::path::absolute);
    inherited
        .chain(setup.path.iter().flat_map(|pattern| expand(pattern)))
        .chain(SYSTEM_FOLDERS.map(Into::into))
        .collect()
}

/// The `PATH` of a workload's commands, under a condition that sets `env`.
pub fn search_path(setup: &Setup, env: &[(String, String)]) -> OsString {
    let folders: Vec<OsString> = folders(setup, env).into_iter().map(Into::into).collect();
    folders.join(":".as_ref())
}

/// The folders that a pattern such as `/usr/lib/postgresql/*/bin` means, highest version first.
fn expand(pattern: &str) -> Vec<PathBuf> {
    let Some(star) = pattern.find('*') else { return vec![pattern.into()] };
    let (parent, rest) = pattern.split_at(pattern[..star].rfind('/').map_or(0, |slash| slash + 1));
    let (component, below) = rest.split_once('/').unwrap_or((rest, ""));
    let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
    names.retain(|name| WildMatch::new(component).matches(name));
    names.sort_by_key(|name| Vec::from_iter(name.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u64>)));
    names.iter().rev().map(|name| [parent, name, below].iter().collect()).collect()
}

/// The measured load, and the one that finds its peak if there is one.
pub fn measures<'a>(measure: &'a Measure, rate: Option<&'a FixedRate>) -> Vec<&'a Measure> {
    [measure].into_iter().chain(rate.and_then(|rate| rate.flat_out.as_ref())).collect()
}

pub fn is_load_generator(required: &Requirement, measures: &[&Measure]) -> bool {
    let mut lines = measures.iter().flat_map(|measure| measure.command.lines());
    lines.any(|line| template::first_program(line) == Some(&required.program))
}

/// The workload's set-up without the programs that only a load other than the `used` ones calls. So nobody has to install
/// oha to measure throughput.
pub fn needed_for(workload: &Workload, loads: &Loads, used: &[&Measure]) -> Setup {
    let setup = &workload.setup;
    let mut run: Vec<&String> = setup.fetch.iter().chain(&setup.commands).chain(&setup.cleanup).collect();
    if let Some(server) = &workload.server {
        run.extend(server.prepare.iter().chain([&server.command]).chain(&server.ready));
    }
    for measure in used {
        run.extend(measure.warmup.iter().chain(&measure.prepare).chain([&measure.command]).chain(&measure.check));
    }
    let is_needed = |required: &&Requirement| {
        let calls_it = |command: &String| template::mentions(command, &required.program);
        let is_for_a_load = loads.flat_out.iter().chain(&loads.at_rate).any(|load| calls_it(&load.command));
        !is_for_a_load || run.iter().copied().any(calls_it)
    };
    Setup { requires: setup.requires.iter().filter(is_needed).cloned().collect(), ..setup.clone() }
}

fn find(program: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    folders.iter().find_map(|folder| find_program(&folder.join(program).to_string_lossy()))
}

/// Each required program that is missing, with another that does its job here.
pub fn stand_ins(setup: &Setup) -> Vec<(&str, PathBuf)> {
    let folders = folders(setup, &[]);
    let missing = setup
        .requires
        .iter()
        .map(|required| required.program.as_str())
        .filter(|program| find(program, &folders).is_none());
    missing
        .filter_map(|program| {
            Some((program, distribution::stand_ins(program).iter().find_map(|name| find(name, &folders))?))
        })
        .collect()
}

/// Where `program` is, if only its owner can run it: it lies in root's home, say, and nowhere else on the search path.
pub fn private_to_its_owner(program: &str, setup: &Setup) -> Option<PathBuf> {
    let folders = folders(setup, &[]);
    let mut found = Vec::new();
    for name in [&[program], distribution::stand_ins(program)].concat() {
        found.extend(folders.iter().filter_map(|folder| find_program(&folder.join(name).to_string_lossy())));
    }
    // A link must be within reach, and so must what it leads to.
    let anyone_can_run = |path: &PathBuf| is_open(path) && path.canonicalize().is_ok_and(|target| is_open(&target));
    if found.iter().any(anyone_can_run) { None } else { found.into_iter().next() }
}

/// Whether every user may run this file, and enter each folder above it.
fn is_open(path: &Path) -> bool {
    path.ancestors().all(|part| part.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o001 != 0))
}

/// The missing programs, and the line that installs them.
pub fn lacks(setup: &Setup, measures: &[&Measure], remote_load: bool) -> Option<String> {
    let folders = folders(setup, &[]);
    let is_here = |program: &str| {
        [&[program], distribution::stand_ins(program)].concat().iter().any(|name| find(name, &folders).is_some())
    };
    let ssh = Requirement { program: "ssh".into(), package: Some("openssh-client".into()), version: None };
    let needed = setup.requires.iter().filter(|required| !(remote_load && is_load_generator(required, measures)));
    let missing: Vec<&Requirement> =
        needed.chain(remote_load.then_some(&ssh)).filter(|required| !is_here(&required.program)).collect();
    let programs: Vec<&str> = missing.iter().map(|required| required.program.as_str()).collect();
    let packages: Vec<&str> = missing.iter().filter_map(|required| required.package.as_deref()).collect();
    let line = distribution::install_line(&packages, &std::fs::read_to_string("/etc/os-release").unwrap_or_default());
    let install = line.map(|line| format!(" ({line})")).unwrap_or_default();
    (!missing.is_empty()).then(|| programs.join(", ") + &install)
}

/// The line of a program's output that holds its version.
pub fn version_in(output: &str) -> Option<&str> {
    let has_number = |line: &&str| line.contains(|c: char| c.is_ascii_digit());
    let is_dotted = |three: &[u8]| three[0].is_ascii_digit() && three[1] == b'.' && three[2].is_ascii_digit();
    let dotted = output.lines().find(|line| line.as_bytes().windows(3).any(is_dotted));
    let line = dotted.or_else(|| output.lines().find(has_number))?;
    line.split("Copyright").next().map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_version_is_searched_first() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["db-9.6", "db-15", "other"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        let found = expand(&format!("{}/db-*/bin", root.path().display()));
        assert_eq!(found, ["db-15/bin", "db-9.6/bin"].map(|folder| root.path().join(folder)));
    }

    #[test]
    fn the_version_is_found_among_other_lines() {
        assert_eq!(version_in("Picked up -Xmx1g\nload 4.1.0 [epoll] Copyright 2012\n"), Some("load 4.1.0 [epoll]"));
        assert_eq!(version_in("usage: load\n"), None);
    }
}
