//! Small computations that neither allocate nor enter the kernel once they are made.

use std::hint::black_box;

use fastrand::Rng;

/// Does the same work at every call, and returns a digest of its result.
pub type Kernel = Box<dyn FnMut() -> u64>;

type Maker = fn(&mut Rng) -> Kernel;

pub const KERNELS: [(&str, Maker); 5] =
    [("sort", sort), ("matrix", matrix), ("sieve", sieve), ("match", match_text), ("chase", chase)];

fn digest(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, |digest, value| digest.rotate_left(5) ^ value)
}

/// Branches and moves.
fn sort(random: &mut Rng) -> Kernel {
    let shuffled: Vec<u32> = (0..1 << 14).map(|_| random.u32(..)).collect();
    let mut sorted = shuffled.clone();
    Box::new(move || {
        sorted.copy_from_slice(black_box(&shuffled));
        sorted.sort_unstable();
        digest(sorted.iter().step_by(64).map(|number| u64::from(*number)))
    })
}

/// Floating point.
fn matrix(random: &mut Rng) -> Kernel {
    const SIDE: usize = 64;
    let matrix: Vec<f64> = (0..SIDE * SIDE).map(|_| random.f64()).collect();
    let mut square = matrix.clone();
    Box::new(move || {
        let matrix = black_box(&matrix);
        square.fill(0.0);
        for (sums, factors) in square.chunks_mut(SIDE).zip(matrix.chunks(SIDE)) {
            for (factor, row) in factors.iter().zip(matrix.chunks(SIDE)) {
                sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
            }
        }
        digest(square.iter().map(|sum| sum.to_bits()))
    })
}

/// Strided stores: counts the primes below 2^17.
fn sieve(_: &mut Rng) -> Kernel {
    let mut is_prime = vec![true; 1 << 17];
    Box::new(move || {
        let is_prime = black_box(&mut is_prime);
        is_prime.fill(true);
        for number in 2..=is_prime.len().isqrt() {
            if is_prime[number] {
                is_prime[number * number..].iter_mut().step_by(number).for_each(|multiple| *multiple = false);
            }
        }
        is_prime[2..].iter().filter(|prime| **prime).count() as u64
    })
}

/// Loads that follow stores closely: a compressor's search for repeats.
fn match_text(random: &mut Rng) -> Kernel {
    let mut text = super::source_tree::text(random);
    text.truncate(1 << 15);
    let mut last_seen = vec![0_u16; 1 << 12];
    Box::new(move || {
        let text = black_box(&text);
        last_seen.fill(0);
        let lengths = text.windows(4).enumerate().skip(1).map(|(place, four)| {
            let hash = u32::from_le_bytes([four[0], four[1], four[2], four[3]]).wrapping_mul(0x9E37_79B1) >> 20;
            let earlier = usize::from(std::mem::replace(&mut last_seen[hash as usize], place as u16));
            text[earlier..].iter().zip(&text[place..]).take(32).take_while(|(a, b)| a == b).count() as u64
        });
        lengths.sum()
    })
}

/// Cache latency: follows one cycle through a megabyte.
fn chase(random: &mut Rng) -> Kernel {
    let mut next: Vec<u32> = (0..1 << 18).collect();
    for place in 1..next.len() {
        next.swap(place, random.u32(..place as u32) as usize);
    }
    Box::new(move || u64::from((0..1 << 16).fold(black_box(0), |place: u32, _| next[place as usize])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sieve_finds_the_known_number_of_primes() {
        assert_eq!(sieve(&mut Rng::with_seed(1))(), 12_251);
    }
}
