//! Reads other programs' files. Some belong to ordinary users, so none may hold up the watcher or fill its memory.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Podman lists some thousands of containers in a file of this size.
const MOST_BYTES: u64 = 4 << 20;
const MOST_ENTRIES: usize = 20_000;
/// As for a host's name.
const LONGEST_NAME: usize = 253;

pub fn text(path: &Path) -> Option<String> {
    // Merely opening a device can set it going, and opening a pipe waits for a writer.
    if !fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= MOST_BYTES) {
        return None;
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    let mut bytes = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_str(&text(path)?).ok()
}

pub fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Docker, Podman and Proxmox allow only such names, so anything else in their files is no name.
pub fn plain_name(text: &str) -> Option<String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    if !is_plain || text.is_empty() || text.len() > LONGEST_NAME {
        return None;
    }
    Some(text.to_owned())
}
