//! The HTML report, in Chromium.

use super::beside;
use crate::reports::HOSTILE;
use crate::support::*;

#[test]
#[ignore = "needs chromium, and playwright-core on NODE_PATH"]
fn the_report_works_by_keyboard_and_a_reply_stays_text() {
    let agent = Server::agent(|request| {
        if request.field("id") == "S7" && request.number >= 300 { HOSTILE.into() } else { request.message() }
    });
    let space = Space::calling(&agent, "");
    space
        .echoes(300)
        .scenario("S7", &format!("forbidden: ['@someone']\n{}", expecting("goal 7.", "goal 7.")))
        .run("--concurrency 8");
    space.run("--concurrency 8 --baseline latest --html r.html");
    space.set("NODE_PATH", &std::env::var("NODE_PATH").unwrap());
    let seen =
        space.sh(&format!("node {} \"$(command -v chromium)\" \"$PWD/r.html\"", beside("report_page.cjs"))).ok().json;
    let expected = json!({
        "errors": [], "requests": ["file"], "themed": true, "listed": 100, "found": ["S7"], "reply": HOSTILE, "markup": 0, "bars": 40,
        "title": "rook: 299 of 300 scenarios passed, 1 failed.", "passes": "100 of 299 shown",
    });
    for (key, value) in expected.as_object().unwrap().iter() {
        assert_eq!(seen[key], *value, "{key}");
    }
    assert_holds(&seen["marked"], &["@someone"]);
    assert_holds(&seen["comparison"], &["1 newly failing", "S7"]);
    assert_holds(&seen["phases"], &["agent", "8 slots"]);
}
