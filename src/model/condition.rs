//! A condition is a state of the machine, written as kernel parameters.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub const DEFAULT: &str = "default";
pub const STORE_BYPASS_ON: &str = "spec_store_bypass_disable=on";
pub const INDIRECT_BRANCH_ON: &str = "spectre_v2_user=on";
const STORE_BYPASS_SHORT: &str = "ssbd";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    /// Unique within an experiment.
    pub name: String,
    /// Empty for the machine's defaults.
    pub words: Vec<String>,
}

impl Condition {
    /// The machine as it stands.
    pub fn unchanged(name: &str) -> Self {
        Self { name: name.to_owned(), words: Vec::new() }
    }

    /// Reads `words` or `NAME:words`.
    pub fn parse(text: &str) -> Result<Self> {
        let (label, body) = match text.split_once(':') {
            Some((label, body)) if !label.contains('=') => (Some(label.trim()), body),
            _ => (None, text),
        };
        if body.trim().is_empty() || label == Some("") {
            bail!("the condition `{text}` is incomplete: write `default`, kernel parameters, or NAME:parameters");
        }
        let typed: Vec<&str> = body.split_whitespace().collect();
        let words = typed
            .iter()
            .filter(|word| **word != DEFAULT)
            .map(|word| if *word == STORE_BYPASS_SHORT { STORE_BYPASS_ON } else { word }.to_owned())
            .collect();
        Ok(Self { name: label.map_or_else(|| typed.join(" "), str::to_owned), words })
    }

    /// Reads an experiment's conditions, numbering repeats: `default`, `default#2`.
    pub fn parse_all(texts: &[impl AsRef<str>]) -> Result<Vec<Self>> {
        let mut conditions: Vec<Self> = Vec::new();
        for text in texts {
            let mut condition = Self::parse(text.as_ref())?;
            let name = condition.name.clone();
            if conditions.iter().any(|other| other.name == name && other.words != condition.words) {
                bail!("two different conditions are named `{name}`: give each its own NAME:");
            }
            let mut copy = 1;
            while conditions.iter().any(|other| other.name == condition.name) {
                copy += 1;
                condition.name = format!("{name}#{copy}");
            }
            conditions.push(condition);
        }
        Ok(conditions)
    }

    /// The value of the last `key=value` word.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.words.iter().rev().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }
}

/// The part of a word before its `=`.
pub fn key_of(word: &str) -> &str {
    word.split_once('=').map_or(word, |(key, _)| key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_ends_at_the_first_colon_outside_a_value() {
        let labelled = Condition::parse("old:kernel=/a:b nopti").unwrap();
        assert_eq!((labelled.name.as_str(), labelled.value("kernel")), ("old", Some("/a:b")));
        assert_eq!(Condition::parse("kernel=/a:b").unwrap().name, "kernel=/a:b");
    }

    #[test]
    fn shorthands_expand_but_keep_their_name() {
        let short = Condition::parse("ssbd").unwrap();
        assert_eq!((short.name.as_str(), short.words), ("ssbd", vec![STORE_BYPASS_ON.to_owned()]));
        assert!(Condition::parse("default").unwrap().words.is_empty());
    }

    #[test]
    fn repeats_are_numbered_and_clashes_refused() {
        let conditions = Condition::parse_all(&["default", "default", "default"]).unwrap();
        let names: Vec<_> = conditions.iter().map(|condition| &condition.name).collect();
        assert_eq!(names, ["default", "default#2", "default#3"]);
        assert!(Condition::parse_all(&["a:nopti", "a:pti=on"]).is_err());
        assert!(Condition::parse("name:").is_err());
    }
}
