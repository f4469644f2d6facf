//! What a provider's refusal says of its cause. Gateways pass on only the wording, so that is all that counts.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The request is past the window, or a limit on bytes or images.
    TooLarge,
    /// Thinking is bound to a history that the request does not have.
    StaleThinking,
    /// Something else about thinking, most likely that some is missing.
    Thinking,
    Other,
}

/// In lower case, as are the other lists.
const TOO_LARGE: [&str; 19] = [
    "too long",
    "too large",
    "too_large",
    "context length",
    "context_length",
    "context window",
    "context_window",
    "context size",
    "context limit",
    "tokens exceed",
    "token limit",
    "token count",
    "prompt length",
    "max length",
    "maximum allowed length",
    "reduce the length",
    "size exceeds",
    "too much media",
    "too many images",
];
const STALE_THINKING: &str = "bound to a different conversation";
const THINKING: [&str; 3] = ["thinking", "reasoning", "thought"];

/// Whether a status says that the provider will not take the request as it is, however long the client waits.
pub(crate) fn is_refusal(status: u16) -> bool {
    matches!(status, 400 | 413 | 422)
}

impl Cause {
    pub fn of(status: u16, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body).to_ascii_lowercase();
        let says = |wordings: &[&str]| wordings.iter().any(|wording| body.contains(wording));
        if body.contains(STALE_THINKING) {
            Self::StaleThinking
        } else if status == 413 || says(&TOO_LARGE) {
            Self::TooLarge
        } else if says(&THINKING) {
            Self::Thinking
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Cause;

    #[test]
    fn each_providers_wording_gives_its_cause() {
        for (wording, cause) in [
            ("prompt is too long: 210000 tokens > 200000 maximum", Cause::TooLarge),
            ("Input Tokens Exceeded", Cause::TooLarge),
            ("Your input exceeds the context window of this model", Cause::TooLarge),
            ("The input token count (9) exceeds the maximum number of tokens allowed (8)", Cause::TooLarge),
            ("request (9 tokens) exceeds the available context size (8 tokens)", Cause::TooLarge),
            ("exceeded model token limit: 8 (requested: 9)", Cause::TooLarge),
            (
                "Invalid `signature` in `thinking` block. The block is bound to a different conversation",
                Cause::StaleThinking,
            ),
            ("reasoning_content is missing in assistant tool call message at index 2", Cause::Thinking),
            ("Function call is missing a thought_signature", Cause::Thinking),
            ("temperature: must be at most 1", Cause::Other),
        ] {
            assert_eq!(Cause::of(400, wording.as_bytes()), cause, "{wording}");
        }
        assert_eq!(Cause::of(413, b""), Cause::TooLarge);
    }
}
