//! The functions from JSON to JSON. Whatever stays is written as it was, less its white space.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::json::{self, Json, close};
use crate::language::json_path::{JsonPath, Leg};

/// A text, or why there is none.
pub(crate) type Reshaped = Result<String, Cow<'static, str>>;

pub(crate) const NOT_JSON: &str = "its text is not JSON";
const NO_MATCH: &str = "no path matches anything in it";
const EMPTY: &str = "nothing would be left of its JSON";

fn read<T>(
    text: &str,
    look: impl FnOnce(Json<'_, '_>) -> Result<T, Cow<'static, str>>,
) -> Result<T, Cow<'static, str>> {
    json::inspect(text.trim_start_matches('\u{feff}'), look).unwrap_or(Err(NOT_JSON.into()))
}

/// One value as text: a string as it reads, anything else as JSON. A number picks a list's element.
pub(crate) fn value_at(text: &str, fields: &[String]) -> Result<Option<String>, Cow<'static, str>> {
    read(text, |whole| {
        let found = fields.iter().fold(whole, |value, field| match field.parse() {
            Ok(index) if value.is_array() => value.elements().nth(index).unwrap_or(Json::default()),
            _ => value.get(field),
        });
        let string = found.string().filter(|_| !fields.is_empty()).map(|string| string.decode().into_owned());
        Ok(string.or_else(|| found.is_set().then(|| found.compact())))
    })
}

/// What is left to follow of each path that has led to a value, with the path's index.
type Routes<'p> = SmallVec<[(usize, &'p [Leg]); 4]>;

/// Those that go on into the member with a key, or else into the element at an index.
fn onward<'p>(routes: &Routes<'p>, key: Option<&str>, index: usize) -> Routes<'p> {
    let leads_there = |leg: &Leg| match leg {
        Leg::Key(wanted) => key.map_or_else(|| wanted.parse() == Ok(index), |key| key == wanted),
        Leg::EachMember => key.is_some(),
        Leg::EachElement => key.is_none(),
    };
    let step = |&(path, legs): &(usize, &'p [Leg])| {
        legs.split_first().filter(|(leg, _)| leads_there(leg)).map(|(_, rest)| (path, rest))
    };
    routes.iter().filter_map(step).collect()
}

fn has_arrived(routes: &Routes<'_>) -> bool {
    routes.iter().any(|(_, legs)| legs.is_empty())
}

struct Walk {
    text: String,
    matched: Vec<bool>,
}

impl Walk {
    fn start(paths: &[JsonPath]) -> (Self, Routes<'_>) {
        let routes = paths.iter().map(|path| &path.legs[..]).enumerate().collect();
        (Self { text: String::new(), matched: vec![false; paths.len()] }, routes)
    }

    fn mark(&mut self, routes: &Routes<'_>) {
        routes.iter().for_each(|(path, _)| self.matched[*path] = true);
    }

    /// Writes what the routes keep of a value, and says whether that is anything.
    fn keep(&mut self, value: Json<'_, '_>, routes: &Routes<'_>) -> bool {
        // That there are no orders is an answer to `orders[].id`.
        let is_vacant = value.is_null() || (value.is_array() && value.elements().next().is_none());
        if routes.is_empty() {
            return false;
        } else if has_arrived(routes) || is_vacant {
            self.mark(routes);
            value.write_compact(&mut self.text);
            return true;
        }
        let mut has_kept = false;
        if value.is_array() {
            self.text.push('[');
            let mut left_out = 0;
            for (index, element) in value.elements().enumerate() {
                let (start, routes) = (self.text.len(), onward(routes, None, index));
                write_count(left_out, &mut self.text);
                let is_kept = self.keep(element, &routes);
                // An object that lacks the wanted members is still one of the list's objects.
                if is_kept || (element.is_object() && !routes.is_empty()) {
                    self.text.push(',');
                    (has_kept, left_out) = (has_kept || is_kept, 0);
                } else {
                    self.text.truncate(start);
                    left_out += 1;
                }
            }
            write_count(left_out, &mut self.text);
            close(&mut self.text, ']');
        } else {
            self.text.push('{');
            for (key, member) in value.members() {
                let start = self.text.len();
                self.text.extend(["\"", key.source(), "\":"]);
                if self.keep(member, &onward(routes, Some(&key.word()), 0)) {
                    self.text.push(',');
                    has_kept = true;
                } else {
                    self.text.truncate(start);
                }
            }
            close(&mut self.text, '}');
        }
        has_kept
    }

    fn drop(&mut self, value: Json<'_, '_>, routes: &Routes<'_>) {
        if routes.is_empty() || !(value.is_array() || value.is_object()) {
            return value.write_compact(&mut self.text);
        }
        self.text.push(if value.is_array() { '[' } else { '{' });
        let elements = value.elements().map(|element| (None, element));
        let children = elements.chain(value.members().map(|(key, member)| (Some(key), member)));
        for (index, (key, child)) in children.enumerate() {
            let routes = onward(routes, key.map(|key| key.word()).as_deref(), index);
            if has_arrived(&routes) {
                self.mark(&routes);
                continue;
            }
            self.text.extend(key.into_iter().flat_map(|key| ["\"", key.source(), "\":"]));
            self.drop(child, &routes);
            self.text.push(',');
        }
        close(&mut self.text, if value.is_array() { ']' } else { '}' });
    }
}

/// A misspelt path would lose the very thing that it was to keep, so each one must match.
pub(crate) fn keep(text: &str, paths: &[JsonPath]) -> Reshaped {
    read(text, |value| {
        let (mut walk, routes) = Walk::start(paths);
        let has_kept = walk.keep(value, &routes);
        match paths.iter().zip(walk.matched).find(|(path, matched)| !matched && !path.is_optional) {
            Some((path, _)) => {
                Err(format!("the path {:?} matches nothing in it; a final `?` would allow that", path.written).into())
            }
            None if has_kept => Ok(walk.text),
            None => Err(NO_MATCH.into()),
        }
    })
}

/// One path that matches is enough: a secret must go, whichever others are there.
pub(crate) fn drop(text: &str, paths: &[JsonPath]) -> Reshaped {
    read(text, |value| {
        let (mut walk, routes) = Walk::start(paths);
        walk.drop(value, &routes);
        match &*walk.text {
            _ if !walk.matched.contains(&true) && paths.iter().all(|path| path.is_optional) => Ok(text.to_owned()),
            _ if !walk.matched.contains(&true) => Err(NO_MATCH.into()),
            "{}" | "[]" => Err(EMPTY.into()),
            _ => Ok(walk.text),
        }
    })
}

pub(crate) fn shrink(text: &str, most: usize) -> Reshaped {
    read(text, |value| {
        let mut shrunk = String::new();
        Ok(if write_shrunk(value, most, &mut shrunk) { shrunk } else { text.to_owned() })
    })
}

/// Writes the element that stands for some which are left out, with a comma after it.
fn write_count(left_out: usize, text: &mut String) {
    if left_out > 0 {
        text.push_str(&format!("\"... {left_out} more\","));
    }
}

/// Says whether any list was too long.
fn write_shrunk(value: Json<'_, '_>, most: usize, text: &mut String) -> bool {
    let mut has_cut = false;
    if value.is_array() {
        text.push('[');
        let mut gone = 0_usize;
        for (index, element) in value.elements().enumerate() {
            if index < most {
                has_cut |= write_shrunk(element, most, text);
                text.push(',');
            } else {
                // An earlier `shrink` may have left its count here.
                let source = element.source();
                let earlier = source.strip_prefix("\"... ").and_then(|rest| rest.strip_suffix(" more\"")?.parse().ok());
                gone = gone.saturating_add(earlier.unwrap_or(1));
                has_cut |= earlier.is_none();
            }
        }
        write_count(gone, text);
        close(text, ']');
    } else if value.is_object() {
        text.push('{');
        for (key, member) in value.members() {
            text.extend(["\"", key.source(), "\":"]);
            has_cut |= write_shrunk(member, most, text);
            text.push(',');
        }
        close(text, '}');
    } else {
        text.push_str(value.source());
    }
    has_cut
}

/// An object without some of its members. `None` if it is no object, or has none of them.
pub(crate) fn without_members(text: &str, names: &[String]) -> Option<String> {
    json::inspect(text, |object| {
        let (mut left, mut has_removed) = (String::from('{'), false);
        for (key, member) in object.members() {
            if names.iter().any(|name| *name == key.word()) {
                has_removed = true;
            } else {
                left.extend(["\"", key.source(), "\":", member.source(), ","]);
            }
        }
        close(&mut left, '}');
        has_removed.then_some(left)
    })?
}
