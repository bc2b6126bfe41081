//! Rules about the source that the compiler cannot keep.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const INNER_CRATES: [&str; 3] = ["crates/core/src", "crates/io/src", "actors/src"];

/// Each Rust file below `folder` by its path from there, without the tests at its end.
fn sources(folder: &str) -> Vec<(String, String)> {
    let folder = Path::new(ROOT).join(folder);
    let read = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().to_owned();
        (rook_io::files::relative(&path, &folder), code)
    };
    files_below(&folder)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .map(read)
        .collect()
}

#[test]
fn core_reads_no_clock_file_or_environment() {
    for path in files_below(&Path::new(ROOT).join("crates/core/src")) {
        let text = std::fs::read_to_string(&path).unwrap();
        for name in ["std::fs", "std::env", "std::process", "std::net", "::now()", "tokio"].iter() {
            assert!(!text.contains(name), "{}: {name}", path.display());
        }
    }
}

#[test]
fn the_modules_of_core_and_of_the_actors_import_each_other_in_no_circle() {
    for folder in ["crates/core/src", "actors/src"] {
        let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
        for (path, code) in sources(folder) {
            let module = path.split(['/', '.']).next().unwrap().to_owned();
            for rest in code.split("crate::").skip(1) {
                let group = rest.strip_prefix('{').and_then(|rest| rest.split('}').next());
                let paths = group.map_or(vec![rest], |group| group.split(',').map(str::trim).collect());
                let first_names =
                    paths.iter().filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next());
                imports
                    .entry(module.clone())
                    .or_default()
                    .extend(first_names.filter(|name| *name != module).map(str::to_owned));
            }
        }
        assert!(imports.len() > 10);
        // A module that imports none of those that are left is in no circle.
        while let Some(free) =
            imports.keys().find(|module| imports[*module].iter().all(|name| !imports.contains_key(name)))
        {
            imports.remove(&free.clone());
        }
        assert!(imports.is_empty(), "{folder}: {imports:#?}");
    }
}

#[test]
fn every_public_type_says_why_it_is_there() {
    for (path, code) in INNER_CRATES.into_iter().flat_map(sources) {
        let lines: Vec<_> = code.lines().map(str::trim).filter(|line| !line.starts_with("#[")).collect();
        for pair in lines.windows(2) {
            let words: Vec<_> = pair[1].split(' ').collect();
            let is_public_type =
                matches!(words[..], [first, "struct" | "enum" | "trait", ..] if first.starts_with("pub"));
            assert!(!is_public_type || pair[0].starts_with("///"), "{path}: {}", pair[1]);
        }
    }
}

#[test]
fn no_statement_binds_values_by_making_a_tuple_of_them() {
    for (path, code) in INNER_CRATES.into_iter().chain(["src"]).flat_map(sources) {
        for statement in code.split(';').map(rook_core::text::one_line) {
            let Some((_, binding)) = statement.rsplit_once("let (") else { continue };
            // A pattern that can fail to match is a test of several values, not a way to bind them.
            let (names, value) = binding.split_once(") = ").unwrap_or_default();
            let is_tuple =
                !names.contains('(') && value.starts_with('(') && value.ends_with(')') && !value.contains(").");
            assert!(!is_tuple, "{path}: let ({binding}");
        }
    }
}
