//! A tool call and its arguments, which are parsed only when a rule asks about them.

use std::borrow::Cow;

use super::{Block, BlockKind, CallId, Layout, Message, Role};
use crate::base::Digest;
use crate::harness::arguments::{INCIDENTALS, LABELS, PATHS, TASKS};
use crate::json::{self, ByteRange, Escaped, Json, Text};

#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub id: Escaped<'a>,
    pub tool: Escaped<'a>,
    pub arguments: Arguments<'a>,
    /// Of their canonical form, if a reply made the call. To work it out later would take a second parse.
    pub digest: Digest,
    /// Where the arguments stand in the input.
    pub span: ByteRange,
    /// The same, unless the format fixes what they are.
    pub place: Option<ByteRange>,
    /// A program that the model wrote made the call, and will parse the result.
    pub by_program: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Arguments<'a> {
    /// The result names its tool, but the call is not in the history.
    Unknown,
    Json(&'a str),
    /// A string that holds JSON, or the free text of a custom tool.
    Quoted(Escaped<'a>),
}

impl Call<'_> {
    /// The call as an item holds it: one text, which is its arguments.
    pub fn as_message(&self, id: CallId) -> Message<'static> {
        let (source, layout) = match self.arguments {
            Arguments::Json(source) => (Cow::Borrowed(source), Layout::Json),
            Arguments::Quoted(quoted) => (quoted.decode(), Layout::Blocks),
            Arguments::Unknown => ("".into(), Layout::Fixed),
        };
        let place = self.place.filter(|_| !self.by_program);
        let (kind, target) = (BlockKind::Text(Text::new(&source)), place.unwrap_or_default());
        Message {
            layout: if place.is_some() { layout } else { Layout::Fixed },
            blocks: vec![Block { kind, target, wrapper: None, element: None, marker: None }],
            extra_size: Arguments::size_of(&source),
            calls: [id].into_iter().collect(),
            ..Message::new(Role::Assistant)
        }
    }
}

impl<'a> Arguments<'a> {
    /// What arguments that are written like this add to the size estimate.
    pub fn size_of(source: &str) -> usize {
        json::inspect(source, |parsed| parsed.canonical_length()).unwrap_or_else(|| source.encode_utf16().count())
    }

    /// The arguments, their digest, and what they add to the size estimate: their length as compact JSON.
    pub fn read(value: Json<'_, 'a>) -> (Self, Digest, usize) {
        let (arguments, (canonical, size)) = match value.string() {
            Some(quoted) => {
                let source = quoted.decode();
                let as_text = || (source.to_string(), source.encode_utf16().count());
                (
                    Self::Quoted(quoted),
                    json::inspect(&source, |parsed| parsed.canonical_and_length()).unwrap_or_else(as_text),
                )
            }
            None if value.is_set() => (Self::Json(value.source()), value.canonical_and_length()),
            None => (Self::Json("{}"), ("{}".to_owned(), 2)),
        };
        (arguments, Digest::quick(canonical.as_bytes()), size)
    }

    pub fn source(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Unknown => None,
            Self::Json(source) => Some(source.into()),
            Self::Quoted(quoted) => Some(quoted.decode()),
        }
    }

    /// The same text for the same arguments, however a client spells them.
    pub fn canonical(self) -> Option<String> {
        let source = self.source()?;
        Some(json::inspect(&source, |value| value.canonical()).unwrap_or_else(|| source.into_owned()))
    }

    /// [`Self::canonical`], without the arguments that make no difference to what the call does.
    pub fn action(self) -> Option<String> {
        let source = self.source()?;
        let action = |arguments: Json<'_, '_>| {
            let has_task = arguments.fields(TASKS.rows()).iter().any(|task| task.is_set());
            arguments.canonical_without(|name| INCIDENTALS.has(name) || (has_task && LABELS.has(name)))
        };
        Some(json::inspect(&source, action).unwrap_or_else(|| source.into_owned()))
    }

    /// The call names a file and runs nothing, so its result may be any text at all.
    pub fn is_about_a_file(self) -> bool {
        let has_any = |arguments: Json<'_, '_>| {
            let is_set = |argument: &Json<'_, '_>| argument.is_set();
            arguments.fields(PATHS.rows()).iter().any(is_set) && !arguments.fields(TASKS.rows()).iter().any(is_set)
        };
        self.source().is_some_and(|source| json::inspect(&source, has_any) == Some(true))
    }

    /// One argument as text: a string as it reads, anything else as JSON.
    pub fn get(self, names: &[String]) -> Option<String> {
        json::inspect(&self.source()?, |value| {
            let found = names.iter().fold(value, |value, name| value.get(name));
            let text = found.string().map(|string| string.decode().into_owned());
            text.or_else(|| found.is_set().then(|| found.canonical()))
        })?
    }

    pub fn path(self) -> Option<String> {
        json::inspect(&self.source()?, |value| {
            let found = value.fields(PATHS.rows()).into_iter().find_map(Json::string);
            found.map(|path| path.decode().into_owned())
        })?
    }

    /// Every string among the arguments; free text counts as one.
    pub fn each_text(self, visit: &mut impl FnMut(&str)) {
        let Some(source) = self.source() else { return };
        if json::inspect(&source, |value| value.each_string(&mut |string| visit(&string.word()))).is_none() {
            visit(&source);
        }
    }
}
