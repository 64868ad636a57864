//! Wraps a benchmark in a profiler: `events` samples, `stacks` counts, and `symbols` says where.
//!
//! `estimate --callers` shares `processes`, `records` and `jit`. It copies whole stacks, which `unwind` walks with the
//! tables of each `binary`, and so needs no frame pointers.

mod binary;
mod events;
mod hotspot;
mod jit;
mod kallsyms;
mod origin;
mod permission;
pub mod processes;
pub mod records;
mod registers;
mod stacks;
mod symbols;
pub mod unwind;

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use anyhow::Result;

use self::events::Events;
use self::stacks::StackCounts;
use self::symbols::SymbolResolver;
use crate::bench::{Bench, BenchContext, Reading, Warmup};
use crate::model::attachment::{Content, Folded, Stacks};
use crate::model::warning::Warning;

/// Each time that a benchmark is started, it repeats until about this many stacks are sampled, within the two bounds below.
const STACKS_PER_START: f64 = 125.0;
const LONGEST_START_SECONDS: f64 = 0.25;
const MOST_REPEATS: f64 = 50.0;

thread_local! {
    /// A worker's benchmarks share one profiler, because the kernel rations the memory that each locks.
    static SHARED: RefCell<Weak<RefCell<Profiler>>> = const { RefCell::new(Weak::new()) };
}

/// Wraps `bench` so that each of its readings carries the stacks sampled meanwhile.
pub fn sampled(bench: Box<dyn Bench>, context: &BenchContext, hertz: u32) -> Result<Box<dyn Bench>> {
    let profiler = match SHARED.with_borrow(Weak::upgrade) {
        Some(profiler) => profiler,
        None => Rc::new(RefCell::new(Profiler::new(context, hertz)?)),
    };
    SHARED.set(Rc::downgrade(&profiler));
    Ok(Box::new(Sampled { bench, profiler, hertz }))
}

struct Sampled {
    bench: Box<dyn Bench>,
    profiler: Rc<RefCell<Profiler>>,
    hertz: u32,
}

impl Bench for Sampled {
    fn warm(&mut self) -> Result<Warmup> {
        let mut warmed = self.bench.warm()?;
        // Timings can reach their precision long before there are enough stacks to compare.
        if warmed.seconds_per_start > 0.0 {
            let wanted = (STACKS_PER_START / f64::from(self.hertz)).min(LONGEST_START_SECONDS);
            let repeats = (wanted / warmed.seconds_per_start).round().clamp(1.0, MOST_REPEATS);
            warmed.samples_per_start *= repeats as u32;
            warmed.seconds_per_start *= repeats;
        }
        if !self.profiler.borrow().events.mode.kernel {
            warmed.warnings.push(permission::user_space_only());
        }
        Ok(warmed)
    }

    fn start(&mut self, cpus: &[usize]) -> Result<()> {
        self.bench.start(cpus)
    }

    fn prepare(&mut self) -> Result<()> {
        self.bench.prepare()
    }

    fn run(&mut self) -> Result<Reading> {
        self.profiler.borrow_mut().sample(&mut *self.bench)
    }

    fn check(&mut self) -> Result<()> {
        self.bench.check()
    }

    fn stop(&mut self) -> Result<()> {
        let stopped = self.bench.stop();
        self.profiler.borrow_mut().symbols.clean_up();
        stopped
    }

    fn processes(&self) -> Vec<u32> {
        self.bench.processes()
    }
}

struct Profiler {
    events: Events,
    symbols: SymbolResolver,
    /// The thread whose children are the measured processes.
    launcher: u32,
}

impl Profiler {
    fn new(context: &BenchContext, hertz: u32) -> Result<Self> {
        let launcher = context.measured.within(rustix::thread::gettid)?.as_raw_nonzero().get().unsigned_abs();
        Ok(Self {
            events: Events::open(launcher, &context.cpus, hertz)?,
            symbols: SymbolResolver::new(context),
            launcher,
        })
    }

    fn sample(&mut self, bench: &mut dyn Bench) -> Result<Reading> {
        let mut counts = StackCounts::new(self.launcher, &bench.processes());
        let (reading, nanoseconds_per_tick) = self.events.record(|record| counts.take(record), || bench.run())?;
        let mut reading = reading?;

        let mut folded = Folded::default();
        for (stack, ticks) in self.symbols.folded(&counts, &mut reading.warnings) {
            folded.add(&stack, (ticks as f64 * nanoseconds_per_tick).round());
        }
        reading.attachments.push(Content::Stacks(Stacks {
            trigger: self.events.mode.trigger,
            kernel: self.events.mode.kernel,
            samples: counts.samples,
            squares: (counts.squares * nanoseconds_per_tick.powi(2)).round(),
            folded,
        }));
        if counts.incomplete {
            let message = "the kernel dropped some samples, so the profile's times are too low: lower --rate";
            reading.warnings.push(Warning::new("samples-lost", message));
        }
        Ok(reading)
    }
}
