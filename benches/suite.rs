//! A workspace of like scenarios, as files or as the rows of a suite: each posts a goal, and makes one `contains` check.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::measure::{Cost, on_two_threads};

pub(crate) struct Suite {
    pub root: PathBuf,
    count: usize,
}

impl Suite {
    pub(crate) fn http(root: PathBuf, url: &str, count: usize, turns: usize) -> Self {
        Self::new(root, http_profile(url), count, turns)
    }

    pub(crate) fn rows(root: PathBuf, url: &str, count: usize, turns: usize) -> Self {
        Self::of_item(root, http_profile(url), json!({"setup_messages": vec!["hello"; turns - 1]}), count)
    }

    /// The keys of `own` replace those of the usual item.
    pub(crate) fn of_item(root: PathBuf, profile: Value, own: Value, count: usize) -> Self {
        let suite = Self::empty(root, profile, count);
        let mut item =
            json!({"id": "SC", "each": "rows.csv", "goal": "hello number {{ id }}", "expect": [{"contains": "hello"}]});
        item.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        let table: String = (0..count).map(|n| format!("{n}\n")).collect();
        fs::write(suite.agent().join("suites/suite.yaml"), format!("scenarios: [{item}]")).unwrap();
        fs::write(suite.agent().join("suites/rows.csv"), format!("id\n{table}")).unwrap();
        suite
    }

    pub(crate) fn new(root: PathBuf, profile: Value, count: usize, turns: usize) -> Self {
        let suite = Self::empty(root, profile, count);
        let setup =
            if turns > 1 { format!("setup_messages: {}\n", json!(vec!["hello"; turns - 1])) } else { String::new() };
        on_two_threads(count, |n| {
            let text = format!(
                "title: Greeting {n}\n{setup}goal: hello number {n}\nacceptance_criteria:\n  - check: contains\n    params:\n      value: hello\n"
            );
            fs::write(suite.scenario(n), text).unwrap();
        });
        suite
    }

    /// Gives each of its rows a second check.
    pub(crate) fn add_python_check(&self) {
        let suite = self.agent().join("suites/suite.yaml");
        let defaults = "defaults: {expect: [{script: {file: checks.py, function: greets}}]}";
        fs::write(&suite, format!("{}\n{defaults}", fs::read_to_string(&suite).unwrap())).unwrap();
        fs::write(suite.with_file_name("checks.py"), "def greets(reply, context):\n    return 'hello' in reply\n")
            .unwrap();
    }

    pub(crate) fn empty(root: PathBuf, mut profile: Value, count: usize) -> Self {
        let suite = Self { root, count };
        for folder in ["profiles", "scenarios", "suites"] {
            fs::create_dir_all(suite.agent().join(folder)).unwrap();
        }
        profile["verified"] = true.into();
        fs::write(suite.agent().join("profiles/p.yaml"), profile.to_string()).unwrap();
        suite
    }

    pub(crate) fn agent(&self) -> PathBuf {
        self.root.join(".testmuai/rook/projects/p/agents/a")
    }

    pub(crate) fn scenario(&self, n: usize) -> PathBuf {
        self.agent().join(format!("scenarios/SC-{n}.yaml"))
    }

    pub(crate) fn rook(&self, arguments: &str) -> Command {
        let program = std::env::var_os("ROOK_PROGRAM").unwrap_or_else(|| env!("CARGO_BIN_EXE_rook").into());
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.root)
            .env("ROOK_HOME", self.root.join("home"))
            .envs(
                ["TOKEN", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"]
                    .map(|name| (name, "tk-9fQ2xLm7Vb41Zs8Kd03Rw")),
            );
        command
    }

    /// A run counts only if every scenario passed.
    pub(crate) fn run(&self, flags: &str) -> Cost {
        let cost = Cost::of(self.rook(&format!("run {flags}")));
        assert_eq!(self.report()["totals"]["passed"], self.count, "{}", self.report());
        cost
    }

    pub(crate) fn latest(&self) -> PathBuf {
        let runs = fs::read_dir(self.agent().join("runs")).unwrap().map(|entry| entry.unwrap().path());
        runs.max_by_key(|run| fs::metadata(run.join("run.yaml")).and_then(|file| file.modified()).unwrap()).unwrap()
    }

    /// What the latest run takes on the disk, in whole blocks.
    pub(crate) fn megabytes(&self) -> f64 {
        let used = Command::new("du").arg("-sk").arg(self.latest()).output().unwrap().stdout;
        String::from_utf8_lossy(&used).split('\t').next().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    pub(crate) fn report(&self) -> Value {
        serde_yaml::from_str(&fs::read_to_string(self.latest().join("report.yaml")).unwrap()).unwrap()
    }
}

pub(crate) fn http_profile(url: &str) -> Value {
    // The token keeps masking at work, as it is for most users.
    let headers = json!({"Authorization": "Bearer ${TOKEN}"});
    let invoke = json!({"url": url, "headers": headers, "body": {"message": "{{goal}}", "session": "{{session}}"}});
    json!({"invoke": invoke, "result": {"from": "json_path", "path": "$.reply"}, "conversation": {"kind": "session"}})
}
