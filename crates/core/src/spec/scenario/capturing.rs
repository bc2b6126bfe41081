//! A scenario's captures during an attempt: their values so far, and the messages and checks that wait for them.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::json;

use super::file::ScenarioFile;
use super::slot::Slot;
use crate::Result;
use crate::grade::check::Capture;
use crate::jinja::{Context, Fault};
use crate::template::Vars;
use crate::yaml::{Node, Source};

/// The captures of one scenario, and the templates that name them.
pub struct Capturing {
    captures: Vec<Capture>,
    vars: Vars,
    /// Each with the index of the message that it is, if it is one.
    slots: Vec<(Slot, Option<usize>)>,
}

/// What the captures of the turns so far have found.
pub(crate) struct Captured {
    /// With the scenario's own.
    vars: Vars,
    /// Each of them found its value.
    pub(crate) is_whole: bool,
}

impl Capturing {
    pub(super) fn compile(file: &ScenarioFile) -> Result<Self> {
        let tree = Node::of(&json!(file));
        let mut slots = Vec::new();
        for deferred in file.expanded.templates.iter().filter(|deferred| !deferred.at.is_empty()) {
            slots.push((Slot::compile(&tree, deferred.at.clone(), &deferred.source)?, deferred.message_index(file)));
        }
        let captures = file.expanded.captures.iter().map(Capture::compile).collect::<Result<_>>()?;
        Ok(Self { captures, vars: file.vars.clone(), slots })
    }

    /// `responses` are each turn's reply, with the whole response that it came in.
    pub(crate) fn read<'a>(&self, responses: impl Iterator<Item = (&'a str, &'a str)>) -> Captured {
        let mut captured = Captured { vars: self.vars.clone(), is_whole: true };
        for (turn, (reply, raw)) in (1..).zip(responses) {
            for capture in self.captures.iter().filter(|capture| capture.turn == turn) {
                match capture.read(reply, raw) {
                    Ok(value) => drop(captured.vars.insert(capture.name.clone(), value)),
                    Err(_) => captured.is_whole = false,
                }
            }
        }
        captured
    }

    /// Message number `index`, from 0, if it is a template.
    pub(crate) fn message(&self, index: usize, captured: &Captured) -> Option<Result<String>> {
        let (slot, _) = self.slots.iter().find(|(_, own)| *own == Some(index))?;
        let rendered = slot.render(&captured.context()).map_err(Fault::into_problem);
        Some(rendered.map(|message| message.text().unwrap_or_default().to_owned()))
    }

    /// `file` with each template that can be rendered in its place, and why the first of the others cannot be.
    pub(super) fn fill(&self, file: &ScenarioFile, captured: Captured) -> Result<(ScenarioFile, Option<String>)> {
        let context = captured.context();
        let mut tree = Node::of(&json!(file));
        let mut left = Vec::new();
        let mut why = None;
        for (slot, _) in &self.slots {
            let is_lacking = |capture: &&Capture| {
                slot.template.names.contains(&capture.name) && !captured.vars.contains_key(&capture.name)
            };
            let rendered = match self.captures.iter().find(is_lacking) {
                Some(capture) => Err(format!("`{}` was not captured", capture.name)),
                None => slot.render(&context).map_err(|fault| fault.into_problem().message),
            };
            match rendered {
                Ok(rendered) => slot.put(&mut tree, rendered.content),
                Err(own) => {
                    left.push(&slot.at);
                    why.get_or_insert(own);
                }
            }
        }
        let mut filled: ScenarioFile = Source::default().read(&tree)?;
        filled.expanded.templates.retain(|deferred| left.contains(&&deferred.at));
        for (name, value) in captured.vars {
            filled.vars.entry(name).or_insert(value);
        }
        Ok((filled, why))
    }
}

impl Captured {
    fn context(&self) -> Context {
        Context::new(&self.vars, &BTreeMap::new())
    }
}

impl fmt::Debug for Capturing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.captures.iter().map(|capture| &capture.name)).finish()
    }
}
