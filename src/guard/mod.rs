//! The guards' pass, which comes before all else. It turns a request's text into another, and every
//! later stage reads only that one. So no rule, record or report can hold what a guard takes out.

mod owners;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::base::{InputError, InputKind};
use crate::conversation::{Block, BlockKind, Format, Message, Redacted, Redaction, Role};
use crate::evaluate::{Clock, Draft, ItemIndex, Options, Replacing, Request, Scope};
use crate::json::{self, ByteRange, Text};
use crate::language::program::Program;
use crate::read::{self, texts, texts::Found};
use crate::session::CachedDocument;
use owners::{Owner, Owners};

/// A value that some guard's regex matches, whether or not that guard selects it.
enum Candidate<'a> {
    Text(Found<'a>),
    /// A result that is JSON. Rules read it as one text, so a regex may span its keys and values.
    Json(Block<'a>),
}

type Candidates<'a> = [(ByteRange, Candidate<'a>)];
/// A redaction whose place in the redacted text is not yet known, and what to write there.
type Rewritten = (Redaction, String);

/// `None` if the guards change nothing.
pub(crate) fn redact(program: &Program, request: &Request<'_>) -> Option<Redacted> {
    if program.guards.is_empty() {
        return None;
    }
    let (document, mut found) = (request.document, Vec::new());
    let mut visit = |span, text| found.extend(is_matched(program, &text).then_some((span, Candidate::Text(text))));
    if document.is_log {
        texts::in_log(document.text, &mut visit);
    } else {
        texts::in_request(document.text, &mut visit).expect("the same scanner has read the request");
    }
    let mut rewritten = Vec::new();
    if document.format == Format::Requests {
        let mut found = found.into_iter().peekable();
        read::each_logged_request(document.text, |entry, logged| {
            let own = std::iter::from_fn(|| found.next_if(|(span, _)| span.start() < entry.end())).collect();
            let logged = CachedDocument::new(logged);
            let model_id = logged.document.envelope.model.as_deref().or(request.model_id);
            rewrite(program, &Request { model_id, ..request.of(&logged) }, own, Selects::AsWritten, &mut rewritten);
        });
        let nothing = CachedDocument::of_text_alone(document.text);
        rewrite(program, &request.of(&nothing), found.collect(), Selects::AsWritten, &mut rewritten);
    } else {
        rewrite(program, request, found, Selects::AsWritten, &mut rewritten);
    }
    spliced(document.text, rewritten)
}

/// [`redact`] for a body that is no conversation in a known format, such as a batch or an upload. Nothing
/// shows whose its texts are, so every guard takes all of them. One that is not JSON cannot be rewritten.
pub(crate) fn redact_unknown(
    program: &Program,
    body: &[u8],
    options: &Options,
) -> Result<Option<Redacted>, InputError> {
    let text = String::from_utf8_lossy(body);
    let (mut found, mut is_json) = (Vec::new(), text.as_bytes() == body);
    texts::in_log(&text, &mut |span, text| {
        is_json &= !matches!(text, Found::Damage(_));
        found.extend(is_matched(program, &text).then_some((span, Candidate::Text(text))));
    });
    let (nothing, mut rewritten) = (CachedDocument::of_text_alone(&text), Vec::new());
    rewrite(program, &Request::next(&nothing, options), found, Selects::Everything, &mut rewritten);
    match spliced(&text, rewritten) {
        Some(_) if !is_json => Err(InputError::new(InputKind::Syntax, "it holds a guard's match, and is not JSON")),
        redacted => Ok(redacted),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Selects {
    AsWritten,
    Everything,
}

fn is_matched(program: &Program, found: &Found<'_>) -> bool {
    let mut patterns = program.guards.iter().map(|guard| &guard.pattern);
    match found {
        Found::String(text) => patterns.any(|pattern| pattern.may_match(text) && pattern.is_match(&text.decode())),
        Found::File { bytes, .. } => patterns.any(|pattern| pattern.is_match(&String::from_utf8_lossy(bytes))),
        Found::Damage(text) => patterns.any(|pattern| pattern.is_match(text)),
    }
}

/// Puts each JSON result that a regex matches in the place of the strings inside it.
fn with_json_results<'a>(
    program: &Program,
    request: &Request<'a>,
    mut found: Vec<(ByteRange, Candidate<'a>)>,
) -> Vec<(ByteRange, Candidate<'a>)> {
    let has_match_inside = |found: &Candidates<'_>, target: ByteRange| {
        let first = found.partition_point(|(span, _)| span.start() < target.start());
        found.get(first).is_some_and(|(span, _)| target.holds(*span))
    };
    let blocks = request.document.messages.iter().flat_map(|message| &message.blocks);
    let is_wanted = |block: &&Block<'_>| match &block.kind {
        BlockKind::Text(text) if block.is_json(request.document.text) => {
            has_match_inside(&found, block.target) || is_matched(program, &Found::String(text.clone()))
        }
        _ => false,
    };
    let results: Vec<_> =
        blocks.filter(is_wanted).map(|block| (block.target, Candidate::Json(block.clone()))).collect();
    found.extend(results);
    found.sort_by_key(|(span, _)| span.start());
    found.dedup_by(|(later, _), (earlier, _)| earlier.holds(*later));
    found
}

fn rewrite<'a>(
    program: &Program,
    request: &Request<'a>,
    found: Vec<(ByteRange, Candidate<'a>)>,
    selects: Selects,
    rewritten: &mut Vec<Rewritten>,
) {
    let found = with_json_results(program, request, found);
    if found.is_empty() {
        return;
    }
    let (document, owners) = (request.document, Owners::of(request.document));
    let found: Vec<_> = found.iter().filter_map(|(span, it)| Some((*span, it, owners.at(*span)?))).collect();
    // Text outside any prompt or result is a prompt of its own.
    let loose = |(_, candidate, owner): &(_, &Candidate<'_>, Owner)| {
        let blocks = matches!(owner, Owner::Nobody).then(|| Block::unwritten(&candidate.text()));
        Message { blocks: Vec::from_iter(blocks), ..Message::new(Role::Prompt) }
    };
    let loose: Vec<_> = found.iter().map(loose).collect();
    let items = found.iter().zip(&loose).map(|((.., owner), loose)| match owner {
        Owner::Item(node) => (*node, document.message(*node)),
        Owner::Nobody => (document.nodes.next_idx(), loose),
    });
    let request = Request { archive: None, ..*request };
    let draft = Draft::of_items(&request, items);
    let clock = Clock::new(&request, None, &draft);
    let scope = Scope::new(program, &request, None, &clock, &draft);

    let mut added = 0;
    for ((span, candidate, _), item) in found.iter().zip((0..).map(ItemIndex::new)) {
        let mut replacing = match selects {
            Selects::AsWritten => Replacing::new(&scope, item),
            Selects::Everything => Replacing::by_every_guard(&scope, item),
        };
        replacing.added = added;
        let spelled = candidate.rewritten(&mut replacing, document.text);
        added = replacing.added;
        let redaction = Redaction { old: *span, new: *span, rules: replacing.rules, freed: replacing.freed };
        rewritten.extend(spelled.map(|spelled| (redaction, spelled)));
    }
}

impl Candidate<'_> {
    fn text(&self) -> String {
        match self {
            Self::Text(Found::String(text)) | Self::Json(Block { kind: BlockKind::Text(text), .. }) => {
                text.decode().into()
            }
            Self::Text(Found::File { bytes, .. }) => String::from_utf8_lossy(bytes).into(),
            Self::Text(Found::Damage(text)) => (*text).to_owned(),
            Self::Json(_) => String::new(),
        }
    }

    /// What takes the value's place in the input, if anything does.
    fn rewritten(&self, replacing: &mut Replacing<'_>, source: &str) -> Option<String> {
        let quoted = |text: &str| format!("\"{}\"", json::escape(text));
        match self {
            Self::Text(Found::String(text)) => replacing.text(&text.decode(), "").map(|text| quoted(&text)),
            Self::Text(Found::Damage(text)) => replacing.text(text, ""),
            Self::Text(Found::File { prefix, bytes }) => {
                let mut redacted = Vec::with_capacity(bytes.len());
                for chunk in bytes.utf8_chunks() {
                    redacted.extend(replacing.text(chunk.valid(), "").as_deref().unwrap_or(chunk.valid()).as_bytes());
                    redacted.extend(chunk.invalid());
                }
                (redacted != *bytes).then(|| quoted(&(prefix.clone() + &BASE64_STANDARD.encode(redacted))))
            }
            Self::Json(block) => {
                let text = replacing.json(&self.text())?;
                Some(block.saying(Text::new(&text).escaped().source(), block.marker, source))
            }
        }
    }
}

fn spliced(input: &str, rewritten: Vec<Rewritten>) -> Option<Redacted> {
    rewritten.first()?;
    let (mut text, mut redactions, mut done) = (String::with_capacity(input.len()), Vec::new(), 0);
    for (redaction, spelled) in rewritten {
        text.push_str(&input[done..redaction.old.start()]);
        let new = ByteRange::new(text.len(), text.len() + spelled.len());
        text.push_str(&spelled);
        done = redaction.old.end();
        redactions.push(Redaction { new, ..redaction });
    }
    text.push_str(&input[done..]);
    Some(Redacted { text, redactions })
}
