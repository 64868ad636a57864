//! Keeps each host's answer as it arrives, so that running again finishes only what is missing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Options;
use super::job::Job;
use crate::experiment::store::state_folder;
use crate::sys::file::{self, IfExists};

/// The answers to one command over one inventory.
pub struct Store {
    hosts: PathBuf,
    pub campaign: Campaign,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
pub struct Campaign {
    /// Names the job's folder on each host, where a later call finds it still running.
    pub id: String,
    pub started: String,
}

impl Store {
    pub fn open(job: &Job, options: &Options, fresh: bool) -> Result<Self> {
        let identity = serde_json::to_string(&(inventories(options), &job.words))?;
        let folder = state_folder()?.join(format!("fleets/{}-{:016x}", job.words[0], stable_hash(&identity)));
        let lock = claim(&folder, "running this command on this inventory")?;
        let (record, hosts) = (folder.join("campaign.json"), folder.join("hosts"));
        let earlier = fs::read(&record).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let campaign = match earlier.filter(|_| !fresh) {
            Some(campaign) => campaign,
            None => {
                file::remove_all(&hosts);
                let started = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
                let campaign = Campaign { id: format!("{:012x}", fastrand::u64(..1 << 48)), started };
                file::write_atomically(&record, &serde_json::to_vec(&campaign)?, IfExists::Replace)?;
                campaign
            }
        };
        fs::create_dir_all(&hosts)?;
        Ok(Self { hosts, campaign, _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        &self.hosts
    }

    pub fn load(&self, host: &str) -> Option<Vec<u8>> {
        fs::read(self.path(host)).ok()
    }

    pub fn save(&self, host: &str, answer: &[u8]) -> Result<()> {
        file::write_atomically(&self.path(host), answer, IfExists::Replace)
    }

    fn path(&self, host: &str) -> PathBuf {
        self.hosts.join(file_name(host) + ".json")
    }
}

/// Makes `folder` and locks it. `doing` says what another spectax that holds it is doing.
pub fn claim(folder: &Path, doing: &str) -> Result<File> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let lock = File::create(folder.join("lock"))?;
    if matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        bail!("another spectax is {doing}: wait for it to end");
    }
    Ok(lock)
}

/// The inventories, named alike from any folder.
pub fn inventories(options: &Options) -> Vec<String> {
    options.inventories.iter().map(|name| fs::canonicalize(name).unwrap_or(name.into()).display().to_string()).collect()
}

/// An inventory's names may hold anything, slashes too.
pub fn file_name(host: &str) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'.' | b'-' | b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    host.bytes().map(escape).collect()
}

/// FNV-1a. The standard library's hash may change between releases, which would orphan the answers.
pub fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
