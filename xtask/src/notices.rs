//! The licences of the libraries that are linked into what we ship.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub const FILE_NAME: &str = "THIRD-PARTY.txt";
const SHIPPED: [&str; 3] = ["cuda-shim", "cuda_shim", "soft_gpu"];
/// Deep enough for the C libraries that crates carry.
const DEPTH: usize = 3;

pub fn write(target: &str, folder: &Path) -> Result<()> {
    let output = crate::cargo().args(["metadata", "--format-version=1", "--filter-platform", target]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout)?;
    let linked = linked_packages(&metadata);
    let mut text = "cuda-shim is built with these libraries.\n".to_owned();
    for package in list(&metadata["packages"]).filter(|it| linked.contains(word(&it["id"])) && !it["source"].is_null())
    {
        let [name, version, licence, manifest] =
            ["name", "version", "license", "manifest_path"].map(|key| word(&package[key]));
        writeln!(text, "\n==== {name} {version}: {licence}")?;
        let root = Path::new(manifest).parent().context("a manifest has no folder")?;
        for file in walkdir::WalkDir::new(root).max_depth(DEPTH).sort_by_file_name() {
            let file = file?;
            let name = file.file_name().to_string_lossy().to_uppercase();
            if file.file_type().is_file()
                && ["LICENSE", "LICENCE", "NOTICE"].iter().any(|start| name.starts_with(start))
            {
                let content = fs::read(file.path())?;
                writeln!(
                    text,
                    "\n---- {}\n{}",
                    file.path().strip_prefix(root)?.display(),
                    String::from_utf8_lossy(&content)
                )?;
            }
        }
    }
    Ok(fs::write(folder.join(FILE_NAME), text)?)
}

/// Without those that only build or test.
fn linked_packages(metadata: &Value) -> BTreeSet<&str> {
    let shipped = list(&metadata["packages"]).filter(|package| SHIPPED.contains(&word(&package["name"])));
    let (mut linked, mut work) = (BTreeSet::new(), shipped.map(|package| word(&package["id"])).collect::<Vec<_>>());
    while let Some(id) = work.pop() {
        if linked.insert(id) {
            let needs = list(&metadata["resolve"]["nodes"])
                .filter(|node| node["id"] == id)
                .flat_map(|node| list(&node["deps"]));
            let is_linked = |need: &&Value| list(&need["dep_kinds"]).any(|kind| kind["kind"].is_null());
            work.extend(needs.filter(is_linked).map(|need| word(&need["pkg"])));
        }
    }
    linked
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
