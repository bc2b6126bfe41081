//! The same work through other tools, where they are on PATH. Each saves its results in its usual way.
//!
//! A peer that fails costs nothing, which the workloads report as a failure.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::measure::Cost;

pub(crate) fn is_installed(program: &str) -> bool {
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file());
    (!found).then(|| println!("  {program} is not on PATH"));
    found
}

pub(crate) fn hurl(dir: &Path, url: &str, count: usize, jobs: usize) -> Cost {
    fs::create_dir(dir.join("tests")).unwrap();
    for n in 0..count {
        let test = format!(
            "POST {url}\n{{\"message\": \"hello number {n}\"}}\nHTTP 200\n[Asserts]\njsonpath \"$.reply\" contains \"hello\"\n"
        );
        fs::write(dir.join(format!("tests/{n}.hurl")), test).unwrap();
    }
    let mut command = Command::new("hurl");
    command.args(["--test", "--jobs", &jobs.to_string(), "--report-json", "report", "tests"]).current_dir(dir);
    Cost::if_it_succeeds(&command).unwrap_or_default()
}

pub(crate) fn promptfoo_http(url: &str) -> Value {
    json!({"id": "http", "config": {"url": url, "method": "POST", "body": {"message": "{{prompt}}"}, "transformResponse": "json.reply"}})
}

pub(crate) fn promptfoo_config(dir: &Path, provider: Value, count: usize) -> PathBuf {
    let tests: Vec<_> =
        (0..count).map(|n| json!({"vars": {"n": n}, "assert": [{"type": "contains", "value": "hello"}]})).collect();
    let path = dir.join("config.json");
    let config = json!({"prompts": ["hello number {{n}}"], "providers": [provider], "tests": tests});
    fs::write(&path, config.to_string()).unwrap();
    path
}

pub(crate) fn promptfoo(dir: &Path, provider: Value, count: usize, jobs: usize) -> Cost {
    promptfoo_config(dir, provider, count);
    let mut command = Command::new("promptfoo");
    command
        .args(["eval", "-c", "config.json", "-j", &jobs.to_string(), "--no-cache", "--no-table"])
        .current_dir(dir)
        .env("PROMPTFOO_CONFIG_DIR", dir);
    command.envs(
        ["TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION"]
            .map(|feature| (format!("PROMPTFOO_DISABLE_{feature}"), "1")),
    );
    Cost::if_it_succeeds(&command).unwrap_or_default()
}

pub(crate) const K6_REPLY: &str = "check(response, { greets: (own) => own.json('reply').includes('hello') });";
pub(crate) const K6_STREAM: &str = "let text = '';
  for (const line of response.body.split('\\n')) {
    if (line.startsWith('data: {')) text += JSON.parse(line.slice(6)).choices[0].delta.content;
  }
  check(text, { greets: (own) => own.includes('hello'), sound: (own) => !own.toLowerCase().includes('traceback') });";

/// Requests a second. `checking` is the script that checks each `response`.
pub(crate) fn k6(dir: &Path, url: &str, checking: &str, users: usize, seconds: usize) -> f64 {
    let script = format!(
        "import http from 'k6/http'; import {{ check }} from 'k6';
export default function () {{
  const response = http.post({}, JSON.stringify({{ message: 'hello' }}));
  {checking}
}}",
        json!(url)
    );
    fs::write(dir.join("load.js"), script).unwrap();
    let flags =
        format!("run --no-usage-report --address= --quiet -u {users} -d {seconds}s --summary-export out.json load.js");
    assert!(Command::new("k6").args(flags.split(' ')).current_dir(dir).output().unwrap().status.success());
    let summary: Value = serde_json::from_slice(&fs::read(dir.join("out.json")).unwrap()).unwrap();
    assert_eq!(summary["metrics"]["checks"]["fails"], 0);
    summary["metrics"]["iterations"]["rate"].as_f64().unwrap()
}

/// The figure on the line of wrk's report that starts with `label`. A latency is in milliseconds.
pub(crate) fn wrk(url: &str, connections: usize, seconds: usize, label: &str) -> f64 {
    let flags = format!("-t1 -c{connections} -d{seconds}s --latency {url}");
    let report = String::from_utf8(Command::new("wrk").args(flags.split(' ')).output().unwrap().stdout).unwrap();
    let figure = report.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap();
    figure.trim().trim_end_matches("ms").parse().unwrap()
}
