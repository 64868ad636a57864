//! Finds the name by which the user knows a program's file, and the package that installed it.

use std::path::Path;

const USUAL_FOLDERS: [&str; 3] = ["/usr/bin", "/usr/sbin", "/usr/local/bin"];
const DPKG_LISTS: &str = "/var/lib/dpkg/info";

/// Whether `program`, which is the name of `process`, is a symbolic link to the file at `path`.
///
/// The kernel names a process after the link that was run, but its mappings after the link's target. A name that is no
/// such link may be a script's, or one that the process chose, and says nothing about the file.
pub fn is_link_to(program: &str, path: &str, process: u32) -> bool {
    let Some((own_folder, file_name)) = path.rsplit_once('/') else { return false };
    if program == file_name {
        return false;
    }
    for folder in [own_folder].into_iter().chain(USUAL_FOLDERS) {
        let link = format!("{folder}/{program}");
        // The first way works in a container. The second follows a chain of links, and works after the process has ended.
        if std::fs::read_link(format!("/proc/{process}/root{link}")).is_ok_and(|target| target.ends_with(file_name))
            || std::fs::canonicalize(&link).is_ok_and(|target| target == Path::new(path))
        {
            return true;
        }
    }
    false
}

/// The Debian or Ubuntu package that installed the file at `path`.
pub fn package_of(path: &str) -> Option<String> {
    package_in(Path::new(DPKG_LISTS), path)
}

fn package_in(lists: &Path, path: &str) -> Option<String> {
    // Where /bin and /lib are links into /usr, a package may list its files under either.
    let without_usr = path.strip_prefix("/usr").unwrap_or(path);
    for entry in std::fs::read_dir(lists).ok()?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(package) = name.strip_suffix(".list") else { continue };
        let files = std::fs::read_to_string(entry.path()).unwrap_or_default();
        if files.contains(without_usr) && files.lines().any(|file| file == path || file == without_usr) {
            // A library's list is named like `libssl3:amd64.list`.
            return package.split(':').next().map(str::to_owned);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_belongs_to_the_package_that_lists_its_whole_path() {
        let lists = tempfile::tempdir().unwrap();
        std::fs::write(lists.path().join("redis-tools.list"), "/usr/bin\n/usr/bin/redis-check-rdb\n").unwrap();
        std::fs::write(lists.path().join("libz:amd64.list"), "/lib/libz.so.1\n").unwrap();
        let package = |path| package_in(lists.path(), path);
        assert_eq!(package("/usr/bin/redis-check-rdb").as_deref(), Some("redis-tools"));
        assert_eq!(package("/usr/lib/libz.so.1").as_deref(), Some("libz"));
        assert_eq!(package("/usr/bin/redis"), None);
    }
}
