//! The modules that go beside a suite: one function for each piece of a config's code, in the form that rook calls.

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::import::document::Files;
use crate::import::draft::Remarking;
use crate::import::draft::{Carried, Request};
use rook_core::spec::script::Language;
use rook_core::text;
use rook_core::yaml::{Node, Place};

/// A piece of a config's code.
pub(super) enum Code {
    Inline(String, Language),
    InFile { path: String, function: Option<String>, language: Language },
}

/// The file and function that `path[:function]` names, if it is a program's.
pub(super) fn file_and_function(written: &str) -> Option<(&str, Option<&str>, Language)> {
    let with_function =
        written.rsplit_once(':').and_then(|(path, own)| Some((path, Some(own), Language::of_file(path)?)));
    with_function.or_else(|| Some((written, None, Language::of_file(written)?)))
}

impl Code {
    /// A value that is `file://…`, or else code in `language`.
    pub(super) fn of(files: &dyn Files, written: &Node, language: Language) -> Carried<Self> {
        let text = written.text().ok_or_else(|| written.place.loss("this is not code"))?;
        match text.trim().strip_prefix("file://") {
            Some(path) => Self::in_file(files, path, &written.place),
            None if text.starts_with("package:") => {
                Err(written.place.loss("a function of a package is not carried over"))
            }
            None => Ok(Self::Inline(text.to_owned(), language)),
        }
    }

    pub(super) fn in_file(files: &dyn Files, written: &str, place: &Place) -> Carried<Self> {
        let (path, function, language) =
            file_and_function(written).ok_or_else(|| place.loss(format!("{written} is not Python or JavaScript")))?;
        if files.matching(path) != [path] {
            return Err(place.loss(format!("{path} is not a file")));
        }
        Ok(Self::InFile { path: path.to_owned(), function: function.map(str::to_owned), language })
    }

    pub(super) fn is_python(&self) -> bool {
        matches!(self, Self::Inline(_, Language::Python) | Self::InFile { language: Language::Python, .. })
    }

    /// As an expression. Inline code stays a string, so that a mistake in one piece cannot break the others.
    fn expression(&self) -> String {
        match self {
            Self::InFile { path, function: Some(function), .. } => {
                format!("file({}, {})", json!(path), json!(function))
            }
            Self::InFile { path, .. } => format!("file({})", json!(path)),
            Self::Inline(code, language) => {
                let is_plain = !code.ends_with(['\\', '"']) && !code.contains(|c: char| c.is_control() && c != '\n');
                match language {
                    _ if !is_plain || !code.contains(['\n', '\\', '"']) => json!(code).to_string(),
                    Language::Python if !code.contains("\"\"\"") => format!("r\"\"\"{code}\"\"\""),
                    Language::JavaScript if !code.contains('`') && !code.contains("${") => {
                        format!("String.raw`{code}`")
                    }
                    _ => json!(code).to_string(),
                }
            }
        }
    }

    fn name(&self) -> Option<&str> {
        let Self::InFile { path, function, .. } = self else { return None };
        function.as_deref().or(path.rsplit('/').next()?.split('.').next())
    }
}

/// The two modules as they grow.
pub(super) struct Modules {
    javascript: Module,
    python: Module,
    source: String,
    way_back: String,
    folder: String,
}

struct Module {
    file: String,
    /// Each function's name, by the expression that makes it.
    functions: IndexMap<String, String>,
}

impl Modules {
    pub(super) fn new(request: &Request) -> Self {
        let stem = text::slug(request.stem).replace('-', "_");
        let module = |ending| Module { file: format!("{stem}_scripts.{ending}"), functions: IndexMap::new() };
        Self {
            javascript: module("cjs"),
            python: module("py"),
            source: text::one_line(request.file),
            way_back: request.way_back.to_owned(),
            folder: request.scripts_folder.map(|folder| format!("{folder}/")).unwrap_or_default(),
        }
    }

    /// Gives the `{file, function}` of `code` in the `role` that the module of adapters has a function for.
    pub(super) fn define(&mut self, role: &str, code: &Code, more: &[String]) -> Value {
        let arguments = [&[code.expression()], more].concat().join(", ");
        self.add(code.is_python(), code.name().unwrap_or(role), format!("{role}({arguments})"))
    }

    /// A function of the JavaScript adapters that takes no code.
    pub(super) fn define_adapter(&mut self, name: &str, arguments: &[Value]) -> Value {
        let arguments: Vec<_> = arguments.iter().map(Value::to_string).collect();
        self.add(false, name, format!("{name}({})", arguments.join(", ")))
    }

    pub(super) fn define_check(&mut self, code: &Code, settings: &[(&str, Value)], transform: Option<&Code>) -> Value {
        let set = settings.iter().filter(|(_, value)| !value.is_null());
        let mut set: Vec<_> = set.map(|(key, value)| (*key, constant(value, code.is_python()))).collect();
        set.extend(transform.map(|transform| ("transform", transform.expression())));
        let joint = if code.is_python() { "=" } else { ": " };
        let mut more: Vec<_> = set.iter().map(|(key, value)| format!("{key}{joint}{value}")).collect();
        if !code.is_python() && !more.is_empty() {
            more = vec![format!("{{ {} }}", more.join(", "))];
        }
        self.define("assertion", code, &more)
    }

    pub(super) fn define_text_check(&mut self, kind: &str, value: &Value, transform: Option<&Code>) -> Value {
        let transform = transform.map(|code| format!(", {}", code.expression())).unwrap_or_default();
        self.add(false, kind, format!("textAssertion({}, {value}{transform})", json!(kind)))
    }

    fn add(&mut self, is_python: bool, hint: &str, expression: String) -> Value {
        let module = if is_python { &mut self.python } else { &mut self.javascript };
        let stem: String = hint.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let number = module.functions.len() + 1;
        let start = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "f" };
        let name = module.functions.entry(expression).or_insert_with(|| format!("{start}{stem}_{number}"));
        json!({"file": format!("{}{}", self.folder, module.file), "function": name})
    }

    /// The name and content of each file that is needed.
    pub(super) fn files(self) -> Vec<(String, String)> {
        let way_back = json!(self.way_back);
        let about = format!("The code of {}, as functions that rook calls.", self.source);
        let mut files = Vec::new();
        if !self.javascript.functions.is_empty() {
            let mut text = format!(
                "// {about}\n\nconst promptfoo = require(\"./promptfoo_adapters.cjs\");\n\nconst file = promptfoo.filesIn(__dirname, {way_back});\n"
            );
            text.extend(
                self.javascript.functions.iter().map(|(made, name)| format!("\nexports.{name} = promptfoo.{made};\n")),
            );
            files.extend([
                (self.javascript.file, text),
                ("promptfoo_adapters.cjs".into(), include_str!("adapters.cjs").into()),
            ]);
        }
        if !self.python.functions.is_empty() {
            let mut text = format!(
                "# {about}\n\nimport promptfoo_adapters as promptfoo\n\nfile = promptfoo.files_in(__file__, {way_back})\n"
            );
            text.extend(self.python.functions.iter().map(|(made, name)| format!("\n{name} = promptfoo.{made}\n")));
            files.extend([
                (self.python.file, text),
                ("promptfoo_adapters.py".into(), include_str!("adapters.py").into()),
            ]);
        }
        files
    }
}

/// `value` as an expression.
fn constant(value: &Value, is_python: bool) -> String {
    let all = |items: Vec<String>| items.join(", ");
    match value {
        _ if !is_python => value.to_string(),
        Value::Null => "None".into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Array(items) => format!("[{}]", all(items.iter().map(|item| constant(item, true)).collect())),
        Value::Object(map) => {
            format!(
                "{{{}}}",
                all(map.iter().map(|(key, item)| format!("{}: {}", json!(key), constant(item, true))).collect())
            )
        }
        other => other.to_string(),
    }
}
