//! Any template is refused or renders.

#![no_main]

use rook_core::template::{Bindings, Scope};

libfuzzer_sys::fuzz_target!(|source: &str| {
    let lookup = |name: &str| name.len().is_multiple_of(2).then(|| source.to_owned());
    if let Ok(template) = Scope::new(&lookup).parse(source) {
        template.plain(&Bindings { goal: source.to_owned(), ..Bindings::default() });
    }
});
