//! Reading the files that users name, within the limits.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::{InputError, InputKind, Position, limits, without_position};

fn too_large(limit: usize) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("larger than the limit of {} MiB", limit >> 20))
}

/// Reads to the end, unless that is more than `limit` bytes away.
pub(crate) fn read_stream(stream: impl Read, expected: usize, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected + 1);
    stream.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    within(bytes, limit)
}

pub(crate) fn within(bytes: Vec<u8>, limit: usize) -> io::Result<Vec<u8>> {
    if bytes.len() > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

pub(crate) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    match usize::try_from(file.metadata()?.len()) {
        Ok(expected) if expected <= limit => read_stream(file, expected, limit),
        _ => Err(too_large(limit)),
    }
}

/// On Unix, only its owner can enter a folder that this makes.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut folder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}

/// Makes the file and its folders if need be. On Unix, only its owner can read one that was empty.
pub(crate) fn append_privately(path: &Path) -> io::Result<File> {
    create_private_folder(path.parent().unwrap_or(Path::new("")))?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.read(true).append(true).create(true).open(path)?;
    #[cfg(unix)]
    if file.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    Ok(file)
}

/// Locks a file, unless another process keeps it locked for a second: that one may be suspended.
pub(crate) fn lock_soon(file: &File) -> io::Result<bool> {
    for _ in 0..100 {
        match file.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(10)),
            locked => return Ok(locked.map(|()| true)?),
        }
    }
    Ok(false)
}

/// A policy, config or model file.
pub(crate) fn read_settings(path: &Path) -> io::Result<String> {
    io::read_to_string(read(path, limits::SETTINGS_BYTES)?.as_slice())
}

pub(crate) fn parse_json5<T: DeserializeOwned>(text: &str) -> Result<T, InputError> {
    // `json5` recurses without a bound. Closing brackets in strings and comments could hide depth
    // from a running count, so the bound is on opening ones, with a stack that has room for all.
    const STACK_PER_LEVEL: usize = 4 << 10;
    let levels = text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count();
    if levels > limits::SETTINGS_BRACKETS {
        let cause = format!("has more than the limit of {} lists and objects", limits::SETTINGS_BRACKETS);
        return Err(InputError::new(InputKind::OverLimit, cause));
    }
    let room = (levels + 64) * STACK_PER_LEVEL;
    stacker::maybe_grow(room, room, || json5::from_str(text)).map_err(|error| {
        let is_well_formed = || json5::from_str::<serde::de::IgnoredAny>(text).is_ok();
        InputError {
            kind: if stacker::maybe_grow(room, room, is_well_formed) { InputKind::Content } else { InputKind::Syntax },
            position: error.position().map(|at| Position { line: at.line + 1, column: at.column + 1 }),
            cause: without_position(&error),
        }
    })
}

/// An absolute path without links, though its last parts may not exist yet.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone())
}
