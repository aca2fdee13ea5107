//! Generates the lists in `docs/driver-support.md` from the table.

use std::collections::{BTreeMap, BTreeSet};

use super::Support;
use super::table::EXPORTS;

const MARKER: &str = "<!-- The rest is generated from the table of exports. -->\n";

fn list<'a>(names: impl IntoIterator<Item = &'a &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn lists() -> String {
    let is_implemented = |support: &Support| matches!(support, Support::Implemented { .. });
    let implemented: BTreeSet<_> =
        EXPORTS.iter().filter(|export| is_implemented(&export.support)).map(|export| export.symbol).collect();
    let mut refused: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for export in EXPORTS {
        if let Support::Refused { feature } = export.support {
            refused.entry(feature).or_default().push(export.symbol);
        }
    }
    let variants = EXPORTS.iter().filter(|export| export.per_thread.is_some()).count();
    let rows: String =
        refused.iter().map(|(feature, symbols)| format!("| {feature} | {} |\n", list(symbols))).collect();
    format!(
        "\n## Implemented\n\n{} of {} functions. The {variants} `_ptsz` and `_ptds` variants follow their functions.\n\n{}\n\n\
         ## Refused\n\n| Feature | Functions |\n|---|---|\n{rows}",
        implemented.len(),
        EXPORTS.len(),
        list(&implemented),
    )
}

#[test]
fn the_page_is_current() {
    const PATH: &str = "docs/driver-support.md";
    let page = std::fs::read_to_string(testkit::source(PATH)).unwrap();
    testkit::pages::assert_is_current(PATH, &format!("{}{MARKER}{}", page.split_once(MARKER).unwrap().0, lists()));
}
