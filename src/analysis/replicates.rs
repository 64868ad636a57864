//! Reduces samples to replicates, the only things that statistics may count.

use indexmap::IndexMap;

use crate::model::results::{Sample, Series};

/// The mean of each replicate, in the order taken.
pub fn means(series: &Series) -> Vec<f64> {
    means_by(series, |sample| Some(sample.replicate)).into_values().collect()
}

/// The mean of each block. They come by their numbers, which is the order taken even if a table's rows have been sorted.
pub fn block_means(series: &Series) -> IndexMap<u32, f64> {
    let mut means = means_by(series, |sample| sample.block);
    means.sort_keys();
    means
}

/// Leaves one sample for each replicate, which changes none of the means above.
pub fn condense(series: &mut Series) {
    let means = means_by(series, |sample| Some(sample.replicate));
    let any_of: IndexMap<u32, &Sample> = series.samples.iter().map(|sample| (sample.replicate, sample)).collect();
    series.samples = means.into_iter().map(|(replicate, value)| Sample { value, ..*any_of[&replicate] }).collect();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::results::{Basis, Better, Metric};

    #[test]
    fn condensing_keeps_every_mean() {
        let sample = |(replicate, value)| Sample { value, replicate, block: Some(replicate + 5), ..Sample::default() };
        let mut series = Series {
            rounding: 0.0,
            leeway: 0.0,
            condition: "default".into(),
            benchmark: "getpid/raw".into(),
            metric: Metric::new("time", "ns", Better::Lower),
            basis: Basis::Measured,
            samples: [(1, 1.0), (0, 7.0), (1, 4.0)].map(sample).to_vec(),
        };
        let whole = (means(&series), block_means(&series));
        condense(&mut series);
        assert_eq!((series.samples.len(), (means(&series), block_means(&series))), (2, whole));
    }
}
