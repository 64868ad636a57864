//! Measures spectax against its speed and precision goals, and prints a Markdown table.
//!
//! `cargo bench` runs every section; `cargo bench -- probes guests` runs those named.
//! Run it on an idle machine, after `scripts/test` has installed the peers.

mod bills;
mod busy_nginx;
mod callers;
#[path = "../../tests/common/mod.rs"]
mod common;
mod estimates;
mod files;
mod fleets;
mod guests;
mod misleading;
mod precision;
mod probes;
mod profiling;
mod returns;
mod serving;
mod slices;
mod top;
mod wander;
mod watching;
mod workloads;

use common::kernels;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

const SECTIONS: &[(&str, fn())] = &[
    ("probes", probes::measure),
    ("precision", precision::measure),
    ("trials", precision::measure_trials),
    ("slices", slices::precision),
    ("slices-truth", slices::known_costs),
    ("slices-trials", slices::trials),
    ("slices-apps", slices::applications),
    ("slices-audit", misleading::measure),
    ("wander", wander::measure),
    ("guests", guests::measure),
    ("workloads", workloads::measure),
    ("opt-ins", workloads::opt_ins),
    ("files", files::measure),
    ("linked", bills::linked_programs),
    ("returns", bills::kernel_returns),
    ("hidden-returns", returns::hidden_work),
    ("watching", watching::three_ways),
    ("ranges", bills::ranges),
    ("published", bills::published_totals),
    ("top", top::overhead),
    ("top-steady", top::steadiness),
    ("top-crowd", top::own_time),
    ("serve", serving::overhead),
    ("serve-crowd", serving::crowd),
    ("serve-churn", serving::churn),
    ("serve-bill", serving::against_estimate),
    ("typical", bills::typical_work),
    ("estimates", estimates::under_a_delay),
    ("estimates-in-guests", estimates::under_emulated_pti),
    ("unseen-in-guests", estimates::unseen_under_emulated_pti),
    ("callers", callers::measure),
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

/// The mean of some percentages in words, and its 95% interval.
fn mean_and_interval(values: &[f64]) -> (String, [f64; 2]) {
    let count = values.len() as f64;
    let (mean, half_width) = (values.mean(), quantile(count - 1.0) * values.std_dev() / count.sqrt());
    let (low, high) = (mean - half_width, mean + half_width);
    (format!("{mean:+.2}% ({low:+.2} to {high:+.2})"), [low, high])
}

/// Half a 95% interval, in standard errors.
fn quantile(freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).unwrap().inverse_cdf(0.975)
}

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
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
        assert!(
            SECTIONS.iter().any(|(known, _)| known == name),
            "choose from {:?}",
            Vec::from_iter(SECTIONS.iter().map(|(name, _)| name))
        );
    }
    for (name, measure) in SECTIONS {
        if asked.is_empty() || asked.iter().any(|asked| asked == name) {
            println!("\n### {name}\n\n| what | goal | measured | |\n|---|---|---|---|");
            measure();
        }
    }
}
