//! Checks that imports run one way, as docs/architecture.md lays them out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Checks the crate at `root`. Each layer lists modules that may use only those of later layers.
fn check(root: &str, layers: &[&[&str]]) {
    let root = Path::new(root);
    let imports = imports_under(root);
    let mut faults = cycles_across_folders(&imports);
    faults.extend(cycles_between_sibling_folders(&imports));
    faults.extend(imports_against_layers(&imports, layers));
    assert!(faults.is_empty(), "in {}:\n{}", root.display(), Vec::from_iter(faults).join("\n"));
}

#[test]
fn supervisor() {
    let layers: &[&[&str]] = &[
        &["main"],
        &["commands"],
        &["cli"],
        &["session", "remote"],
        &["target"],
        &["recorder"],
        &["sources", "output"],
        &["signals"],
        &["sys"],
        &["logging"],
        &["failure"],
    ];
    check("supervisor/src", layers);
}

#[test]
fn tracer() {
    check("tracer/src", &[&["lib"], &["follow"], &["inject"], &["ptrace"], &["proc"], &["arch"]]);
}

#[test]
fn payload() {
    check(
        "tracer/payload/src",
        &[&["lib"], &["lifecycle"], &["families"], &["interpose"], &["runtime"], &["sys"], &["arch"]],
    );
}

#[test]
fn formats() {
    check("formats/src", &[&["lib"], &["viewer"], &["export"], &["analysis"], &["assemble"], &["file"], &["model"]]);
}

/// The file that imports, and the file of the module that it names. Both are relative to the crate's root.
type Import = (PathBuf, PathBuf);

fn cycles_across_folders(imports: &BTreeSet<Import>) -> BTreeSet<String> {
    let edges = imports.iter().map(|(from, to)| (from.as_path(), to.as_path()));
    let spans_folders = |files: &Vec<&Path>| files.iter().any(|file| file.parent() != files[0].parent());
    cycles(edges).filter(spans_folders).map(|files| format!("these files import each other: {files:?}")).collect()
}

fn cycles_between_sibling_folders(imports: &BTreeSet<Import>) -> BTreeSet<String> {
    let edges = imports.iter().filter_map(|(from, to)| {
        let shared = from.iter().zip(to).take_while(|(left, right)| left == right).count();
        let folder = |file| Path::ancestors(file).skip(1).find(|path| path.iter().count() == shared + 1);
        folder(from).zip(folder(to))
    });
    cycles(edges).map(|folders| format!("these folders import each other: {folders:?}")).collect()
}

fn cycles<'a>(edges: impl Iterator<Item = (&'a Path, &'a Path)>) -> impl Iterator<Item = Vec<&'a Path>> {
    tarjan_scc(&DiGraphMap::<_, ()>::from_edges(edges)).into_iter().filter(|members| members.len() > 1)
}

fn imports_against_layers(imports: &BTreeSet<Import>, layers: &[&[&str]]) -> BTreeSet<String> {
    let top_module = |file: &Path| Path::new(file.iter().next().unwrap()).with_extension("").display().to_string();
    let layer = |module: &str| layers.iter().position(|modules| modules.contains(&module));
    let mut faults = BTreeSet::new();
    for (from, to) in imports {
        let (importer, imported) = (top_module(from), top_module(to));
        match (layer(&importer), layer(&imported)) {
            (None, _) => faults.insert(format!("`{importer}` is in no layer")),
            (_, None) => faults.insert(format!("`{imported}` is in no layer")),
            (Some(upper), Some(lower)) if upper < lower || importer == imported => continue,
            _ => faults.insert(format!("{} may not use {}", from.display(), to.display())),
        };
    }
    faults
}

fn imports_under(root: &Path) -> BTreeSet<Import> {
    let mut imports = BTreeSet::new();
    for file in glob::glob(&format!("{}/**/*.rs", root.display())).unwrap().map(Result::unwrap) {
        let tokens = std::fs::read_to_string(&file).unwrap().parse().unwrap();
        let file = file.strip_prefix(root).unwrap();
        let is_folder_root = ["mod.rs", "lib.rs", "main.rs"].iter().any(|name| file.ends_with(name));
        let module = if is_folder_root { file.parent().unwrap().to_owned() } else { file.with_extension("") };
        for path in paths_in(tokens, &[]) {
            let imported = resolve(root, &module, &path).filter(|imported| imported != file);
            imports.extend(imported.map(|imported| (file.to_owned(), imported)));
        }
    }
    assert!(!imports.is_empty(), "found no imports under {}", root.display());
    imports
}

/// Every `a::b` path in `tokens`, with `use` lists spelled out, each after `prefix`.
fn paths_in(tokens: TokenStream, prefix: &[String]) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    let mut path = prefix.to_vec();
    let mut colons = 0;
    let mut last_words = [String::new(), String::new()];
    for token in tokens {
        if matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ':') {
            colons += 1;
            continue;
        }
        let continues_path = std::mem::take(&mut colons) == 2;
        if !continues_path {
            paths.push(std::mem::replace(&mut path, prefix.to_vec()));
        }
        match token {
            TokenTree::Ident(word) => {
                path.push(word.to_string());
                last_words = [std::mem::take(&mut last_words[1]), word.to_string()];
            }
            TokenTree::Group(list) if continues_path => {
                paths.extend(paths_in(list.stream(), &std::mem::replace(&mut path, prefix.to_vec())));
            }
            TokenTree::Group(body) if body.delimiter() == Delimiter::Brace && last_words[0] == "mod" => {
                // In an inline module, the first `super` is the file itself.
                let inner = paths_in(body.stream(), &[]).into_iter();
                paths.extend(inner.map(|path| path[usize::from(path[0] == "super")..].to_vec()));
            }
            // `pub(super)` and `pub(in crate::a)` import nothing.
            TokenTree::Group(_) if last_words[1] == "pub" => {}
            TokenTree::Group(group) => paths.extend(paths_in(group.stream(), &[])),
            TokenTree::Punct(glob) if continues_path => path.push(glob.to_string()),
            _ => {}
        }
    }
    paths.push(path);
    paths.retain(|path| path.len() > prefix.len().max(1));
    paths
}

/// The file of the innermost module that `path` names, if that is in this crate.
fn resolve(root: &Path, module: &Path, path: &[String]) -> Option<PathBuf> {
    let file_of = |module: &Path| {
        let candidates = ["mod.rs", "lib.rs", "main.rs"].map(|name| module.join(name));
        candidates.into_iter().chain([module.with_extension("rs")]).find(|file| root.join(file).is_file())
    };
    let mut module = module.to_owned();
    let mut file = None;
    for segment in path {
        match segment.as_str() {
            "crate" => module.clear(),
            "self" => {}
            "super" => drop(module.pop()),
            name => module.push(name),
        }
        let Some(inner) = file_of(&module) else { break };
        file = Some(inner);
    }
    file
}
