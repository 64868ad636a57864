//! Files that are written whole or not at all, and other small file chores.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Refuse,
    Replace,
}

/// Fails now if [`write_atomically`] would fail later.
pub fn check_writable(path: &Path, if_exists: IfExists) -> Result<()> {
    if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        bail!("{} is a folder: name a file", path.display());
    }
    if is_stream(path) {
        return Ok(());
    }
    if if_exists == IfExists::Refuse && path.symlink_metadata().is_ok() {
        bail!("{} already exists: choose another name, or pass --force to replace it", path.display());
    }
    let trial = tempfile::tempfile_in(folder_of(&behind_links(path))).map_err(|error| io::Error::from(error.kind()));
    trial.map(drop).with_context(|| format!("cannot write {}; choose a writable folder that exists", path.display()))
}

/// After a crash or a power cut, `path` holds either all of `bytes` or what it held before.
pub fn write_atomically(path: &Path, bytes: &[u8], if_exists: IfExists) -> Result<()> {
    let write = || -> io::Result<()> {
        if is_stream(path) {
            return fs::write(path, bytes);
        }
        let path = behind_links(path);
        let folder = folder_of(&path);
        let mut draft = tempfile::Builder::new()
            .prefix(".spectax-")
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        match if_exists {
            IfExists::Refuse => draft.persist_noclobber(&path)?,
            IfExists::Replace => draft.persist(&path)?,
        };
        sync_folder(folder);
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Makes a new or renamed entry durable, on the file systems that allow it.
pub fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// Removes a file or a tree, also one that a measured program made read-only.
pub fn remove_all(path: &Path) {
    if fs::remove_file(path).is_err() && fs::remove_dir_all(path).is_err() {
        open_up(path);
        let _ = fs::remove_dir_all(path);
    }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// Where `program` would be found, as the shell would look for it.
pub fn find_program(program: &str) -> Option<PathBuf> {
    let runnable = |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    if program.contains('/') {
        return Some(PathBuf::from(program)).filter(runnable);
    }
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(runnable)
}

fn open_up(folder: &Path) {
    if folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        let _ = set_mode(folder, 0o700);
        fs::read_dir(folder).into_iter().flatten().flatten().for_each(|entry| open_up(&entry.path()));
    }
}

/// Devices and pipes, such as /dev/null, are written to and never replaced.
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

fn behind_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_existing_file_is_replaced_only_when_asked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("results.json");
        write_atomically(&path, b"first", IfExists::Refuse).unwrap();
        assert!(check_writable(&path, IfExists::Refuse).is_err());
        assert!(write_atomically(&path, b"second", IfExists::Refuse).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"first");
        write_atomically(&path, b"third", IfExists::Replace).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"third");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
