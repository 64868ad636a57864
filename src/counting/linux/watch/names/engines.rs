//! The names of Docker's and Podman's containers, from the engines' own stores.
//!
//! Those files also hold commands and environments. Only the name is taken from them.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::files;

/// What has been read so far, for the system (`None`) and for each user who runs rootless containers.
pub struct Engines<'a> {
    root: &'a Path,
    docker_stores: HashMap<Option<u32>, Vec<PathBuf>>,
    /// Each container's name by its id.
    podman_names: HashMap<Option<u32>, HashMap<String, String>>,
}

/// Where a user's programs keep their settings and their data.
struct Folders {
    settings: PathBuf,
    data: PathBuf,
    home: PathBuf,
}

impl<'a> Engines<'a> {
    pub fn below(root: &'a Path) -> Self {
        Self { root, docker_stores: HashMap::new(), podman_names: HashMap::new() }
    }

    pub fn of_docker(&mut self, id: &str, user: Option<u32>) -> Option<String> {
        #[derive(Deserialize)]
        struct Container {
            #[serde(rename = "Name")]
            name: String,
        }
        let stores = self.docker_stores.entry(user).or_insert_with(|| docker_stores(self.root, user));
        let read =
            |store: &PathBuf| files::json::<Container>(&store.join("containers").join(id).join("config.v2.json"));
        files::plain_name(stores.iter().find_map(read)?.name.trim_start_matches('/'))
    }

    pub fn of_podman(&mut self, id: &str, user: Option<u32>) -> Option<String> {
        self.podman_names.entry(user).or_insert_with(|| podman_names(self.root, user)).get(id).cloned()
    }
}

fn docker_stores(root: &Path, user: Option<u32>) -> Vec<PathBuf> {
    #[derive(Deserialize)]
    struct Settings {
        #[serde(rename = "data-root")]
        store: PathBuf,
    }
    let mut places = vec![
        (PathBuf::from("/etc/docker/daemon.json"), PathBuf::from("/var/lib/docker")),
        ("/var/snap/docker/current/config/daemon.json".into(), "/var/snap/docker/common/var-lib-docker".into()),
    ];
    if let Some(folders) = user.and_then(|user| Folders::of(root, user)) {
        places.push((folders.settings.join("docker/daemon.json"), folders.data.join("docker")));
    }
    let mut stores = Vec::new();
    for (settings, usual) in places {
        let store =
            below(root, files::json::<Settings>(&below(root, settings)).map_or(usual, |settings| settings.store));
        // With userns-remap, the store is a folder named UID.GID inside the usual one.
        let remapped = files::names_in(&store).filter(|name| name.starts_with(|first: char| first.is_ascii_digit()));
        stores.extend(remapped.map(|name| store.join(name)));
        stores.push(store);
    }
    stores
}

fn podman_names(root: &Path, user: Option<u32>) -> HashMap<String, String> {
    #[derive(Deserialize)]
    struct Container {
        id: String,
        #[serde(default)]
        names: Vec<String>,
    }
    let mut names = HashMap::new();
    for store in podman_stores(root, user).into_iter().map(|store| below(root, store)) {
        // There is a folder for each storage driver. Containers that are removed when they end are listed apart.
        for folder in files::names_in(&store).filter(|name| name.ends_with("-containers")) {
            for list in ["containers.json", "volatile-containers.json"] {
                let containers: Vec<Container> = files::json(&store.join(&folder).join(list)).unwrap_or_default();
                names.extend(
                    containers.into_iter().filter_map(|it| Some((it.id, files::plain_name(it.names.first()?)?))),
                );
            }
        }
    }
    names
}

/// A transient store lists its containers in the run-time folder, so that is searched too.
fn podman_stores(root: &Path, user: Option<u32>) -> Vec<PathBuf> {
    let mut stores = vec![PathBuf::from("/var/lib/containers/storage"), "/run/containers/storage".into()];
    let mut settings = vec![PathBuf::from("/etc/containers/storage.conf"), "/usr/share/containers/storage.conf".into()];
    settings.extend(env::var_os("CONTAINERS_STORAGE_CONF").map(PathBuf::from));
    let mut variables = Vec::new();
    if let Some(user) = user {
        stores.push(format!("/run/user/{user}/containers").into());
        variables.push(("$UID", user.to_string()));
        if let Some(folders) = Folders::of(root, user) {
            stores.push(folders.data.join("containers/storage"));
            settings.push(folders.settings.join("containers/storage.conf"));
            variables.push(("$HOME", folders.home.display().to_string()));
        }
    }
    for file in settings {
        let Some(table) = files::text(&below(root, file)).and_then(|text| text.parse::<toml::Table>().ok()) else {
            continue;
        };
        for key in ["graphroot", "runroot", "rootless_storage_path"] {
            if let Some(store) = table.get("storage").and_then(|storage| storage.get(key)?.as_str()) {
                stores.push(
                    variables.iter().fold(store.to_owned(), |store, (name, value)| store.replace(name, value)).into(),
                );
            }
        }
    }
    stores.sort();
    stores.dedup();
    stores
}

impl Folders {
    /// Only /etc/passwd is asked, because a directory server could keep the watcher waiting.
    fn of(root: &Path, user: u32) -> Option<Self> {
        let home_in = |line: &str| {
            let fields: Vec<&str> = line.split(':').collect();
            if fields.get(2)?.parse() != Ok(user) {
                return None;
            }
            Some(PathBuf::from(fields.get(5)?))
        };
        let home = files::text(&root.join("etc/passwd"))?.lines().find_map(home_in)?;
        Some(Self { settings: home.join(".config"), data: home.join(".local/share"), home })
    }
}

fn below(root: &Path, path: PathBuf) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(&path))
}
