//! Work on every core.

use rayon::prelude::*;

/// A few items are not worth starting threads for.
pub(crate) fn in_parallel<A: Send, B: Send>(items: Vec<A>, map: impl Fn(A) -> B + Sync + Send) -> Vec<B> {
    if items.len() < 16 { items.into_iter().map(map).collect() } else { items.into_par_iter().map(map).collect() }
}
