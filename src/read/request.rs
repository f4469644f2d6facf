//! One request: a body, or its bare list of messages. Tells the format from the messages as they
//! go by, so that nothing is read twice.

use super::checkpoint::Resumption;
use super::request_format::{self, Evidence, RequestFormat};
use super::{Misread, Wanted, anthropic, injected, log, parts};
use crate::base::InputKind;
use crate::conversation::{Builder, Format, Role};
use crate::json::{Json, Scanner, SyntaxError};

type AnyFormat = &'static dyn RequestFormat;

/// Why the reading of a request ends early.
enum Halt {
    Misread(Misread),
    IsALog,
}

impl From<Misread> for Halt {
    fn from(misread: Misread) -> Self {
        Self::Misread(misread)
    }
}

impl From<SyntaxError> for Halt {
    fn from(error: SyntaxError) -> Self {
        Self::Misread(error.into())
    }
}

/// Returns the format, or `None` if the text turns out to be a log.
pub(super) fn read<'a>(
    text: &'a str,
    format: Option<Format>,
    wanted: Wanted,
    builder: &mut Builder<'a>,
    resumption: &mut Resumption<'_, 'a>,
) -> Result<Option<Format>, Misread> {
    let mut scanner = Scanner::new(text);
    let mut reader = RequestReader::new(builder, format.and_then(request_format::of));
    let opening = scanner.peek();
    let found = match opening {
        Some(b'[') => reader.history(&mut scanner, request_format::USUAL_FOR_LIST, resumption),
        Some(b'{') => reader.body(&mut scanner, resumption),
        Some(_) => {
            let cause = "expected a request body, a list of messages or a session log";
            return Err(Misread::new(scanner.value()?.span().start(), InputKind::Content, cause));
        }
        None => return Err(Misread::new(0, InputKind::Content, "the input is empty")),
    };
    let may_be_in_log = format.is_none() && opening == Some(b'{');
    match (found, scanner.peek()) {
        (Err(Halt::Misread(misread)), _) => Err(misread),
        (Err(Halt::IsALog), _) => Ok(None),
        (Ok(_), Some(b'{')) if may_be_in_log => Ok(None),
        (Ok(_), Some(_)) => {
            Err(Misread::new(scanner.position(), InputKind::Syntax, "unexpected text after the request"))
        }
        // With its response it is the record of one request, and not a conversation to be played again.
        (Ok(_), None) if may_be_in_log && reader.has_response && wanted == Wanted::EveryRequest => Ok(None),
        (Ok(found), None) => Ok(Some(found.format())),
    }
}

/// A request from a log of them.
pub(super) struct LoggedBody<'a> {
    pub builder: Builder<'a>,
    pub format: Format,
}

/// [`read`] for a body that is already scanned.
pub(super) fn read_value<'a>(body: Json<'_, 'a>) -> Result<LoggedBody<'a>, Misread> {
    let mut builder = Builder::default();
    let mut reader = RequestReader::new(&mut builder, None);
    let mut found = None;
    for (key, value) in body.members() {
        let key = key.word();
        match usual_format(&key).filter(|_| found.is_none() && (value.is_array() || value.string().is_some())) {
            Some(usual) => {
                reader.begin_history(usual, value.span().start())?;
                value.elements().try_for_each(|message| reader.message(message, usual))?;
                found =
                    Some(if value.is_array() { reader.end_history(usual) } else { reader.lone_prompt(value, usual) }?);
            }
            None => reader.setting(&key, value),
        }
    }
    let found = found.ok_or_else(|| Misread::new(body.span().start(), InputKind::Content, "it holds no history"))?;
    let format = reader.end_body(found).format();
    Ok(LoggedBody { builder, format })
}

/// The format to go by if this member of a body is its history.
fn usual_format(key: &str) -> Option<AnyFormat> {
    request_format::USUAL_FOR_BODY.into_iter().find(|format| format.history_key() == key)
}

/// What the messages so far have shown.
#[derive(Clone, Copy, Default)]
pub(super) struct Detection {
    proven: Option<AnyFormat>,
    hinted: Option<AnyFormat>,
    /// Some element of the list is a message at all.
    has_message: bool,
    first_offset: Option<usize>,
}

struct RequestReader<'b, 'a> {
    builder: &'b mut Builder<'a>,
    given: Option<AnyFormat>,
    detection: Detection,
    has_response: bool,
}

impl<'b, 'a> RequestReader<'b, 'a> {
    fn new(builder: &'b mut Builder<'a>, given: Option<AnyFormat>) -> Self {
        Self { builder, given, detection: Detection::default(), has_response: false }
    }

    fn body(&mut self, scanner: &mut Scanner<'a>, resumption: &mut Resumption<'_, 'a>) -> Result<AnyFormat, Halt> {
        let mut found = None;
        scanner.members(|key, scanner| {
            let key = key.word();
            let Some(usual) = usual_format(&key).filter(|_| matches!(scanner.peek(), Some(b'[' | b'"'))) else {
                let value = scanner.value()?;
                self.setting(&key, value);
                // A trajectory is one large object, and is not to be scanned twice.
                let is_trajectory = key == "schema_version" && value.word().starts_with("ATIF");
                return if is_trajectory { Err(Halt::IsALog) } else { Ok(()) };
            };
            if found.is_some() {
                let cause = format!("`{key}` is a second history in one request");
                return Err(Misread::new(scanner.position(), InputKind::Content, cause).into());
            }
            self.begin_history(usual, scanner.position())?;
            found = Some(match scanner.peek() {
                Some(b'[') => self.history(scanner, usual, resumption)?,
                _ => self.lone_prompt(scanner.value()?, usual)?,
            });
            Ok(())
        })?;
        Ok(self.end_body(found.ok_or(Halt::IsALog)?))
    }

    fn end_body(&mut self, mut found: AnyFormat) -> AnyFormat {
        // Plain text messages read the same in both, so the model decides.
        let is_for_claude = self.builder.envelope.model.as_deref().is_some_and(|model| model.contains("claude"));
        if self.format().is_none() && is_for_claude {
            found = &anthropic::Anthropic;
        }
        found.finish_body(&mut self.builder.envelope);
        found
    }

    fn setting(&mut self, key: &str, value: Json<'_, 'a>) {
        parts::add_user(key, value, &mut self.builder.envelope);
        request_format::ALL.iter().for_each(|format| format.setting(key, value, &mut self.builder.envelope));
        if matches!(key, "model" | "modelId") && value.string().is_some() {
            self.builder.envelope.model = Some(value.word());
        }
        if matches!(key, "system" | "instructions" | "systemInstruction" | "system_instruction") {
            self.builder.envelope.is_for_summarising |= injected::is_summarisers_prompt(value);
        }
        self.has_response |= key == "response" && value.is_object();
    }

    fn begin_history(&mut self, usual: AnyFormat, offset: usize) -> Result<(), Misread> {
        let key = usual.history_key();
        if let Some(given) = self.given.filter(|given| given.history_key() != key) {
            let cause = format!("a request in the format {} has no `{key}`", given.format());
            return Err(Misread::new(offset, InputKind::WrongFormat, cause));
        }
        if request_format::ALL.iter().filter(|format| format.history_key() == key).count() == 1 {
            self.given = Some(usual);
        }
        Ok(())
    }

    fn lone_prompt(&mut self, text: Json<'_, 'a>, usual: AnyFormat) -> Result<AnyFormat, Misread> {
        let Some(prompt) = usual.lone_prompt(text) else {
            let cause = format!("`{}` must be a list", usual.history_key());
            return Err(Misread::new(text.span().start(), InputKind::Content, cause));
        };
        self.builder.push(prompt);
        Ok(usual)
    }

    fn format(&self) -> Option<AnyFormat> {
        self.given.or(self.detection.proven).or(self.detection.hinted)
    }

    fn history(
        &mut self,
        scanner: &mut Scanner<'a>,
        usual: AnyFormat,
        resumption: &mut Resumption<'_, 'a>,
    ) -> Result<AnyFormat, Halt> {
        if let Some(checkpoint) = resumption.from {
            (*self.builder, self.detection) = (checkpoint.builder.clone(), checkpoint.detection);
        }
        let mut read_to = resumption.from.map(|checkpoint| checkpoint.offset);
        scanner.elements(read_to, |message| {
            if read_to.is_none() && log::opens_a_log(message) {
                return Err(Halt::IsALog);
            }
            resumption.offer(read_to, message.span().end(), self.builder, &self.detection);
            read_to = Some(message.span().end());
            Ok(self.message(message, usual)?)
        })?;
        resumption.offer(read_to, usize::MAX, self.builder, &self.detection);
        Ok(self.end_history(usual)?)
    }

    #[inline]
    fn message(&mut self, message: Json<'_, 'a>, usual: AnyFormat) -> Result<(), Misread> {
        self.detection.has_message = self.detection.has_message || self.is_message(message);
        self.detection.first_offset.get_or_insert(message.span().start());
        if self.given.is_none() {
            self.examine(message)?;
        }
        let first_new = self.builder.messages.next_idx();
        self.format().unwrap_or(usual).message(message, self.builder);
        for added in self.builder.messages[first_new..].iter_mut().filter(|added| added.role != Role::Result) {
            added.span = message.span();
        }
        injected::recognise(message, first_new, self.builder);
        Ok(())
    }

    fn end_history(&self, usual: AnyFormat) -> Result<AnyFormat, Misread> {
        match self.detection.first_offset {
            Some(offset) if !self.detection.has_message => Err(Misread::new(
                offset,
                InputKind::Content,
                "expected messages, each an object with a `role`; a log has one entry a line, and no list around them",
            )),
            _ => Ok(self.format().unwrap_or(usual)),
        }
    }

    fn is_message(&self, element: Json<'_, 'a>) -> bool {
        // The Responses API has many kinds of item, and only some have a role.
        let takes_any_object = self.given.is_some_and(|given| given.format() == Format::OpenAiResponses);
        element.get("role").string().is_some()
            || (takes_any_object && element.is_object())
            || request_format::ALL.iter().any(|format| format.examine(element) > Evidence::None)
    }

    fn examine(&mut self, message: Json<'_, 'a>) -> Result<(), Misread> {
        let Some(proven) = self.detection.proven else {
            let evidence = request_format::ALL.into_iter().rev().map(|format| (format.examine(message), format));
            match evidence.max_by_key(|(evidence, _)| *evidence) {
                Some((Evidence::Proof, format)) => self.detection.proven = Some(format),
                Some((Evidence::Hint, format)) => self.detection.hinted = Some(format),
                _ => {}
            }
            return Ok(());
        };
        // Once the format is proven, only a result in another's shape could go unseen and matter.
        let (role, proven) = (message.get("role").word(), proven.format());
        let mut others = request_format::ALL.into_iter().filter(|other| other.format() != proven);
        match others.find(|other| other.has_result(&role, message)) {
            Some(other) => {
                let cause = format!("this message is in the format {} and an earlier one in {proven}", other.format());
                Err(Misread::new(message.span().start(), InputKind::MixedFormats, cause))
            }
            None => Ok(()),
        }
    }
}
