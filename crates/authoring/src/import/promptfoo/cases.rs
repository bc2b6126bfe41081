//! Every test against every prompt and provider. Providers that are asked alike share one scenario.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::prompts::{Form, Message, Prompt};
use super::provider::Provider;
use super::scripts::Code;
use super::session::Translator;
use super::tests::{Test, ensure_small_product};
use super::{nunjucks, scoring};
use crate::import::draft::Remarking;
use crate::import::draft::{Carried, Item, Remark};
use rook_core::spec::script::Language;
use rook_core::yaml::Node;
use rook_core::{Result, json, text};

/// What the cases so far ask of the profiles.
#[derive(Default)]
struct Seen {
    /// The vars that any test has.
    names: HashSet<String>,
    has_earlier_messages: bool,
    has_json_goal: bool,
}

pub(super) fn add_all(
    translator: &mut Translator,
    tests: &[Test],
    prompts: &[Prompt],
    mut providers: Vec<Provider>,
    of_all: &[Remark],
) -> Result<()> {
    ensure_small_product(tests.len(), prompts.len())?;
    let mut seen = Seen { names: tests.iter().flat_map(|test| test.vars.keys().cloned()).collect(), ..Seen::default() };
    let mut follows_a_stored_output = false;
    for (number, test) in (1..).zip(tests) {
        let mut shared = Item { vars: test.vars.clone(), losses: [of_all, &test.losses].concat(), ..Item::default() };
        let has_code = || {
            test.assertions
                .iter()
                .any(|own| ["javascript", "python"].iter().any(|kind| own.value().to_string().contains(kind)))
        };
        if follows_a_stored_output && has_code() {
            shared.losses.push(
                test.place.loss("its code may read an earlier test's `storeOutputAs`, which is not carried over"),
            );
        }
        follows_a_stored_output |= test.stores_output;
        shared.title.extend(test.get("description").and_then(Node::text));
        let checks = scoring::checks(translator, test, &mut shared);
        shared.set("expect", checks);
        shared
            .keys
            .extend(test.option("repeat").filter(|own| own.value() != 1).map(|own| ("repeat".into(), own.value())));
        let items_before = translator.draft.items.len();
        for (n, prompt) in (1..).zip(prompts).filter(|(_, prompt)| allows(test.get("prompts"), &prompt.names)) {
            shared.id = if prompts.len() > 1 { format!("test-{number}-prompt-{n}") } else { format!("test-{number}") };
            let items = Case { test, prompt, shared: &shared }.items(translator, &providers, &mut seen);
            translator.draft.items.extend(items);
        }
        if translator.draft.items.len() == items_before {
            shared.id = format!("test-{number}");
            shared.losses.push(test.place.loss("its `prompts` and `providers` leave nothing to run it with"));
            shared.keys.shift_remove("expect");
            translator.draft.items.push(shared);
        }
    }
    for provider in &mut providers {
        seen.fit(provider, &mut translator.draft.items);
    }
    let own = providers.into_iter().filter(|provider| !provider.profile.is_null());
    translator.draft.profiles = own.map(|provider| (provider.name, provider.profile)).collect();
    Ok(())
}

impl Seen {
    fn fit(&self, provider: &mut Provider, items: &mut [Item]) {
        match provider.api {
            Some(api) if self.has_earlier_messages => {
                api.send_earlier_messages(&mut provider.profile);
                for (name, none) in api.vars_for(&[]) {
                    items.iter_mut().for_each(|item| _ = item.vars.entry(name).or_insert(none.clone()));
                }
            }
            None if self.has_json_goal => provider.profile.pointer_mut("/invoke/body").into_iter().for_each(embed_goal),
            _ => {}
        }
    }
}

/// promptfoo sends a prompt that is JSON as part of the body, and not as a text in it.
fn embed_goal(body: &mut Value) {
    let inner: Vec<_> = match body {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(map) => map.values_mut().collect(),
        _ => Vec::new(),
    };
    for value in inner {
        if *value == "{{goal}}" { *value = "{{goal | json}}".into() } else { embed_goal(value) }
    }
}

fn allows(filter: Option<&Node>, names: &[String]) -> bool {
    filter.is_none_or(|filter| filter.items().iter().filter_map(Node::text).any(|wanted| is_named(wanted, names)))
}

fn is_named(wanted: &str, names: &[String]) -> bool {
    names.iter().any(|name| name.starts_with(&format!("{wanted}:")) || text::matches_wildcards(wanted, name))
}

/// One test with one prompt.
struct Case<'a> {
    test: &'a Test,
    prompt: &'a Prompt,
    /// All that is the same for each provider.
    shared: &'a Item,
}

impl Case<'_> {
    fn items(&self, translator: &mut Translator, providers: &[Provider], seen: &mut Seen) -> Vec<Item> {
        let takes_it = |provider: &&Provider| {
            let only = provider.only_prompts.as_ref();
            (provider.profile.is_null() || allows(self.test.get("providers"), &provider.names))
                && only.is_none_or(|only| only.iter().any(|wanted| is_named(wanted, &self.prompt.names)))
        };
        let mut groups = Vec::<(Item, Vec<&str>)>::new();
        for provider in providers.iter().filter(takes_it) {
            let own = self.item(translator, provider, seen);
            match groups.iter_mut().find(|(other, _)| other.keys == own.keys && other.losses == own.losses) {
                Some((item, names)) => {
                    item.vars.extend(own.vars);
                    names.push(&provider.name);
                }
                None => groups.push((own, vec![&provider.name])),
            }
        }
        let is_split = groups.len() > 1;
        let finish = |(mut item, names): (Item, Vec<&str>)| {
            item.id.extend(is_split.then(|| format!("-{}", names[0])));
            if names.len() < providers.len() {
                item.keys.shift_insert(0, "profiles".into(), json!(names));
            }
            item
        };
        groups.into_iter().map(finish).collect()
    }

    fn item(&self, translator: &mut Translator, provider: &Provider, seen: &mut Seen) -> Item {
        let mut item = Item { keys: Default::default(), ..self.shared.clone() };
        item.losses.extend(provider.loss.clone());
        let sent = self.send(translator, provider, &mut item, seen);
        item.keep(sent);
        for derived in &provider.requested.derived {
            let rendered = translator.nunjucks.render(&derived.source, &self.test.vars, &derived.place);
            let lacking = self.ensure_no_slip(translator, &derived.source, &derived.place, seen);
            let text = item.keep(lacking.and(rendered)).unwrap_or_default();
            let parsed =
                json::parse(&text).ok().filter(|own| derived.may_be_json && (own.is_object() || own.is_array()));
            item.vars.insert(derived.name.clone(), parsed.unwrap_or(text.into()));
        }
        let mut transforms = provider.transforms.clone();
        if let Some(written) = self.test.option("transform").or(self.test.option("postprocess")) {
            let code = item.keep(Code::of(translator.files, written, Language::JavaScript));
            transforms.extend(code.map(|code| translator.modules.define("transform", &code, &[])));
        }
        item.set("transform", transforms);
        item.keys.extend(self.shared.keys.clone());
        item
    }

    /// Sets the item's `goal`, and what goes with it.
    fn send(&self, translator: &mut Translator, provider: &Provider, item: &mut Item, seen: &mut Seen) -> Carried<()> {
        let place = &self.prompt.place;
        let vars = &self.test.vars;
        let message = match &provider.requested.goal_var {
            Some(name) => {
                let source = nunjucks::naming(name);
                Some(Message { text: translator.nunjucks.render(&source, vars, place)?, source, chat: None })
            }
            None => self.prompt.message(translator, self.test)?,
        };
        let Some(Message { mut text, mut source, chat }) = message else {
            if let Form::Function(function) = &self.prompt.form {
                item.set("goal", "(The function under `compose` makes the message.)");
                item.set("compose", function.clone());
                seen.has_json_goal = true;
            }
            return Ok(());
        };
        if let Some((api, (messages, last_content))) = provider.api.zip(chat) {
            let last = messages.split_last().filter(|(last, _)| last["role"] == "user" && last["content"].is_string());
            let (last, earlier) = last.ok_or_else(|| place.loss("the chat does not end with a text of the user's"))?;
            item.vars.extend(api.vars_for(earlier).into_iter().map(|(name, value)| (name.to_owned(), value)));
            seen.has_earlier_messages |= !earlier.is_empty();
            text = json::as_text(&last["content"]);
            source = last_content;
        }
        if text.trim().is_empty() {
            return Err(self.test.place.loss("the prompt is empty for this test; a var may be misspelt"));
        }
        seen.has_json_goal |= text.trim_start().starts_with(['{', '[']) && json::parse(&text).is_ok();
        item.set("goal", translator.nunjucks.for_a_suite(&source, &text, vars, false));
        let sources = if provider.requested.goal_var.is_some() { Vec::new() } else { self.prompt.sources() };
        sources.into_iter().try_for_each(|source| self.ensure_no_slip(translator, source, place, seen))
    }

    /// A var that only some tests have may be optional. One that none has, or that this one nearly has, is a slip.
    fn ensure_no_slip(
        &self,
        translator: &mut Translator,
        source: &str,
        place: &rook_core::yaml::Place,
        seen: &Seen,
    ) -> Carried<()> {
        let vars = &self.test.vars;
        for name in translator.nunjucks.missing(source, vars, place) {
            if let Some(near) = vars.keys().find(|own| text::is_near_miss(own, &name) && !source.contains(*own)) {
                return Err(self.test.place.loss(format!("the test has `{near}`, and the template reads `{name}`")));
            }
            if !seen.names.contains(&name) {
                return Err(place.loss(format!("the template reads `{name}`, which no test has")));
            }
        }
        Ok(())
    }
}
