//! A client's results so far, in the file that `tests/clients/recorder.py` describes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pending,
    Running,
    Passed,
    Failed(String),
    Skipped(String),
}

pub struct Record(pub PathBuf);

impl Record {
    pub fn read(&self) -> BTreeMap<String, Outcome> {
        let text = fs::read_to_string(&self.0).unwrap_or_default();
        let entry = |line| {
            let [test, outcome, reason]: [String; 3] = serde_json::from_str(line).expect("a record is damaged");
            let outcome = match &outcome[..] {
                "pending" => Outcome::Pending,
                "running" => Outcome::Running,
                "passed" => Outcome::Passed,
                "skipped" => Outcome::Skipped(reason),
                _ => Outcome::Failed(reason),
            };
            (test, outcome)
        };
        text.lines().map(entry).collect()
    }

    pub fn write(&self, test: &str, outcome: &Outcome) {
        let (outcome, reason) = match outcome {
            Outcome::Pending => ("pending", ""),
            Outcome::Running => ("running", ""),
            Outcome::Passed => ("passed", ""),
            Outcome::Failed(reason) => ("failed", &reason[..]),
            Outcome::Skipped(reason) => ("skipped", &reason[..]),
        };
        let line = format!("{}\n", serde_json::json!([test, outcome, reason]));
        let file = File::options().create(true).append(true).open(&self.0);
        file.and_then(|mut file| file.write_all(line.as_bytes())).expect("cannot write a record");
    }

    /// Gives every test whose outcome is `chosen` a new one.
    pub fn change(&self, chosen: impl Fn(&Outcome) -> bool, new: &Outcome) {
        self.read().iter().filter(|(_, outcome)| chosen(outcome)).for_each(|(test, _)| self.write(test, new));
    }

    pub fn count(&self, outcome: &Outcome) -> usize {
        self.read().values().filter(|found| *found == outcome).count()
    }

    /// Where the whole output of each failure goes.
    pub fn failures(&self) -> PathBuf {
        self.0.with_extension("failures")
    }
}
