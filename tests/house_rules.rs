//! Rules about the source that the compiler cannot keep.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const INNER_CRATES: [&str; 4] = ["crates/core/src", "crates/authoring/src", "crates/io/src", "actors/src"];

/// Each Rust file below `folder` by its path from there, without the tests at its end.
fn sources(folder: &str) -> Vec<(String, String)> {
    let folder = Path::new(ROOT).join(folder);
    let read = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().to_owned();
        (rook_io::sys::files::relative(&path, &folder), code)
    };
    files_below(&folder)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .map(read)
        .collect()
}

#[test]
fn core_and_authoring_read_no_clock_file_or_environment() {
    for path in INNER_CRATES[..2].iter().flat_map(|folder| files_below(&Path::new(ROOT).join(folder))) {
        let text = std::fs::read_to_string(&path).unwrap();
        for name in ["std::fs", "std::env", "std::process", "std::net", "::now()", "tokio"].iter() {
            assert!(!text.contains(name), "{}: {name}", path.display());
        }
    }
}

/// A module's path from its crate's root.
type Module = Vec<String>;

/// Each path in `code`, with the groups of its `use` statements written out.
fn paths_in(code: &str) -> Vec<Module> {
    let mut paths = Vec::new();
    let mut groups = Vec::<Module>::new();
    let mut path = Module::new();
    let code: String = code.lines().map(|line| format!("{}\n", line.split("//").next().unwrap())).collect();
    for piece in code.replace("::", "§").split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let (name, end) = piece.split_at(piece.floor_char_boundary(piece.len() - 1));
        if end == "{" && name.is_empty() && !path.is_empty() {
            groups.push(std::mem::take(&mut path));
            continue;
        }
        path.extend((!name.is_empty()).then(|| name.to_owned()));
        if end != "§" && !path.is_empty() {
            paths.push([groups.concat(), std::mem::take(&mut path)].concat());
        }
        groups.truncate(groups.len().saturating_sub(usize::from(end == "}")));
    }
    paths
}

/// Each file's module, with the paths into its own crate that it names.
fn named_paths(folder: &str) -> BTreeMap<Module, Vec<Module>> {
    let of_file = |(file, code): (String, String)| {
        let steps = file.trim_end_matches(".rs").split('/').filter(|step| !["mod", "lib", "main"].contains(step));
        let module: Module = steps.map(str::to_owned).collect();
        let whole = |path: Module| match path.iter().take_while(|step| *step == "super").count() {
            0 if path[0] == "crate" => Some(path[1..].to_vec()),
            0 => (path.len() > 1 && code.contains(&format!("mod {};", path[0]))).then(|| [&module[..], &path].concat()),
            up => Some([&module[..module.len() - up], &path[up..]].concat()),
        };
        let paths = paths_in(&code.replace("(crate)", "").replace("(super)", "")).into_iter().filter_map(whole);
        (module.clone(), paths.collect())
    };
    sources(folder).into_iter().map(of_file).collect()
}

/// The file that `path` leads to. Seen from inside a module, what the module re-exports leads on to its own file.
fn file_of(path: &[String], from: &[String], named: &BTreeMap<Module, Vec<Module>>) -> Module {
    let depth = (0..=path.len()).rfind(|depth| named.contains_key(&path[..*depth])).unwrap();
    let (module, rest) = path.split_at(depth);
    let is_the_export = |own: &&Module| own.starts_with(module) && own.len() > depth + 1 && own.last() == rest.first();
    match named[module].iter().find(is_the_export).filter(|_| from.starts_with(module)) {
        Some(export) => file_of(&[export, &rest[1..]].concat(), from, named),
        None => module.to_vec(),
    }
}

#[test]
fn no_modules_of_any_crate_import_each_other_in_a_circle() {
    for folder in INNER_CRATES.into_iter().chain(["src"]) {
        let named = named_paths(folder);
        let imported = |(module, paths): (&Module, &Vec<Module>)| {
            let files = paths.iter().map(|path| file_of(path, module, &named));
            (module.clone(), files.filter(|file| file != module).collect::<BTreeSet<_>>())
        };
        let mut imports: BTreeMap<_, _> = named.iter().map(imported).collect();
        assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 50, "{folder}");
        // A module that imports none of those that are left, or that none of them imports, is in no circle.
        while let Some((free, _)) = imports.iter().find(|(module, own)| {
            own.iter().all(|file| !imports.contains_key(file)) || imports.values().all(|all| !all.contains(*module))
        }) {
            imports.remove(&free.clone());
        }
        assert!(imports.is_empty(), "{folder}: {:?}", imports.keys());
    }
}

#[test]
fn the_top_of_core_and_of_io_has_a_dozen_entries_at_most() {
    for folder in ["crates/core/src", "crates/io/src"] {
        assert!(std::fs::read_dir(Path::new(ROOT).join(folder)).unwrap().count() <= 12, "{folder}");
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
