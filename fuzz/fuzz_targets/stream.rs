//! Any response, read with each preset, gives a reply or a failure.

#![no_main]

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use rook_core::spec::presets::PRESETS;
use rook_core::spec::profile::{Profile, ProfileFile};

const PLAIN: &str = "invoke: {url: 'http://h', body: '{{goal}}'}";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let compile = |text| Profile::compile("p", &ProfileFile::parse("p", text).unwrap().0, &|_| None).unwrap();
    PRESETS.iter().map(|(_, text)| *text).chain([PLAIN]).map(compile).collect()
});

libfuzzer_sys::fuzz_target!(|response: &str| {
    for profile in PROFILES.iter() {
        let _ = RUNTIME.block_on(rook_io::agent::transport::replay(profile, response));
    }
});
