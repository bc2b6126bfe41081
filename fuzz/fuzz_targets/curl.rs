//! Any pasted command gives a draft or a problem.

#![no_main]

use rook_authoring::onboard::Draft;

libfuzzer_sys::fuzz_target!(|command: &str| {
    let _ = Draft::from_curl("p", &format!("curl {command}"), None, &|_| Ok("a=b".into()), &|_| None);
    let _ = Draft::from_command("p", command);
});
