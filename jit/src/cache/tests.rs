use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn cache_in(home: &tempfile::TempDir, max_bytes: u64) -> Cache {
    Cache::new(home.path().join("cuda-shim"), max_bytes)
}

fn value_of(name: &str) -> String {
    name.repeat(1000)
}

/// Fetches the value, and tells whether it had to be made.
fn misses(cache: &Cache, name: &str) -> bool {
    let mut made = false;
    let value = cache.get_or_make(Key::of(&name), || {
        made = true;
        Ok::<_, ()>(value_of(name))
    });
    assert_eq!(value, Ok(value_of(name)));
    made
}

#[test]
fn every_damaged_or_truncated_entry_is_a_miss_and_is_repaired() {
    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 1 << 20);
    assert!(misses(&cache, "a"));
    let path = cache.path(Key::of(&"a"), ENTRY);
    let whole = fs::read(&path).unwrap();
    for position in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[position] ^= 1 << (position % 8);
        for bad in [&damaged[..], &whole[..position]] {
            fs::write(&path, bad).unwrap();
            assert!(misses(&cache, "a"));
            assert!(!misses(&cache, "a"));
        }
    }
}

#[test]
fn an_entry_under_another_name_is_a_miss() {
    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 1 << 20);
    misses(&cache, "a");
    fs::rename(cache.path(Key::of(&"a"), ENTRY), cache.path(Key::of(&"b"), ENTRY)).unwrap();
    assert!(misses(&cache, "b"));
}

#[test]
fn the_least_recently_used_goes_first_and_other_files_stay() {
    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 3500);
    for (age, name) in [(30, "a"), (20, "b"), (10, "c")] {
        misses(&cache, name);
        let entry = File::open(cache.path(Key::of(&name), ENTRY)).unwrap();
        entry.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    }
    let foreign = cache.folder().join("notes.entry");
    fs::write(&foreign, "mine").unwrap();
    assert!(!misses(&cache, "a"));
    misses(&cache, "d");
    assert!(cache.usage().unwrap().bytes <= 3500);
    assert_eq!(["a", "c", "d", "b"].map(|name| misses(&cache, name)), [false, false, false, true]);
    cache.clear().unwrap();
    assert_eq!(cache.usage().unwrap(), CacheUsage { entries: 0, bytes: 0 });
    assert_eq!(fs::read_to_string(foreign).unwrap(), "mine");
}

#[test]
fn a_folder_that_others_can_write_is_not_trusted() {
    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 1 << 20);
    misses(&cache, "a");
    assert_eq!(fs::metadata(cache.path(Key::of(&"a"), ENTRY)).unwrap().mode() & 0o777, 0o600);
    fs::set_permissions(cache.folder(), fs::Permissions::from_mode(0o777)).unwrap();
    assert!(misses(&cache, "a"));
    assert!(cache.check().is_err());
}

#[test]
fn a_vanished_or_impossible_folder_costs_only_a_recompile() {
    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 1 << 20);
    misses(&cache, "a");
    fs::remove_dir_all(cache.folder()).unwrap();
    assert_eq!([misses(&cache, "a"), misses(&cache, "a")], [true, false]);
    fs::remove_dir_all(cache.folder()).unwrap();
    fs::write(cache.folder(), "a file is in the way").unwrap();
    assert_eq!([misses(&cache, "a"), misses(&cache, "a")], [true, true]);
}

#[test]
fn racing_users_make_a_value_once() {
    let home = tempfile::tempdir().unwrap();
    let made = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                cache_in(&home, 1 << 20).get_or_make(Key::of(&"a"), || {
                    std::thread::sleep(Duration::from_millis(50));
                    Ok::<_, ()>(made.fetch_add(1, Ordering::Relaxed))
                })
            });
        }
    });
    assert_eq!(made.into_inner(), 1);
}
