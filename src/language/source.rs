//! Policy text, and places in it.

use std::sync::Arc;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Source {
    /// The path or built-in name that messages show.
    pub name: String,
    /// With plain line feeds and no byte-order mark, however the file was saved.
    pub text: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    BuiltIn,
    User,
    /// The value of a `--set`.
    Setting,
}

impl Source {
    pub fn new(name: impl Into<String>, text: &str, origin: Origin) -> Arc<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Arc::new(Self { name: name.into(), text, origin })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub source: Arc<Source>,
    pub start: usize,
    pub end: usize,
}

impl Place {
    pub fn new(source: &Arc<Source>, start: usize, end: usize) -> Self {
        Self { source: Arc::clone(source), start, end }
    }

    pub fn text(&self) -> &str {
        self.source.text.get(self.start..self.end).unwrap_or_default()
    }

    /// From here to the end of `last`.
    pub fn through(&self, last: &Self) -> Self {
        Self { end: last.end, ..self.clone() }
    }

    pub fn before(&self) -> &str {
        self.source.text.get(..self.start).unwrap_or_default()
    }

    /// The text on one line and of a length that suits a message.
    pub fn excerpt(&self) -> String {
        const LONGEST: usize = 160;
        let mut excerpt = String::new();
        for word in
            self.text().lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace)
        {
            if excerpt.len() > LONGEST {
                return excerpt + "…";
            }
            excerpt.push_str(if excerpt.is_empty() { "" } else { " " });
            excerpt.push_str(word);
        }
        excerpt
    }

    /// The `##` lines directly above, if this place starts its line.
    pub fn description(&self) -> Option<String> {
        let mut above = self.before().rsplit('\n').map(str::trim);
        above.next().filter(|indentation| indentation.is_empty())?;
        let mut lines: Vec<&str> = above.map_while(|line| line.strip_prefix("##")).map(str::trim).collect();
        lines.reverse();
        (!lines.is_empty()).then(|| lines.join(" "))
    }
}
