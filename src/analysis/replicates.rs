//! Reduces samples to replicates, the only things that statistics may count.

use indexmap::IndexMap;

use crate::model::results::{Sample, Series};

/// The mean of each replicate, in the order taken.
pub fn means(series: &Series) -> Vec<f64> {
    means_by(series, |sample| Some(sample.replicate)).into_values().collect()
}

/// The mean of each block.
pub fn block_means(series: &Series) -> IndexMap<u32, f64> {
    means_by(series, |sample| sample.block)
}

fn means_by(series: &Series, key: impl Fn(&Sample) -> Option<u32>) -> IndexMap<u32, f64> {
    let mut sums: IndexMap<u32, (f64, f64)> = IndexMap::new();
    for sample in series.samples.iter().filter(|sample| sample.value.is_finite()) {
        if let Some(key) = key(sample) {
            let (sum, count) = sums.entry(key).or_default();
            *sum += sample.value;
            *count += 1.0;
        }
    }
    sums.into_iter().map(|(key, (sum, count))| (key, sum / count)).collect()
}
