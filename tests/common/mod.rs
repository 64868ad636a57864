//! Runs the binary as a user would, in a folder of its own.

// The benchmarks and each platform use their own part of this.
#![allow(dead_code)]

#[cfg(target_os = "linux")]
pub mod counting;
pub mod cpu_limit;
#[cfg(target_os = "linux")]
pub mod exporter;
#[cfg(target_os = "linux")]
pub mod guest;
pub mod kernels;
#[cfg(target_os = "linux")]
pub mod planted;
#[cfg(target_os = "linux")]
pub mod seccomp;
pub mod sshd;

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_spectax");

/// A working folder, a home and a temporary folder that nothing else uses.
pub struct Sandbox(TempDir);

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("spx").tempdir().unwrap();
        for folder in ["work", "state", "tmp"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self(root)
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// A path in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join("work").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes a file that can be run. Another process makes it, because a fork in another test would inherit our
    /// handle for writing, and the kernel runs no file that is open for writing.
    pub fn script(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (draft, path) = (self.write(&format!("{name}.draft"), content), self.path(name));
        assert!(Command::new("install").args([&draft, &path]).status().unwrap().success());
        std::fs::remove_file(draft).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Any program, with the sandbox as its environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).stdin(Stdio::null());
        command.env("XDG_STATE_HOME", self.root().join("state")).env("TMPDIR", self.root().join("tmp"));
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let runner = std::env::var("SPECTAX_RUNNER").ok();
        let mut command = self.program(runner.as_deref().unwrap_or(BINARY));
        command.args(runner.map(|_| BINARY)).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs spectax with arguments written as in a shell.
    pub fn spectax(&self, line: &str) -> Outcome {
        let words = shlex::split(line).unwrap();
        self.run(&words.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// What is left in the temporary folder.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.root().join("tmp")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    /// The message of the JSON answer's warning with this code.
    #[track_caller]
    pub fn warning(&self, code: &str) -> Option<String> {
        let answer = self.json();
        let found = answer["warnings"].as_array().unwrap().iter().find(|warning| warning["code"] == code)?;
        found["message"].as_str().map(str::to_owned)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}

/// Runs one of the project's scripts, and gives the path that it prints last.
#[track_caller]
pub fn built_by(script: &str, arguments: &[&str]) -> PathBuf {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts").join(script);
    let built = Outcome::from(Command::new(script).args(arguments).output().unwrap()).exits(0);
    built.stdout.lines().last().unwrap().into()
}

/// Waits for something that must happen, however slow the machine is.
#[track_caller]
pub fn eventually(what: &str, patience: Duration, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < patience, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn is_running(process: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
