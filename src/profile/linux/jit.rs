//! Names for code compiled at run time, from the `/tmp/perf-PID.map` that a runtime writes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use procfs::process::{MMapPath, MemoryMaps, Stat, Status};

use crate::sys::launcher::Launcher;
use crate::sys::{affinity, file, proc, tree};

const LARGEST_MAP: u64 = 256 << 20;
const JCMD_PATIENCE: Duration = Duration::from_secs(120);

/// Each piece of code by its start: its length and its name.
#[derive(Default)]
pub struct PerfMap(BTreeMap<u64, (u64, String)>);

impl PerfMap {
    /// Lines are `START LENGTH NAME`, in hexadecimal. A later line replaces an earlier one.
    fn parse(text: &str) -> Self {
        let hex = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
        let entry = |line: &str| {
            let mut fields = line.splitn(3, ' ');
            Some((hex(fields.next()?)?, (hex(fields.next()?)?, without_signature(fields.next()?.trim()).to_owned())))
        };
        Self(text.lines().filter_map(entry).collect())
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        let (start, (length, name)) = self.0.range(..=address).next_back()?;
        if address - start < *length { Some(name) } else { None }
    }
}

/// `java.lang.String.charAt` for `char java.lang.String.charAt(int)`. Other names stay whole.
fn without_signature(name: &str) -> &str {
    let head = name.strip_suffix(')').and_then(|name| name.split_once('(')).map(|(head, _)| head);
    let method = head.and_then(|head| head.split_once(' ')).map(|(_, method)| method);
    method.filter(|method| method.contains('.') && !method.contains(' ')).unwrap_or(name)
}

pub struct Runtimes {
    /// Starts jcmd.
    launcher: Launcher,
    /// A map that is older than this, and than its process, was left by an earlier process with the same id.
    since: SystemTime,
    /// The JVMs that were asked for a map.
    asked: Vec<u32>,
}

impl Runtimes {
    pub fn new(launcher: Launcher) -> Self {
        // File times come from a coarser clock, so a second is allowed for.
        let since = SystemTime::now() - Duration::from_secs(1);
        Self { launcher, since, asked: Vec::new() }
    }

    /// A JVM, whose `libjvm` is given, writes its map only when asked or as it exits.
    pub fn map_of(&mut self, process: u32, libjvm: Option<&Path>) -> Option<PerfMap> {
        let path = map_path(process);
        let was_there = path.symlink_metadata().is_ok();
        let asked = libjvm.is_some_and(|libjvm| self.ask(process, libjvm));
        let map = read(&path, started(process).map_or(self.since, |started| started.min(self.since)));
        if asked && !was_there {
            let _ = fs::remove_file(&path);
        }
        map
    }

    /// Removes the sockets that JVMs opened for jcmd, which a killed JVM leaves behind.
    pub fn clean_up(&mut self) {
        for process in self.asked.extract_if(.., |process| tree::birth(*process).is_none()) {
            let _ = fs::remove_file(format!("/tmp/.java_pid{process}"));
        }
    }

    fn ask(&mut self, process: u32, libjvm: &Path) -> bool {
        // jcmd signals the process, so it must still be that JVM.
        let mut maps = proc::read::<MemoryMaps>(process, "maps").into_iter().flatten();
        if !maps.any(|map| map.pathname == MMapPath::Path(libjvm.to_owned())) {
            return false;
        }
        // The signal would end a JVM that does not catch it, as under -Xrs. Such a JVM may be listening already.
        let Some(status) = proc::read::<Status>(process, "status") else { return false };
        let socket = format!("/proc/{process}/root/tmp/.java_pid{}", own_id(&status));
        if status.sigcgt & (1 << (libc::SIGQUIT - 1)) == 0 && !Path::new(&socket).exists() {
            return false;
        }
        // jcmd comes from PATH and not from beside `libjvm`, since root must not run a program that a server chose.
        let Some(jcmd) = file::find_program("jcmd") else { return false };
        let mut command = Command::new(jcmd);
        command.arg(process.to_string()).arg("Compiler.perfmap");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if !self.asked.contains(&process) {
            self.asked.push(process);
        }
        let jcmd = self.launcher.start(command, &affinity::usual());
        jcmd.is_ok_and(|mut jcmd| jcmd.wait_for(JCMD_PATIENCE).is_some())
    }
}

/// A process in a container writes to its own /tmp, under the id that it has there.
fn map_path(process: u32) -> PathBuf {
    match proc::read::<Status>(process, "status") {
        Some(status) if Path::new(&format!("/proc/{process}/root/tmp")).exists() => {
            format!("/proc/{process}/root/tmp/perf-{}.map", own_id(&status)).into()
        }
        _ => format!("/tmp/perf-{process}.map").into(),
    }
}

fn own_id(status: &Status) -> i32 {
    status.nstgid.as_ref().and_then(|ids| ids.last().copied()).unwrap_or(status.tgid)
}

/// When `process` started. The answer may be up to a second early, and is never late.
fn started(process: u32) -> Option<SystemTime> {
    let since_boot = proc::read::<Stat>(process, "stat")?.starttime / procfs::ticks_per_second();
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(procfs::boot_time_secs().ok()? + since_boot))
}

/// Reads a map that was written no earlier than `since`.
fn read(path: &Path, since: SystemTime) -> Option<PerfMap> {
    // Anybody can put a link or a pipe in /tmp.
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()?;
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || metadata.modified().ok()? < since {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_MAP).read_to_end(&mut bytes).ok()?;
    Some(PerfMap::parse(&String::from_utf8_lossy(&bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_of_the_jvm_and_of_other_runtimes_are_read() {
        let map = PerfMap::parse(
            "0x0000000000001000 0x0000000000000020 char java.lang.String.charAt(int)\n\
             2000 10 old\nnot a line\n2000 40 JS:*serve (app.js:3)\n3000",
        );
        let names = [0xfff, 0x101f, 0x1020, 0x2030].map(|address| map.name(address));
        assert_eq!(names, [None, Some("java.lang.String.charAt"), None, Some("JS:*serve (app.js:3)")]);
    }
}
