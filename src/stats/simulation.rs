//! Seeded noise for the tests that check the statistics.

pub struct Noise(fastrand::Rng);

impl Noise {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// A standard normal deviate.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.0.f64()).ln()).sqrt() * (std::f64::consts::TAU * self.0.f64()).cos()
    }

    /// Usually 0; with the given chance, an exponential deviate of mean `size`.
    pub fn spike(&mut self, chance: f64, size: f64) -> f64 {
        if self.0.f64() < chance { -size * (1.0 - self.0.f64()).ln() } else { 0.0 }
    }
}
