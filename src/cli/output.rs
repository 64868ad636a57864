//! Where the answer and the messages go, and in which format.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;

use crate::model::warning::Warning;
use crate::report::document::{Document, WIDTH, wrap};
use crate::report::html;
use crate::report::text::printable;
use crate::sys::file::{self, IfExists};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Markdown,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to print the answer
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,

    /// Also write the answer as one self-contained web page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

/// A command's answer, in every form that can be asked for.
pub trait Answer {
    /// The web page's title.
    fn title(&self) -> &str {
        "spectax"
    }

    fn document(&self) -> Document;

    fn json(&self) -> Result<String>;

    fn csv(&self) -> Result<String>;

    /// The web page. Answers with no charts of their own are their document.
    fn html(&self) -> Result<String> {
        html::document(self.title(), &self.document(), self.warnings())
    }

    fn warnings(&self) -> &[Warning] {
        &[]
    }
}

impl OutputArgs {
    /// Finds an unwritable `--html` path before any time is spent.
    pub fn check(&self) -> Result<()> {
        self.html.as_deref().map_or(Ok(()), |path| file::check_writable(path, IfExists::Replace))
    }

    pub fn deliver(&self, answer: &impl Answer) -> Result<()> {
        match self.format {
            Format::Table => print_styled(&answer.document().to_terminal()),
            Format::Markdown => print(std::io::stdout(), &answer.document().to_markdown()),
            Format::Json => print(std::io::stdout(), &answer.json()?),
            Format::Csv => print(std::io::stdout(), &answer.csv()?),
        }?;
        answer.warnings().iter().for_each(|warning| warn(&warning.message));
        if let Some(path) = &self.html {
            file::write_atomically(path, answer.html()?.as_bytes(), IfExists::Replace)?;
            note(&format!("Report written to {}", path.display()));
        }
        Ok(())
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn print(mut stream: impl Write, text: &str) -> Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        // `spectax list | head` is no fault.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Styles that are not wanted are stripped beforehand, or each piece between two would be a write of its own.
fn print_styled(text: &str) -> Result<()> {
    if anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never {
        print(std::io::stdout(), &anstream::adapter::strip_str(text).to_string())
    } else {
        print(std::io::stdout(), text)
    }
}

pub fn note(message: &str) {
    let _ = writeln!(anstream::stderr(), "{}", printable(message));
}

pub fn warn(message: &str) {
    tell("warning", AnsiColor::Yellow.on_default().bold(), message);
}

pub fn error(message: &str) {
    tell("error", AnsiColor::Red.on_default().bold(), message);
}

/// One line for programs and logs; wrapped only for a terminal. Further lines quote a program.
fn tell(kind: &str, style: Style, message: &str) {
    let mut lines = message.lines();
    let first = lines.next().unwrap_or_default();
    let indent = kind.len() + 2;
    let first = if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        wrap(first, WIDTH - indent).replace('\n', &format!("\n{:indent$}", ""))
    } else {
        printable(first)
    };
    let quoted: String = lines.map(|line| format!("\n{}", printable(line))).collect();
    let _ = writeln!(anstream::stderr(), "{style}{kind}:{style:#} {first}{quoted}");
}
