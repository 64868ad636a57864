//! What is known about each mitigation, as one table of data.

/// The `--on` flags that can apply `word`, if it is a known switch: `--on vm or --on reboot`.
pub fn rigs_for(_word: &str) -> Option<&'static str> {
    None
}

/// Every known switch, spelt out whole, to suggest after a typo.
pub fn known_words<'a>() -> impl Iterator<Item = &'a str> {
    std::iter::empty()
}
