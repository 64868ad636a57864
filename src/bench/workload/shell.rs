//! One command of a workload: where it runs, and what to say if it fails.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::host_load;
use super::workspace::Workspace;
use crate::bench::pipeline;
use crate::formats::workload::template::{self, Script};
use crate::model::benchmark::shell_line;
use crate::model::workload::RemoteLoad;
use crate::sys::launcher::Launcher;
use crate::sys::output::Output;
use crate::sys::process::{Finished, Process};
use crate::sys::{child, file, own_binary};

/// The usual soft limit of 1,024 descriptors is too few for 1,024 connections.
const RAISE_FILE_LIMIT: &str = r#"ulimit -Sn 65536 2>/dev/null || ulimit -Sn "$(ulimit -Hn)" 2>/dev/null || true"#;
const KEPT_BYTES: usize = 1 << 20;

pub struct ShellCommand<'a> {
    workspace: &'a Workspace,
    /// How errors name it.
    title: String,
    script: Script,
    /// The script as the workload has it, before anything is put in front of it.
    as_written: String,
    launcher: &'a Launcher,
    cpus: &'a [usize],
    remote: Option<&'a RemoteLoad>,
    /// Where bash is, if it is to report on each stage of a pipeline.
    bash: Option<PathBuf>,
}

/// A command that succeeded.
pub struct Completed {
    pub finished: Finished,
    pub output: String,
}

impl<'a> ShellCommand<'a> {
    pub fn new(workspace: &'a Workspace, what: &str, script: Script) -> Self {
        let title = format!("{what} (`{}`)", abridged(&script.text));
        Self {
            workspace,
            title,
            as_written: script.text.clone(),
            script,
            launcher: &workspace.context.outside,
            cpus: &workspace.context.cpus,
            remote: None,
            bash: None,
        }
    }

    pub fn inside_condition(self) -> Self {
        Self { launcher: &self.workspace.context.measured, ..self }
    }

    pub fn on(self, cpus: &'a [usize]) -> Self {
        Self { cpus, ..self }
    }

    pub fn at(mut self, remote: Option<&'a RemoteLoad>) -> Self {
        self.title.extend(remote.map(|remote| format!(" on {}", remote.destination)));
        Self { remote, ..self }
    }

    /// Fails on a pipeline whose last stage hides a failure. That takes another shell, so it is not for timed runs.
    pub fn checking_pipelines(self) -> Self {
        let applies = self.remote.is_none() && pipeline::has_pipe(&self.script.text);
        Self { bash: file::find_program("bash").filter(|_| applies), ..self }
    }

    /// For servers and load generators, which hold many sockets and are best seen as the child itself.
    pub fn networked(mut self) -> Self {
        let is_alone = self.remote.is_none() && template::is_single_program(&self.script.text);
        let exec = if is_alone && self.is_program() { "exec " } else { "" };
        self.script.text = format!("{RAISE_FILE_LIMIT}; {exec}{}", self.script.text);
        self
    }

    /// The shell's own commands cannot replace it.
    fn is_program(&self) -> bool {
        let own = [".", ":", "!", "cd", "eval", "exit", "export", "read", "set", "trap", "ulimit", "umask", "wait"];
        template::first_program(&self.script.text).is_some_and(|word| !own.contains(&word))
    }

    /// Standard output and error go to one place.
    pub fn start(&self) -> Result<(Process, Output)> {
        let output = Output::keeping(KEPT_BYTES)?;
        let start = |mut command: Command| {
            command.stdout(output.pipe()?).stderr(output.pipe()?);
            self.launcher.start(command, self.cpus)
        };
        let Some(remote) = self.remote else {
            let mut shell = Command::new(self.bash.as_deref().unwrap_or("/bin/sh".as_ref()));
            match self.bash {
                Some(_) => shell.args(["--posix", "-ec", &pipeline::reporting(&self.script.text)]),
                None => shell.args(["-ec", &self.script.text]),
            };
            self.workspace.enter(shell.envs(&self.script.variables), self.launcher);
            return Ok((start(shell)?, output));
        };
        let assign = |(name, value): (&String, &String)| format!("{name}={}\n", shell_line(&[value]));
        let assignments: String = self.script.variables.iter().map(assign).collect();
        let script = format!("{assignments}{{\n{}\n}} </dev/null\n", self.script.text);
        let (mut messenger, message) = if remote.is_on_the_host() {
            (own_binary(host_load::ROLE)?, serde_json::to_string(&self.workspace.order(&script))?)
        } else {
            // The script goes to `sh` as input, so that the login shell over there need not parse it.
            let mut ssh = Command::new("ssh");
            ssh.args(["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=60", "--", &remote.destination, "sh -e"]);
            (ssh, script)
        };
        let (input, mut writer) = std::io::pipe().context("cannot make a pipe")?;
        messenger.stdin(input);
        let process = start(messenger)?;
        // If it has ended already, its status and last words say why.
        let _ = writer.write_all(message.as_bytes());
        Ok((process, output))
    }

    pub fn run(self, timeout: Duration) -> Result<Completed> {
        self.run_watched(timeout, |_| Ok(Duration::MAX))
    }

    /// Runs it until it ends or `watch` fails. `watch` says when to call it next.
    pub fn run_watched(self, timeout: Duration, watch: impl FnMut(&Process) -> Result<Duration>) -> Result<Completed> {
        let (process, output) = self.start()?;
        let finished = process.finish(timeout, watch)?;
        let reported = output.text();
        let output = pipeline::without_reports(&reported);
        let hidden = pipeline::failed_stage(&reported).or_else(|| {
            let is_missing = pipeline::has_pipe(&self.script.text) && pipeline::program_not_run(&output).is_some();
            is_missing.then(|| "a program could not be run".to_owned())
        });
        match finished.fault("--set timeout=...").or(hidden.map(|stage| format!("failed inside a pipeline: {stage}"))) {
            Some(fault) => {
                let is_over_ssh = self.remote.is_some_and(|remote| !remote.is_on_the_host());
                let hint =
                    if is_over_ssh { String::new() } else { self.workspace.hint_on_private_programs(&self.as_written) };
                bail!("{} {fault}{}{hint}", self.title, child::last_words(output.as_bytes()))
            }
            None => Ok(Completed { finished, output }),
        }
    }
}

/// The start of a command, short enough for an error's first line.
fn abridged(command: &str) -> String {
    const LONGEST: usize = 60;
    let lines = command.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<&str> = lines.flat_map(str::split_whitespace).filter(|word| *word != "\\").collect();
    let line = words.join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
