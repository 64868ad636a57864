//! A boot line to paste, or somebody's line judged: what it gains, what it exposes and what stays.

mod headline;
mod sheet;

use anyhow::Result;

use super::answer::{About, Answer, json};
use super::document::{Column, Document, Text, Tone};
use super::number::{percent, roughly};
use super::origin::Origin;
use super::text::subject;
use crate::advice::apply::{self, Steps};
use crate::advice::{Advice, Verdict};
use crate::bill::top::Top;
use crate::formats::csv_text::{self, Cell};
use crate::model::boot_line::BootLoader;
use crate::model::host::Host;
use crate::model::mitigation;
use crate::model::results::Basis;
use crate::model::warning::Warning;

pub struct AdviceAnswer {
    pub advice: Advice,
    pub host: Host,
    /// Absent for a machine that is not at hand.
    pub loader: Option<BootLoader>,
    /// The command that measures this very line, where it has not been measured.
    pub measure: Option<String>,
    /// What each service pays, where the work is all that ran on a machine.
    pub services: Option<Top>,
}

impl Answer for AdviceAnswer {
    fn title(&self) -> &str {
        if self.advice.verdict.is_some() { "What this boot line would do" } else { "Which mitigations could go" }
    }

    fn document(&self) -> Document {
        let advice = &self.advice;
        let mut document = Document::default();
        document.paragraph(Tone::Strong.of(headline::headline(advice, &self.host)));
        if !advice.boot_line.is_empty() {
            document.command(&advice.boot_line);
        }
        self.assumptions(&mut document);
        self.changes(&mut document);
        self.afterwards(&mut document);
        self.how_to_measure(&mut document);
        self.how_to_apply(&mut document);
        self.kernels_own_words(&mut document);
        if !advice.subject.is_empty() {
            document.paragraph(Tone::Quiet.of(format!(
                "Figures are {} for {}.",
                advice.basis.word(),
                subject(&advice.subject)
            )));
        }
        if let Some(record) = &advice.track_record {
            document.paragraph(Tone::Quiet.of(record.clone()));
        }
        document
    }

    fn origins(&self) -> Vec<Origin<'_>> {
        vec![Origin::of(&self.host, None)]
    }

    fn json(&self) -> Result<String> {
        let mut value = serde_json::to_value(&self.advice)?;
        value["steps"] = serde_json::to_value(self.steps())?;
        value["measure"] = serde_json::to_value(&self.measure)?;
        json(&value)
    }

    fn csv(&self) -> Result<String> {
        let advice = &self.advice;
        let row = |[kind, name, parameter, note]: [&str; 4], figure: Option<f64>| {
            let gap = mitigation::gap_in([name], &self.host);
            vec![
                kind.into(),
                name.into(),
                parameter.into(),
                Cell::Number(figure),
                note.into(),
                super::incomplete::cell(gap.as_deref()),
            ]
        };
        let mut rows = vec![row(["line", "", &advice.boot_line, advice.basis.word()], advice.gain_pct)];
        rows.extend(
            advice.changes.iter().map(|it| row(["change", &it.mitigation, &it.parameter, &it.gives_up], it.gain_pct)),
        );
        rows.extend(advice.kept.iter().map(|it| row(["kept", &it.mitigation, "", &it.needed_for], None)));
        rows.extend(
            advice.options.iter().map(|it| row(["option", &it.mitigation, &it.parameter, &it.caveat], it.gain_pct)),
        );
        rows.extend(advice.missing.iter().map(|it| row(["missing", &it.mitigation, "", &it.remedy], None)));
        if let Some(verdict) = &advice.verdict {
            rows.extend(verdict.breaks.iter().map(|it| row(["breaks", &it.mitigation, "", &it.needed_for], None)));
            rows.extend(verdict.idle_words.iter().map(|it| row(["no effect", "", &it.word, &it.why], None)));
        }
        csv_text::write(&["kind", "mitigation", "parameter", "gain_pct", "note", "incomplete"], rows)
    }

    fn html(&self, about: &About) -> Result<String> {
        self.sheet(about, &self.origins(), Document::default())
    }

    fn warnings(&self) -> &[Warning] {
        &self.advice.warnings
    }
}

impl AdviceAnswer {
    fn steps(&self) -> Option<Steps> {
        let today = self.host.command_line.as_deref().unwrap_or_default();
        self.advice.is_to_be_applied().then(|| apply::steps(self.loader.as_ref(), today, &self.advice.boot_line))
    }

    /// What the user has stated, and what a given line would break of that.
    fn assumptions(&self, document: &mut Document) {
        let meanings = self.advice.meanings.iter().map(|it| vec![it.assumption.to_owned(), it.means.to_owned()]);
        table(document, "What you assume", words(["assumption", "you state that"]), meanings);
        if let Some(verdict) = &self.advice.verdict {
            let breaks = verdict.breaks.iter().map(|it| vec![it.mitigation.clone(), it.needed_for.clone()]);
            table(document, "What it breaks", words(["mitigation", "still needed for"]), breaks);
        }
    }

    /// The machine's state with the line in force, and what else could be done about it.
    fn afterwards(&self, document: &mut Document) {
        let advice = &self.advice;
        table(document, "What the kernel will report", words(["line", "afterwards"]), self.changed_lines());
        if let Some(verdict) = &advice.verdict {
            judged(document, verdict);
        }
        let kept = advice.kept.iter().map(|kept| vec![kept.mitigation.clone(), kept.needed_for.clone()]);
        table(document, "What stays", words(["mitigation", "needed for"]), kept);
        let options = advice.options.iter().map(|it| vec![it.mitigation.clone(), figure(it.gain_pct), it.in_words()]);
        table(document, "Cheaper ways, for you to judge", with_figure("mitigation", "gain", "how"), options);
        let missing =
            advice.missing.iter().map(|it| vec![it.mitigation.clone(), figure(it.cost_pct), it.remedy.clone()]);
        let columns = with_figure("mitigation", "would cost", "remedy");
        table(document, "Needed today, but off or incomplete", columns, missing);
    }

    fn changes(&self, document: &mut Document) {
        let is_modelled = self.advice.basis == Basis::Modelled;
        let mut columns = words(["parameter", "gives up"]);
        if is_modelled {
            columns.insert(1, Column::numbers("gain"));
        }
        let rows = self.advice.changes.iter().map(|change| {
            let gives_up = match change.becomes {
                Some(mode) if change.gives_up == "nothing" => {
                    format!("nothing: the mode of {} becomes \"{mode}\"", change.mitigation)
                }
                _ => change.gives_up.clone(),
            };
            let gives_up = match mitigation::gap_in([change.mitigation.as_str()], &self.host) {
                Some(gap) => format!("{gives_up}. It is incomplete today: the kernel says \"{gap}\"."),
                None => gives_up,
            };
            let mut row = vec![change.parameter.clone(), gives_up];
            if is_modelled {
                row.insert(1, figure(change.gain_pct));
            }
            row
        });
        table(document, "What you give up", columns, rows);
    }

    fn changed_lines(&self) -> impl Iterator<Item = Vec<String>> {
        self.advice.after.iter().filter_map(|line| {
            let text = match (&line.text, &line.possible[..]) {
                (Some(text), _) if self.host.vulnerability(&line.name).is_some_and(|today| today.text == *text) => {
                    return None;
                }
                (Some(text), _) => text.clone(),
                (None, [one, other]) => format!("unknown: \"{one}\" or \"{other}\""),
                (None, _) => "unknown".to_owned(),
            };
            Some(vec![line.name.clone(), text])
        })
    }

    fn how_to_measure(&self, document: &mut Document) {
        if let Some(command) = &self.measure {
            document.heading("To measure it first");
            document.paragraph(
                "This reboots the machine several times, with and without the line, and changes nothing for good.",
            );
            document.command(command);
        }
    }

    fn how_to_apply(&self, document: &mut Document) {
        let Some(Steps { apply, undo, note }) = self.steps() else { return };
        document.heading("To apply it (spectax has changed nothing)");
        if let Some(command) = apply {
            document.paragraph("Run this, and reboot. Afterwards, `spectax inspect` shows the state.");
            document.command(command);
            note.into_iter().for_each(|note| document.paragraph(note));
        } else {
            let note = note.unwrap_or_default();
            document.paragraph(format!("{note} Leave the earlier words where they are, and reboot. Afterwards, `spectax inspect` shows the state."));
        }
        let how = if undo.is_some() { "run this" } else { "take the same words out again" };
        let restored = match &self.advice.replaces[..] {
            [] => String::new(),
            overridden => {
                format!(" `{}` will then count again: the new words only override that.", overridden.join(" "))
            }
        };
        document.paragraph(format!("To undo it, {how}, and reboot.{restored}"));
        undo.into_iter().for_each(|command| document.command(command));
    }

    fn kernels_own_words(&self, document: &mut Document) {
        if self.advice.is_to_be_applied()
            && let Some(words) = &self.advice.kernel_words
        {
            document.paragraph(format!(
                "This kernel also takes `{words}`. That goes further: it switches off all that the assumptions allow, \
                 however little is gained, and applies them to flaws that are yet to be found."
            ));
        }
    }
}

fn judged(document: &mut Document, verdict: &Verdict) {
    let idle = verdict.idle_words.iter().map(|idle| vec![idle.word.clone(), idle.why.clone()]);
    table(document, "Words that do nothing here", vec![Column::words("word"), Column::sentences("why")], idle);
    if !verdict.not_judged.is_empty() {
        let words = verdict.not_judged.join(" ");
        document.paragraph(format!("Not judged, because no status line shows what it does: `{words}`."));
    }
    document.heading("Against mitigations=off");
    let mut sentences = Vec::new();
    if !verdict.leaves_on.is_empty() {
        sentences.push(format!(
            "This line keeps protection that `mitigations=off` gives up: {}.",
            verdict.leaves_on.join(", ")
        ));
    }
    if !verdict.goes_further.is_empty() {
        sentences.push(format!("It goes further than `mitigations=off` in {}.", verdict.goes_further.join(", ")));
    }
    if sentences.is_empty() {
        sentences.push("Here this line gives up the same as `mitigations=off`.".to_owned());
    } else if let Some(gain) = verdict.all_off_gain_pct {
        sentences.push(format!("`mitigations=off` would gain about {} (modelled).", roughly(gain)));
    }
    document.paragraph(sentences.join(" "));
}

fn figure(pct: Option<f64>) -> String {
    pct.map_or("not modelled".to_owned(), percent)
}

fn words<const N: usize>(titles: [&str; N]) -> Vec<Column> {
    titles.map(Column::words).into()
}

fn with_figure(first: &str, figure: &str, last: &str) -> Vec<Column> {
    vec![Column::words(first), Column::numbers(figure), Column::sentences(last)]
}

/// Leaves out a table that has no rows, with its heading.
fn table(document: &mut Document, heading: &str, columns: Vec<Column>, rows: impl Iterator<Item = Vec<String>>) {
    let rows: Vec<Vec<Text>> = rows.map(|row| row.into_iter().map(Text::from).collect()).collect();
    if !rows.is_empty() {
        document.heading(heading);
        document.table(columns, rows);
    }
}
