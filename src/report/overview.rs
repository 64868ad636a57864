//! Series on their own, for `run` and `show`.

use indexmap::IndexMap;

use super::document::{Column, Document, Text, Tone};
use super::number::{UNKNOWN, quantity};
use crate::analysis::overview::{Overview, SeriesSummary};
use crate::model::rate;

pub fn document(overview: &Overview) -> Document {
    let mut groups: IndexMap<_, Vec<&SeriesSummary>> = IndexMap::new();
    for series in &overview.series {
        groups.entry((&series.system, &series.condition, series.basis)).or_default().push(series);
    }
    let mut document = Document::default();
    for ((system, condition, basis), series) in groups {
        let place = system.as_ref().map(|system| format!(" on {system}")).unwrap_or_default();
        document.heading(format!("{condition}{place} ({})", basis.word()));
        let mut columns = vec![Column::words("benchmark"), Column::words("metric")];
        columns.extend(["mean", "95% interval", "median", "n", "outliers"].map(Column::numbers));
        let follows_its_main = |place: usize| {
            place > 0
                && series[place - 1].benchmark == series[place].benchmark
                && series[place - 1].metric != series[place].metric
        };
        let (mut rows, mut main_metric) = (Vec::new(), "");
        for (place, one) in series.iter().enumerate() {
            if !follows_its_main(place) {
                main_metric = &one.metric;
            }
            let is_tail = rate::is_latency(main_metric) && one.metric == rate::P99_LATENCY;
            rows.push(cells(one, follows_its_main(place) && !is_tail));
        }
        document.table(columns, rows);
    }
    document
}

fn cells(series: &SeriesSummary, secondary: bool) -> Vec<Text> {
    let figure = |value: Option<f64>| value.map_or_else(|| UNKNOWN.to_owned(), |value| quantity(value, &series.unit));
    let cells = [
        if secondary { String::new() } else { series.benchmark.clone() },
        series.metric.clone(),
        figure(series.mean),
        plus_or_minus(series),
        figure(series.median),
        series.n.to_string(),
        if series.outliers == 0 { String::new() } else { series.outliers.to_string() },
    ];
    cells.map(|cell| if secondary { Tone::Quiet } else { Tone::Plain }.of(cell)).to_vec()
}

/// The interval of the mean, as `±1.2%`.
pub fn plus_or_minus(series: &SeriesSummary) -> String {
    match series.mean.zip(series.mean_ci) {
        Some((mean, [_, high])) if mean > 0.0 => format!("±{:.1}%", (high / mean - 1.0) * 100.0),
        _ => UNKNOWN.to_owned(),
    }
}
