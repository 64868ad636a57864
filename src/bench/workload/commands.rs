//! Runs the commands of one case, each in its place, and judges a run of the measured one.
//!
//! With a server, the server is what runs under the condition, and the measured command is its
//! load generator. Without one, the measured command itself runs under the condition.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::placement::Placement;
use super::reading::{self, Figures, Timing};
use super::server::LiveServer;
use super::shell::{Completed, ShellCommand};
use super::workspace::Workspace;
use super::{pace, programs};
use crate::bench::leftovers::Leftovers;
use crate::bench::observer::Observer;
use crate::formats::workload::parameter::TIMEOUT;
use crate::host;
use crate::model::benchmark::shell_line;
use crate::model::results::Facts;
use crate::model::warning::{THROTTLED, WORK_ELSEWHERE, Warning};
use crate::model::workload::{Values, WorkloadCase};
use crate::sys::process::Finished;

/// CPU time is counted in hundredths of a second, so a shorter load tells nothing of who was busy.
const LONG_ENOUGH: Duration = Duration::from_millis(300);
const TIME_TO_TELL_A_VERSION: Duration = Duration::from_secs(120);

/// One run of the measured command.
pub struct Measured {
    pub figures: Figures,
    pub finished: Finished,
    pub warnings: Vec<Warning>,
    /// How it fell short of its fixed rate, if it did.
    pub shortfall: Option<String>,
}

impl Measured {
    /// `name` is the benchmark's.
    pub fn leave_out_throttled_time(&mut self, name: &str) {
        const NEGLIGIBLE: f64 = 0.01;
        let running = self.finished.running_time().div_duration_f64(self.finished.wall);
        let is_notable = running < 1.0 - NEGLIGIBLE;
        let [(_, Some(main)), others @ ..] = &mut self.figures.values[..] else { return };
        match self.figures.timing {
            Timing::WallTime => *main *= running,
            Timing::Rate(_) => *main /= running,
            Timing::FixedRate | Timing::SelfTimed if is_notable => {
                let message = format!(
                    "a CPU quota held {name} back, and it times itself, so that time is in its figures: raise the limit"
                );
                return self.warnings.push(Warning::new(THROTTLED, message));
            }
            Timing::FixedRate | Timing::SelfTimed => {}
        }
        // The command timed the rest itself.
        if is_notable {
            others.iter_mut().for_each(|(_, value)| *value = None);
        }
    }
}

/// What the commands of one replicate share.
pub struct Commands {
    pub case: WorkloadCase,
    /// The fixed rate, for each second.
    pub rate: Option<f64>,
    pub workspace: Rc<Workspace>,
    pub placement: Placement,
    pub values: Values,
}

impl Commands {
    fn untimed<'a>(&'a self, what: &'a str, command: &str) -> ShellCommand<'a> {
        self.workspace.shell_command(what, command, &self.values)
    }

    /// A command that runs where the measured one does.
    fn like_measured<'a>(&'a self, what: &'a str, command: &str) -> ShellCommand<'a> {
        let command = self.untimed(what, command);
        if self.case.server.is_none() {
            return command.inside_condition().on(&self.placement.measured);
        }
        command.on(&self.placement.load).at(self.case.remote.as_ref()).networked()
    }

    fn run(&self, command: ShellCommand, server: &mut Option<LiveServer>) -> Result<Completed> {
        command.run_watched(self.case.timeout, |_| server.as_mut().map_or(Ok(Duration::MAX), LiveServer::watch))
    }

    pub fn run_untimed(&self, what: &str, commands: &[String], server: &mut Option<LiveServer>) -> Result<()> {
        commands.iter().try_for_each(|command| self.run(self.untimed(what, command), server).map(drop))
    }

    pub fn warm_up(&self, server: &mut Option<LiveServer>) -> Result<()> {
        let commands = &self.case.measure.warmup;
        commands.iter().try_for_each(|command| self.run(self.like_measured("the warm-up", command), server).map(drop))
    }

    /// With an observer this is a warm-up run, which is looked at closely.
    pub fn measure(
        &self,
        server: &mut Option<LiveServer>,
        timeout: Duration,
        mut observer: Option<&mut Observer>,
    ) -> Result<Measured> {
        let (measure, name) = (&self.case.measure, &self.case.name);
        let what = if server.is_some() { "the load generator" } else { "the measured command" };
        let command = self.like_measured(what, &measure.command);
        let command = if observer.is_some() { command.checking_pipelines() } else { command };
        let cpu_time = |server: &Option<LiveServer>| server.as_ref()?.cpu_time();
        let (before, leftovers) = (cpu_time(server), Leftovers::from_now());
        let completed = command.run_watched(timeout, |process| {
            let for_server = server.as_mut().map_or(Ok(Duration::MAX), LiveServer::watch)?;
            Ok(observer.as_mut().map_or(for_server, |observer| observer.look(process).min(for_server)))
        })?;
        let (mut figures, finished) = (reading::read(measure, self.rate.is_some(), &completed)?, completed.finished);
        let shortfall = match self.rate {
            Some(rate) => pace::judge(&self.case, rate, &mut figures, &finished)?,
            None => None,
        };
        let serving = cpu_time(server).zip(before).and_then(|(after, before)| after.checked_sub(before));
        let mut warnings =
            self.warnings(serving.is_some_and(|server| is_load_bound(finished.wall, finished.cpu_time(), server)));
        warnings.extend(server.is_none().then(|| leftovers.warning(name, &finished)).flatten());
        if shortfall.is_some() && observer.is_none() {
            warnings.push(pace::dipped(&self.case));
        }
        if let Some(observer) = observer {
            warnings.extend(self.rate.and_then(|rate| pace::too_short(&self.case, rate, &finished)));
            warnings.extend(observer.warnings(name, &finished));
            if figures.timing != Timing::FixedRate && serving.is_some_and(|server| is_idle(&finished, server)) {
                let message = format!(
                    "the server of {name} used next to no CPU time under load, so another process seems to answer, \
                     outside the condition: have its command start the server itself, and point the load at {{{{port}}}}"
                );
                warnings.push(Warning::new(WORK_ELSEWHERE, message));
            }
        }
        Ok(Measured { figures, finished, warnings, shortfall })
    }

    pub fn needs_own_clock(&self, timing: Timing) -> Option<String> {
        match timing {
            _ if self.case.remote.is_some() => Some("is loaded over ssh".to_owned()),
            Timing::FixedRate => Some("is loaded at a fixed rate".to_owned()),
            Timing::SelfTimed => Some("times itself".to_owned()),
            Timing::WallTime | Timing::Rate(_) => None,
        }
    }

    pub fn in_memory(&self) -> Option<Warning> {
        let kind = host::file_system(&self.workspace.folder)
            .filter(|kind| self.case.setup.uses_disk && ["tmpfs", "ramfs"].contains(&kind.as_str()))?;
        let name = &self.case.setup.workload;
        let message = format!(
            "the files of {name} are in memory ({kind}), so no disk or disk file system is measured: set TMPDIR=/var/tmp, or give guests --disk"
        );
        Some(Warning::new("memory-file-system", message))
    }

    pub fn facts(&self) -> Facts {
        let case = &self.case;
        let mut facts = Facts::new();
        let measures = programs::measures(&case.measure, case.fixed_rate.as_ref());
        for required in &case.setup.requires {
            let Some(command) = &required.version else { continue };
            let remote = case.remote.as_ref().filter(|_| programs::is_load_generator(required, &measures));
            // Some programs print their version only with their usage, and then exit with 1.
            let command = self.untimed("", &format!("{command} || test $? -lt 126")).at(remote);
            let output = command.run(TIME_TO_TELL_A_VERSION).map(|completed| completed.output).unwrap_or_default();
            facts.extend(
                programs::version_in(&output).map(|line| (format!("{} version", required.program), line.into())),
            );
        }
        facts.extend(host::file_system(&self.workspace.folder).map(|kind| ("file system".to_owned(), kind)));
        let settings = case.parameters.iter().filter(|(name, _)| *name != TIMEOUT);
        let settings: Vec<String> = settings.map(|(name, value)| format!("{name}={value}")).collect();
        facts.extend((!settings.is_empty()).then(|| ("parameters".to_owned(), shell_line(&settings))));
        let load = match &case.remote {
            Some(remote) if remote.is_on_the_host() => format!("on {}, over virtio-net", remote.destination),
            Some(remote) => format!("on {}, over ssh", remote.destination),
            None => "on the server's machine".to_owned(),
        };
        facts.extend(case.server.as_ref().map(|_| ("load generator".to_owned(), load)));
        facts.into_iter().map(|(key, fact)| (format!("{}: {key}", case.setup.workload), fact)).collect()
    }

    fn warnings(&self, is_load_bound: bool) -> Vec<Warning> {
        let name = &self.case.setup.workload;
        let (code, trouble) = if self.placement.shares_core {
            (
                "load-shares-core",
                "shares a core with the server, so the figures mix the speed of both: \
                 give spectax two cores, or use --load-from with another machine",
            )
        } else if is_load_bound {
            (
                "load-bound",
                "ran flat out while the server had time to spare, which hides part of the server's cost: \
                 give it more threads and CPUs, or a deeper pipeline",
            )
        } else {
            return Vec::new();
        };
        vec![Warning::new(code, format!("the load generator of {name} {trouble}"))]
    }
}

/// Whether the load generator, and not the server, set the pace, judging by the CPU time of each.
fn is_load_bound(wall: Duration, load: Duration, server: Duration) -> bool {
    wall > LONG_ENOUGH && load > wall.mul_f64(0.9) && server < wall.mul_f64(0.75)
}

/// A server that waits for its disk is idle too, but then so is its load generator.
fn is_idle(load: &Finished, server: Duration) -> bool {
    load.wall > LONG_ENOUGH && server < load.wall / 50 && server * 10 < load.cpu_time()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_load_generator_with_an_idle_server_sets_the_pace() {
        let judge = |times: [u64; 3]| {
            let [wall, load, server] = times.map(Duration::from_millis);
            is_load_bound(wall, load, server)
        };
        assert!(judge([1000, 990, 400]));
        assert!(!judge([1000, 990, 950]), "both are busy");
        assert!(!judge([1000, 200, 300]), "both wait for the disk");
        assert!(!judge([10, 10, 0]), "too short to tell");
    }
}
