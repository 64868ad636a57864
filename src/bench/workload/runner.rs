//! Takes one case of a workload through its steps: it warms up, starts the server, measures, checks and stops.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::commands::{Commands, Measured};
use super::reading::Timing;
use super::server::LiveServer;
use super::workspace::Workspace;
use super::{load, placement, port};
use crate::bench::observer::{Behaviour, Observer};
use crate::bench::{Bench, BenchContext, Reading, Span, Warmup, named_files};
use crate::model::benchmark::Benchmark;
use crate::model::rate::RATE;
use crate::model::results::Metric;
use crate::model::warning::Warning;
use crate::model::workload::{Values, WorkloadCase};
use crate::sys::pause::Pauser;

pub struct Runner {
    /// Comes first, so that the server has ended when the workspace is cleaned up.
    server: Option<LiveServer>,
    commands: Commands,
    /// As the warm-up found them.
    metrics: Vec<Metric>,
    load_adjusted: Option<Warning>,
    /// Whether the last run did not reach its fixed rate.
    fell_short: bool,
}

impl Runner {
    pub fn new(case: &WorkloadCase, context: &BenchContext) -> Result<Self> {
        let case = &mut case.clone();
        let load_adjusted = load::settle(case);
        let rate = case.fixed_rate.as_ref().map(|rate| rate.per_second().context("the peak was not measured"));
        let rate = rate.transpose()?;
        case.constants.extend(rate.map(|rate| (RATE.to_owned(), rate.to_string())));
        let commands = Commands {
            case: case.clone(),
            rate: rate.map(|rate| rate as f64),
            workspace: Workspace::of(case, context)?,
            placement: placement::place(case, &context.cpus, &context.cpus),
            values: Values::new(),
        };
        Ok(Self { server: None, commands, metrics: Vec::new(), load_adjusted, fell_short: false })
    }

    fn measure(&mut self, timeout: Duration, observer: Option<&mut Observer>) -> Result<Measured> {
        if self.commands.case.server.is_some() {
            self.server.as_ref().context("the server is not running")?;
        }
        let measured = self.attempt(|commands, server| commands.measure(server, timeout, observer))?;
        self.fell_short = measured.shortfall.is_some();
        Ok(measured)
    }

    /// One stall near the end of a run also leaves it short of its rate, and stalls are what is being measured. So the
    /// rate is out of reach only if another run, which is not counted, falls short too.
    fn confirm_shortfall(&mut self) -> Result<()> {
        self.prepare()?;
        if let Some(shortfall) = self.measure(self.commands.case.timeout, None)?.shortfall {
            bail!(shortfall);
        }
        self.check()
    }

    fn reading(&self, Measured { figures, warnings, .. }: Measured) -> Reading {
        Reading {
            values: self.metrics.iter().map(|metric| figures.value_of(metric)).collect(),
            work: figures.work,
            warnings,
            ..Reading::default()
        }
    }

    /// A server that is given a port but no address usually listens on all of them.
    fn exposure(&self) -> Option<Warning> {
        let endpoint: SocketAddr = self.commands.values.get("endpoint")?.parse().ok()?;
        let is_exposed = self.server.is_some() && endpoint.ip().is_loopback() && port::is_open_to_all(endpoint.port());
        is_exposed.then(|| {
            let name = &self.commands.case.setup.workload;
            let message =
                format!("the server of {name} can be reached from other machines: bind it to {{{{address}}}}");
            Warning::new("server-exposed", message)
        })
    }

    /// Runs `step`. After a failure the server is ended, and has its say.
    fn attempt<T>(&mut self, step: impl FnOnce(&Commands, &mut Option<LiveServer>) -> Result<T>) -> Result<T> {
        step(&self.commands, &mut self.server).map_err(|error| match self.server.take() {
            Some(mut server) => server.explain(error),
            None => error,
        })
    }
}

impl Bench for Runner {
    fn warm(&mut self) -> Result<Warmup> {
        let parallel = self.commands.case.server.is_some() || self.commands.case.measure.parallel;
        let all = self.commands.workspace.context.cpus.clone();
        let mut started = Instant::now();
        self.start(if parallel { &all } else { &all[all.len().saturating_sub(1)..] })?;
        if self.server.is_none() {
            self.attempt(Commands::warm_up)?;
            started = Instant::now();
        }
        self.prepare()?;
        let launcher = &self.commands.workspace.context.measured;
        let named =
            named_files::of(&Benchmark::Workload(self.commands.case.clone().into()), Path::new("/"), &launcher.env);
        let mut observer = Observer::new(&launcher.switches, self.processes(), named);
        let mut measured = self.measure(self.commands.case.timeout, Some(&mut observer))?;
        measured.leave_out_throttled_time(&self.commands.case.name);
        let Measured { figures, finished, mut warnings, .. } = measured;
        self.check()?;
        let behaviour = Behaviour {
            main: figures.values.first().and_then(|(_, value)| *value).unwrap_or_default(),
            needs_own_clock: self.commands.needs_own_clock(figures.timing).or_else(|| {
                self.cgroup()
                    .filter(|folder| Pauser::of_cgroup(folder).is_none())
                    .map(|_| "has its server in a cgroup that you may not freeze".to_owned())
            }),
            ..observer.behaviour(&finished)
        };
        self.metrics = figures.values.into_iter().map(|(metric, _)| metric).collect();
        warnings.extend(self.exposure().into_iter().chain(self.load_adjusted.clone()).chain(self.commands.in_memory()));
        self.stop()?;
        Ok(Warmup {
            metrics: self.metrics.clone(),
            parallel,
            samples_per_start: 1,
            seconds_per_start: started.elapsed().as_secs_f64(),
            facts: self.commands.facts(),
            warnings,
            behaviour: Some(behaviour),
        })
    }

    fn start(&mut self, cpus: &[usize]) -> Result<()> {
        self.stop()?;
        let commands = &mut self.commands;
        commands.placement = placement::place(&commands.case, cpus, &commands.workspace.context.cpus);
        commands.values = commands.workspace.values(&commands.case, commands.placement.measured.len())?;
        commands.workspace.write_files(&commands.values)?;
        let Some(server) = &commands.case.server else { return Ok(()) };
        commands.run_untimed("the server's preparation", &server.prepare, &mut None)?;
        self.server =
            Some(LiveServer::start(server, &commands.workspace, &mut commands.values, &commands.placement.measured)?);
        self.attempt(Commands::warm_up)
    }

    fn prepare(&mut self) -> Result<()> {
        self.attempt(|commands, server| commands.run_untimed("the preparation", &commands.case.measure.prepare, server))
    }

    fn run(&mut self) -> Result<Reading> {
        let mut measured = self.measure(self.commands.case.timeout, None)?;
        measured.leave_out_throttled_time(&self.commands.case.name);
        let throttled = measured.finished.throttled.as_secs_f64();
        Ok(Reading { throttled, ..self.reading(measured) })
    }

    fn run_in_slices(&mut self) -> Result<(Reading, Span)> {
        let measured = self.measure(Duration::MAX, None)?;
        let mut span = Span::of(&measured.finished);
        if let Timing::Rate(seconds) = measured.figures.timing {
            let length = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            span = Span { start: span.end.saturating_sub(length).max(span.start), is_rate: true, ..span };
        }
        let mut reading = self.reading(measured);
        // The command timed the rest itself, stops included.
        reading.values.iter_mut().skip(1).for_each(|value| *value = None);
        Ok((reading, span))
    }

    fn check(&mut self) -> Result<()> {
        self.attempt(|commands, server| {
            commands.run_untimed("the check", &commands.case.measure.check, server)?;
            server.as_mut().map_or(Ok(()), LiveServer::check_health)
        })?;
        if self.fell_short { self.confirm_shortfall() } else { Ok(()) }
    }

    fn stop(&mut self) -> Result<()> {
        self.server = None;
        Ok(())
    }

    fn cgroup(&self) -> Option<PathBuf> {
        self.server.as_ref()?.cgroup()
    }

    fn processes(&self) -> Vec<u32> {
        self.server.as_ref().map(LiveServer::processes).unwrap_or_default()
    }
}
