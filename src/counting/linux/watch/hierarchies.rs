//! Where the cgroup hierarchies are mounted, and where in them a process is.
//!
//! A container usually has a cgroup namespace. /proc then gives every path from the container's own cgroup, such as
//! `/../../system.slice/cron.service`, even where the host's whole hierarchy is mounted. Here all paths are turned into
//! the host's, so that a process and its cgroup's folder lead to the same service.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::{MountInfo, MountInfos};

use super::services::Service;
use crate::sys::proc;

/// How /proc/PID/cgroup labels the hierarchies in which services have cgroups, best first. Version 2 has no label.
const LABELS: [&str; 3] = ["", "cpuacct", "name=systemd"];

pub struct Hierarchies {
    /// Best first. Of several mounts of one hierarchy, the one that shows most comes first.
    mounts: Vec<Mount>,
}

pub struct Mount {
    /// One of [`LABELS`]. It is `None` for any other hierarchy of version 1.
    label: Option<&'static str>,
    folder: PathBuf,
    /// The path of the cgroup that is mounted. It is empty for the root.
    top: String,
    /// The path of the cgroup that /proc calls `/`.
    namespace: String,
}

impl Hierarchies {
    pub fn mounted() -> Self {
        let mounts = proc::read::<MountInfos>("self", "mountinfo").map(|mounts| mounts.0).unwrap_or_default();
        Self::among(mounts, &memberships("self"))
    }

    /// `own` is this process's /proc/PID/cgroup.
    pub fn among(mounts: Vec<MountInfo>, own: &str) -> Self {
        let mut mounts: Vec<Mount> = mounts.into_iter().filter_map(|mount| Mount::of(mount, own)).collect();
        mounts.sort_by_key(|mount| {
            let rank = LABELS.iter().position(|label| Some(*label) == mount.label).unwrap_or(LABELS.len());
            (rank, mount.top.len(), std::cmp::Reverse(mount.namespace.len()))
        });
        Self { mounts }
    }

    /// Those in which services have cgroups, best first.
    pub fn of_services(&self) -> impl Iterator<Item = &Mount> {
        LABELS.into_iter().filter_map(|label| self.labelled(label))
    }

    /// Those that account for CPU time, best first.
    pub fn accounting(&self) -> impl Iterator<Item = &Mount> {
        LABELS[..2].iter().filter_map(|label| self.labelled(label))
    }

    fn labelled(&self, label: &str) -> Option<&Mount> {
        self.mounts.iter().find(|mount| mount.label == Some(label))
    }

    /// The path of a cgroup's folder below its hierarchy's root.
    pub fn path_of(&self, folder: &Path) -> Option<String> {
        let folder = folder.canonicalize().ok()?;
        let below =
            |mount: &Mount| Some(format!("{}/{}", mount.top, folder.strip_prefix(&mount.folder).ok()?.display()));
        self.mounts.iter().find_map(below)
    }

    /// `None` for a process that is in no container, guest or unit, or that has ended.
    pub fn service_of(&self, process: u32) -> Option<Service> {
        self.service_in(&memberships(process))
    }

    pub fn service_in(&self, memberships: &str) -> Option<Service> {
        let path = |label: &str| match self.labelled(label) {
            Some(mount) => mount.path_in(memberships),
            None => listed_path(memberships, label).map(str::to_owned),
        };
        // An older runtime moves a container only in version 1, and in version 2 it stays in the runtime's unit.
        LABELS.into_iter().filter_map(|label| Service::in_cgroup(&path(label)?)).min_by_key(Service::is_unit)
    }
}

impl Mount {
    /// `None` for any other file system, and for a hierarchy in which /proc's paths cannot be followed.
    fn of(mount: MountInfo, own: &str) -> Option<Self> {
        let options = &mount.super_options;
        let label = match mount.fs_type.as_str() {
            "cgroup2" => Some(LABELS[0]),
            "cgroup" if options.contains_key("cpuacct") => Some(LABELS[1]),
            "cgroup" if options.get("name").is_some_and(|name| name.as_deref() == Some("systemd")) => Some(LABELS[2]),
            "cgroup" => None,
            _ => return None,
        };
        let (folder, top) = (mount.mount_point, mount.root.trim_end_matches('/').to_owned());
        if !top.ends_with("/..") {
            return Some(Self { label, folder, top, namespace: String::new() });
        }
        let own = listed_path(own, label?)?;
        let namespace = find_own_namespace(&folder, top.matches("/..").count(), own.trim_start_matches('/'))?;
        Some(Self { label, folder, top: String::new(), namespace })
    }

    /// The path of the cgroup that a /proc/PID/cgroup lists for this hierarchy. It is empty for the root.
    pub fn path_in(&self, memberships: &str) -> Option<String> {
        let mut path = self.namespace.clone();
        for part in listed_path(memberships, self.label?)?.split('/').filter(|part| !part.is_empty()) {
            match path.rsplit_once('/') {
                Some((parent, last)) if part == ".." && last != ".." => path.truncate(parent.len()),
                _ => path.extend(["/", part]),
            }
        }
        Some(path)
    }

    pub fn folder_of(&self, path: &str) -> Option<PathBuf> {
        let below = Path::new(path).strip_prefix(if self.top.is_empty() { "/" } else { &self.top }).ok()?;
        if below.starts_with("..") {
            return None;
        }
        Some(self.folder.join(below))
    }

    /// Every service that has a cgroup here. One that lies inside a unit comes after that unit.
    pub fn services(&self) -> Vec<Found> {
        let mut found = Vec::new();
        walk(self.folder.clone(), &self.top, &mut found);
        found
    }
}

pub struct Found {
    pub service: Service,
    pub folder: PathBuf,
    /// A cgroup that is removed and made again under one path has a new number.
    pub inode: u64,
}

fn walk(folder: PathBuf, path: &str, found: &mut Vec<Found>) {
    let Ok(metadata) = fs::metadata(&folder) else { return };
    if let Some(service) = Service::in_cgroup(path) {
        let is_unit = service.is_unit();
        if service.cgroup == path {
            found.push(Found { service, folder: folder.clone(), inode: metadata.ino() });
        }
        if !is_unit {
            return;
        }
    }
    // A folder with two links has no folders in it. Most cgroups are such, and each has dozens of files to list.
    if metadata.nlink() != 2 {
        for (name, child) in children(&folder) {
            walk(child, &format!("{path}/{name}"), found);
        }
    }
}

fn children(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// The kernel tells only how deep the namespace's root lies. It is the cgroup at that depth whose `own` has this process.
fn find_own_namespace(folder: &Path, depth: usize, own: &str) -> Option<String> {
    if depth == 0 {
        let processes = fs::read_to_string(folder.join(own).join("cgroup.procs")).ok()?;
        let has_this_process = processes.lines().any(|line| line.parse() == Ok(std::process::id()));
        return if has_this_process { Some(String::new()) } else { None };
    }
    children(folder).find_map(|(name, child)| Some(format!("/{name}{}", find_own_namespace(&child, depth - 1, own)?)))
}

/// A process's /proc/PID/cgroup. It is empty if the process has ended.
pub fn memberships(process: impl std::fmt::Display) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{process}/cgroup")).unwrap_or_default()).into_owned()
}

fn listed_path<'a>(memberships: &'a str, label: &str) -> Option<&'a str> {
    memberships.lines().find_map(|line| {
        let (labels, path) = line.split_once(':')?.1.split_once(':')?;
        if !labels.split(',').any(|own| own == label) {
            return None;
        }
        Some(path.trim_end_matches(" (deleted)"))
    })
}
