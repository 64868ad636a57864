//! The changes to the machine, in their order: leaving for a boot, arriving in it, and coming home.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::machine::Machine;
use super::route::{self, Route};
use super::{Options, STATE_FOLDER, checks, line, units};
use crate::model::boot_line;
use crate::model::condition::Condition;

pub struct Trip {
    pub machine: Machine,
    pub options: Options,
    pub id: String,
    /// The running binary, of which the unit gets a copy.
    pub binary: PathBuf,
}

impl Trip {
    pub fn depart(&self, condition: &Condition, visit: u32) -> Result<()> {
        let machine = &self.machine;
        if let Some(other) = self.other_experiment() {
            return Err(checks::under_way(&other));
        }
        let line = line::build(&self.options, condition, &line::token(&self.id, visit))?;
        route::disarm(machine)?;
        let kernel = self.options.kernel(machine, condition)?;
        let route = Route::choose(machine, self.options.route, std::slice::from_ref(&kernel))?;
        // The way back is in place before the way out.
        units::install(machine, &self.id, &self.binary)?;
        route.arm(machine, &kernel, &line).and_then(|()| route.set_off(machine)).inspect_err(|_| {
            // The first fault is the one to report, and coming home tries this again.
            let _ = route::disarm(machine);
        })
    }

    pub fn is_in(&self, visit: u32) -> bool {
        boot_line::split(&self.machine.says("/proc/cmdline")).contains(&line::token(&self.id, visit).as_str())
    }

    /// The entry goes at once, so that it can be used neither again nor by somebody at the console.
    pub fn arrive(&self) -> Result<()> {
        route::disarm(&self.machine)?;
        units::stop_timers(&self.machine)
    }

    /// Lets a worker without root sample the kernel and name its symbols, until this boot ends.
    pub fn allow_kernel_profiles(&self) -> Result<()> {
        for name in ["perf_event_paranoid", "kptr_restrict"] {
            let path = Path::new("/proc/sys/kernel").join(name);
            if self.machine.says(&path).parse().is_ok_and(|level: i32| level > 0) {
                std::fs::write(self.machine.locate(&path), "0")
                    .with_context(|| format!("cannot lower kernel.{name} for the profile"))?;
            }
        }
        Ok(())
    }

    /// Every step is tried whatever became of the others: above all, protections must come back on.
    pub fn come_home(&self) -> Result<()> {
        let machine = &self.machine;
        if self.other_experiment().is_some() {
            return Ok(());
        }
        let removed = [route::disarm(machine), units::remove(machine)];
        let is_away = line::is_an_experiments(&machine.says("/proc/cmdline"));
        let back = if is_away { route::reboot_to_defaults(machine) } else { units::reload(machine) };
        removed.into_iter().chain([back]).collect()
    }

    /// Two experiments can both pass the first check while their users read the plan.
    fn other_experiment(&self) -> Option<String> {
        let is_alive = |id: &String| self.machine.has(format!("{STATE_FOLDER}/{id}.journal"));
        units::owner(&self.machine).filter(|id| *id != self.id).filter(is_alive)
    }
}
