//! The pages of the manual that tests generate.

use std::fs;

/// Set by `cargo xtask pages`.
pub const UPDATE_VARIABLE: &str = "CUDA_SHIM_TEST_UPDATE";
/// What the name of each test that generates a page contains.
pub const TEST_FILTER: &str = "page_is_current";

/// Fails unless the page at this path in the source tree has this text. Only `cargo xtask pages` writes it.
#[track_caller]
pub fn assert_is_current(page: &str, text: &str) {
    let file = crate::source(page);
    if std::env::var_os(UPDATE_VARIABLE).is_some() {
        fs::write(&file, text).expect("cannot write the page");
    }
    assert!(fs::read_to_string(file).is_ok_and(|old| old == text), "{page} is stale; run `cargo xtask pages`");
}
