//! A table of wording, in which each row names the harness that writes it.

/// The program that a row of a table comes from. Its forks and imitators often write the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Harness {
    ClaudeCode,
    Cline,
    Codex,
    Copilot,
    Cursor,
    Droid,
    GeminiCli,
    Hermes,
    LangChain,
    McpSdk,
    MiniSweAgent,
    OpenAiAgents,
    OpenClaw,
    Opencode,
    OpenHands,
    Pi,
    PydanticAi,
    QwenCode,
    RooCode,
    /// No harness, but a compiler, an interpreter or a test runner that the agent has run.
    BuildTool,
    /// A convention that many harnesses share.
    Many,
    /// The row's origin is not on record.
    Unattributed,
}

/// Rows in the order in which they are tried.
pub(crate) struct Table<const ROWS: usize, Row = &'static str>(pub(super) [(Harness, Row); ROWS]);

impl<const ROWS: usize, Row: Copy> Table<ROWS, Row> {
    /// Every harness's rows. A request does not say which harness sent it.
    pub fn rows(&self) -> [Row; ROWS] {
        self.0.map(|(_, row)| row)
    }

    /// One harness's rows, for the reader of that harness's logs.
    pub fn rows_of(&self, harness: Harness) -> impl Iterator<Item = Row> {
        self.0.iter().filter(move |(writer, _)| *writer == harness).map(|(_, row)| *row)
    }
}

impl<const ROWS: usize> Table<ROWS> {
    pub fn has(&self, text: &str) -> bool {
        self.0.iter().any(|(_, row)| *row == text)
    }

    /// Whether the text starts with one of the rows.
    pub fn has_prefix_of(&self, text: &str) -> bool {
        self.strip_from(text).is_some()
    }

    /// The text without the first row that it starts with.
    pub fn strip_from<'t>(&self, text: &'t str) -> Option<&'t str> {
        self.0.iter().find_map(|(_, row)| text.strip_prefix(row))
    }
}
