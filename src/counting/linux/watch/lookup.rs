//! Finds the cgroup that a user means by `--cgroup`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::cgroups;
use super::hierarchies::{Hierarchies, Mount};
use super::names::{Names, SHORT_ID, printable};
use super::services::{Identity, Service};
use crate::model::suggest::nearest;
use crate::sys::cgroup;

/// An error lists no more names than this.
const MOST_LISTED: usize = 8;

/// The services that have processes now.
pub struct Running(Vec<Candidate>);

struct Candidate {
    service: Service,
    name: String,
    folder: PathBuf,
}

/// `typed` is a folder, a path below a hierarchy's root, or the name of a service.
pub fn cgroup(typed: &Path, hierarchies: &Hierarchies) -> Result<PathBuf> {
    if let Some(folder) = cgroup::at_path_in_either_version(typed) {
        return Ok(folder);
    }
    let typed = typed.to_string_lossy();
    let running = Running::in_these(hierarchies, Names::below("/"));
    // A user who may not read an engine's files may still be allowed to ask the engine.
    let ask = || {
        let of_engine = typed.strip_prefix("docker ").or(typed.strip_prefix("podman "));
        let folder = cgroup::by_asking_in_either_version(of_engine.unwrap_or(&typed))?;
        let Some(name) = of_engine else { return Some(folder) };
        let service = Service::in_cgroup(&hierarchies.path_of(&folder)?)?;
        match service.identity {
            Identity::Container { maker, .. } if typed == format!("{maker} {name}") => Some(folder),
            _ => None,
        }
    };
    match running.find(&typed)?.or_else(ask) {
        Some(folder) => Ok(folder),
        None => bail!(
            "there is no cgroup, running unit, container or guest `{}`{}: `spectax top` and `systemd-cgls` list them",
            typed.escape_debug(),
            running.suggestions(&typed)
        ),
    }
}

impl Running {
    pub fn in_these(hierarchies: &Hierarchies, mut names: Names) -> Self {
        let mut folders = BTreeMap::new();
        for found in hierarchies.of_services().flat_map(Mount::services) {
            if !folders.contains_key(&found.service) && !cgroups::members(&found.folder).is_empty() {
                folders.insert(found.service, found.folder);
            }
        }
        names.learn(folders.keys());
        let candidate = |(service, folder)| Candidate { name: names.owner(&service).name, service, folder };
        Self(folders.into_iter().map(candidate).collect())
    }

    /// It is an error if `typed` fits more than one service.
    pub fn find(&self, typed: &str) -> Result<Option<PathBuf>> {
        let mut meant: Vec<&Candidate> = self.0.iter().filter(|candidate| candidate.name == typed).collect();
        if meant.is_empty() {
            meant = self.0.iter().filter(|candidate| candidate.answers_to(typed)).collect();
        }
        // As with systemctl, a unit's name means the system's unit if there is one.
        if meant.iter().any(|candidate| candidate.service.is_unit() && candidate.service.user().is_none()) {
            meant.retain(|candidate| !candidate.service.is_unit() || candidate.service.user().is_none());
        }
        if meant.len() < 2 {
            return Ok(meant.first().map(|candidate| candidate.folder.clone()));
        }
        // Only its path tells a service from another of the same name.
        let unique = |candidate: &&'_ Candidate| {
            let is_shared = meant.iter().filter(|other| other.name == candidate.name).count() > 1;
            if is_shared { candidate.service.cgroup.clone() } else { candidate.name.clone() }
        };
        let choices = listed(meant.iter().map(unique).collect());
        bail!("`{typed}` is the name of {} services: give --cgroup {choices}", meant.len())
    }

    /// ` (did you mean ...?)` with the names that hold `typed` or else the nearest one, or nothing.
    pub fn suggestions(&self, typed: &str) -> String {
        let mut near: Vec<&Candidate> = self.0.iter().filter(|candidate| candidate.name.contains(typed)).collect();
        if near.is_empty()
            && let Some(nearest) = nearest(typed, self.0.iter().flat_map(Candidate::spellings))
        {
            near = self.0.iter().filter(|candidate| candidate.spellings().contains(&nearest)).collect();
        }
        if near.is_empty() {
            return String::new();
        }
        format!(" (did you mean {}?)", listed(near.iter().map(|candidate| candidate.name.clone()).collect()))
    }
}

impl Candidate {
    /// Its name, and that name without the first word or without `.service`.
    fn spellings(&self) -> [&str; 2] {
        let short = match self.service.identity {
            Identity::Unit(_) | Identity::Nspawn(_) => self.name.trim_end_matches(".service"),
            _ => self.name.split_once(' ').map_or(self.name.as_str(), |(_, rest)| rest),
        };
        [&self.name, short]
    }

    /// An id still serves where the name is known, because a user without the right to read names is shown the id.
    fn answers_to(&self, typed: &str) -> bool {
        let without = |word: &str| typed.strip_prefix(word).and_then(|rest| rest.strip_prefix(' ')).unwrap_or(typed);
        let is_its_id = match &self.service.identity {
            Identity::Container { maker, id } => without(maker).len() >= SHORT_ID && id.starts_with(without(maker)),
            Identity::Lxc(number) => without("lxc") == number,
            Identity::Proxmox(number) => without("vm") == number,
            _ => false,
        };
        is_its_id || self.spellings().contains(&typed)
    }
}

fn listed(mut names: Vec<String>) -> String {
    names.sort();
    names.dedup();
    let mut words: Vec<String> = names.iter().take(MOST_LISTED).map(|name| format!("`{}`", printable(name))).collect();
    if names.len() > MOST_LISTED {
        words.push(format!("one of {} more", names.len() - MOST_LISTED));
    }
    words.join(" or ")
}
