//! `strip_html`: the text of a page, with its lines and its rows. `html5gum` reads the markup.

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

use crate::json;

/// What an element means for the text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    /// A reader sees nothing of what is in it.
    Hidden,
    Preformatted,
    /// It stands on lines of its own.
    Lines,
    List,
    ListEntry,
    Cell,
    /// It is set off from its neighbours, though no space is written.
    Control,
    /// Without a mark, an old price would read as a current one.
    Struck,
    /// Without a mark, 10 to the 6th would read as 106.
    Raised,
    Inline,
}

/// These have no end tag.
const VOID: [&[u8]; 6] = [b"br", b"hr", b"img", b"input", b"meta", b"link"];

fn element(name: &[u8]) -> Option<Element> {
    Some(match name {
        b"script" | b"style" | b"template" | b"noscript" | b"iframe" => Element::Hidden,
        b"pre" | b"textarea" => Element::Preformatted,
        b"html" | b"head" | b"title" | b"body" | b"main" | b"header" | b"footer" | b"nav" | b"aside" | b"section"
        | b"article" | b"div" | b"p" | b"br" | b"hr" | b"h1" | b"h2" | b"h3" | b"h4" | b"h5" | b"h6" | b"dl"
        | b"dt" | b"dd" | b"table" | b"caption" | b"tr" | b"form" | b"fieldset" | b"blockquote" | b"figure"
        | b"figcaption" | b"details" | b"summary" | b"address" | b"option" => Element::Lines,
        b"ul" | b"ol" => Element::List,
        b"li" => Element::ListEntry,
        b"td" | b"th" => Element::Cell,
        b"button" | b"label" | b"input" | b"select" | b"img" | b"svg" => Element::Control,
        b"del" | b"s" | b"strike" => Element::Struck,
        b"sup" => Element::Raised,
        b"a" | b"b" | b"i" | b"u" | b"em" | b"strong" | b"small" | b"sub" | b"span" | b"code" | b"meta" | b"link" => {
            Element::Inline
        }
        _ => return None,
    })
}

/// What is owed before the next word. A later one outranks an earlier one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Cell,
    Line,
    ListEntry,
}

#[derive(Default)]
struct PageText {
    text: String,
    gap: Gap,
    has_markup: bool,
    /// Outside all elements stands something that only source code or Markdown has.
    has_code: bool,
    /// How many elements are open, and how many of two kinds.
    depth: usize,
    hidden: usize,
    preformatted: usize,
}

/// Whatever is no page stays as it is: JSON, source code, or prose that only speaks of a tag.
pub(crate) fn strip_html(html: &str) -> String {
    if json::inspect(html, |_| ()).is_some() {
        return html.to_owned();
    }
    let mut page = PageText::default();
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| -> Option<()> {
        match event {
            CallbackEvent::OpenStartTag { name } => page.tag(name, true),
            CallbackEvent::EndTag { name } => page.tag(name, false),
            CallbackEvent::String { value } if page.hidden == 0 => page.words(&String::from_utf8_lossy(value)),
            _ => {}
        }
        None
    });
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).for_each(drop);
    let has_lone_script = page.hidden > 0 && page.hidden == page.depth;
    let is_page = page.has_markup && !page.has_code && !has_lone_script;
    if is_page { page.text.trim_end().to_owned() } else { html.to_owned() }
}

impl PageText {
    fn tag(&mut self, name: &[u8], opens: bool) {
        let Some(element) = element(name) else {
            // A custom element has a dash in its name, which the `T` of a `Vec<T>` has not. A harness's fence is no code either.
            let is_fence = memchr::memmem::find(name, b"untrusted").is_some();
            self.has_code |= opens && self.depth == 0 && !name.contains(&b'-') && !is_fence;
            return;
        };
        self.has_markup = true;
        let count = |open: &mut usize| *open = if opens { *open + 1 } else { open.saturating_sub(1) };
        if !VOID.contains(&name) {
            count(&mut self.depth);
        }
        let gap = match element {
            Element::Struck | Element::Raised if self.hidden > 0 => return,
            Element::Struck => return self.write("~~"),
            Element::Raised => return self.write(if opens { "^" } else { "" }),
            Element::Hidden => return count(&mut self.hidden),
            Element::Preformatted => {
                count(&mut self.preformatted);
                Gap::Line
            }
            Element::ListEntry if opens => Gap::ListEntry,
            Element::ListEntry | Element::List => {
                // An entry without words gets no dash.
                self.gap = Gap::Line;
                Gap::Line
            }
            Element::Lines => Gap::Line,
            // An empty cell must still move the next one along.
            Element::Cell if opens && self.gap == Gap::Cell => return self.text.push_str(" |"),
            Element::Cell if opens => Gap::Cell,
            Element::Control => Gap::Space,
            Element::Cell | Element::Inline => Gap::None,
        };
        self.gap = self.gap.max(gap);
    }

    fn words(&mut self, text: &str) {
        // What stands around the markup, such as a tool's account of the page, has lines of its own.
        let is_outside = self.depth == 0 && !text.trim().is_empty();
        self.has_code |= is_outside && text.contains("```");
        if self.preformatted > 0 || is_outside {
            let is_line_owed = self.text.is_empty() || (is_outside && self.gap == Gap::Line);
            return self.write(if is_line_owed { text.trim_start_matches(['\r', '\n']) } else { text });
        }
        for (index, word) in text.split([' ', '\t', '\r', '\n', '\u{c}', '\u{a0}']).enumerate() {
            self.gap = self.gap.max(if index > 0 { Gap::Space } else { Gap::None });
            self.write(word);
        }
    }

    fn write(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let starts_line = self.text.is_empty() || self.text.ends_with('\n');
        self.text.push_str(match std::mem::take(&mut self.gap) {
            Gap::ListEntry if starts_line => "- ",
            Gap::ListEntry => "\n- ",
            _ if starts_line => "",
            Gap::Line => "\n",
            Gap::Cell => " | ",
            Gap::Space => " ",
            Gap::None => "",
        });
        self.text.push_str(text);
    }
}
