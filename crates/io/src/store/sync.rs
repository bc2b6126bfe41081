//! Copies an agent's files and finished runs to and from a store that the user owns.
//!
//! Content is stored by hash, so an interrupted sync skips what has arrived. A listing is written last, under the
//! next number and only if that number is free, so no change is overwritten unseen.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use rook_core::run::sync::{self, Listing, TreeState};
use rook_core::{Context, Problem, Result, known_version, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::blobs;
use super::run::RunStore;
use crate::sys::files;
use crate::workspace::{Agent, ScenarioSet, settings};
use std::sync::Arc;

const SYNCED: [&str; 7] = ["agent.yaml", "findings.yaml", "features", "scenarios", "suites", "profiles", "scripts"];
const AT_ONCE: usize = 16;

/// A folder or bucket that checkouts share.
pub struct Remote {
    /// About credentials that are set and not read.
    pub warning: Option<Problem>,
    pub url: String,
    store: Arc<dyn ObjectStore>,
}

/// What a checkout last saw of its remote. It is kept in the agent's `state.json`, which is not committed.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncState {
    pub remote: Option<String>,
    files: Option<Listing>,
    runs: BTreeSet<String>,
    /// The length of each run's journal when it was pushed or pulled. A resume adds to it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    journal_bytes: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct StoredListing {
    version: u64,
    files: Listing,
}

/// What one push or pull moved.
#[derive(Debug, Serialize)]
pub struct SyncResult {
    pub agent_id: String,
    pub files: usize,
    pub runs: usize,
    pub tree: TreeState,
}

impl SyncState {
    pub fn of(agent: &Agent) -> Result<Self> {
        Ok(Self::deserialize(&settings::document(&agent.dir.join("state.json"))?["sync"]).unwrap_or_default())
    }

    fn save(&self, agent: &Agent) -> Result<()> {
        let path = agent.dir.join("state.json");
        let mut state = settings::document(&path)?;
        state["sync"] = json!(self);
        files::write(&path, files::pretty(&state))
    }

    /// The finished runs that the remote lacks, or that were resumed since, each with its name there. Test runs stay local.
    pub fn pending(&self, agent: &Agent) -> Vec<(RunStore, String)> {
        let named = agent
            .runs()
            .into_iter()
            .filter_map(|run| Some((run_name(&run)?, run)))
            .filter(|(name, run)| !self.runs.contains(name) || self.has_grown(name, run));
        let is_owed = |run: &RunStore| run.header().is_ok_and(|header| !header.test_mode) && run.is_finished();
        named.filter(|(_, run)| is_owed(run)).map(|(name, run)| (run, name)).collect()
    }

    fn has_grown(&self, name: &str, run: &RunStore) -> bool {
        self.journal_bytes.get(name).is_some_and(|synced| *synced < journal_bytes(&run.dir))
    }
}

fn journal_bytes(run: &Path) -> u64 {
    std::fs::metadata(run.join(super::run::JOURNAL)).map_or(0, |journal| journal.len())
}

/// Two checkouts can start a run in the same second, so the name holds more than the id.
fn run_name(run: &RunStore) -> Option<String> {
    let header = run.header().ok()?;
    Some(format!("{}_{}", header.id, &text::revision(format!("{}{}", header.created, header.pins.tree_hash))[7..15]))
}

impl Remote {
    /// Credentials come from the variables that each cloud's own tools read.
    pub fn open(url: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        crate::http::client::install_crypto();
        let unfit = |problem: Problem| {
            problem
                .remedy("Write file:///path, s3://bucket/prefix, gs://bucket/prefix or az://container/prefix.")
                .at("--remote")
        };
        let parsed = url::Url::parse(url).context(|| "the remote is not a URL").map_err(unfit)?;
        if !cfg!(feature = "cloud") && parsed.scheme() != "file" {
            return Err(Problem::missing_feature("cloud", "a remote that is not a folder").at("--remote"));
        }
        if parsed.password().is_some() {
            return Err(Problem::new("the remote's URL holds a password")
                .remedy("Pass credentials in variables.")
                .at("--remote"));
        }
        let options = super::cloud::options(variables);
        let warning = super::cloud::unread_credentials(parsed.scheme(), &options);
        let (store, prefix) =
            object_store::parse_url_opts(&parsed, options).context(|| format!("cannot open {url}")).map_err(unfit)?;
        Ok(Self { warning, url: url.to_owned(), store: Arc::new(PrefixStore::new(store, prefix)) })
    }

    /// The folder name of each project, with the id of each agent in it.
    pub async fn agents(&self) -> Result<Vec<(String, String)>> {
        let mut agents = Vec::new();
        for project in self.folders("projects").await? {
            agents.extend(
                self.folders(&format!("projects/{project}")).await?.into_iter().map(|agent| (project.clone(), agent)),
            );
        }
        Ok(agents)
    }

    pub async fn state(&self, agent: &Agent) -> Result<TreeState> {
        let local = listing(&agent.dir, &SYNCED)?;
        let mut seen = self.seen(agent)?;
        Ok(match tokio::time::timeout(Duration::from_secs(8), self.latest(agent, &mut seen)).await {
            Ok(Ok((_, remote))) => TreeState::of(&local, seen.files.as_ref(), remote.as_ref()),
            Ok(Err(_)) | Err(_) => TreeState::Unknown,
        })
    }

    pub async fn push(&self, agent: &Agent) -> Result<SyncResult> {
        ensure_no_credentials(agent)?;
        let local = listing(&agent.dir, &SYNCED)?;
        let mut seen = self.seen(agent)?;
        let (number, remote) = self.latest(agent, &mut seen).await?;
        let unseen = || {
            Problem::new(format!("the remote has changes to `{}` that this checkout has not seen", agent.id))
                .remedy("Run `rook sync --pull` first.")
        };
        let mut moved = SyncResult {
            agent_id: agent.id.clone(),
            files: 0,
            runs: 0,
            tree: TreeState::of(&local, seen.files.as_ref(), remote.as_ref()),
        };
        if moved.tree == TreeState::Diverged || (moved.tree == TreeState::Unsynced && remote.is_some()) {
            return Err(unseen());
        }
        let mut stored: HashSet<_> = self.names(&key(agent, "blobs")).await?.into_iter().collect();
        if matches!(moved.tree, TreeState::Ahead | TreeState::Unsynced) {
            moved.files = local
                .iter()
                .filter(|(path, hash)| remote.as_ref().and_then(|remote| remote.get(*path)) != Some(hash))
                .count();
            let name = format!("trees/{:08}", number + 1);
            if !self.store_all(agent, &agent.dir, &local, &mut stored, &name, PutMode::Create).await? {
                return Err(unseen());
            }
            moved.tree = TreeState::Clean;
        }
        seen.files = if moved.tree == TreeState::Clean { Some(local) } else { seen.files };
        seen.runs = self.names(&key(agent, "runs")).await?.into_iter().collect();
        seen.save(agent)?;
        for (run, name) in seen.pending(agent) {
            let mode = if seen.runs.contains(&name) { PutMode::Overwrite } else { PutMode::Create };
            let files = listing(&run.dir, &[""])?;
            self.store_all(agent, &run.dir, &files, &mut stored, &format!("runs/{name}"), mode).await?;
            seen.journal_bytes.insert(name.clone(), journal_bytes(&run.dir));
            seen.runs.insert(name);
            seen.save(agent)?;
            moved.runs += 1;
        }
        Ok(moved)
    }

    pub async fn pull(&self, agent: &Agent) -> Result<SyncResult> {
        let local = listing(&agent.dir, &SYNCED)?;
        let mut seen = self.seen(agent)?;
        let remote = self.latest(agent, &mut seen).await?.1;
        let base = seen.files.take().unwrap_or_default();
        let nothing = Listing::new();
        let changes = sync::pull(&local, &base, remote.as_ref().unwrap_or(&nothing)).map_err(|conflicts| {
            Problem::new(format!("changed both here and on the remote: {}", conflicts.join(", ")))
                .remedy("Nothing was pulled. Move your copy aside, pull, and then make your change again.")
        })?;
        let mut moved =
            SyncResult { agent_id: agent.id.clone(), files: changes.len(), runs: 0, tree: TreeState::Clean };
        self.fetch_all(agent, &agent.dir, changes).await?;
        seen.runs = self.names(&key(agent, "runs")).await?.into_iter().collect();
        let here: HashSet<_> = agent.runs().iter().filter_map(run_name).collect();
        for name in seen.runs.iter().filter(|name| !here.contains(*name)) {
            let runs = agent.dir.join("runs");
            let id = name.rsplit_once('_').map_or(name.as_str(), |(id, _)| id);
            // A folder that starts with a dot is no run, so one that is half here is never opened.
            let partial = place(&runs, &format!(".pulling-{name}"))?;
            let listed = self.read(&key(agent, &format!("runs/{name}"))).await?;
            self.fetch_all(agent, &partial, listed.iter().map(|(path, hash)| (path.as_str(), Some(hash))).collect())
                .await?;
            let target = Some(place(&runs, id)?).filter(|dir| !dir.exists()).unwrap_or_else(|| runs.join(name));
            std::fs::rename(&partial, &target).context(|| format!("cannot make {}", target.display()))?;
            seen.journal_bytes.insert(name.clone(), journal_bytes(&target));
            moved.runs += 1;
        }
        moved.tree = TreeState::of(&listing(&agent.dir, &SYNCED)?, remote.as_ref(), remote.as_ref());
        seen.files = remote;
        seen.save(agent).map(|()| moved)
    }

    fn seen(&self, agent: &Agent) -> Result<SyncState> {
        let seen = Some(SyncState::of(agent)?).filter(|seen| seen.remote.as_ref() == Some(&self.url));
        Ok(seen.unwrap_or_else(|| SyncState { remote: Some(self.url.clone()), ..SyncState::default() }))
    }

    /// The newest listing and its number. What was `seen` is forgotten unless it is in the remote's history: a store
    /// that was emptied or replaced has removed no file, and a pull must not either.
    async fn latest(&self, agent: &Agent, seen: &mut SyncState) -> Result<(u64, Option<Listing>)> {
        let names = self.names(&key(agent, "trees")).await?;
        let numbers: BTreeSet<u64> = names.iter().filter_map(|name| name.parse().ok()).collect();
        let mut newest = None;
        let mut in_history = false;
        for number in numbers.iter().rev() {
            let listing = self.read(&key(agent, &format!("trees/{number:08}"))).await?;
            in_history = seen.files.as_ref() == Some(&listing);
            newest.get_or_insert(listing);
            if in_history || seen.files.is_none() {
                break;
            }
        }
        seen.files.take_if(|_| !in_history);
        Ok((numbers.last().copied().unwrap_or(0), newest))
    }

    /// Uploads the content that is not yet `stored`, then the listing. Returns `false` if its name was taken.
    async fn store_all(
        &self,
        agent: &Agent,
        dir: &Path,
        listing: &Listing,
        stored: &mut HashSet<String>,
        name: &str,
        mode: PutMode,
    ) -> Result<bool> {
        let upload = async |(path, hash): (&String, &String)| {
            let sent =
                blobs::upload(self.store.clone(), key(agent, &format!("blobs/{hash}")), &dir.join(path), hash).await;
            let is_the_same = sent.context(|| format!("{}: {path}", self.error_context("write to")))?;
            is_the_same
                .then_some(())
                .ok_or_else(|| Problem::new(format!("{path} changed during the sync")).remedy("Sync again."))
        };
        stream::iter(listing.iter().filter(|(_, hash)| stored.insert((*hash).clone())))
            .map(upload)
            .buffer_unordered(AT_ONCE)
            .try_collect::<()>()
            .await?;
        let document = json!(StoredListing { version: 1, files: listing.clone() }).to_string();
        match self.store.put_opts(&key(agent, name), document.into(), mode.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            written => written.map(|_| true).context(|| self.error_context("write to")),
        }
    }

    async fn fetch_all(&self, agent: &Agent, dir: &Path, changes: Vec<(&str, Option<&String>)>) -> Result<()> {
        let fetch = async |(path, hash): (&str, Option<&String>)| {
            let file = place(dir, path)?;
            let Some(hash) = hash else {
                return std::fs::remove_file(file).context(|| format!("cannot remove {path}"));
            };
            if blobs::hash_of(&file).is_ok_and(|own| own == *hash) {
                return Ok(());
            }
            let fetched = blobs::download(&*self.store, &key(agent, &format!("blobs/{hash}")), &file, hash).await;
            if !fetched.context(|| self.error_context("read from"))? {
                return Err(Problem::new(format!("the remote's copy of {path} is damaged")));
            }
            if path.starts_with("scripts/") && std::fs::read(&file).is_ok_and(|bytes| bytes.starts_with(b"#!")) {
                std::fs::set_permissions(&file, crate::sys::os::permissions(0o755))
                    .context(|| format!("cannot write {path}"))?;
            }
            Ok(())
        };
        stream::iter(changes).map(fetch).buffer_unordered(AT_ONCE).try_collect().await
    }

    async fn read(&self, key: &Key) -> Result<Listing> {
        let stored: StoredListing =
            serde_json::from_slice(&self.bytes(key).await?).context(|| format!("{key} on the remote is damaged"))?;
        known_version("the remote", stored.version, 1).map(|()| stored.files)
    }

    async fn bytes(&self, key: &Key) -> Result<bytes::Bytes> {
        async { self.store.get(key).await?.bytes().await }.await.context(|| self.error_context("read from"))
    }

    async fn names(&self, folder: &Key) -> Result<Vec<String>> {
        let names =
            self.store.list(Some(folder)).map_ok(|object| object.location.filename().unwrap_or_default().to_owned());
        names.try_collect().await.context(|| self.error_context("read from"))
    }

    async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let listed =
            self.store.list_with_delimiter(Some(&folder.into())).await.context(|| self.error_context("read from"))?;
        let names = listed.common_prefixes.iter().filter_map(Key::filename).filter(|name| !name.starts_with('.'));
        Ok(names
            .map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned())
            .filter(|name| !name.contains('/') && !name.starts_with('.'))
            .collect())
    }

    fn error_context(&self, verb: &str) -> String {
        format!("cannot {verb} {}", self.url)
    }
}

fn key(agent: &Agent, rest: &str) -> Key {
    format!("projects/{}/{}/{rest}", files::name(&agent.project.dir), agent.id).into()
}

fn place(dir: &Path, path: &str) -> Result<PathBuf> {
    files::inside(dir, path)
        .ok_or_else(|| Problem::new(format!("the remote names a path outside the agent's folder: {path}")))
}

fn listing(dir: &Path, parts: &[&str]) -> Result<Listing> {
    let mut listing = Listing::new();
    for part in parts.iter().map(|part| dir.join(part)) {
        let found = if part.is_file() {
            vec![part]
        } else {
            files::below(&part).context(|| format!("cannot list {}", part.display()))?
        };
        for file in found.into_iter().filter(|file| !file.is_symlink()) {
            let path = files::relative(&file, dir);
            // Which profile is active is each checkout's own choice, and dot files are where secrets are kept.
            let is_local = |name: &str| name.starts_with('.') || ["node_modules", "__pycache__"].contains(&name);
            if path != "profiles/active" && !path.split('/').any(is_local) {
                listing.insert(path, blobs::hash_of(&file).context(|| format!("cannot read {}", file.display()))?);
            }
        }
    }
    Ok(listing)
}

fn ensure_no_credentials(agent: &Agent) -> Result<()> {
    let mut profiles = agent.profiles()?;
    profiles.extend(ScenarioSet::of(agent)?.inline_profiles());
    let literal = profiles
        .iter()
        .flat_map(|profile| profile.literal_credentials().into_iter().map(move |(key, _)| (profile, key)));
    let refusal = |(profile, key): (&crate::workspace::StoredProfile, String)| {
        Problem::new(format!("{} holds a literal credential at `{key}`", profile.shown))
            .remedy("Write ${NAME} there, and store the value with `rook env set NAME`.")
    };
    Problem::all(literal.map(refusal).collect())
}
