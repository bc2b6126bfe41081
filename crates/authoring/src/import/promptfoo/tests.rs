//! A config's tests: read from their files, laid over `defaultTest`, and multiplied by their lists and scenarios.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::config::with_references;
use super::csv;
use super::scripts::file_and_function;
use super::session::Translator;
use crate::import::document::ending;
use crate::import::document::load;
use crate::import::draft::Remarking;
use crate::import::draft::{Carried, Remark};
use rook_core::spec::profile::literal_credentials;
use rook_core::spec::scenario::parse::looks_like_a_test;
use rook_core::template::Vars;
use rook_core::yaml::{Node, Place};
use rook_core::{Problem, Result, text};

pub(super) const MOST_CASES: usize = 200_000;
const MOST_MULTIPLIED: usize = 20_000;
#[rustfmt::skip]
const KEYS: [&str; 11] = [
    "description", "vars", "provider", "providers", "prompts", "providerOutput", "assert", "assertScoringFunction", "options",
    "threshold", "metadata",
];
#[rustfmt::skip]
const OPTIONS: [&str; 11] = [
    "prefix", "suffix", "transform", "postprocess", "provider", "rubricPrompt", "disableVarExpansion",
    "disableDefaultAsserts", "disableConversationVar", "runSerially", "repeat",
];
const NOT_CARRIED: [(&str, &str); 3] = [
    ("providerOutput", "`providerOutput` stands in for the agent, so nothing of the agent is tested"),
    ("provider", "a test's own `provider` is not carried over; add it to `profiles`, and name it in the scenario"),
    (
        "assertScoringFunction",
        "`assertScoringFunction` is not carried over; a `script` check can decide the whole test",
    ),
];

/// One test, with one value for each of its vars.
#[derive(Clone)]
pub(super) struct Test {
    pub(super) place: Place,
    pub(super) vars: Vars,
    pub(super) assertions: Vec<Node>,
    /// Its other keys, and those of its `options`.
    keys: IndexMap<String, Node>,
    pub(super) losses: Vec<Remark>,
    /// promptfoo gives its output to all later tests, as a var.
    pub(super) stores_output: bool,
}

impl Test {
    fn new(place: &Place) -> Self {
        Self {
            place: place.clone(),
            vars: Vars::new(),
            assertions: Vec::new(),
            keys: IndexMap::new(),
            losses: Vec::new(),
            stores_output: false,
        }
    }

    fn lost(loss: Remark, place: &Place) -> Self {
        Self { losses: vec![loss], ..Self::new(place) }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.keys.get(key)
    }

    pub(super) fn option(&self, key: &str) -> Option<&Node> {
        self.keys.get(&format!("options.{key}"))
    }

    fn is_on(&self, option: &str) -> bool {
        self.option(option).is_some_and(|flag| flag.value() == true)
    }

    /// This one with the keys of `over` winning, and its assertions added.
    fn under(&self, over: &Self) -> Self {
        let mut both = Self { place: over.place.clone(), ..self.clone() };
        both.vars.extend(over.vars.clone());
        both.assertions.extend(over.assertions.iter().cloned());
        both.keys.extend(over.keys.clone());
        both.losses.extend(over.losses.iter().cloned());
        both.stores_output |= over.stores_output;
        both
    }
}

pub(super) fn read(translator: &mut Translator, config: &Node) -> Result<Vec<Test>> {
    let mut defaults = listed(translator, config.items_at("defaultTest"))?.pop().unwrap_or(Test::new(&config.place));
    defaults.keys.shift_remove("description");
    let of_the_run =
        ["evaluateOptions", "commandLineOptions"].into_iter().find_map(|key| config.get(key)?.get("repeat"));
    defaults.keys.extend(of_the_run.map(|repeat| ("options.repeat".to_owned(), repeat.clone())));

    let mut tests = listed(translator, config.items_at("tests"))?;
    for scenario in config.items_at("scenarios") {
        let loaded = scenario.text().map(|path| load(translator.files, path.trim_start_matches("file://")));
        for scenario in loaded.transpose()?.as_ref().unwrap_or(scenario).items() {
            let mut own = listed(translator, scenario.items_at("tests"))?;
            own.extend(own.is_empty().then(|| Test::new(&scenario.place)));
            let settings = listed(translator, scenario.items_at("config"))?;
            ensure_small_product(settings.len(), own.len())?;
            ensure_few_enough(tests.len() + settings.len() * own.len())?;
            tests.extend(settings.iter().flat_map(|setting| own.iter().map(|test| setting.under(test))));
        }
    }
    if let Some(redteam) = config.get("redteam") {
        let loss = redteam.place.loss("promptfoo generates the tests of `redteam`; `rook generate` writes attacks too");
        tests.push(Test::lost(loss, &redteam.place));
    }
    tests.extend(tests.is_empty().then(|| Test::new(&config.place)));

    let mut expanded = Vec::new();
    for test in tests {
        let mut whole = defaults.under(&test);
        if test.is_on("disableDefaultAsserts") {
            whole.assertions = test.assertions;
        }
        expanded.extend(expand(translator, whole, expanded.len())?);
    }
    Ok(expanded)
}

/// Tests that are written out cost what their files do. Those that come of multiplying have a lower limit.
pub(super) fn ensure_small_product(one: usize, other: usize) -> Result<()> {
    if one * other <= MOST_MULTIPLIED.max(one).max(other) {
        return ensure_few_enough(one * other);
    }
    Err(Problem::new("the config multiplies into more cases than the limit of 20,000")
        .remedy("Split it, or shorten its lists."))
}

pub(super) fn ensure_few_enough(cases: usize) -> Result<()> {
    if cases <= MOST_CASES {
        return Ok(());
    }
    Err(Problem::new("the config makes more cases than the limit of 200,000").remedy("Split it, or shorten its lists."))
}

/// Each entry is a test, or the path of some.
fn listed(translator: &mut Translator, entries: &[Node]) -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    for entry in entries {
        let Some(written) = entry.text().or(entry.text_at("path")) else {
            tests.push(parse(translator, entry));
            continue;
        };
        let path = written.trim_start_matches("file://");
        let found = translator.files.matching(path);
        let why = match () {
            () if file_and_function(path).is_some() => "makes tests, and an import runs no code; save them as a table",
            () if path.contains("://") => "is not a local file; download it first",
            () if found.is_empty() => "names no file",
            () => "",
        };
        if !why.is_empty() {
            tests.push(Test::lost(entry.place.loss(format!("{} {why}", text::clip(path, 100))), &entry.place));
            continue;
        }
        for file in found {
            let doc = with_references(translator.files, &load(translator.files, &file)?)?;
            let is_a_table = !["yaml", "yml", "json", "jsonl"].contains(&ending(&file).as_str());
            let own = doc.get("tests").unwrap_or(&doc).items();
            tests.extend(
                own.iter().map(|row| parse(translator, &if is_a_table { csv::test(row) } else { row.clone() })),
            );
            tests
                .extend(own.is_empty().then(|| Test::lost(entry.place.loss(format!("{file} is empty")), &entry.place)));
        }
    }
    Ok(tests)
}

fn parse(translator: &mut Translator, written: &Node) -> Test {
    let mut test = Test::new(&written.place);
    if !written.is_map() {
        test.losses.push(written.place.loss("this is not a test"));
    }
    let was_meant = |key: &str| {
        looks_like_a_test(key) || ["assert", "vars", "options"].iter().any(|known| text::is_near_miss(key, known))
    };
    test.losses.extend(translator.point_out_ignored(written, &KEYS, was_meant).err());
    test.losses.extend(NOT_CARRIED.iter().filter_map(|(key, why)| Some(written.get(key)?.place.loss(*why))));
    for (key, value) in written.get("options").map_or(&[][..], Node::entries) {
        if !OPTIONS.contains(&key.as_str()) {
            test.losses.push(value.place.loss(format!("the option `{key}` is not carried over")));
            test.stores_output |= key == "storeOutputAs";
        } else if key == "runSerially" {
            translator.note(&value.place, "`runSerially` is left out; pass --concurrency 1 for that");
        }
        test.keys.insert(format!("options.{key}"), value.clone());
    }
    for key in ["description", "threshold", "providers", "prompts"] {
        test.keys.extend(written.get(key).map(|value| (key.to_owned(), value.clone())));
    }
    for vars in written.items_at("vars") {
        match vars
            .text()
            .map_or(Ok(vars.value()), |path| translator.content(path.trim_start_matches("file://"), &vars.place))
        {
            Ok(Value::Object(own)) => {
                for (key, _) in literal_credentials(&json!({"options": own})) {
                    let name = key.trim_start_matches("options.");
                    translator
                        .draft
                        .note(format!("the var `{name}` is named like a credential, and is copied as it is"));
                }
                test.vars.extend(own);
            }
            Ok(_) => test.losses.push(vars.place.loss("`vars` is not a map")),
            Err(loss) => test.losses.push(loss),
        }
    }
    for assertion in written.items_at("assert") {
        let loaded = assertion.text().and_then(|path| load(translator.files, path.strip_prefix("file://")?).ok());
        test.assertions.extend_from_slice(loaded.as_ref().unwrap_or(assertion).items());
    }
    test
}

/// One test for each combination of the items of its lists. The last var varies fastest.
fn expand(translator: &mut Translator, mut test: Test, so_far: usize) -> Result<Vec<Test>> {
    let expands = !test.is_on("disableVarExpansion");
    let mut combinations = vec![Vars::new()];
    for (name, value) in std::mem::take(&mut test.vars) {
        let pattern = value.as_str().and_then(|text| text.strip_prefix("file://")).filter(|path| path.contains('*'));
        let found = pattern.map(|pattern| translator.files.matching(pattern)).filter(|found| !found.is_empty());
        let choices = match (value, found) {
            (_, Some(found)) => found.iter().map(|path| json!(format!("file://{path}"))).collect(),
            (Value::Array(items), _) if expands && items.first().is_some_and(Value::is_string) => items,
            (other, _) => vec![other],
        };
        ensure_small_product(combinations.len(), choices.len())?;
        ensure_few_enough(so_far + combinations.len() * choices.len())?;
        if let [only] = choices.as_slice() {
            combinations.iter_mut().for_each(|vars| _ = vars.insert(name.clone(), only.clone()));
            continue;
        }
        let with =
            |vars: &Vars, choice: &Value| vars.clone().into_iter().chain([(name.clone(), choice.clone())]).collect();
        combinations = combinations.iter().flat_map(|vars| choices.iter().map(|choice| with(vars, choice))).collect();
    }
    let mut finish = |vars| {
        let mut own = Test { vars, ..test.clone() };
        let resolved = resolve(translator, &mut own.vars, &test.place);
        own.losses.extend(resolved.err());
        own
    };
    Ok(combinations.into_iter().map(&mut finish).collect())
}

/// Reads the files that vars name, and renders the vars that are templates.
fn resolve(translator: &mut Translator, vars: &mut Vars, place: &Place) -> Carried<()> {
    for value in vars.values_mut() {
        let Some(text) = value.as_str() else { continue };
        *value = match text.strip_prefix("file://") {
            Some(path) if ["yaml", "yml"].contains(&ending(path).as_str()) => {
                translator.content(path, place)?.to_string().into()
            }
            Some(path) => translator.text(path, place)?.trim().into(),
            None if text.starts_with("package:") => return Err(place.loss(format!("{text} works a var out with code"))),
            None => text.strip_suffix('\n').unwrap_or(text).into(),
        };
    }
    let templates: Vec<_> =
        vars.iter().filter(|(_, own)| own.as_str().is_some_and(rook_core::jinja::is_template)).collect();
    let templates: Vec<_> = templates.into_iter().map(|(name, source)| (name.clone(), source.clone())).collect();
    // One may name another that comes after it.
    for (name, source) in templates.iter().chain(&templates) {
        let rendered = translator.nunjucks.render_all(source, vars, place)?;
        vars.insert(name.clone(), rendered);
    }
    Ok(())
}
