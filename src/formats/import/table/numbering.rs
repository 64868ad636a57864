//! Turns the labels of replicates and blocks into numbers.

use std::collections::HashMap;

/// Whole numbers stand for themselves, if all labels are such.
pub struct Numbering<'a> {
    assigned: Option<HashMap<&'a str, u32>>,
}

impl<'a> Numbering<'a> {
    pub fn new(mut labels: impl Iterator<Item = &'a str>) -> Self {
        let is_plain = labels.all(|label| label.is_empty() || label.parse::<u32>().is_ok());
        Self { assigned: (!is_plain).then(HashMap::new) }
    }

    pub fn number(&mut self, label: &'a str) -> u32 {
        let Some(assigned) = &mut self.assigned else { return label.parse().unwrap_or_default() };
        let next = assigned.len() as u32;
        *assigned.entry(label).or_insert(next)
    }
}

/// spectax writes the blocks of separate runs as `RUNID:N`. A time of day is just a label.
pub fn split_block(text: &str) -> (Option<&str>, &str) {
    const SHORTEST_ID: usize = 6;
    let is_id = |id: &str| id.len() >= SHORTEST_ID && !id.contains([':', ' ']);
    let found =
        text.rsplit_once(':').filter(|(id, number)| is_id(id) && number.bytes().all(|byte| byte.is_ascii_digit()));
    found.map_or((None, text), |(id, number)| (Some(id), number))
}
