//! The user's own command as a benchmark. Every run is a fresh process, and so a replicate.

use std::fs::File;
use std::io::{PipeReader, Read, Seek};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::{Bench, Reading, Setting, Warmed};
use crate::host;
use crate::model::benchmark::UserCommand;
use crate::model::results::{Better, Facts, Metric};
use crate::sys::child::{self, Finished};

/// More CPU time than this for each second of wall time takes a second CPU.
const PARALLEL_ABOVE: f64 = 1.15;

pub struct CommandBench {
    command: UserCommand,
    setting: Setting,
    cpus: Vec<usize>,
    log: File,
}

impl CommandBench {
    pub fn new(command: &UserCommand, setting: &Setting) -> Result<Self> {
        let log = tempfile::tempfile_in(&setting.scratch).context("cannot make a file for the command's output")?;
        Ok(Self { command: command.clone(), setting: setting.clone(), cpus: setting.cpus.clone(), log })
    }

    fn prepare(&mut self) -> Result<Duration> {
        let Some(line) = self.command.prepare.clone() else { return Ok(Duration::ZERO) };
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(&line).stdin(Stdio::null()).stdout(self.fresh_log()?).stderr(self.log.try_clone()?);
        let finished = self.setting.outside.run(shell, &self.setting.cpus, self.command.timeout)?;
        match finished.fault() {
            Some(fault) => bail!("the --prepare line `{line}` {fault}{}", child::last_words_in(&self.log)),
            None => Ok(finished.wall),
        }
    }

    fn run(&mut self, pipe_output: bool) -> Result<Finished> {
        let argv = self.command.argv.clone();
        let (program, arguments) = argv.split_first().context("the command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(self.fresh_log()?);
        let mut output = None;
        if pipe_output {
            let (reader, writer) = std::io::pipe()?;
            command.stdout(writer);
            output = Some(drain(reader));
        }
        let finished = self.setting.measured.run(command, &self.cpus, self.command.timeout)?;
        let Some(fault) = finished.fault() else { return Ok(finished) };
        let advice = if finished.timed_out { " (--timeout allows more)" } else { "" };
        let mut last_words = child::last_words_in(&self.log);
        if let Some(output) = output.filter(|_| last_words.is_empty()) {
            // A background process may hold the pipe open.
            last_words = child::last_words(&output.recv_timeout(Duration::from_millis(200)).unwrap_or_default());
        }
        bail!("`{}` {fault}{advice}{last_words}", self.command.line())
    }

    fn fresh_log(&mut self) -> Result<File> {
        if self.log.stream_position()? > 0 {
            self.log.set_len(0)?;
            self.log.rewind()?;
        }
        Ok(self.log.try_clone()?)
    }
}

/// Reads `pipe` to its end on another thread, and yields the last bytes.
fn drain(mut pipe: PipeReader) -> Receiver<Vec<u8>> {
    let (done, tail) = channel();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        let mut last = Vec::new();
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            last.extend_from_slice(&buffer[length.saturating_sub(child::TAIL_BYTES)..length]);
            last.drain(..last.len().saturating_sub(child::TAIL_BYTES));
        }
        done.send(last)
    });
    tail
}

impl Bench for CommandBench {
    fn warm(&mut self) -> Result<Warmed> {
        let lower = |name, unit| Metric::new(name, unit, Better::Lower);
        let mut warmed = Warmed {
            metrics: vec![
                lower("wall time", "s"),
                lower("user time", "s"),
                lower("system time", "s"),
                lower("context switches", "count"),
                lower("peak memory", "KiB"),
            ],
            samples_per_start: 1,
            facts: Facts::from([("command".to_owned(), self.command.line())]),
            // Until a run shows otherwise, the command may need every CPU.
            parallel: self.command.warmup_runs == 0,
            ..Warmed::default()
        };
        warmed
            .facts
            .extend(host::file_system(".".as_ref()).map(|kind| ("working folder's file system".to_owned(), kind)));
        for _ in 0..self.command.warmup_runs {
            let preparing = self.prepare()?;
            let run = self.run(true)?;
            warmed.parallel |= (run.user + run.system).as_secs_f64() > PARALLEL_ABOVE * run.wall.as_secs_f64();
            warmed.seconds_per_start = (preparing + run.wall).as_secs_f64();
        }
        Ok(warmed)
    }

    fn start(&mut self, cpus: &[usize]) -> Result<()> {
        self.cpus = cpus.to_vec();
        Ok(())
    }

    fn sample(&mut self) -> Result<Reading> {
        self.prepare()?;
        let run = self.run(self.command.pipe_output)?;
        let values = [
            run.wall.as_secs_f64(),
            run.user.as_secs_f64(),
            run.system.as_secs_f64(),
            run.context_switches as f64,
            run.peak_memory_kib as f64,
        ];
        Ok(Reading { values: values.map(Some).to_vec(), work: 1.0, ..Reading::default() })
    }

    fn stop(&mut self) -> Result<()> {
        Ok(())
    }
}
