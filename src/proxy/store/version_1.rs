//! What a store has of format version 1: a redb file, which is turned into today's, and that version's records.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::{Damaged, LoadedRecords, SPACES, Store, StoreError, embedded, file};
use crate::base::Digest;
use crate::base::time::Milliseconds;
use crate::state::version_1::OldRecord;

/// A record of version 1 is named by its history alone. It is never written again, and so expires.
impl dyn Store {
    pub fn holds_version_1(&self) -> Result<bool, StoreError> {
        self.has_name(&"?".repeat(Digest::default().to_string().len()))
    }

    pub fn load_version_1(&self, histories: &[Digest]) -> Result<LoadedRecords<Digest, OldRecord>, StoreError> {
        self.load_version(1, histories)
    }
}

pub(super) fn is_at(path: &Path) -> bool {
    let mut opening = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut opening)).is_ok() && &opening == b"redb"
}

/// The old file goes only once the new one is whole and on disk. The two may have one name.
pub(super) fn convert(old: &Path, new: &Path) -> Result<(), StoreError> {
    let is_in_place = old == new;
    let new = if is_in_place { old.canonicalize()? } else { new.to_owned() };
    let database = Database::builder().set_check_integrity_on_open(true).open(old).map_err(|error| -> StoreError {
        match error {
            DatabaseError::DatabaseAlreadyOpen => "an earlier release has it open; stop that proxy first".into(),
            DatabaseError::Storage(redb::StorageError::Corrupted(cause)) => Damaged(cause).into(),
            other => other.into(),
        }
    })?;
    let draft = tempfile::NamedTempFile::new_in(new.parent().filter(|folder| *folder != "").unwrap_or(Path::new(".")))?;
    let mut connection = file::connect(draft.path())?;
    let (transaction, snapshot) = (connection.transaction()?, database.begin_read()?);
    for space in SPACES {
        let table = match snapshot.open_table(TableDefinition::<&str, (Milliseconds, &[u8])>::new(space)) {
            Err(TableError::TableDoesNotExist(_)) => continue,
            table => table?,
        };
        for row in table.iter()? {
            let (name, row) = row?;
            transaction.execute(embedded::PUT, (space, name.value(), row.value().0, row.value().1))?;
        }
    }
    transaction.commit()?;
    connection.close().map_err(|(_, error)| error)?;
    drop((snapshot, database));
    draft.as_file().sync_all()?;
    draft.persist(&new)?;
    if !is_in_place {
        std::fs::remove_file(old)?;
    }
    Ok(())
}
