//! A comparison's rows, for a spreadsheet.

use anyhow::Result;

use crate::analysis::comparison::{Comparison, Row};
use crate::formats::csv_text;

pub fn csv(comparison: &Comparison) -> Result<String> {
    let header = [
        "system",
        "benchmark",
        "metric",
        "unit",
        "basis",
        "baseline",
        "baseline_mean",
        "baseline_median",
        "baseline_n",
        "candidate",
        "candidate_mean",
        "candidate_median",
        "candidate_n",
        "change_pct",
        "cost_pct",
        "cost_low_pct",
        "cost_high_pct",
        "verdict",
    ];
    let line = |row: &Row| {
        let names =
            [row.system.as_deref().unwrap_or_default(), &row.benchmark, &row.metric, &row.unit, row.basis.word()]
                .map(Into::into);
        let sides = [&row.baseline, &row.candidate].into_iter().flat_map(|side| {
            [side.condition.as_str().into(), side.mean.into(), side.median.into(), (side.n as f64).into()]
        });
        let figures =
            [row.change_pct, row.cost_pct, row.cost_ci_pct.map(|ends| ends[0]), row.cost_ci_pct.map(|ends| ends[1])]
                .map(Into::into);
        names.into_iter().chain(sides).chain(figures).chain([row.verdict.word().into()]).collect()
    };
    csv_text::write(&header, comparison.rows.iter().map(line))
}
