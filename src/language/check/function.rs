//! Function calls.

use super::Checker;
use super::expression::terms;
use super::typed::Typed;
use crate::base::wording::counted;
use crate::language::diagnostic::{Code, suggest};
use crate::language::json_path::JsonPath;
use crate::language::program::{Operation, Type, Unit};
use crate::language::source::Location;
use crate::language::syntax::{Expression, Name};
use crate::language::vocabulary::{FACTS, FUNCTIONS, Fact, Function, Takes};

impl Checker<'_> {
    /// `receiver.name(arguments)` is `name(receiver, arguments)`.
    pub(super) fn call(
        &mut self,
        receiver: Option<&Expression>,
        name: &Name,
        arguments: &[Expression],
        location: &Location,
    ) -> Option<Typed> {
        let (receiver, arguments) = (receiver.map(|receiver| self.expression(receiver)), self.expressions(arguments));
        let Some(row) = FUNCTIONS.iter().find(|row| row.name == name.word) else {
            let names: Vec<&str> = FUNCTIONS.iter().map(|row| row.name).collect();
            let help = suggest(&name.word, names.iter().copied(), format!("the functions are {}", names.join(", ")));
            return self.fail(Code::UnknownFunction, &name.location, format!("unknown function `{}`", name.word), help);
        };
        let mut arguments = arguments?;
        let written = arguments.len();
        let is_of_the_item = row.takes[0] == Takes::Text && written != row.takes.len();
        match receiver {
            Some(receiver) => arguments.insert(0, receiver?),
            None if is_of_the_item => {
                arguments.insert(0, Typed::fact(FACTS.iter().find(|row| row.fact == Fact::Text)?, location))
            }
            None => {}
        }
        let takes_more = matches!(row.function, Function::Min | Function::Max);
        if arguments.len() < row.takes.len() || (arguments.len() > row.takes.len() && !takes_more) {
            let wanted = counted(row.takes.len() + written - arguments.len(), "argument");
            let message = format!("`{}` takes {wanted}, not {written}", row.name);
            return self.fail(Code::ArgumentCount, location, message, format!("for example, `{}`", row.example));
        }
        let arguments = if row.takes.contains(&Takes::Alike) {
            self.unify_quantities(arguments)?
        } else {
            arguments
                .into_iter()
                .zip(row.takes)
                .map(|(argument, takes)| self.argument(argument, *takes))
                .collect::<Option<_>>()?
        };
        let kind = row.gives.unwrap_or(arguments.first()?.term.kind);
        let mut typed = self.combine(Operation::Call(row.function, terms(&arguments)), kind, location, &arguments)?;
        match row.function {
            Function::Size | Function::Count => typed.is_running = false,
            Function::Names | Function::References => {
                typed.needs.item = Some(location.clone());
                (typed.term.costly, typed.term.is_shared) = (true, false);
            }
            _ => {}
        }
        Some(typed)
    }

    fn argument(&mut self, argument: Typed, takes: Takes) -> Option<Typed> {
        match takes {
            Takes::Text => self.convert(argument, Type::Text),
            Takes::Number | Takes::Alike => self.convert(argument, Type::Number),
            Takes::Selection => self.convert(argument, Type::Selection),
            Takes::Regex => self.convert(argument, Type::Regex),
            Takes::Paths => self.paths(argument),
            Takes::Extent if argument.term.kind == Type::Lines => Some(argument),
            Takes::Extent => self.convert(argument, Type::Size(Unit::Chars)),
        }
    }

    fn paths(&mut self, list: Typed) -> Option<Typed> {
        const HELP: &str = "a path is keys with dots between them, `[]` for each element and `*` for each member, as in \"orders[].id\"";
        let list = self.convert(list, Type::List)?;
        let Operation::List(written) = list.term.operation() else { return None };
        match written.iter().map(|path| JsonPath::parse(path).ok_or(path)).collect::<Result<Vec<_>, _>>() {
            Ok(paths) => Some(list.clone().with_operation(Operation::Paths(paths), Type::List)),
            Err(path) => self.fail(Code::BadValue, &list.location, format!("{path:?} is not a path"), HELP),
        }
    }
}
