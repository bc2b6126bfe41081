//! The server of `rook ui`. Its pages are tested in a browser, among the tests that need other programs.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

pub(crate) struct Viewer {
    pub(crate) url: String,
    _process: Running,
}

impl Viewer {
    pub(crate) fn start(space: &Space) -> Self {
        let process = space.spawn("ui --port 0 --json");
        wait_until("the viewer gives its address", || process.stderr().contains("Ctrl-C"));
        let url =
            process.stderr().split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap().to_owned();
        Self { url, _process: process }
    }

    fn host(&self) -> &str {
        self.url.trim_start_matches("http://").split('/').next().unwrap()
    }

    /// The cookie that the printed address sets.
    fn cookie(&self) -> String {
        format!("Cookie: rook-{}={}\r\n", self.host().rsplit(':').next().unwrap(), self.url.rsplit('=').next().unwrap())
    }

    /// The status and the body. `headers` may replace the host.
    fn send(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.host()) };
        let cookie = if headers.contains("Cookie:") { String::new() } else { self.cookie() };
        let mut stream = TcpStream::connect(self.host()).unwrap();
        write!(
            stream,
            "{line} HTTP/1.1\r\n{host}{cookie}{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.send(&format!("GET /api/{path}"), "", "").1).unwrap()
    }

    fn latest(&self) -> String {
        self.get("runs")["runs"].as_array().unwrap().last().unwrap()["key"].as_str().unwrap().to_owned()
    }
}

#[test]
fn it_answers_only_its_own_page_and_only_about_runs() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    space.echoes(1).run("--out elsewhere");
    let viewer = Viewer::start(&space);
    assert_eq!(viewer.send("GET /", "", "").0, 200);
    let with_token = format!("GET /?{}", viewer.url.rsplit('?').next().unwrap());
    assert_eq!(["GET /", &with_token].map(|line| viewer.send(line, "Cookie: a=b\r\n", "").0), [403, 200]);
    let strangers = [
        "Cookie: rook-1=guess\r\n",
        "Host: rebound.example\r\n",
        "Host: localhost.example:80\r\n",
        "Origin: http://other.example\r\n",
        "Origin: http://127.0.0.1:1\r\n",
        "Origin: null\r\n",
        "Sec-Fetch-Site: cross-site\r\n",
    ];
    for header in strangers {
        assert_eq!(viewer.send("GET /api/runs", header, "").0, 403, "{header}");
    }
    let outside = format!("/api/summary?run={}/elsewhere", space.root.display());
    for path in [
        "/../../etc/passwd",
        "/.testmuai/rook/settings.json",
        "/api/summary?run=a/../../../../../../../elsewhere",
        &outside,
    ] {
        assert_eq!(viewer.send(&format!("GET {path}"), "", "").0, 404, "{path}");
    }
    assert_eq!(viewer.send("POST /api/mark", "Content-Type: text/plain\r\n", "{}").0, 415);
    space.rook(&format!("ui --port {}", viewer.host().split(':').nth(1).unwrap())).refuses(&["cannot listen"]);
}

#[test]
fn it_follows_scenarios_across_runs_and_gives_evidence_whole() {
    let long = "word ".repeat(50_000);
    let said = long.clone();
    let agent = Server::agent(move |request| match request.field("id").as_str() {
        "S2" if request.number / 2 == 1 => said.clone(),
        _ => request.message(),
    });
    let space = Space::calling(&agent, "");
    space.echoes(2).run("").passes(2);
    let viewer = Viewer::start(&space);
    space.run("");
    let run = viewer.latest();
    let attempts = viewer.get(&format!("attempts?run={run}&scenario=S2"));
    assert_eq!(attempts[0]["passages"][1]["text"].as_str().unwrap().trim(), long.trim());
    assert_eq!(viewer.get(&format!("rows?run={run}&q=WORD+word"))["matching"], 1);
    space.run("");
    let flaky = &viewer.get("unsteady")["agents"][0]["flaky"]["first"][0]["change"];
    assert_eq!(*flaky, json!({"scenario_id": "S2", "profile_id": "p", "flips": 2, "runs": 3, "passes": 2}));
    assert_eq!(viewer.get("history?agent=a&scenario=S2")["results"][1]["badge"]["text"], FAIL);
}

#[test]
fn a_marked_grade_becomes_a_row_that_calibration_reads() {
    let agent = Server::echo();
    let judge = Server::start(|_| completion(ruling(&[("C1", "so sorry", FAIL)])));
    let space = Space::calling(&agent, "");
    let scenario = "goal: so sorry\nexpect: [not_judge: {statement: It apologises., reference: No.}, contains: so]";
    space.model(&judge).scenario("S1", scenario).run("").passes(1);
    let viewer = Viewer::start(&space);
    let mark = |criterion: &str, is_right: bool| {
        let source = json!({"run": viewer.latest(), "scenario": "S1", "attempt": 1, "criterion": criterion});
        let body = json!({"source": source, "is_right": is_right}).to_string();
        viewer.send("POST /api/mark", "Content-Type: application/json\r\n", &body).0
    };
    assert_eq!([mark("C1", true), mark("C1", false), mark("C2", true)], [200, 200, 404]);
    let row: Value = serde_json::from_str(&space.read(".testmuai/rook/labels.jsonl")).unwrap();
    assert_eq!([&row["criterion"], &row["label"], &row["reference"]], ["It apologises.", "pass", "No."]);
    let twice = space.read(".testmuai/rook/labels.jsonl").repeat(2);
    space.write(".testmuai/rook/labels.jsonl", twice);
    let found = space.rook("judge calibrate .testmuai/rook/labels.jsonl --json").ok().json;
    assert_eq!(found["confusion"]["pass"]["fail"], 1);
}

#[test]
fn a_scenario_that_broke_for_a_while_and_was_mended_is_not_flaky() {
    let space = Space::shell("cat reply", "");
    space.scenario("S1", &expecting("hi", "good"));
    let viewer = Viewer::start(&space);
    let counts_after = |replies: &[&str]| {
        replies.iter().for_each(|reply| drop(space.write("reply", reply).run("")));
        ["flaky", "broken"].map(|list| viewer.get("unsteady")["agents"][0][list]["count"].clone())
    };
    assert_eq!(counts_after(&["good", "bad", "bad", "bad", "good", "good", "good"]), [0, 0]);
    assert_eq!(counts_after(&["bad"]), [0, 1]);
    assert_eq!(counts_after(&["good"]), [1, 0]);
}
