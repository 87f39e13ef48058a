//! Replacing a file in one step. The library and the command each compile this module.
//!
//! The new contents go into a hidden draft beside the file, which is then renamed. A writer holds a lock on its draft, and
//! the system releases that when the process dies. So a draft that can be locked was abandoned, and the next write removes it.

use std::fs::{self, DirEntry, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use tempfile::NamedTempFile;

const DRAFT_PREFIX: &str = ".egrad-";
const DRAFT_SUFFIX: &str = ".draft";

/// Replaces a file by `bytes`.
#[allow(dead_code, reason = "some sets of features only stream")]
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

/// Replaces a file by what `write` writes. A failure or a crash leaves the old file whole.
pub(crate) fn replace_with(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| buffered.flush())
    };
    let replace = || {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            // A device or a pipe is written to, not replaced. It cannot seek, which writing an archive needs.
            let (mut device, mut spool) = (File::create(path)?, tempfile::tempfile()?);
            fill(&spool)?;
            spool.rewind()?;
            return io::copy(&mut spool, &mut device).map(drop);
        }
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let folder = target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        remove_abandoned_drafts(folder);
        let draft = locked_draft(folder)?;
        fill(draft.as_file())?;
        if let Some(metadata) = existing {
            draft.as_file().set_permissions(metadata.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(target).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(|cause| io::Error::new(cause.kind(), format!("cannot write {}: {cause}", path.display())))
}

fn locked_draft(folder: &Path) -> io::Result<NamedTempFile> {
    loop {
        let draft = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .suffix(DRAFT_SUFFIX)
            .make_in(folder, |path| File::create_new(path))?;
        // On a file system without locks, no other writer can lock the draft either, so none removes it.
        let _ = draft.as_file().lock();
        // Another writer may have removed it in the moment before it was locked.
        if draft.path().try_exists()? {
            return Ok(draft);
        }
    }
}

/// A draft that cannot be removed, such as another user's, does not hinder a write.
fn remove_abandoned_drafts(folder: &Path) {
    let is_draft = |entry: &DirEntry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(is_draft) {
        if let Ok(draft) = File::open(entry.path())
            && draft.try_lock_shared().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
