//! Moves one file to or from a store, a piece at a time, and checks it against its hash.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

pub(super) fn hash_of(path: &Path) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_string())
}

/// Returns `false`, and stores nothing, if the file no longer has this hash.
pub(super) async fn upload(store: Arc<dyn ObjectStore>, key: Key, path: &Path, hash: &str) -> io::Result<bool> {
    let mut pieces = ReaderStream::with_capacity(tokio::fs::File::open(path).await?, 1 << 18);
    let mut writer = BufWriter::new(store, key).with_max_concurrency(2);
    let mut hasher = blake3::Hasher::new();
    while let Some(piece) = pieces.try_next().await? {
        hasher.update(&piece);
        writer.put(piece).await?;
    }
    if hasher.finalize().to_hex().as_str() != hash {
        writer.abort().await?;
        return Ok(false);
    }
    writer.shutdown().await.map(|()| true)
}

/// Returns `false`, and leaves the file as it was, if what came does not have this hash.
pub(super) async fn download(store: &dyn ObjectStore, key: &Key, path: &Path, hash: &str) -> io::Result<bool> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mode = std::fs::metadata(path).map_or(0o644, |existing| crate::sys::os::mode(&existing));
    let mut file = tempfile::Builder::new().permissions(crate::sys::os::permissions(mode)).tempfile_in(folder)?;
    let mut pieces = store.get(key).await?.into_stream();
    let mut hasher = blake3::Hasher::new();
    while let Some(piece) = pieces.try_next().await? {
        hasher.update(&piece);
        file.write_all(&piece)?;
    }
    let is_whole = hasher.finalize().to_hex().as_str() == hash;
    if is_whole {
        file.persist(path)?;
    }
    Ok(is_whole)
}
