//! A workspace and a home of one test's own, and the program run there with a clean environment.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal};

use super::{Server, Value, expecting, json, wait_until};

pub(crate) const AGENT: &str = ".testmuai/rook/projects/p/agents/a";

pub(crate) struct Space {
    pub root: PathBuf,
    pub home: PathBuf,
    variables: Mutex<Vec<(String, String)>>,
    temporary: tempfile::TempDir,
}

/// A process that is killed if its test ends first.
pub(crate) struct Running {
    pub child: Child,
    streams: [tempfile::NamedTempFile; 2],
}

#[derive(Debug)]
pub(crate) struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
    /// Stdout, if it is one JSON document.
    pub json: Value,
}

impl Space {
    /// A folder with nothing in it.
    pub(crate) fn empty() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let [root, home] = ["work", "home"].map(|name| temporary.path().canonicalize().unwrap().join(name));
        fs::create_dir(&root).unwrap();
        Self { root, home, variables: Mutex::default(), temporary }
    }

    pub(crate) fn with_profile(profile: &str) -> Self {
        let space = Self::empty();
        space.write(&format!("{AGENT}/profiles/p.yaml"), format!("{profile}\nverified: true\n"));
        space
    }

    /// The usual HTTP profile. `more` is YAML that is merged into it.
    pub(crate) fn calling(server: &Server, more: &str) -> Self {
        let mut profile = json!({
            "invoke": {"url": format!("{}/chat", server.url), "body": {"message": "{{goal}}", "session": "{{session}}", "id": "{{scenario_id}}"}},
            "result": {"from": "json_path", "path": "$.reply"},
            "conversation": {"kind": "session"},
        });
        merge(&mut profile, serde_yaml::from_str(&more.replace("URL", &server.url)).unwrap_or(json!({})));
        Self::with_profile(&serde_yaml::to_string(&profile).unwrap())
    }

    /// A shell script as the agent, with the goal as `$1`.
    pub(crate) fn shell(script: &str, more: &str) -> Self {
        Self::with_profile(&format!(
            "invoke: {{argv: [sh, -c, {}, sh, '{{{{goal}}}}', '{{{{workdir}}}}']}}\n{more}",
            json!(script)
        ))
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// The file is made by another process, so that no fork of this one can hold it open for writing when it is run.
    pub(crate) fn script(&self, path: &str, body: &str) -> &Self {
        self.write(&format!("{path}.new"), format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.root.join(format!("{path}.new")), fs::Permissions::from_mode(0o755)).unwrap();
        self.sh(&format!("cp -p {path}.new {path} && rm {path}.new")).ok();
        self
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_default()
    }

    pub(crate) fn yaml(&self, path: &str) -> Value {
        serde_yaml::from_str(&self.read(path)).unwrap()
    }

    pub(crate) fn scenario(&self, id: &str, yaml: &str) -> &Self {
        self.write(&format!("{AGENT}/scenarios/{id}.yaml"), yaml)
    }

    /// The scenarios `S1` to `S<count>`.
    pub(crate) fn scenarios(&self, count: usize, yaml: impl Fn(usize) -> String) -> &Self {
        for n in 1..=count {
            let _ = self.scenario(&format!("S{n}"), &yaml(n));
        }
        self
    }

    /// Scenarios that an agent passes by repeating the goal, `goal <n>.`.
    pub(crate) fn echoes(&self, count: usize) -> &Self {
        self.scenarios(count, |n| expecting(&format!("goal {n}."), &format!("goal {n}.")))
    }

    pub(crate) fn set(&self, name: &str, value: &str) -> &Self {
        self.variables.lock().unwrap().push((name.into(), value.into()));
        self
    }

    pub(crate) fn model(&self, server: &Server) -> &Self {
        self.set("ROOK_MODEL", "openai:mock").set("OPENAI_BASE_URL", &server.url)
    }

    pub(crate) fn settings(&self, settings: Value) -> &Self {
        self.write(".testmuai/rook/settings.json", settings.to_string())
    }

    /// `program`, with `rook` on its PATH and nothing of the developer's own environment.
    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!(
            "{}:{}",
            Path::new(env!("CARGO_BIN_EXE_rook")).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        command
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", path)
            .env("HOME", &self.home)
            .env("ROOK_HOME", &self.home)
            .env("TMPDIR", self.temporary.path());
        command.envs(self.variables.lock().unwrap().clone());
        command
    }

    pub(crate) fn start(&self, mut command: Command) -> Running {
        let streams = [(); 2].map(|()| tempfile::NamedTempFile::new_in(self.temporary.path()).unwrap());
        let [out, err] = [0, 1].map(|n| File::create(streams[n].path()).unwrap());
        Running { child: command.stdin(Stdio::null()).stdout(out).stderr(err).spawn().unwrap(), streams }
    }

    pub(crate) fn spawn(&self, arguments: &str) -> Running {
        let mut command = self.command(env!("CARGO_BIN_EXE_rook"));
        command.args(shlex::split(arguments).unwrap());
        self.start(command)
    }

    pub(crate) fn rook(&self, arguments: &str) -> Output {
        self.spawn(arguments).finish()
    }

    pub(crate) fn sh(&self, script: &str) -> Output {
        let mut command = self.command("sh");
        command.args(["-ec", script]);
        self.start(command).finish()
    }

    /// `rook run --json`, which must end with status 0.
    #[track_caller]
    pub(crate) fn run(&self, flags: &str) -> Output {
        let has_a_gate =
            ["--strict", "--fail-on", "--min-pass-rate", "--no-gate"].iter().any(|flag| flags.contains(flag));
        self.rook(&format!("run --json {} {flags}", if has_a_gate { "" } else { "--no-gate" })).ok()
    }
}

fn merge(into: &mut Value, more: Value) {
    match more {
        Value::Object(map) if into.is_object() => map.into_iter().for_each(|(key, value)| merge(&mut into[key], value)),
        Value::Null if into.get("invoke").is_some() => {}
        other => *into = other,
    }
}

impl Running {
    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.streams[0].path()).unwrap()).into_owned()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.streams[1].path()).unwrap()).into_owned()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn finish(self) -> Output {
        self.finish_with_peak().0
    }

    /// Also gives the most memory that it held, in KiB.
    pub(crate) fn finish_with_peak(mut self) -> (Output, usize) {
        let mut peak = 0;
        let status = format!("/proc/{}/status", self.child.id());
        let started = std::time::Instant::now();
        while !self.has_ended() {
            let high_water = |text: String| text.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok();
            peak = fs::read_to_string(&status).ok().and_then(high_water).unwrap_or(peak);
            assert!(started.elapsed().as_secs() < 240, "it hangs:\n{}", self.stderr());
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        let out = fs::read_to_string(self.streams[0].path()).unwrap();
        let err = self.stderr();
        (
            Output {
                code: self.child.wait().unwrap().code().unwrap_or(-1),
                json: serde_json::from_str(&out).unwrap_or_default(),
                out,
                err,
            },
            peak,
        )
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) {
        wait_until(&format!("it said `{text}`"), || self.stderr().contains(text));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Output {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.err, self.out);
        assert!(self.json.is_null() || self.json["ok"] == (code != 1), "{}", self.out);
        self
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn says(self, parts: &[&str]) -> Self {
        super::assert_holds(format!("{}\n{}", self.err, self.out), parts);
        self
    }

    /// Ends with status 1, and says each of `parts`.
    #[track_caller]
    pub(crate) fn refuses(self, parts: &[&str]) -> Self {
        self.exits(1).says(parts)
    }

    pub(crate) fn dir(&self) -> PathBuf {
        self.json["dir"].as_str().unwrap().into()
    }

    pub(crate) fn total(&self, name: &str) -> u64 {
        self.json["report"]["totals"][name].as_u64().unwrap()
    }

    #[track_caller]
    pub(crate) fn passes(self, count: u64) -> Self {
        assert_eq!(
            (self.total("passed"), self.total("planned"), self.total("unrunnable")),
            (count, count, 0),
            "{}",
            self.err
        );
        self
    }

    #[track_caller]
    pub(crate) fn file(&self, scenario: &str, name: &str) -> Value {
        let text = fs::read_to_string(self.dir().join("scenarios").join(scenario).join(name));
        serde_yaml::from_str(&text.unwrap_or_else(|error| panic!("{scenario}/{name}: {error}\n{}", self.err))).unwrap()
    }

    #[track_caller]
    pub(crate) fn verdict(&self, scenario: &str) -> Value {
        self.file(scenario, "verdict.yaml")
    }

    #[track_caller]
    pub(crate) fn response(&self, scenario: &str) -> Value {
        self.file(scenario, "response.json")
    }

    /// The statuses of `S1`, `S2` and so on.
    #[track_caller]
    pub(crate) fn gives(self, statuses: &[&str]) -> Self {
        for (n, status) in (1..).zip(statuses) {
            let verdict = self.verdict(&format!("S{n}"));
            assert_eq!(verdict["status"], *status, "S{n}: {verdict:#}");
        }
        self
    }

    /// The scenario is an invocation error whose message holds `parts`.
    #[track_caller]
    pub(crate) fn errs(self, scenario: &str, parts: &[&str]) -> Self {
        let verdict = self.verdict(scenario);
        let response = self.response(scenario);
        assert_eq!(
            (&verdict["unverifiable_reason"], &response["status"]),
            (&json!("agent_never_ran"), &json!("error")),
            "{response:#}"
        );
        super::assert_holds(response["error"].as_str().unwrap(), parts);
        self
    }
}

pub(crate) fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut found = rook_io::sys::files::below(folder).unwrap();
    found.sort();
    found
}
