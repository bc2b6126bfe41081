//! One assertion as an item of `expect`: one of rook's own checks where that tests the same, and else a script.

use serde_json::{Value, json};

use super::regex;
use super::scripts::Code;
use super::session::Translator;
use super::tests::Test;
use crate::import::draft::Remarking;
use crate::import::draft::{Carried, literal, literally};
use rook_core::grade::check::{Criterion, CriterionFile};
use rook_core::spec::profile::literal_credentials;
use rook_core::spec::scenario::parse::looks_like_a_test;
use rook_core::spec::script::Language;
use rook_core::template::Scope;
use rook_core::yaml::{self, Node, Place};
use rook_core::{json, text};

#[rustfmt::skip]
const KEYS: [&str; 11] = [
    "type", "value", "config", "threshold", "weight", "provider", "rubricPrompt", "metric", "transform", "contextTransform",
    "normalizeUnicode",
];
const JUDGED: [&str; 5] = ["llm-rubric", "model-graded-closedqa", "g-eval", "factuality", "model-graded-factuality"];

/// An assertion of one test.
pub(super) struct Assertion<'a> {
    written: &'a Node,
    test: &'a Test,
    /// Without `not-`.
    kind: &'a str,
    negated: bool,
    /// The threshold of the test or set that it alone makes up.
    pub(super) least_score: Option<f64>,
}

impl<'a> Assertion<'a> {
    pub(super) fn new(written: &'a Node, test: &'a Test) -> Self {
        let whole = written.text_at("type").unwrap_or_default();
        let kind = whole.strip_prefix("not-").unwrap_or(whole);
        Self { written, test, kind, negated: kind != whole, least_score: None }
    }

    /// Whether its score can be other than 0 and 1.
    pub(super) fn has_a_score(&self) -> bool {
        ["javascript", "python"].contains(&self.kind) || JUDGED.contains(&self.kind)
    }

    fn place(&self) -> &Place {
        &self.written.place
    }

    fn lose<T>(&self, why: impl Into<String>) -> Carried<T> {
        Err(self.place().loss(why))
    }

    fn check(&self, name: &str, value: Value) -> Value {
        json!({format!("{}{name}", if self.negated { "not_" } else { "" }): value})
    }

    fn threshold(&self) -> Carried<Option<f64>> {
        number(self.written.get("threshold"))
    }

    pub(super) fn translate(&self, translator: &mut Translator) -> Carried<Value> {
        translator.point_out_ignored(self.written, &KEYS, looks_like_a_test)?;
        if self.written.get("normalizeUnicode").is_some() {
            return self.lose("`normalizeUnicode` is not carried over");
        }
        if self.negated && self.least_score.is_some() {
            return self.lose("a threshold on the score of a negated assertion is not carried over");
        }
        let transform = self.written.get("transform").map(|own| Code::of(translator.files, own, Language::JavaScript));
        let transform = transform.transpose()?;
        match self.kind {
            "javascript" => self.code(translator, Language::JavaScript, transform),
            "python" => self.code(translator, Language::Python, transform),
            "latency" if !self.negated => match self.threshold()? {
                Some(most) => Ok(json!({"latency": most})),
                None => self.lose("`latency` has no `threshold`"),
            },
            kind if JUDGED.contains(&kind) && transform.is_none() => self.judged(translator),
            kind if JUDGED.contains(&kind) => {
                self.lose("a judge sees the whole reply; move the `transform` to the test")
            }
            "contains" | "icontains" | "contains-any" | "icontains-any" | "contains-all" | "icontains-all"
            | "equals" | "starts-with" | "regex" | "is-json" | "contains-json" => self.on_text(translator, transform),
            "" => self.lose("this assertion has no `type`"),
            "cost" => self.lose(
                "`cost` rests on promptfoo's own list of prices; give the profile `pricing`, and use the `cost` check",
            ),
            other => self.lose(format!("rook has no check like `{other}`; a `script` or `judge` can take its place")),
        }
    }

    /// Its value, read from its file and rendered.
    fn value(&self, translator: &mut Translator) -> Carried<Value> {
        let Some(written) = self.written.get("value") else { return Ok(Value::Null) };
        let mut one = |value: &Value| match value.as_str() {
            Some(text) if text.starts_with("file://") => {
                let content = translator.content(&text["file://".len()..], self.place())?;
                Ok(content.as_str().map_or(content.clone(), |text| text.trim().into()))
            }
            Some(source) => self.render(translator, source).map(Value::from),
            None => Ok(value.clone()),
        };
        match written.value() {
            Value::Array(items) => items.iter().map(one).collect(),
            other => one(&other),
        }
    }

    /// A text or a piece of code that lacks one of its values would test less than was meant.
    fn render(&self, translator: &mut Translator, source: &str) -> Carried<String> {
        let vars = &self.test.vars;
        if let Some(name) = translator.nunjucks.missing(source, vars, self.place()).first() {
            return self.lose(format!("the value reads `{name}`, which the test does not have"));
        }
        if let Some(blank) = translator.nunjucks.blank_part(source, vars, self.place()) {
            return self.lose(format!("`{blank}` is empty for this test, so the value tests less than it says"));
        }
        translator.nunjucks.render(source, vars, self.place())
    }

    /// `rendered` as the suite holds it. `index` is its place in the written list.
    fn as_written(&self, translator: &mut Translator, index: usize, rendered: &str) -> String {
        let source = self.written.items_at("value").get(index).and_then(Node::text).unwrap_or_default();
        translator.nunjucks.for_a_suite(source, rendered, &self.test.vars, true)
    }

    fn on_text(&self, translator: &mut Translator, transform: Option<Code>) -> Carried<Value> {
        let value = self.value(translator)?;
        let value = self.tidy(value)?;
        let own = if transform.is_none() { self.own_check(translator, &value)? } else { None };
        if let Some(check) = own {
            return Ok(check);
        }
        let has_schema = self.kind.ends_with("-json") && !value.is_null();
        if has_schema || self.kind == "contains-json" || transform.as_ref().is_some_and(Code::is_python) {
            return self.lose(format!("`{}` cannot be carried over with this `transform` or `not-`", self.kind));
        }
        let statement = format!("{} {}", self.written.text_at("type").unwrap_or_default(), value);
        let script = translator.modules.define_text_check(self.kind, &value, transform.as_ref());
        Ok(with_statement(self.check("script", script), statement.trim_end_matches(" null")))
    }

    /// A text, a list of texts or a schema, as its kind takes it.
    fn tidy(&self, value: Value) -> Carried<Value> {
        let takes_a_list = self.kind.ends_with("-any") || self.kind.ends_with("-all");
        let value = match value {
            Value::String(schema) if self.kind.ends_with("-json") => {
                return yaml::parse("", &schema).or_else(|_| self.lose("the schema is not YAML or JSON"));
            }
            whole if self.kind.ends_with("-json") => return Ok(whole),
            whole @ (Value::Array(_) | Value::Object(_)) if self.kind == "equals" => return Ok(whole),
            Value::String(text) if takes_a_list => split_at_commas(&text).into(),
            Value::Array(items) if takes_a_list => items.iter().map(json::as_text).collect(),
            Value::Null | Value::Array(_) | Value::Object(_) => {
                return self.lose(format!("`{}` needs a text", self.kind));
            }
            other if takes_a_list => json!([json::as_text(&other)]),
            other => json::as_text(&other).into(),
        };
        if (value == json!([]) || json::items(&value).contains(&json!(""))) && self.kind != "equals" {
            return self.lose(format!("the value of `{}` is empty, so it tests nothing", self.kind));
        }
        let flags = value.as_str().and_then(|own| own.strip_prefix('/')?.rsplit_once('/')).map(|(_, flags)| flags);
        let has_slashes = flags.is_some_and(|flags| !flags.is_empty() && flags.chars().all(|c| "gimsu".contains(c)));
        if self.kind == "regex" && (has_slashes || value.as_str().is_some_and(|own| own.starts_with("(?i)"))) {
            return self.lose("promptfoo reads no flags, so this pattern never matched; in rook it starts with (?i)");
        }
        Ok(value)
    }

    /// `None` where none of rook's checks tests the same.
    fn own_check(&self, translator: &mut Translator, value: &Value) -> Carried<Option<Value>> {
        let text = value.as_str().unwrap_or_default();
        let mut texts =
            json::items(value).iter().enumerate().map(|(n, own)| self.as_written(translator, n, &json::as_text(own)));
        let ignore_case = self.kind.starts_with("icontains");
        Ok(Some(match self.kind.trim_start_matches('i') {
            "contains" if !ignore_case && !self.negated => self.check("contains", json!(texts.next())),
            "contains" => self.check("contains", json!({"value": texts.next(), "ignore_case": ignore_case})),
            "contains-all" if self.negated => {
                let absent = |text| self.check("contains", json!({"value": text, "ignore_case": ignore_case}));
                json!({"any_of": texts.map(absent).collect::<Vec<_>>()})
            }
            list @ ("contains-any" | "contains-all") => {
                let mut params = json!({&list["contains-".len()..]: texts.collect::<Vec<_>>()});
                if ignore_case || self.negated {
                    params["ignore_case"] = ignore_case.into();
                }
                self.check("contains", params)
            }
            "equals" if value.is_string() => self.check("equals", json!({"value": texts.next(), "exact": true})),
            "equals" if !self.negated => json!({"json_schema": {"const": literally(value)}}),
            "starts-with" => self.check("regex", literal(&format!("^{}", fancy_regex::escape(text))).into()),
            "regex" => {
                match regex::translate(text).filter(|pattern| refusal("regex", json!({"pattern": pattern})).is_none()) {
                    Some(pattern) => self.check("regex", literal(&pattern).into()),
                    None => return Ok(None),
                }
            }
            _ if self.negated => return Ok(None),
            _ => {
                let mut params = json!({"schema": if value.is_null() { json!({}) } else { value.clone() }});
                if let Some(why) = refusal("json_schema", params.clone()) {
                    return self.lose(why);
                }
                if self.kind == "contains-json" {
                    params["schema"].as_object_mut().map(|schema| schema.entry("type").or_insert("object".into()));
                    params["extract"] = true.into();
                }
                json!({"json_schema": literally(&params)})
            }
        }))
    }

    fn code(&self, translator: &mut Translator, language: Language, transform: Option<Code>) -> Carried<Value> {
        let Some(written) = self.written.text_at("value") else { return self.lose("this assertion has no code") };
        let rendered = self.render(translator, written)?;
        let code = Code::of(translator.files, &Node::at(&rendered.as_str().into(), self.place()), language)?;
        if transform.as_ref().is_some_and(|transform| transform.is_python() != code.is_python()) {
            return self
                .lose("the assertion and its `transform` are in two languages; move the `transform` to the test");
        }
        let config = self.written.get("config").map(Node::value);
        if let Some((key, _)) = literal_credentials(&json!({"options": config})).first() {
            let key = key.replacen("options", "config", 1);
            return self
                .lose(format!("`{key}` is a credential, and is not copied; have the code read it from a variable"));
        }
        let settings = [
            ("threshold", json!(self.threshold()?)),
            ("least_score", json!(self.least_score)),
            ("config", json!(config)),
        ];
        let script = translator.modules.define_check(&code, &settings, transform.as_ref());
        let check = self.check("script", script);
        let is_short = !rendered.trim().contains('\n') && !rendered.starts_with("file://");
        Ok(if is_short && !self.negated { with_statement(check, &rendered) } else { check })
    }

    fn judged(&self, translator: &mut Translator) -> Carried<Value> {
        if let Some(own) = self.written.get("rubricPrompt").or(self.test.option("rubricPrompt")) {
            return Err(own
                .place
                .loss("rook's judge has its own prompt; put what `rubricPrompt` asks into the statement"));
        }
        if let Some(grader) = self.written.get("provider").or(self.test.option("provider")) {
            let id = grader.text().or(grader.text_at("id")).unwrap_or("this grader");
            translator.note(&grader.place, format!("rook's judge takes the place of {id}; name it with --judge"));
        }
        let value = self.value(translator)?;
        let parts: Vec<_> =
            json::items(&value).iter().filter(|part| !json::is_blank(part)).map(json::as_text).collect();
        if parts.is_empty() {
            return self.lose(format!("`{}` has no value", self.kind));
        }
        let mut statement = self.as_written(translator, 0, &parts.join("\n"));
        if self.kind.ends_with("factuality") {
            let agrees = "The reply is factually consistent with the reference.";
            return Ok(self.check("judge", json!({"statement": agrees, "reference": statement})));
        }
        let least = self.threshold()?.into_iter().chain(self.least_score).reduce(f64::max);
        statement.extend(
            least.map(|least| format!(" (This holds to a degree of at least {least}, on a scale from 0 to 1.)")),
        );
        Ok(self.check("judge", statement.into()))
    }
}

pub(super) fn number(written: Option<&Node>) -> Carried<Option<f64>> {
    written.map(|own| own.value().as_f64().ok_or_else(|| own.place.loss("this is not a number"))).transpose()
}

fn with_statement(mut check: Value, statement: &str) -> Value {
    check["statement"] = literal(&text::clip(statement.trim(), 200)).into();
    check
}

/// Why rook would not run this check.
fn refusal(check: &str, params: Value) -> Option<String> {
    let written: CriterionFile = serde_json::from_value(json!({"check": check, "params": params})).ok()?;
    Criterion::compile(0, &written, &Default::default(), &mut Scope::new(&|_| None))
        .err()
        .map(|problem| problem.message)
}

/// An item in double quotes may hold commas.
fn split_at_commas(text: &str) -> Vec<String> {
    let mut items = Vec::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if rest.is_empty() {
            return items;
        }
        let mut quoted = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let (item, length) = match quoted.next() {
            Some(Ok(item)) => (item, quoted.byte_offset()),
            _ => rest.split(',').next().map(|item| (item.trim().to_owned(), item.len())).unwrap_or_default(),
        };
        items.push(item);
        rest = &rest[length..];
    }
}
