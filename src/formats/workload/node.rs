//! Walks a TOML document, so that every mistake is reported with its line.

use std::fmt::Display;

use anyhow::{Error, Result, anyhow};
use toml::Spanned;
use toml::de::DeValue;

use crate::model::suggest::nearest;

/// A value, with its key and its place in the text.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub key: &'a str,
    pub value: &'a DeValue<'a>,
    source: &'a str,
    offset: usize,
}

pub fn parse(source: &str) -> Result<DeValue<'_>> {
    match toml::de::DeTable::parse(source) {
        Ok(table) => Ok(DeValue::Table(table.into_inner())),
        Err(error) => Err(mistake(source, error.span().map_or(0, |span| span.start), error.message())),
    }
}

fn mistake(source: &str, offset: usize, message: impl Display) -> Error {
    let line = 1 + source.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    anyhow!("line {line}: {message}")
}

/// The nearest of `valid`, or all of them if none is near.
pub fn offer<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    match nearest(typed, valid.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("choose from {}", valid.join(", ")),
    }
}

impl<'a> Node<'a> {
    pub fn root(source: &'a str, value: &'a DeValue<'a>) -> Self {
        Self { key: "", value, source, offset: 0 }
    }

    pub fn error(self, message: impl Display) -> Error {
        mistake(self.source, self.offset, message)
    }

    /// An error about `excerpt`, which may stand on a later line of a long string.
    pub fn error_at(self, excerpt: &str, message: impl Display) -> Error {
        mistake(self.source, self.offset + self.source[self.offset..].find(excerpt).unwrap_or(0), message)
    }

    pub fn wrong_type(self, wanted: &str) -> Error {
        self.error(format!("`{}` must be {wanted}, but its type is {}", self.key, self.value.type_str()))
    }

    fn child(self, key: &'a str, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { key, value: value.get_ref(), source: self.source, offset: value.span().start }
    }

    /// The entries of a table whose keys the user chooses, in the order written.
    pub fn entries(self) -> Result<Vec<Self>> {
        let table = self.value.as_table().ok_or_else(|| self.wrong_type("a table"))?;
        let mut entries: Vec<Self> = table.iter().map(|(key, value)| self.child(key.get_ref(), value)).collect();
        entries.sort_by_key(|entry| entry.offset);
        Ok(entries)
    }

    /// A table that may have only these keys.
    pub fn table(self, keys: &[&str]) -> Result<Table<'a>> {
        let entries = self.entries()?;
        if let Some(stranger) = entries.iter().find(|entry| !keys.contains(&entry.key)) {
            let place = if self.key.is_empty() { String::new() } else { format!(" in [{}]", self.key) };
            let offer = offer(stranger.key, keys.iter().copied());
            return Err(stranger.error(format!("unknown key `{}`{place}; {offer}", stranger.key)));
        }
        Ok(Table { node: self, entries })
    }

    /// The items of an array. Anything else stands for an array of one.
    pub fn items(self) -> Vec<Self> {
        match self.value.as_array() {
            Some(items) => items.iter().map(|item| self.child(self.key, item)).collect(),
            None => vec![self],
        }
    }

    pub fn text(self) -> Result<String> {
        self.value.as_str().map(str::to_owned).ok_or_else(|| self.wrong_type("a string"))
    }

    pub fn flag(self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.wrong_type("true or false"))
    }

    pub fn integer(self) -> Result<i64> {
        let integer = self.value.as_integer().ok_or_else(|| self.wrong_type("a whole number"))?;
        i64::from_str_radix(integer.as_str(), integer.radix())
            .map_err(|_| self.error(format!("`{}` is too large", self.key)))
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let typed = self.text()?;
        choices.iter().find(|(name, _)| *name == typed).map(|(_, choice)| *choice).ok_or_else(|| {
            let offer = offer(&typed, choices.iter().map(|(name, _)| *name));
            self.error(format!("`{}` cannot be `{typed}`; {offer}", self.key))
        })
    }
}

#[derive(Clone)]
pub struct Table<'a> {
    pub node: Node<'a>,
    entries: Vec<Node<'a>>,
}

impl<'a> Table<'a> {
    /// This table, with the keys that it lacks taken from `base`.
    pub fn over(mut self, base: &Self) -> Self {
        self.entries.extend(&base.entries);
        self
    }

    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.entries.iter().find(|entry| entry.key == key).copied()
    }

    pub fn need(&self, key: &str) -> Result<Node<'a>> {
        self.get(key).ok_or_else(|| match self.node.key {
            "" => self.node.error(format!("there is no `{key}`: add it")),
            table => self.node.error(format!("[{table}] has no `{key}`: add it")),
        })
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(Node<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn list<T>(&self, key: &str, read: impl FnMut(Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.get(key).into_iter().flat_map(Node::items).map(read).collect()
    }

    /// The entries of the free-form table under `key`, if there is one.
    pub fn entries(&self, key: &str) -> Result<Vec<Node<'a>>> {
        Ok(self.optional(key, Node::entries)?.unwrap_or_default())
    }
}
