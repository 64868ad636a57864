//! Summaries of one set of values. Each is `None` when there are too few.

pub fn mean(values: &[f64]) -> Option<f64> {
    if values.is_empty() {
        return None;
    }
    Some(values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample variance.
pub fn variance(values: &[f64]) -> Option<f64> {
    if values.len() < 2 {
        return None;
    }
    let mean = mean(values)?;
    Some(values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    let (middle, even) = (values.len() / 2, values.len().is_multiple_of(2));
    if values.is_empty() {
        return None;
    }
    let (below, upper, _) = values.select_nth_unstable_by(middle, f64::total_cmp);
    if !even {
        return Some(*upper);
    }
    let lower = below.iter().copied().max_by(f64::total_cmp)?;
    Some(lower.midpoint(*upper))
}

/// The mean without the lowest and the highest fifth.
pub fn trimmed_mean(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let cut = sorted.len() / 5;
    mean(&sorted[cut..sorted.len() - cut])
}

/// Flags the values that lie far from the median, both in robust deviations and in per cent.
pub fn outliers(values: &[f64]) -> Vec<bool> {
    const LEAST_VALUES: usize = 5;
    const DEVIATIONS: f64 = 5.0 * 1.4826;
    const LEAST_SHARE: f64 = 0.05;
    let centre = median(values).unwrap_or_default();
    let distances: Vec<f64> = values.iter().map(|value| (value - centre).abs()).collect();
    let limit = (DEVIATIONS * median(&distances).unwrap_or_default()).max(LEAST_SHARE * centre.abs());
    distances.iter().map(|distance| values.len() >= LEAST_VALUES && *distance > limit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summaries_match_worked_examples() {
        let values = [4.0, 1.0, 3.0, 2.0, 100.0];
        assert_eq!((mean(&values), median(&values), trimmed_mean(&values)), (Some(22.0), Some(3.0), Some(3.0)));
        assert_eq!(median(&values[..4]), Some(2.5));
        assert_eq!(variance(&[1.0, 3.0]), Some(2.0));
        assert_eq!(outliers(&values), [false, false, false, false, true]);
    }

    #[test]
    fn too_few_values_give_nothing() {
        assert_eq!((mean(&[]), median(&[]), trimmed_mean(&[]), variance(&[1.0])), (None, None, None, None));
    }
}
