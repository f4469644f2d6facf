//! Python objects as JSON, several times as fast as `json.dumps`. Nothing is remembered between
//! calls, so a message that the caller changes in place is always seen as it now is.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

use crate::refuse;

/// A little past the library's own limits, which it reports itself. These stop an object that
/// contains itself, or one part many times over.
const DEPTH: usize = 520;
const BYTES: usize = 1 << 30;

pub(crate) fn to_json(value: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let mut encoder = Encoder(Vec::with_capacity(1 << 16));
    encoder.value(value, 0)?;
    Ok(encoder.0)
}

struct Encoder(Vec<u8>);

impl Encoder {
    fn value(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> PyResult<()> {
        if depth > DEPTH || self.0.len() > BYTES {
            return Err(refuse("the request contains itself, or is past the limit on nesting or size"));
        }
        if let Ok(text) = value.cast_exact::<PyString>() {
            self.string(text)?;
        } else if let Ok(members) = value.cast_exact::<PyDict>() {
            self.object(members, depth)?;
        } else if let Ok(elements) = value.cast_exact::<PyList>() {
            self.0.push(b'[');
            for element in elements {
                self.value(&element, depth + 1)?;
                self.0.push(b',');
            }
            self.close(b']');
        } else if value.is_none() {
            self.0.extend_from_slice(b"null");
        } else if let Ok(truth) = value.cast_exact::<PyBool>() {
            self.0.extend_from_slice(if truth.is_true() { b"true" } else { b"false" });
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            serde_json::to_writer(&mut self.0, &number.value()).map_err(refuse)?;
        } else if value.is_exact_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(number) => serde_json::to_writer(&mut self.0, &number).map_err(refuse)?,
                Err(_) => self.0.extend_from_slice(value.str()?.to_str()?.as_bytes()),
            }
        } else {
            self.value(&plain(value)?, depth + 1)?;
        }
        Ok(())
    }

    fn object(&mut self, members: &Bound<'_, PyDict>, depth: usize) -> PyResult<()> {
        let length = members.len();
        self.0.push(b'{');
        for (key, member) in members {
            match key.cast::<PyString>() {
                Ok(key) => self.string(key)?,
                Err(_) => self.string(&key.str()?)?,
            }
            self.0.push(b':');
            self.value(&member, depth + 1)?;
            self.0.push(b',');
            // Converting a member can run Python code, and the iterator would panic.
            if members.len() != length {
                return Err(refuse("the request changed while it was read"));
            }
        }
        self.close(b'}');
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }

    fn string(&mut self, text: &Bound<'_, PyString>) -> PyResult<()> {
        match text.to_str() {
            Ok(text) => json_escape_simd::escape_into(text, &mut self.0),
            // UTF-8 has no lone surrogate, but JSON has an escape for one.
            Err(_) => {
                let escaped = text.py().import("json")?.call_method1("dumps", (text,))?;
                self.0.extend_from_slice(escaped.extract::<&str>()?.as_bytes());
            }
        }
        Ok(())
    }
}

fn plain<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    value.py().import("secateur._objects")?.call_method1("plain", (value,))
}
