//! Errors and warnings about a policy.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::source::{Location, Origin, Span};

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
    WrongItems "E021",
    NotInherited "E022",
    BadTest "E023",
    UnusedLet "unused-let",
    UnsentResult "unsent-result",
    UngatedRule "ungated-rule",
    DollarGroup "dollar-group",
    FixedUntil "fixed-until",
    ConstantCondition "constant-condition",
    ProtectedRedaction "protected-redaction",
    WaitingGuard "waiting-guard",
    ShadowedName "shadowed-name",
}

/// Whether a diagnostic stops a policy from compiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// One error or warning, with its place in the policy and a remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    code: Code,
    location: Location,
    message: String,
    remedy: Remedy,
}

/// A change to the text that would mend what a diagnostic is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fix {
    /// What goes. It is empty for an insertion.
    pub span: Span,
    /// What takes its place.
    pub text: String,
}

/// What to do about a diagnostic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Remedy {
    pub help: String,
    text: Option<String>,
    /// What `text` replaces, if that is not what the diagnostic marks.
    place: Option<Location>,
}

impl Remedy {
    pub fn writing(help: impl Into<String>, text: impl Into<String>) -> Self {
        Self { help: help.into(), text: Some(text.into()), place: None }
    }

    pub fn at(self, place: Location) -> Self {
        Self { place: Some(place), ..self }
    }
}

impl<T: Into<String>> From<T> for Remedy {
    fn from(help: T) -> Self {
        Self { help: help.into(), text: None, place: None }
    }
}

impl Diagnostic {
    /// The change that [`Self::help`] describes, if it leaves nothing to choose.
    pub fn fix(&self) -> Option<Fix> {
        let span = self.remedy.place.as_ref().unwrap_or(&self.location).span();
        Some(Fix { span, text: self.remedy.text.clone()? })
    }

    /// The stable code: `E005` for an error, a name such as `unused-let` for a warning.
    pub fn code(&self) -> &'static str {
        self.code.word()
    }

    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn help(&self) -> &str {
        &self.remedy.help
    }

    /// Errors have numbers for codes, and warnings names.
    pub fn severity(&self) -> Severity {
        if self.code().starts_with('E') { Severity::Error } else { Severity::Warning }
    }

    /// The text that it is about.
    pub fn span(&self) -> Span {
        self.location.span()
    }

    fn render(&self, renderer: &Renderer) -> String {
        let source = &self.location.source;
        let first_line = self.location.text().lines().next().unwrap_or_default();
        let marked = AnnotationKind::Primary.span(self.location.start..self.location.start + first_line.len());
        let level = if self.severity() == Severity::Warning { Level::WARNING } else { Level::ERROR };
        let report = level
            .primary_title(&self.message)
            .id(self.code())
            .element(Snippet::source(&source.text).path(&source.name).annotation(marked))
            .element(Level::HELP.message(crate::base::wording::printable(self.help())));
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
        let position = self.span().start;
        let mut fields = serializer.serialize_struct("Diagnostic", 7)?;
        fields.serialize_field("severity", &self.severity())?;
        fields.serialize_field("code", self.code())?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("help", self.help())?;
        fields.serialize_field("file", &self.location.source.name)?;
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
    pub(super) fn report(
        &mut self,
        code: Code,
        location: &Location,
        message: impl Into<String>,
        remedy: impl Into<Remedy>,
    ) {
        let diagnostic =
            Diagnostic { code, location: location.clone(), message: message.into(), remedy: remedy.into() };
        if diagnostic.severity() == Severity::Warning && location.allows(code.word()) {
            return;
        }
        let repeats = |known: &Diagnostic| {
            known.code == code && known.location.start == location.start && known.message == diagnostic.message
        };
        if !self.is_full()
            && !self.0.iter().any(|known| repeats(known) && known.location.source.name == location.source.name)
        {
            self.0.push(diagnostic);
        }
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(&str, &Location) -> bool) {
        self.0.retain(|diagnostic| keeps(diagnostic.code.word(), &diagnostic.location));
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MOST_REPORTED
    }

    pub(super) fn sorted(mut self) -> Self {
        self.0.sort_by(|left, right| {
            (&left.location.source.name, left.location.start).cmp(&(&right.location.source.name, right.location.start))
        });
        self
    }

    /// The errors as plain lines, if all are in settings. Those are the caller's fault, not the policy's.
    pub(crate) fn of_settings_alone(&self) -> Option<String> {
        let is_in_setting = |error: &Diagnostic| error.location.source.origin == Origin::Setting;
        let line = |error: &Diagnostic| format!("{}: {}; {}", error.location.source.name, error.message, error.help());
        self.0.iter().all(is_in_setting).then(|| self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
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
    fallback: impl Into<Remedy>,
) -> Remedy {
    let guess = |candidate| Remedy::writing(format!("did you mean `{candidate}`?"), candidate);
    closest(word, candidates).map_or_else(|| fallback.into(), guess)
}

#[cfg(test)]
mod tests {
    use super::Code;

    #[test]
    fn every_code_is_documented_and_has_a_snapshot() {
        let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap();
        let manual = read("docs/language.md".into());
        let snapshots: String =
            std::fs::read_dir("snapshots/diagnostics").unwrap().map(|row| read(row.unwrap().path())).collect();
        for code in Code::ALL.iter().map(|code| code.word()) {
            assert!(manual.contains(&format!("`{code}`")), "{code} is not in docs/language.md");
            assert!(snapshots.contains(&format!("[{code}]")), "{code} has no case in tests/diagnostics");
        }
    }
}
