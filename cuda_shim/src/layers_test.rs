//! Keeps import cycles out of the crate's folders.

use std::fs;

/// The modules that the paths from `crate::` in `text` start with.
fn imports(text: &str) -> Vec<&str> {
    let name = |path| str::split(path, |letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap();
    let heads = |path| match str::strip_prefix(path, '{') {
        Some(group) => group.split_once(';').unwrap().0.split(',').map(|item| name(item.trim_start())).collect(),
        None => vec![name(path)],
    };
    text.split("crate::").skip(1).flat_map(heads).collect()
}

#[test]
fn each_layer_imports_only_from_those_before_it() {
    let root = testkit::source("cuda_shim/src");
    let list = fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers: Vec<_> = list.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let height = |name: &str| layers.iter().position(|layer| *layer == name);
    let mut downward = 0;
    for file in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|file| file.path().is_file()) {
        let path = file.path().strip_prefix(&root).unwrap();
        let layer = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let text = fs::read_to_string(file.path()).unwrap();
        // `super` is the way round `crate`, and must stop at the layer's own folder.
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let escapes = text.lines().any(|line| line.starts_with(&format!("use {}", "super::".repeat(depth))));
        assert!(!escapes, "{} leaves its layer through `super`", path.display());
        for import in imports(&text).into_iter().filter(|import| height(import).is_some() && *import != layer) {
            assert!(height(import) < height(layer), "{} imports from `{import}`, which is above it", path.display());
            downward += 1;
        }
    }
    assert!(downward > 100, "only {downward} imports were found");
}
