//! The picture that GIMP works on, and the check of what it made, as binary PPM files.
//!
//! The picture grows brighter from left to right. The job filters it, halves it and turns it
//! upside down, so its result must be half as large, and brighter on the left.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

const SIDES: std::ops::RangeInclusive<usize> = 16..=16384;

pub fn write(path: &Path, side: usize, seed: u64) -> Result<String> {
    ensure!(SIDES.contains(&side), "a picture's side must be from {} to {} pixels", SIDES.start(), SIDES.end());
    let mut pixels = vec![0; side * side * 3];
    Rng::with_seed(seed).fill(&mut pixels);
    for (place, byte) in pixels.iter_mut().enumerate() {
        *byte = *byte / 4 + (place / 3 % side * 192 / side) as u8;
    }
    let bytes = [format!("P6\n{side} {side}\n255\n").into_bytes(), pixels].concat();
    fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(String::new())
}

pub fn check(original: &Path, result: &Path) -> Result<String> {
    let (side, _) = read(original)?;
    let (half, pixels) = read(result)?;
    ensure!(half == side / 2, "{} is {half} pixels wide, not {}", result.display(), side / 2);
    let brightness = |part: usize| -> u64 {
        let halves = pixels.chunks(half * 3).flat_map(|row| row.chunks(half / 2 * 3).nth(part));
        halves.flatten().map(|byte| u64::from(*byte)).sum()
    };
    ensure!(brightness(0) > brightness(1) * 3 / 2, "{} does not show the picture turned around", result.display());
    Ok(String::new())
}

/// The side and the pixels of a square picture.
fn read(path: &Path) -> Result<(usize, Vec<u8>)> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let parse = || {
        let mut lines = bytes.splitn(5, |byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
        let size = std::str::from_utf8(lines.next().filter(|magic| *magic == b"P6").and(lines.next())?).ok()?;
        let side: usize = size.split_once(' ')?.0.parse().ok().filter(|side| (2..=*SIDES.end()).contains(side))?;
        Some((side, bytes[bytes.len().checked_sub(side * side * 3)?..].to_vec()))
    };
    parse().with_context(|| format!("{} is not a whole PPM picture", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_that_was_not_halved_or_not_turned_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (large, small) = (folder.path().join("large"), folder.path().join("small"));
        write(&large, 64, 1).unwrap();
        write(&small, 32, 1).unwrap();
        assert!(check(&large, &large).unwrap_err().to_string().contains("not 32"));
        assert!(check(&large, &small).unwrap_err().to_string().contains("turned around"));
    }
}
