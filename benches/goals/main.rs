//! Measures spectax against its speed and precision goals, and prints a Markdown table.
//!
//! `cargo bench` runs every section; `cargo bench -- probes guests` runs those named.
//! Run it on an idle machine, after `scripts/test` has installed the peers.

#[path = "../../tests/common/mod.rs"]
mod common;
mod estimates;
mod files;
mod fleets;
mod guests;
#[path = "../../tests/common/kernels.rs"]
mod kernels;
mod precision;
mod probes;
mod profiling;
mod workloads;

const SECTIONS: [(&str, fn()); 10] = [
    ("probes", probes::measure),
    ("precision", precision::measure),
    ("trials", precision::measure_trials),
    ("guests", guests::measure),
    ("workloads", workloads::measure),
    ("files", files::measure),
    ("estimates", estimates::under_a_delay),
    ("estimates-in-guests", estimates::under_emulated_pti),
    ("profiling", profiling::measure),
    ("fleets", fleets::measure),
];

/// Prints one row of the table.
fn report(what: &str, goal: &str, measured: &str, met: bool) {
    println!("| {what} | {goal} | {measured} | {} |", if met { "met" } else { "**missed**" });
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The seconds that `work` takes, and its result.
fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let started = std::time::Instant::now();
    let result = work();
    (started.elapsed().as_secs_f64(), result)
}

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for name in &asked {
        assert!(SECTIONS.iter().any(|(known, _)| known == name), "choose from {:?}", SECTIONS.map(|(name, _)| name));
    }
    for (name, measure) in SECTIONS {
        if asked.is_empty() || asked.iter().any(|asked| asked == name) {
            println!("\n### {name}\n\n| what | goal | measured | |\n|---|---|---|---|");
            measure();
        }
    }
}
