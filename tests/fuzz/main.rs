//! The fuzz targets on seeded damage to valid input. `cargo xtask fuzz` runs them at length.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};
use testkit::fuzz_seeds;

#[test]
fn damaged_input_never_crashes_a_parser() {
    for (name, target) in fuzz::TARGETS {
        let seeds = fuzz_seeds(name);
        let accepted = seeds.iter().filter(|seed| target(seed)).count();
        assert!(accepted >= 3, "only {accepted} seeds of `{name}` get through");

        let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff), Just(b'9')];
        let damage = (
            any::<Index>(),
            prop::collection::vec((any::<Index>(), byte), 1..4),
            prop::option::weighted(0.1, any::<Index>()),
        );
        let config = ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        };
        let outcome = TestRunner::new(config).run(&damage, |(seed, changes, end)| {
            let mut bytes = seed.get(&seeds).clone();
            changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            target(&bytes[..end.map_or(bytes.len(), |end| end.index(bytes.len()))]);
            Ok(())
        });
        outcome.unwrap();
    }
}
