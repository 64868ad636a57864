//! The reboot rig: boots this machine once into each condition, and has systemd resume the experiment.
//!
//! Nothing here makes a lasting change to how the machine boots. Whatever goes wrong, the next boot
//! is on the defaults, where the experiment finds out that it is elsewhere.

mod checks;
mod encryption;
#[cfg(test)]
mod fixture;
mod grub;
mod kernel;
mod kexec;
mod line;
mod machine;
mod requester;
mod route;
mod settle;
mod systemd_boot;
#[cfg(test)]
mod tests;
mod trip;
mod units;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use self::kernel::Kernel;
use self::machine::Machine;
use self::requester::Requester;
pub use self::route::Route;
use self::trip::Trip;
use super::local::{LocalSession, LocalWorker};
use super::{Brief, Kind, NotEntered, Rig, Session, Traits, Visit};
use crate::model::condition::Condition;
use crate::model::mitigation::switch::KERNEL_KEY;
use crate::model::verification;
use crate::model::warning::Warning;
use crate::sys::guardian::Guardian;
use crate::worker::{self, Fault};

/// Where the journal is kept. Only root can enter it.
pub const STATE_FOLDER: &str = "/var/lib/spectax/reboot";

/// Part of the plan, and never of the results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {
    route: Option<Route>,
    with_services: bool,
    settle: Duration,
    /// The boot in which the experiment was asked for, which is what `default` means.
    usual_line: String,
    usual_release: String,
    requester: Requester,
}

impl Options {
    /// Notes who is asking, and how the machine is booted now.
    pub fn here(route: Option<Route>, with_services: bool, settle: Duration) -> Result<Self> {
        ensure!(cfg!(target_os = "linux"), "--on reboot needs Linux");
        let machine = Machine::live();
        Ok(Self {
            route,
            with_services,
            settle,
            usual_line: machine.says("/proc/cmdline"),
            usual_release: machine.says("/proc/sys/kernel/osrelease"),
            requester: Requester::current(&machine)?,
        })
    }

    fn kernel(&self, machine: &Machine, condition: &Condition) -> Result<Kernel> {
        let wanted = condition.value(KERNEL_KEY).map(|path| self.requester.folder.join(path));
        // /vmlinuz.old and its like are links, and only the real name tells the version.
        let wanted = wanted.map(|path| machine.behind_links(&path));
        kernel::find(machine, wanted.as_deref(), &self.usual_release, &self.usual_line)
    }
}

/// Refuses to begin without root or beside another experiment, and makes [`STATE_FOLDER`].
pub fn preflight(_options: &Options) -> Result<()> {
    need_root()?;
    checks::prepare(&Machine::live())
}

/// What the user should know before agreeing, or why this machine is refused. Changes nothing.
pub fn briefing(options: &Options, conditions: &[Condition]) -> Result<Vec<String>> {
    checks::briefing(&Machine::live(), options, conditions)
}

/// Whether an experiment has begun to reboot this machine and not yet ended. Needs no root.
pub fn is_under_way() -> bool {
    units::owner(&Machine::live()).is_some()
}

/// Refuses a file that the experiment's last boot could not write, or that the boot after it would lose.
pub fn check_destination(options: &Options, file: &Path) -> Result<()> {
    checks::destination(&Machine::live(), options, file)
}

/// The id of each experiment that has left something on this machine, and where its journal belongs.
pub fn experiments() -> Vec<(String, PathBuf)> {
    trip::experiments(&Machine::live()).iter().map(|id| (id.clone(), trip::journal_of(id))).collect()
}

/// Ends an experiment whose journal cannot be read, and puts the machine back on its defaults.
pub fn abandon(id: &str) -> Result<()> {
    need_root()?;
    trip::abandon(&Machine::live(), id)
}

/// Has systemd resume the experiment where this process would otherwise measure: a login has other
/// limits and another control group than the service that measured the other boots. True if it did.
pub fn hand_over(id: &str) -> Result<bool> {
    if std::env::var_os(units::SERVICE_MARK).is_some() {
        return Ok(false);
    }
    trip::hand_over(&Machine::live(), id)
}

/// The user and group that should own the results, unless root itself asked.
pub fn requester(options: &Options) -> Option<(u32, u32)> {
    Some((options.requester.uid, options.requester.gid)).filter(|(uid, _)| *uid != 0)
}

pub fn open(options: &Options, brief: Brief) -> Result<Box<dyn Rig>> {
    let binary = std::env::current_exe().context("cannot find the spectax binary itself")?;
    Ok(Box::new(RebootRig {
        trip: Trip { machine: Machine::live(), options: options.clone(), id: brief.id.to_owned(), binary },
        guardian: brief.guardian.clone(),
        profile_hz: brief.profile_hz,
    }))
}

fn need_root() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "--on reboot needs root: use sudo, or see the plan with --dry-run");
    Ok(())
}

struct RebootRig {
    trip: Trip,
    guardian: Guardian,
    profile_hz: Option<u32>,
}

impl RebootRig {
    fn session(&self, visit: Visit) -> Result<LocalSession, Fault> {
        let Trip { machine, options, .. } = &self.trip;
        let condition = condition_of(visit)?;
        need_root()?;
        self.trip.arrive()?;
        if self.profile_hz.is_some() {
            self.trip.allow_kernel_profiles()?;
        }
        let unsettled = settle::wait(machine, options.settle, visit.deadline)?;

        let requester = &options.requester;
        ensure_folder(machine, requester)?;
        let scratch = self.guardian.scratch()?;
        std::os::unix::fs::chown(scratch.path(), Some(requester.uid), Some(requester.gid))
            .context("cannot hand the temporary folder to the user")?;
        let mut command = std::process::Command::new(machine.locate(units::BINARY));
        requester.adopt(command.arg(worker::ROLE));
        let worker = LocalWorker { command, scratch, switches: Default::default(), profile_hz: self.profile_hz };
        let mut session = worker.start(&self.guardian, visit.deadline)?;

        let verified = &mut session.verified;
        verified.warnings =
            verification::verify(condition, &verified.state).map_err(|error| Fault::Refused(format!("{error:#}")))?;
        verified.warnings.extend(unsettled);
        verified.fingerprint = verification::fingerprint(condition, &verified.state);
        Ok(session)
    }
}

fn ensure_folder(machine: &Machine, requester: &Requester) -> Result<()> {
    ensure!(
        machine.has(&requester.folder),
        "the working folder {} is missing in this boot",
        requester.folder.display()
    );
    Ok(())
}

fn condition_of<'a>(visit: Visit<'a>) -> Result<&'a Condition> {
    visit.conditions.first().copied().context("a boot needs a condition")
}

impl Rig for RebootRig {
    fn traits(&self) -> Traits {
        let host = crate::host::live();
        // A server's firmware alone takes minutes.
        let through_firmware = host.virtualization == "none" && self.trip.options.route != Some(Route::Kexec);
        let seconds_to_boot = if through_firmware { 240.0 } else { 60.0 };
        Traits {
            name: "reboot".into(),
            kind: Kind::EndsProcess,
            boots: true,
            basis: host.basis(),
            seconds_to_enter: seconds_to_boot + self.trip.options.settle.as_secs_f64(),
        }
    }

    /// Looks at the words alone, so that no change to the machine can keep `abort` from restoring it.
    fn accept(&mut self, conditions: &[Condition]) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        for condition in conditions {
            line::check(condition)?;
            warnings.extend(verification::check_spelling(condition)?);
        }
        Ok(warnings)
    }

    fn depart(&mut self, visit: Visit) -> Result<()> {
        need_root()?;
        self.trip.depart(condition_of(visit)?, visit.number)
    }

    fn enter(&mut self, visit: Visit) -> Result<Vec<Box<dyn Session>>, NotEntered> {
        if !self.trip.is_in(visit.number) {
            return Err(NotEntered::Elsewhere);
        }
        let session = self.session(visit).map_err(|fault| NotEntered::Failed(Some(0), fault))?;
        Ok(vec![Box::new(session)])
    }

    fn restore(&mut self) -> Result<()> {
        need_root()?;
        self.trip.come_home()
    }
}
