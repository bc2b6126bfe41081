//! How a Python or JavaScript function in a user's file is named.

use std::fmt;

use serde_json::Value;

use crate::spec::permission::Action;
use crate::{Problem, Result};

crate::yaml::sparse! {
    /// A function in a Python or JavaScript file.
    pub struct ScriptFile {
        /// From the workspace's root, or in a suite from the suite's folder.
        pub file: String,
        /// In JavaScript it defaults to the default export.
        pub function: Option<String>,
        /// Given to the function as `options` in its context.
        pub options: Option<Value>,
    }
}

/// A function in a kind of file that rook can run.
#[derive(Debug, Clone)]
pub struct Script {
    pub file: String,
    pub function: String,
    pub language: Language,
}

/// Decides which of the user's interpreters runs a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    JavaScript,
}

impl Language {
    pub fn of_file(file: &str) -> Option<Self> {
        match file.rsplit_once('.')?.1 {
            "py" => Some(Self::Python),
            "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" => Some(Self::JavaScript),
            _ => None,
        }
    }
}

impl Script {
    pub(crate) fn compile(file: Option<&str>, function: Option<&str>) -> Result<Self> {
        let Some(file) = file.filter(|file| !file.trim().is_empty()) else {
            return Err(Problem::new("a script needs a `file`").remedy("Write `{file: checks.py, function: NAME}`."));
        };
        let Some(language) = Language::of_file(file) else {
            return Err(Problem::new(format!("`{file}` is not a Python or JavaScript file"))
                .remedy("Its name ends in .py, .js, .mjs, .cjs or .ts. The function's name goes under `function`.")
                .at("file"));
        };
        let function = match (function, language) {
            (Some(function), _) => function,
            (None, Language::JavaScript) => "default",
            (None, Language::Python) => {
                return Err(Problem::new(format!("no function of {file} is named")).remedy("Add `function: NAME`."));
            }
        };
        Ok(Self { file: file.trim_start_matches("./").to_owned(), function: function.to_owned(), language })
    }

    pub fn action(&self) -> Action {
        Action::script(&self.file)
    }
}

impl ScriptFile {
    pub fn compile(&self) -> Result<Script> {
        Script::compile(Some(&self.file), self.function.as_deref())
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` in {}", self.function, self.file)
    }
}
