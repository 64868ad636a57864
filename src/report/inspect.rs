//! A machine's mitigations, for people.

use super::document::Document;
use crate::model::host::Host;

/// The few lines that open the quick answer.
pub fn brief(_host: &Host) -> Document {
    Document::default()
}
