//! Holm's correction, which keeps the chance of any false finding in a table at 5%.

pub const ALPHA: f64 = 0.05;

/// Which of a family of tests are significant. Rows with no test do not count against the rest.
pub fn significant(p_values: &[Option<f64>]) -> Vec<bool> {
    let mut tests: Vec<(usize, f64)> = p_values.iter().enumerate().filter_map(|(row, p)| Some((row, (*p)?))).collect();
    tests.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut found = vec![false; p_values.len()];
    for (rank, (row, p)) in tests.iter().enumerate() {
        if *p > ALPHA / (tests.len() - rank) as f64 {
            break;
        }
        found[*row] = true;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_miss_ends_the_findings() {
        let p_values = [Some(0.04), Some(0.001), None, Some(0.03), Some(0.016)];
        assert_eq!(significant(&p_values), [false, true, false, false, true]);
    }
}
