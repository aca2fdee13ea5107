//! What this machine's apt is set to use. A machine without apt has no answers.

use std::fs;
use std::process::Command;

/// The first of apt's sources that is Debian's main archive.
pub fn mirror() -> Option<String> {
    let targets = |options: &[&str]| {
        output_of(Command::new("apt-get").args(["indextargets", "--format", "$(REPO_URI)"]).args(options))
    };
    let labelled = targets(&["Origin: Debian", "Label: Debian"]).lines().next().map(address_of);
    // Until `apt-get update` has run, apt knows only the addresses.
    labelled.or_else(|| {
        let sources = targets(&["--no-release-info", "Component: main"]);
        sources.lines().map(address_of).find(|address| address.trim_end_matches('/').ends_with("/debian"))
    })
}

/// Debian's cloud images name a file that lists mirrors.
fn address_of(source: &str) -> String {
    let list = source.strip_prefix("mirror+file:").and_then(|file| fs::read_to_string(file.trim_end_matches('/')).ok());
    let first = list.iter().flat_map(|list| list.lines()).filter(|line| !line.starts_with('#'));
    first.flat_map(str::split_whitespace).next().unwrap_or(source).to_owned()
}

/// So it is on machines whose mirror is a snapshot.
pub fn takes_expired_indexes() -> bool {
    output_of(Command::new("apt-config").args(["shell", "CHECKS", "Acquire::Check-Valid-Until/b"])).contains("false")
}

fn output_of(command: &mut Command) -> String {
    command.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}
