//! Reads a run's plan and journal into its state, whichever tool wrote it.

use std::io::BufRead;

use rook_core::grade::verdict::Status;
use rook_core::observe::evidence::Evidence;
use rook_core::run::record::Documents;
use rook_core::run::record::{
    BriefFold, Folders, JournalEvent, JournalLine, LabelPool, PLAN_FORMAT, PackedAt, PlanEntry, RunHeader, RunState,
};
use rook_core::{Context, Problem, Result, known_version};

use super::checksum;
use super::foreign;
use super::pack::{self, PackLengths};
use super::record::RESPONSE;
use super::store::JOURNAL;
use super::store::{PLAN, RunStore, SNAPSHOTS};
use crate::sys::files;
use rook_core::run::record::AttemptState;

/// Leaves out the passes whose records a pack has lost, so that a resume makes them again. Any other verdict stands:
/// grading it again, from less evidence or a later state, could only excuse it.
struct TornTails<'a> {
    /// `None` where every attempt has a folder, which holds its result too.
    packs: Option<PackLengths<'a>>,
    /// A fleet's turns are not in the journal, so there is nothing to grade again.
    can_regrade: bool,
    first_torn: Option<u32>,
    lost_records: usize,
}

impl RunStore {
    /// Folds the journal. Memory follows the number of attempts, not the size of their replies.
    pub fn state(&self) -> Result<RunState> {
        self.fold(true, |line| serde_json::from_str(line))
    }

    /// Every scenario with its results, but not how far an open conversation has come. It is several times as fast.
    pub fn results(&self) -> Result<RunState> {
        self.fold(true, JournalLine::parse_for_results)
    }

    /// Every verdict that was given, whether or not its record is still there. A comparison needs no more.
    pub fn verdicts(&self) -> Result<RunState> {
        self.fold(false, JournalLine::parse_for_results)
    }

    fn fold(&self, to_regrade: bool, parse: fn(&str) -> serde_json::Result<JournalLine>) -> Result<RunState> {
        if !self.has_journal() {
            return foreign::run_state(self);
        }
        let mut plan = self.lines(PLAN)?;
        let header = self.read_header(&mut plan)?;
        let entries = self.entries(plan).collect::<Result<_>>()?;
        let mut tails = TornTails::of(self, &header);
        tails.can_regrade &= to_regrade;
        let mut run_state = RunState::new(header, entries);
        self.each_line_as(parse, |line| run_state.apply(tails.mend(line)))?;
        tails.note(self, &mut run_state);
        let planned_bytes = run_state.rows.iter().map(|row| snapshot_bytes(&row.entry)).sum();
        self.ensure_whole_plan(&run_state, planned_bytes)?;
        Ok(run_state)
    }

    /// A state that sums the plain passes and holds only the rest, for a reader that does not list every scenario.
    pub fn brief_state(&self) -> Result<RunState> {
        if !self.has_journal() {
            return self.state();
        }
        let mut plan = self.lines(PLAN)?;
        let header = self.read_header(&mut plan)?;
        let mut tails = TornTails::of(self, &header);
        let mut planned_bytes = 0;
        let mut damage = None;
        let entries = self.entries(plan).map_while(|entry| entry.map_err(|problem| damage = Some(problem)).ok());
        let mut fold = BriefFold::new(header, entries.inspect(|entry| planned_bytes += snapshot_bytes(entry)));
        self.each_line_as(JournalLine::parse_for_results, |line| fold.apply(tails.mend(line)))?;
        let Some(mut run_state) = fold.finish() else { return self.state() };
        damage.map_or(Ok(()), Err)?;
        tails.note(self, &mut run_state);
        self.ensure_whole_plan(&run_state, planned_bytes)?;
        Ok(run_state)
    }

    /// A state that has the scenario `id` if the run does, and may have no other.
    pub fn state_with(&self, id: &str) -> Result<RunState> {
        let from_the_index = || {
            let [plan, journal] = self.lines_about(id)?;
            let mut entries = plan.iter().filter_map(|line| serde_json::from_str::<PlanEntry>(line).ok());
            let entry = entries.find(|entry| entry.scenario_id.as_str() == id)?;
            let header = self.header().ok()?;
            let mut tails = TornTails::of(self, &header);
            let mut run_state = RunState::new(header, vec![entry]);
            for line in journal {
                run_state.apply(tails.mend(serde_json::from_str(&line).ok()?));
            }
            Some(run_state)
        };
        from_the_index().map_or_else(|| self.state(), Ok)
    }

    fn entries(&self, plan: impl BufRead) -> impl Iterator<Item = Result<PlanEntry>> {
        let mut labels = LabelPool::default();
        plan.lines().map(move |line| {
            let entry = line.and_then(|line| Ok(serde_json::from_str(&checksum::opened(line)?)?));
            entry.map(|entry| labels.share(entry)).context(|| self.damaged(PLAN))
        })
    }

    /// A plan that lost lines would leave their results out, failures and all.
    fn ensure_whole_plan(&self, run_state: &RunState, planned_bytes: u64) -> Result<()> {
        let planned = run_state.rows.len() + run_state.plain_passes.count;
        let is_larger = std::fs::metadata(self.dir.join(SNAPSHOTS)).is_ok_and(|file| file.len() > planned_bytes);
        let why = match &run_state.unplanned {
            Some(id) => format!("the journal tells of {id}, which the plan lacks"),
            None if is_larger && self.lines(SNAPSHOTS)?.split(b'\n').count() > planned => {
                format!("it has fewer scenarios than {SNAPSHOTS}")
            }
            None => return Ok(()),
        };
        Err(Problem::new(format!("{}: {why}", self.damaged(PLAN)))
            .remedy("Copy the run's folder again, whole, or start a new run."))
    }

    /// Refuses a journal that has lost lines, since a resume would send their attempts again.
    pub fn ensure_whole_journal(&self, run_state: &RunState) -> Result<()> {
        let count = |test: fn(&AttemptState) -> bool| run_state.attempts().filter(|(_, state)| test(state)).count();
        if count(|state| matches!(state, AttemptState::Waiting)) == 0 {
            return Ok(());
        }
        let report: serde_json::Value = files::parse_yaml(&self.dir.join("report.yaml")).unwrap_or_default();
        let reported = report["totals"]["executed"].as_u64().unwrap_or(0) as usize;
        let is_begun = |state: &AttemptState| !matches!(state, AttemptState::Waiting);
        let begun = run_state.rows.iter().filter(|row| row.attempts.iter().any(is_begun)).count();

        let last = pack::numbers(&self.dir).into_iter().max().unwrap_or(0);
        let mut known_bytes = 0;
        self.each_line_as(JournalLine::parse_for_results, |line| {
            let ends = line.packed.filter(|at| at.0 == last).map(|at| at.1 + u64::from(at.2));
            known_bytes = known_bytes.max(ends.unwrap_or(0));
        })?;
        // A kill can come between a record and its line, but not before the attempt's first line. A fleet's attempts
        // have no such line here.
        let is_of_a_waiting_attempt = |documents: Documents| {
            let evidence: Evidence = serde_json::from_str(documents.get(RESPONSE)?).ok()?;
            let row = run_state.row(&evidence.scenario_id.try_into().ok()?)?;
            let state = row.attempts.get((evidence.attempt as usize).checked_sub(1)?)?;
            Some(matches!(state, AttemptState::Waiting) && evidence.error_kind.is_none_or(|kind| !kind.never_arrived()))
        };
        let has_more_records = run_state.header.queue_key.is_none()
            && pack::records_after(&self.dir, last, known_bytes).filter_map(is_of_a_waiting_attempt).any(|is| is);
        if run_state.torn_pack.is_none() && (reported > begun || has_more_records) {
            let message = format!("{}: the run's other files show attempts that it lacks", self.damaged(JOURNAL));
            return Err(Problem::new(message)
                .remedy("Copy the run's folder again, whole, or add --resend to send those attempts a second time."));
        }
        Ok(())
    }

    pub fn header(&self) -> Result<RunHeader> {
        if self.has_journal() {
            self.read_header(&mut self.lines(PLAN)?)
        } else {
            foreign::manifest(self).map(|(header, _)| header)
        }
    }

    /// Whether every planned attempt has its verdict, and nothing is writing to it.
    pub fn is_finished(&self) -> bool {
        !self.is_live() && self.brief_state().is_ok_and(|run_state| run_state.is_complete())
    }

    fn read_header(&self, plan: &mut impl BufRead) -> Result<RunHeader> {
        let mut line = String::new();
        plan.read_line(&mut line).context(|| self.damaged(PLAN))?;
        let header: serde_json::Value = serde_json::from_str(&line).context(|| self.damaged(PLAN))?;
        known_version(
            &format!("the run {}", self.dir.display()),
            header["version"].as_u64().unwrap_or(1),
            PLAN_FORMAT,
        )?;
        checksum::verify(&line).context(|| self.damaged(PLAN))?;
        serde_json::from_value(header).context(|| self.damaged(PLAN))
    }
}

fn snapshot_bytes(entry: &PlanEntry) -> u64 {
    entry.snapshot.1 as u64 + 1
}

impl<'a> TornTails<'a> {
    fn of(run: &'a RunStore, header: &RunHeader) -> Self {
        let packs = (header.folders != Folders::All).then(|| PackLengths::of(&run.dir));
        Self { packs, can_regrade: header.queue_key.is_none(), first_torn: None, lost_records: 0 }
    }

    fn mend(&mut self, line: JournalLine) -> JournalLine {
        let is_lost = |at: &PackedAt| self.packs.as_mut().is_some_and(|packs| !packs.holds(*at));
        let Some(PackedAt(number, ..)) = line.packed.filter(is_lost) else { return line };
        self.first_torn.get_or_insert(number);
        match &line.event {
            JournalEvent::Verdict { outcome } if outcome.status != Status::Pass || !self.can_regrade => {
                self.lost_records += 1;
                line
            }
            _ => line.without_effect(),
        }
    }

    fn note(&self, run: &RunStore, run_state: &mut RunState) {
        run_state.torn_pack = self.first_torn.map(|number| files::name(&pack::path(&run.dir, number)));
        run_state.lost_records = self.lost_records;
    }
}
