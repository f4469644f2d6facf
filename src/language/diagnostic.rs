//! Errors and warnings about a policy.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::source::{Origin, Place};
use crate::error::{Error, Position};

/// Declares each code once: its variant, and the stable word that users see and search for.
macro_rules! codes {
    ($($variant:ident $word:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Code { $($variant,)* }

        impl Code {
            #[cfg(test)]
            const ALL: &[Self] = &[$(Self::$variant,)*];

            fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }
    };
}

codes! {
    Syntax "E001",
    BadQuantity "E002",
    BadText "E003",
    BadRegex "E004",
    UnknownName "E005",
    UnknownFunction "E006",
    DuplicateName "E007",
    CircularName "E008",
    TypeMismatch "E009",
    BareDuration "E010",
    OutOfScope "E011",
    ArgumentCount "E012",
    MissingPolicy "E013",
    CircularExtends "E014",
    NotParameter "E015",
    NotProtection "E016",
    IncompleteRule "E017",
    MisplacedStatement "E018",
    BadValue "E019",
    OverLimit "E020",
    UnusedLet "unused-let",
    UnsentResult "unsent-result",
    UngatedRule "ungated-rule",
}

/// One error or warning, with its place in the policy and a remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    code: Code,
    place: Place,
    message: String,
    help: String,
}

impl Diagnostic {
    pub(super) fn new(code: Code, place: &Place, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { code, place: place.clone(), message: message.into(), help: help.into() }
    }

    /// The stable code: `E005` for an error, a name such as `unused-let` for a warning.
    pub fn code(&self) -> &'static str {
        self.code.word()
    }

    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    fn is_warning(&self) -> bool {
        matches!(self.code, Code::UnusedLet | Code::UnsentResult | Code::UngatedRule)
    }

    fn render(&self, renderer: &Renderer) -> String {
        let source = &self.place.source;
        let first_line = self.place.text().lines().next().unwrap_or_default();
        let marked = AnnotationKind::Primary.span(self.place.start..self.place.start + first_line.len());
        let level = if self.is_warning() { Level::WARNING } else { Level::ERROR };
        let report = level
            .primary_title(&self.message)
            .id(self.code())
            .element(Snippet::source(&source.text).path(&source.name).annotation(marked))
            .element(Level::HELP.message(crate::text::printable(&self.help)));
        renderer.render(&[report])
    }
}

impl fmt::Display for Diagnostic {
    /// The alternate form (`{:#}`) has terminal colours.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.render(&if out.alternate() { Renderer::styled() } else { Renderer::plain() }))
    }
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let position = Position::of(self.place.source.text.as_bytes(), self.place.start);
        let mut fields = serializer.serialize_struct("Diagnostic", 7)?;
        fields.serialize_field("severity", if self.is_warning() { "warning" } else { "error" })?;
        fields.serialize_field("code", self.code())?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("help", &self.help)?;
        fields.serialize_field("file", &self.place.source.name)?;
        fields.serialize_field("line", &position.line)?;
        fields.serialize_field("column", &position.column)?;
        fields.end()
    }
}

/// The errors or the warnings of one policy, in the order of its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Diagnostics(Vec<Diagnostic>);

/// More than anyone reads. Rendering each costs a pass over the file.
const MOST_REPORTED: usize = 100;

impl Diagnostics {
    pub(super) fn report(&mut self, code: Code, place: &Place, message: impl Into<String>, help: impl Into<String>) {
        let diagnostic = Diagnostic::new(code, place, message, help);
        let repeats = |known: &Diagnostic| {
            known.code == code && known.place.start == place.start && known.message == diagnostic.message
        };
        if !self.is_full() && !self.0.iter().any(|known| repeats(known) && known.place.source.name == place.source.name)
        {
            self.0.push(diagnostic);
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MOST_REPORTED
    }

    pub(super) fn sorted(mut self) -> Self {
        self.0.sort_by(|left, right| {
            (&left.place.source.name, left.place.start).cmp(&(&right.place.source.name, right.place.start))
        });
        self
    }

    /// Fails if anything was reported. Faults in settings alone are the caller's, not the policy's.
    pub(super) fn into_result(self) -> Result<(), Error> {
        if self.0.is_empty() {
            Ok(())
        } else if self.0.iter().all(|diagnostic| diagnostic.place.source.origin == Origin::Setting) {
            let lines =
                self.0.iter().map(|fault| format!("{}: {}; {}", fault.place.source.name, fault.message, fault.help));
            Err(Error::Setting(lines.collect::<Vec<_>>().join("\n")))
        } else {
            Err(Error::Policy(self.sorted()))
        }
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, diagnostic) in self.0.iter().enumerate() {
            out.write_str(if index == 0 { "" } else { "\n\n" })?;
            diagnostic.fmt(out)?;
        }
        Ok(())
    }
}

/// The candidate that `word` is most likely a slip for.
pub(crate) fn closest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let word = word.to_lowercase();
    let tolerance = (word.len() / 3).clamp(1, 4);
    let near = candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= tolerance && word.len() < 100);
    let scored = near.map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate));
    scored.filter(|(distance, _)| *distance <= tolerance).min().map(|(_, candidate)| candidate)
}

/// "did you mean …?" if a candidate is close, else the fallback.
pub(super) fn suggest<'c>(
    word: &str,
    candidates: impl IntoIterator<Item = &'c str>,
    fallback: impl Into<String>,
) -> String {
    closest(word, candidates).map_or_else(|| fallback.into(), |candidate| format!("did you mean `{candidate}`?"))
}

#[cfg(test)]
mod tests {
    use super::Code;

    #[test]
    fn every_code_is_documented_and_has_a_snapshot() {
        let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap();
        let manual = read("docs/language.md".into());
        let snapshots: String =
            std::fs::read_dir("snapshots/diagnostics").unwrap().map(|entry| read(entry.unwrap().path())).collect();
        for code in Code::ALL.iter().map(|code| code.word()) {
            assert!(manual.contains(&format!("`{code}`")), "{code} is not in docs/language.md");
            assert!(snapshots.contains(&format!("[{code}]")), "{code} has no case in tests/diagnostics");
        }
    }
}
