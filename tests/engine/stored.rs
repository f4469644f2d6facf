//! What users have stored must keep working. The files in `tests/stored` are never regenerated.

use secateur::State;

use crate::documents::{parse, texts};
use crate::invariants::{NO_RULES, cold};

#[test]
fn a_version_1_state_still_applies() {
    let mut state = State::from_json(include_bytes!("../stored/state-1.json")).unwrap();
    let output =
        NO_RULES.prune(include_bytes!("../stored/request-1.json"), Some(&mut state), &cold()).unwrap().to_vec();
    let expected = ["Compare «these».\n[image]", "[first line]", "[other]", "Go on.", "not edited"];
    assert_eq!(texts(&output), expected);
    assert_eq!(parse(&output).to_string().matches("\"signature\"").count(), 2);
}

#[test]
fn changes_that_are_merged_one_by_one_make_the_same_state() {
    let (mut whole, mut merged) = (State::default(), State::default());
    let mut steps = crate::commands::prunable();
    for _ in 0..3 {
        let input = crate::commands::pi(&steps);
        let pruned = crate::invariants::CLEAR_ALL.prune(&input, Some(&mut whole), &cold()).unwrap();
        merged.merge_json(pruned.state_change().as_bytes()).unwrap();
        steps.push(crate::conversation::prompt("And?"));
    }
    assert_eq!(merged.to_json(), whole.to_json());
}
