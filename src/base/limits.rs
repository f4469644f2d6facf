//! Every bound on input, each far above real use. `docs/limits.md` lists them for users.

/// Bytes of one request, log or state file.
pub(crate) const INPUT_BYTES: usize = 1 << 30;
/// Arrays and objects inside one message or log entry.
pub(crate) const JSON_DEPTH: usize = 512;
/// Messages in all the histories of one log, counting again those that a compaction or the
/// harness's own edit carries over.
pub(crate) const HISTORY_NODES: usize = 20_000_000;
/// Bytes of one policy, config or model file.
pub(crate) const SETTINGS_BYTES: usize = 1 << 20;
/// Lists and objects in one config or model file.
pub(crate) const SETTINGS_BRACKETS: usize = 20_000;
/// Policies that one policy extends, directly or not.
pub(crate) const POLICY_FILES: usize = 64;
/// Blocks and expressions inside one another, names written out.
pub(crate) const POLICY_DEPTH: usize = 64;
/// Parts of one expression, names written out.
pub(crate) const EXPRESSION_PARTS: usize = 20_000;
/// Regexes in a policy and the files that it extends.
pub(crate) const POLICY_REGEXES: usize = 256;
/// Bytes of one compiled regex.
pub(crate) const REGEX_BYTES: usize = 10 << 20;
/// Requests in one test of a policy.
pub(crate) const TEST_REQUESTS: usize = 2000;
/// Combinations of values in one run of `tune`.
pub(crate) const TUNING_CANDIDATES: usize = 256;
/// Bytes of the conversation in one test.
pub(crate) const TEST_BYTES: usize = 64 << 20;
/// Characters that all edits together may add to a request.
pub(crate) const REQUEST_GROWTH: usize = 16 << 20;
/// Characters that an edit may add to its item even so, since a redaction can be longer than its secret.
pub(crate) const FREE_GROWTH: usize = 1 << 10;
/// Bytes of an item that the replacements for all matches of one regex may read between them.
pub(crate) const MATCH_READING_BYTES: usize = 256 << 20;
/// Bytes of one request through the proxy, both as sent and decompressed. OpenAI takes the most, 512 MB.
pub(crate) const PROXY_BODY_BYTES: usize = 600 << 20;
/// Bytes of all the bodies that the proxy holds as they came, and again of their decoded and edited copies.
pub(crate) const PROXY_MEMORY_BYTES: usize = 640 << 20;
