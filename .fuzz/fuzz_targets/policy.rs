//! The parser and the checker, and then whatever compiles on a request.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    secateur_fuzz::policy_text(input).map(secateur_fuzz::invariants::check_policy);
});
