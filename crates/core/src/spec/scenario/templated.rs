//! A scenario in the long form with its templates compiled, which gives an ordinary scenario for each row of data.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::file::{Deferred, ScenarioFile};
use super::row::Row;
use super::slot::{Slot, Use};
use crate::jinja::{self, Context, Fault, Place, Template};
use crate::template::{Binding, Vars};
use crate::yaml::{Content, Node, Source, UnknownKey};
use crate::{Problem, Result};

/// One item of a suite, or a scenario file that has a short form.
pub struct Templated {
    source: Arc<Source>,
    /// A stand-in has the place of each template.
    tree: Node,
    /// Its own `vars`, in order, each with its templates.
    vars: Vec<(String, Node, Templates)>,
    slots: Vec<Slot>,
    /// Those that name a capture.
    deferred: Vec<Slot>,
    /// The plain names in probes, which only need a value.
    probed: Vec<Slot>,
    captures: Vec<(String, usize)>,
    /// The scenario with its stand-ins.
    pub outline: ScenarioFile,
}

/// The keys by which a scenario is selected.
const LABELS: [&str; 4] = ["excluded", "tags", "class", "category"];

/// The templates in one value, each with the keys that lead to it.
type Templates = Vec<(Vec<String>, Template)>;

/// Which texts are templates.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Templating {
    All,
    /// In a scenario's own file, only those that name one of its captures.
    Captures,
}

/// The scenario for one row, and why it cannot run if the row does not fit the templates.
pub struct Expansion {
    pub file: ScenarioFile,
    pub misfit: Option<Problem>,
    /// Without them, no selection by label may leave the row out.
    pub has_labels: bool,
}

impl Templated {
    /// Also gives the keys of `tree` that a scenario does not have.
    pub(crate) fn compile(
        source: Arc<Source>,
        mut tree: Node,
        templating: Templating,
    ) -> Result<(Self, Vec<UnknownKey>)> {
        let own_vars = tree.take("vars");
        tree.set("vars", tree.holding(Content::Map(Default::default())));
        let captures =
            tree.child("expanded").and_then(|expanded| expanded.child("captures")).map_or(&[][..], Node::items);
        let capture =
            |node: &Node| Some((node.child("name")?.text()?.to_owned(), node.child("turn")?.text()?.parse().ok()?));
        let mut templated = Self {
            captures: captures.iter().filter_map(capture).collect(),
            source,
            tree,
            vars: Vec::new(),
            slots: Vec::new(),
            deferred: Vec::new(),
            probed: Vec::new(),
            outline: ScenarioFile::default(),
        };
        for (name, value) in own_vars.iter().flat_map(Node::entries) {
            let texts = if templating == Templating::All { templates_in(value) } else { Vec::new() };
            let compile = |(at, node): (Vec<String>, Node)| {
                let template = Template::compile(node.text().unwrap_or_default(), Place::Text);
                Ok((at, template.map_err(|problem| templated.source.on(&node, problem))?))
            };
            let templates = texts.into_iter().map(compile).collect::<Result<_>>()?;
            templated.vars.push((name.clone(), value.clone(), templates));
        }
        for (at, node) in templates_in(&templated.tree) {
            let added = templated.add(at, node.text().unwrap_or_default(), templating);
            added.map_err(|problem| templated.source.on(&node, problem))?;
        }
        let (outline, unknown) = templated.source.read_noting_unknown(&templated.tree, ScenarioFile::schema)?;
        Ok((Self { outline, ..templated }, unknown))
    }

    fn add(&mut self, at: Vec<String>, text: &str, templating: Templating) -> Result<()> {
        let names_a_capture = |template: &Template| self.captures.iter().any(|(name, _)| template.names.contains(name));
        if Use::at(&self.tree, &at) == Use::Probe {
            return self.add_probe(at, text, templating);
        }
        match Slot::compile(&self.tree, at, text) {
            Ok(slot) if templating == Templating::All || names_a_capture(&slot.template) => self.add_slot(slot),
            Err(problem) if templating == Templating::All => Err(problem),
            _ => Ok(()),
        }
    }

    fn add_slot(&mut self, slot: Slot) -> Result<()> {
        slot.put(&mut self.tree, slot.stand_in());
        let known = self.captures_before(&slot);
        let mut named = self.captures.iter().map(|(name, _)| name).filter(|name| slot.template.names.contains(*name));
        if let Some(name) = named.clone().find(|name| !known.contains(name)) {
            return Err(Problem::new(format!("`{name}` is not captured yet here"))
                .remedy("A capture has a value in later messages, and in checks."));
        }
        if named.next().is_some() {
            self.deferred.push(slot)
        } else {
            self.slots.push(slot)
        }
        Ok(())
    }

    /// The captures that have a value where `slot` is.
    fn captures_before(&self, slot: &Slot) -> Vec<String> {
        let turns_done = match slot.at[0].as_str() {
            "setup_messages" => slot.at.get(1).and_then(|n| n.parse().ok()).unwrap_or(0),
            "goal" => self.tree.child("setup_messages").map_or(0, |messages| messages.items().len()),
            "acceptance_criteria" | "calls" | "forbidden" | "vars" => usize::MAX,
            _ => 0,
        };
        self.captures.iter().filter(|(_, turn)| *turn <= turns_done).map(|(name, _)| name.clone()).collect()
    }

    /// A probe is rendered as a profile is, which escapes each value for its place. So each expression in it becomes a
    /// `{{vars.NAME}}`, and no data is written into the text.
    fn add_probe(&mut self, at: Vec<String>, text: &str, templating: Templating) -> Result<()> {
        if text.contains("{%") && templating == Templating::All {
            return Err(Problem::new("a probe takes `{{ expressions }}`, and no `{% statements %}`")
                .remedy("Work the value out under `vars`, and name it here."));
        }
        let mut rewritten = String::new();
        let mut rest = text;
        while let Some((before, inside)) = rest.split_once("{{") {
            rewritten += before;
            let (expression, after) = match inside.strip_prefix("{{") {
                Some(after) => {
                    rewritten += "{{{{";
                    rest = after;
                    continue;
                }
                None => {
                    inside.split_once("}}").ok_or_else(|| Problem::new("`{{` is never closed").remedy("Add `}}`."))?
                }
            };
            rewritten += &format!("{{{{{}}}}}", self.binding_for(&at, expression.trim(), templating)?);
            rest = after;
        }
        if let Some(node) = self.tree.get_mut(&at) {
            *node = node.holding_text(rewritten + rest);
        }
        Ok(())
    }

    fn binding_for(&mut self, at: &[String], expression: &str, templating: Templating) -> Result<String> {
        let is_a_var = expression.strip_prefix("vars.").is_some_and(|name| name.split('.').all(jinja::is_name));
        if Binding::is_named(expression) || is_a_var {
            return Ok(expression.to_owned());
        }
        let template = Template::compile(&format!("{{{{ {expression} }}}}"), Place::Text)?;
        let names_a_capture = self.captures.iter().any(|(name, _)| template.names.contains(name));
        if templating == Templating::Captures && !names_a_capture {
            return Ok(expression.to_owned());
        }
        if jinja::is_name(expression) {
            self.probed.extend((!names_a_capture).then(|| Slot { at: at.to_vec(), template }));
            return Ok(format!("vars.{expression}"));
        }
        // Named after the expression, so that other checks can come and go without renaming it.
        let name = format!("_{}", &crate::text::revision(expression)[7..13]);
        let place = self.tree.get_mut(at).map(|node| node.holding_text(""));
        if let Some((vars, place)) = self.tree.get_mut(&["vars".into()]).zip(place) {
            vars.set(&name, place);
        }
        self.add_slot(Slot { at: vec!["vars".into(), name.clone()], template })?;
        Ok(format!("vars.{name}"))
    }

    /// The names that its templates read.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let of_vars = self.vars.iter().flat_map(|(.., templates)| templates).map(|(_, template)| template);
        let of_slots = self.slots.iter().chain(&self.deferred).chain(&self.probed).map(|slot| &slot.template);
        of_vars.chain(of_slots).flat_map(|template| &template.names)
    }

    /// Points `problem`, whose key is one of the long form, at the line that it came from.
    pub fn locate(&self, problem: Problem) -> Problem {
        self.source.locate(&self.tree, problem)
    }

    /// Fails where a template names something that is not there, which is a mistake in the suite.
    pub fn expand(&self, row: Row) -> Result<Expansion> {
        let mut misfit = None;
        let mut note = |fault| match fault {
            Fault::UnknownName(problem) => Err(problem),
            Fault::Misfit(problem) => {
                misfit.get_or_insert(problem);
                Ok(())
            }
        };
        let (mut vars, spellings) = self.vars_for(row, &mut note)?;
        if let Some((name, _)) = self.captures.iter().find(|(name, _)| vars.contains_key(name)) {
            let problem = Problem::new(format!("`{name}` is both captured and one of the `vars`"));
            return Err(self.locate(problem.remedy("Rename one of them.").at("expanded.captures")));
        }
        let context = Context::new(&vars, &spellings);
        let placed = |slot: &Slot, fault: Fault| fault.map(|problem| self.locate(problem.at(slot.at.join("."))));
        let mut tree = self.tree.clone();
        let mut has_labels = true;
        for slot in &self.slots {
            match slot.render(&context) {
                Ok(rendered) => slot.put(&mut tree, rendered.content),
                Err(fault) => {
                    has_labels &= !LABELS.contains(&slot.at[0].as_str());
                    note(placed(slot, fault))?;
                }
            }
        }
        for slot in &self.probed {
            slot.render(&context).map(drop).or_else(|fault| note(placed(slot, fault)))?;
        }
        for slot in &self.deferred {
            slot.template
                .ensure_names(&context, &self.captures_before(slot))
                .or_else(|fault| note(placed(slot, fault)))?;
        }
        let mut file = self.source.read(&tree).unwrap_or_else(|problem| {
            misfit.get_or_insert(problem);
            let labels = tree.entries().iter().filter(|(key, _)| LABELS.contains(&key.as_str()));
            let labels = self.source.read(&tree.holding(Content::Map(labels.cloned().collect::<Vec<_>>().into())));
            has_labels &= labels.is_ok();
            let ScenarioFile { excluded, tags, class, category, .. } = labels.unwrap_or_default();
            ScenarioFile { excluded, tags, class, category, ..self.outline.clone() }
        });
        file.excluded &= has_labels;
        vars.append(&mut file.vars);
        file.vars = vars;
        let deferred = |slot: &Slot| Deferred { at: slot.at.clone(), source: slot.template.source.clone() };
        file.expanded.templates = self.deferred.iter().map(deferred).collect();
        Ok(Expansion { file, misfit, has_labels })
    }

    /// The row's cells, and its own `vars` where the row has no such cell. One that names itself reworks the cell.
    fn vars_for(
        &self,
        mut row: Row,
        note: &mut impl FnMut(Fault) -> Result<()>,
    ) -> Result<(Vars, BTreeMap<String, String>)> {
        let names =
            |templates: &Templates, name: &String| templates.iter().any(|(_, template)| template.names.contains(name));
        // Plain values come first, so that a template in `defaults` can name one that only the item has.
        let (plain, templated): (Vec<_>, Vec<_>) = self.vars.iter().partition(|(.., templates)| templates.is_empty());
        for (name, value, templates) in plain.into_iter().chain(templated) {
            if row.cells.contains_key(name) && !names(templates, name) {
                continue;
            }
            let mut value = value.clone();
            for (at, template) in templates {
                let Some(node) = value.get_mut(at) else { continue };
                match template.render(&Context::new(&row.cells, &row.spellings)) {
                    Ok(content) => node.content = content,
                    Err(fault) => note(fault.map(|problem| self.source.on(node, problem)))?,
                }
            }
            row.set(name, &value);
        }
        Ok((row.cells, row.spellings))
    }
}

/// The scalars that hold a template, each with the keys that lead to it.
fn templates_in(node: &Node) -> Vec<(Vec<String>, Node)> {
    let inner: Vec<_> = match &node.content {
        Content::Scalar(text, _) if jinja::is_template(text) => return vec![(Vec::new(), node.clone())],
        Content::Scalar(..) => Vec::new(),
        Content::List(items) => items.iter().enumerate().map(|(n, item)| (n.to_string(), item)).collect(),
        Content::Map(entries) => entries.iter().map(|(key, item)| (key.clone(), item)).collect(),
    };
    let below = |(step, item): (String, &Node)| {
        templates_in(item).into_iter().map(move |(at, found)| ([vec![step.clone()], at].concat(), found))
    };
    inner.into_iter().flat_map(below).collect()
}

/// A key is never rendered, so one that holds a template would be tested as it is typed.
pub(crate) fn templated_key(node: &Node) -> Option<&Node> {
    let own = node.entries().iter().find(|(key, _)| jinja::is_template(key)).map(|(_, value)| value);
    let items = if node.is_list() { node.items() } else { &[] };
    own.or_else(|| node.entries().iter().map(|(_, value)| value).chain(items).find_map(templated_key))
}
