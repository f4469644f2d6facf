//! A framework's messages as JSON. From one request to the next most stay the same, and comparing
//! one costs far less than converting it. Every value is compared, so a message that was changed in
//! place is converted again and a copy is not.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyString};

use crate::encode::Encoded;

/// A deeper message is converted every time.
const DEPTH: usize = 32;

#[pyclass(module = "secateur._native")]
pub(crate) struct History {
    convert: Py<PyAny>,
    ignored: Py<PyFrozenSet>,
    pub encoded: Encoded,
    /// One for each message.
    snapshots: Vec<Option<Vec<Token>>>,
}

#[pymethods]
impl History {
    /// What `convert` makes of a message may depend on its class and on all attributes but the ignored.
    #[new]
    fn new(convert: Py<PyAny>, ignored: Py<PyFrozenSet>) -> Self {
        Self { convert, ignored, encoded: Encoded::default(), snapshots: Vec::new() }
    }

    /// Becomes the body with these messages as its first parts, and then the members of `envelope`.
    fn update(&mut self, messages: &Bound<'_, PyList>, envelope: &Bound<'_, PyDict>) -> PyResult<()> {
        let (convert, ignored) = (self.convert.bind(messages.py()), self.ignored.bind(messages.py()));
        let old = std::mem::take(&mut self.encoded);
        let mut known = std::mem::take(&mut self.snapshots).into_iter().zip(old.parts);
        self.encoded.json.reserve(old.json.len() + old.json.len() / 8);
        self.encoded.json.extend_from_slice(b"{\"messages\":");
        self.encoded.list(messages, |encoded, message| {
            match known.next() {
                Some((Some(snapshot), part)) if matches(message, ignored, &snapshot) => {
                    encoded.copied_part(&old.json[part]);
                    self.snapshots.push(Some(snapshot));
                }
                _ => {
                    let snapshot = record(message, ignored);
                    encoded.part(&convert.call1((message,))?)?;
                    self.snapshots.push(snapshot);
                }
            }
            Ok(())
        })?;
        // The envelope's opening brace becomes the comma after the messages.
        let brace = self.encoded.json.len();
        self.encoded.body(envelope)?;
        self.encoded.json[brace] = if envelope.is_empty() { b' ' } else { b',' };
        Ok(())
    }
}

/// A value that cannot change, or where a container ends. A container starts with its class.
type Token = Option<Py<PyAny>>;

fn record(message: &Bound<'_, PyAny>, ignored: &Bound<'_, PyFrozenSet>) -> Option<Vec<Token>> {
    let mut snapshot = Vec::with_capacity(32);
    walk_message(message, ignored, &mut |value| {
        snapshot.push(value.map(|value| value.clone().unbind()));
        true
    })
    .then_some(snapshot)
}

fn matches(message: &Bound<'_, PyAny>, ignored: &Bound<'_, PyFrozenSet>, snapshot: &[Token]) -> bool {
    let mut tokens = snapshot.iter();
    walk_message(message, ignored, &mut |value| match (value, tokens.next()) {
        (None, Some(None)) => true,
        (Some(new), Some(Some(old))) => {
            let old = old.bind(new.py());
            // Python holds that 1 equals True.
            new.is(old) || (new.get_type_ptr() == old.get_type_ptr() && new.eq(old).unwrap_or(false))
        }
        _ => false,
    })
}

/// Visits the tokens while `visit` agrees. False too at an object that could change unseen.
fn walk_message(
    message: &Bound<'_, PyAny>,
    ignored: &Bound<'_, PyFrozenSet>,
    visit: &mut impl FnMut(Option<&Bound<'_, PyAny>>) -> bool,
) -> bool {
    let attributes = message.getattr(intern!(message.py(), "__dict__"));
    let Some(attributes) = attributes.ok().and_then(|attributes| attributes.cast_into::<PyDict>().ok()) else {
        return false;
    };
    visit(Some(&message.get_type()))
        && attributes.iter().all(|(name, value)| {
            ignored.contains(&name).unwrap_or(false) || (visit(Some(&name)) && walk(&value, 0, visit))
        })
        && visit(None)
}

fn walk(value: &Bound<'_, PyAny>, depth: usize, visit: &mut impl FnMut(Option<&Bound<'_, PyAny>>) -> bool) -> bool {
    let is_scalar = value.is_exact_instance_of::<PyString>()
        || value.is_none()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>();
    if is_scalar {
        return visit(Some(value));
    } else if depth > DEPTH || !visit(Some(&value.get_type())) {
        return false;
    }
    let mut child = |child: &Bound<'_, PyAny>| walk(child, depth + 1, visit);
    let is_whole = match value.cast_exact::<PyDict>() {
        Ok(members) => members.iter().all(|(key, member)| child(&key) && child(&member)),
        Err(_) => value.cast_exact::<PyList>().is_ok_and(|elements| elements.iter().all(|element| child(&element))),
    };
    is_whole && visit(None)
}
