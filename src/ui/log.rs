//! Diagnostics on stderr, as `ROOK_LOG` asks for them. They are masked like all else that is shown.

use std::io::{self, Write};
use std::sync::{Arc, LazyLock, Mutex};

use rook_core::secret::Masker;
use rook_core::{Problem, Result, text};
use rook_io::lock;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// The subscriber is the process's own, so it cannot borrow a console's masker.
static MASKER: LazyLock<Mutex<Arc<Masker>>> = LazyLock::new(Mutex::default);

/// Starts logging if `ROOK_LOG` names a level. Only rook's own crates log: a library's trace can hold a secret in a
/// form that no masker knows.
pub(crate) fn start() -> Result<()> {
    let Some(asked) = std::env::var("ROOK_LOG").ok().filter(|level| !level.is_empty()) else { return Ok(()) };
    let unknown = |_| {
        Problem::new(format!("ROOK_LOG is `{asked}`, which is not a level")).remedy("Use error, warn, info or debug.")
    };
    let level: LevelFilter = asked.parse().map_err(unknown)?;
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_writer(|| MaskedStderr).finish();
    // At the prompt, an earlier line has started it.
    let _ = subscriber.with(Targets::new().with_target("rook", level)).try_init();
    Ok(())
}

pub(super) fn mask_with(masker: &Arc<Masker>) {
    *lock(&MASKER) = masker.clone();
}

/// It is given each event whole.
struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let masker = lock(&MASKER).clone();
        let line = String::from_utf8_lossy(event);
        // On one line, so that no text of an agent's can pass for a further event.
        writeln!(io::stderr(), "{}", text::printable(&text::one_line(&masker.text(&line))))?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
