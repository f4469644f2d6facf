//! The last step of compiling: deciding what the evaluator keeps, and numbering the slots for it.

use foldhash::HashMap;

use super::guard::Guard;
use super::program::{Instruction, Operation, Protection, Slot, SlotNumber, Target, Term, Type};
use super::vocabulary::Fact;

/// What stands around one use of a term.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Surroundings {
    /// A larger term or a rule's effect is kept for the session, so its parts need not be.
    is_kept: bool,
    /// The term is worked out for each match of a regex.
    is_per_match: bool,
}

#[derive(Default)]
struct Lowering<'p> {
    /// Each node, in the order of first use.
    nodes: Vec<NodeUses<'p>>,
    by_identity: HashMap<usize, usize>,
}

struct NodeUses<'p> {
    term: &'p Term,
    count: usize,
    /// Each of the different surroundings in which the term is used.
    surroundings: Vec<Surroundings>,
}

pub(super) fn assign_slots(instructions: &mut [Instruction], protections: &mut [Protection], guards: &[Guard]) {
    let mut numbers = (0..).map(SlotNumber);
    let mut next = || numbers.next().unwrap_or_default();
    number_rules(instructions, &mut next);
    protections.iter_mut().for_each(|protection| protection.slot = next());

    let mut lowering = Lowering::default();
    lowering.instructions(instructions);
    protections.iter().for_each(|protection| lowering.visit(&protection.selection, Surroundings::default(), true));
    for guard in guards {
        lowering.visit(&guard.replacement, Surroundings { is_kept: true, is_per_match: true }, true);
    }
    for node in &lowering.nodes {
        let (for_the_rule, for_the_session) = (node.is_asked_again(), node.outlasts_a_request());
        // A join keeps an index, and each item's key.
        if for_the_rule || for_the_session || matches!(node.term.operation(), Operation::Join { .. }) {
            node.term.set_slot(Slot { number: next(), for_the_rule, for_the_session });
        }
    }
}

fn number_rules(instructions: &mut [Instruction], next: &mut impl FnMut() -> SlotNumber) {
    for instruction in instructions {
        match instruction {
            Instruction::When { body, otherwise, .. } => {
                [body, otherwise].into_iter().for_each(|part| number_rules(part, next))
            }
            Instruction::Rule(rule) => rule.slot = next(),
        }
    }
}

/// Whether a term is a costly condition that only a change to its item can change.
fn is_lasting_condition(term: &Term) -> bool {
    term.kind == Type::Boolean && term.costly && !term.volatile && !term.uses_match
}

impl<'p> Lowering<'p> {
    fn instructions(&mut self, instructions: &'p [Instruction]) {
        for instruction in instructions {
            match instruction {
                Instruction::When { condition, body, otherwise, .. } => {
                    self.visit(condition, Surroundings::default(), true);
                    [body, otherwise].into_iter().for_each(|part| self.instructions(part));
                }
                Instruction::Rule(rule) => {
                    for term in [&rule.selection].into_iter().chain(&rule.until).chain(&rule.only_if) {
                        self.visit(term, Surroundings::default(), true);
                    }
                    for action in &rule.effect.actions {
                        let is_per_match = matches!(action.target, Target::Matches(_));
                        self.visit(
                            &action.text,
                            Surroundings { is_kept: !rule.effect.is_volatile(), is_per_match },
                            true,
                        );
                    }
                }
            }
        }
    }

    /// Counts a use of `term` if it `is_new_use`. Its parts are walked once in each surroundings, and counted on the first walk.
    fn visit(&mut self, term: &'p Term, around: Surroundings, is_new_use: bool) {
        let index = *self.by_identity.entry(term.identity()).or_insert(self.nodes.len());
        let is_first_visit = index == self.nodes.len();
        if is_first_visit {
            self.nodes.push(NodeUses { term, count: 0, surroundings: Vec::new() });
        }
        let node = &mut self.nodes[index];
        node.count += usize::from(is_new_use);
        if node.surroundings.contains(&around) {
            return;
        }
        node.surroundings.push(around);
        let inside = Surroundings {
            is_kept: (around.is_kept || is_lasting_condition(term)) && term.kind != Type::Selection,
            is_per_match: around.is_per_match && term.uses_match,
        };
        term.operation().parts().into_iter().for_each(|part| self.visit(part, inside, is_first_visit));
    }
}

impl NodeUses<'_> {
    /// Whether one rule would work the term out twice for an item, or get the same value for every item.
    fn is_asked_again(&self) -> bool {
        let Self { term, count, surroundings } = self;
        let is_per_match = surroundings.iter().any(|around| around.is_per_match);
        match term.operation() {
            _ if term.uses_match || term.kind == Type::Selection => false,
            // These go through the whole history.
            Operation::Fact(Fact::MediaFill | Fact::SinceEdit) => true,
            Operation::Fact(_) => term.costly && is_per_match,
            Operation::Call(..) if term.is_shared => true,
            _ => term.costly && (is_per_match || *count > 1),
        }
    }

    fn outlasts_a_request(&self) -> bool {
        is_lasting_condition(self.term) && self.surroundings.iter().any(|around| !around.is_kept)
    }
}
