//! Python objects as JSON, several times as fast as `json.dumps`. Nothing is remembered between
//! calls, so a message that the caller changes in place is always seen as it now is.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

use crate::refuse;

/// A little past the library's own limits, which it reports itself. These stop an object that
/// contains itself, or one part many times over.
const DEPTH: usize = 520;
const BYTES: usize = 1 << 30;

#[derive(Default)]
pub(crate) struct Encoded {
    pub json: Vec<u8>,
    /// Where each message stands, and each other member of a body. `_objects.py` counts them the same way.
    pub parts: Vec<Range<usize>>,
}

impl Encoded {
    pub fn new(request: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut encoded = Self::default();
        match request.cast::<PyDict>() {
            Ok(body) => encoded.body(body)?,
            Err(_) => encoded.parts(request)?,
        }
        Ok(encoded)
    }

    pub fn body(&mut self, body: &Bound<'_, PyDict>) -> PyResult<()> {
        self.object(body, Self::parts)
    }

    fn parts(&mut self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        match value.cast_exact::<PyList>() {
            Ok(elements) => self.list(elements, Self::part),
            Err(_) => self.part(value),
        }
    }

    pub fn part(&mut self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let start = self.json.len();
        self.value(value, 0)?;
        self.parts.push(start..self.json.len());
        Ok(())
    }

    pub fn copied_part(&mut self, json: &[u8]) {
        self.parts.push(self.json.len()..self.json.len() + json.len());
        self.json.extend_from_slice(json);
    }

    pub fn value(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> PyResult<()> {
        if depth > DEPTH || self.json.len() > BYTES {
            return Err(refuse("the request contains itself, or is past the limit on nesting or size"));
        }
        if let Ok(text) = value.cast_exact::<PyString>() {
            self.string(text)?;
        } else if let Ok(members) = value.cast_exact::<PyDict>() {
            self.object(members, |encoded, member| encoded.value(member, depth + 1))?;
        } else if let Ok(elements) = value.cast_exact::<PyList>() {
            self.list(elements, |encoded, element| encoded.value(element, depth + 1))?;
        } else if value.is_none() {
            self.json.extend_from_slice(b"null");
        } else if let Ok(truth) = value.cast_exact::<PyBool>() {
            self.json.extend_from_slice(if truth.is_true() { b"true" } else { b"false" });
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            serde_json::to_writer(&mut self.json, &number.value()).map_err(refuse)?;
        } else if value.is_exact_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(number) => serde_json::to_writer(&mut self.json, &number).map_err(refuse)?,
                Err(_) => self.json.extend_from_slice(value.str()?.to_str()?.as_bytes()),
            }
        } else {
            self.value(&plain(value)?, depth + 1)?;
        }
        Ok(())
    }

    pub fn list(
        &mut self,
        elements: &Bound<'_, PyList>,
        mut write: impl FnMut(&mut Self, &Bound<'_, PyAny>) -> PyResult<()>,
    ) -> PyResult<()> {
        self.json.push(b'[');
        for element in elements {
            write(self, &element)?;
            self.json.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn object(
        &mut self,
        members: &Bound<'_, PyDict>,
        write: impl Fn(&mut Self, &Bound<'_, PyAny>) -> PyResult<()>,
    ) -> PyResult<()> {
        let length = members.len();
        self.json.push(b'{');
        for (key, member) in members {
            match key.cast::<PyString>() {
                Ok(key) => self.string(key)?,
                Err(_) => self.string(&key.str()?)?,
            }
            self.json.push(b':');
            write(self, &member)?;
            self.json.push(b',');
            // Converting a member can run Python code, and the iterator would panic.
            if members.len() != length {
                return Err(refuse("the request changed while it was read"));
            }
        }
        self.close(b'}');
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    fn string(&mut self, text: &Bound<'_, PyString>) -> PyResult<()> {
        match text.to_str() {
            Ok(text) => json_escape_simd::escape_into(text, &mut self.json),
            // UTF-8 has no lone surrogate, but JSON has an escape for one.
            Err(_) => {
                let escaped = text.py().import("json")?.call_method1("dumps", (text,))?;
                self.json.extend_from_slice(escaped.extract::<&str>()?.as_bytes());
            }
        }
        Ok(())
    }
}

fn plain<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    value.py().import("secateur._objects")?.call_method1("plain", (value,))
}
