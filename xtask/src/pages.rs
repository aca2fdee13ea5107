//! `cargo xtask pages`.

use anyhow::Result;
use testkit::pages::{TEST_FILTER, UPDATE_VARIABLE};

pub fn run() -> Result<()> {
    crate::prepare()?;
    let mut tests = crate::cargo();
    tests.args(["test", "--release", "--workspace", "--no-fail-fast", "--tests", TEST_FILTER]);
    crate::run(tests.env(UPDATE_VARIABLE, "1"))?;
    crate::clients::write_page()
}
