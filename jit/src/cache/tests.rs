//! These also run under Wine.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::eviction::LEDGER_NAME;
use super::*;

fn cache_in(home: &tempfile::TempDir, max_bytes: u64) -> Cache {
    Cache::new(home.path().join("cuda-shim"), max_bytes)
}

fn value_of(name: &str) -> String {
    name.repeat(1000)
}

fn set_age(path: &Path, seconds: u64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
}

/// Of every file in the folder.
fn bytes_in(cache: &Cache) -> u64 {
    let files = fs::read_dir(cache.folder()).into_iter().flatten().flatten();
    files.filter_map(|file| fs::metadata(file.path()).ok()).map(|file| file.len()).sum()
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
    // Every byte of the checksum and the length, and a sample of the value.
    for position in (0..64).chain((64..whole.len()).rev().step_by(17)) {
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
        set_age(&cache.path(Key::of(&name), ENTRY), age);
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
fn users_that_began_with_an_empty_cache_keep_to_the_limit_together() {
    let home = tempfile::tempdir().unwrap();
    let users = [(); 24].map(|()| cache_in(&home, 100_000));
    for round in 0..4 {
        for (index, user) in users.iter().enumerate() {
            assert!(misses(user, &format!("{round}{index:02}")));
            assert!(bytes_in(user) <= 100_000);
        }
    }
    assert!(bytes_in(&users[0]) > 80_000);
}

#[test]
fn racing_writers_keep_to_the_limit() {
    let home = tempfile::tempdir().unwrap();
    thread::scope(|scope| {
        for writer in 0..4 {
            let cache = cache_in(&home, 20_000);
            scope.spawn(move || {
                for index in 0..30 {
                    misses(&cache, &format!("{writer}{index:02}"));
                    let _turn = Lock::take(cache.folder().join(LEDGER_NAME)).unwrap();
                    assert!(bytes_in(&cache) <= 20_000);
                }
            });
        }
    });
}

#[test]
fn a_lower_limit_holds_from_the_next_miss_and_a_value_beyond_it_evicts_nothing() {
    let home = tempfile::tempdir().unwrap();
    let roomy = cache_in(&home, 1 << 20);
    assert!(["a", "b", "c", "d"].iter().all(|name| misses(&roomy, name)));
    assert!(misses(&cache_in(&home, 5000), "too large"));
    assert_eq!(roomy.usage().unwrap().entries, 4);
    assert!(misses(&cache_in(&home, 2500), "too large"));
    assert_eq!(roomy.usage().unwrap().entries, 2);
}

#[test]
fn a_damaged_ledger_and_what_killed_writers_left_do_not_break_the_limit() {
    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 3500);
    assert!(["a", "b", "c"].iter().all(|name| misses(&cache, name)));
    let leftovers = [cache.folder().join(PARTIAL_NAME), cache.path(Key::of(&"e"), "x1Y2z3.partial")];
    leftovers.iter().for_each(|path| fs::write(path, value_of("e")).unwrap());
    let old_lock = cache.path(Key::of(&"e"), LOCK);
    fs::write(&old_lock, "").unwrap();
    set_age(&old_lock, 2 * 3600);
    fs::write(cache.folder().join(LEDGER_NAME), [0; 50]).unwrap();
    assert_eq!([misses(&cache, "d"), misses(&cache, "d")], [true, false]);
    assert!(bytes_in(&cache) <= 3500 && !old_lock.exists() && !leftovers.iter().any(|path| path.exists()));
}

#[cfg(unix)]
#[test]
fn a_folder_or_an_entry_that_others_can_write_is_not_trusted() {
    use std::os::unix::fs::PermissionsExt;

    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 1 << 20);
    misses(&cache, "a");
    let entry = cache.path(Key::of(&"a"), ENTRY);
    let mode_of = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let set_mode = |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    assert_eq!([mode_of(cache.folder()), mode_of(&entry)], [0o700, 0o600]);
    set_mode(&entry, 0o620);
    assert_eq!([misses(&cache, "a"), misses(&cache, "a")], [true, false]);
    for mode in [0o770, 0o707, 0o1777] {
        set_mode(cache.folder(), mode);
        assert!(misses(&cache, "a") && misses(&cache, "b") && cache.check().is_err());
        assert_eq!(cache.usage().unwrap().entries, 1);
    }
}

#[cfg(unix)]
#[test]
fn links_and_pipes_under_our_names_are_not_followed() {
    let home = tempfile::tempdir().unwrap();
    let (cache, users_file) = (cache_in(&home, 1 << 20), home.path().join("notes"));
    cache.check().unwrap();
    fs::write(&users_file, "mine").unwrap();
    let names = [ENTRY, LOCK].map(|ending| cache.path(Key::of(&"a"), ending));
    for name in names.into_iter().chain([LEDGER_NAME, PARTIAL_NAME].map(|name| cache.folder().join(name))) {
        std::os::unix::fs::symlink(&users_file, name).unwrap();
    }
    assert!(std::process::Command::new("mkfifo").arg(cache.path(Key::of(&"b"), ENTRY)).status().unwrap().success());
    assert_eq!(["a", "a", "b", "b"].map(|name| misses(&cache, name)), [true, false, true, false]);
    cache.clear().unwrap();
    assert_eq!(fs::read_to_string(users_file).unwrap(), "mine");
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
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                cache_in(&home, 1 << 20).get_or_make(Key::of(&"a"), || {
                    thread::sleep(Duration::from_millis(50));
                    Ok::<_, ()>(made.fetch_add(1, Ordering::Relaxed))
                })
            });
        }
    });
    assert_eq!(made.into_inner(), 1);
}

#[test]
fn a_folder_that_vanishes_during_the_compile_is_made_again() {
    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 1 << 20);
    let make = || {
        // Windows keeps a folder while a file in it is open.
        fs::remove_dir_all(cache.folder()).ok();
        Ok::<_, ()>(value_of("a"))
    };
    assert_eq!(cache.get_or_make(Key::of(&"a"), make), Ok(value_of("a")));
    assert!(!misses(&cache, "a"));
}

#[test]
fn a_slow_maker_is_waited_for() {
    let home = tempfile::tempdir().unwrap();
    let (cache, has_begun) = (cache_in(&home, 1 << 20), AtomicBool::new(false));
    let make_slowly = || {
        has_begun.store(true, Ordering::Relaxed);
        thread::sleep(lock::PATIENCE * 3 / 2);
        Ok::<_, ()>(value_of("a"))
    };
    thread::scope(|scope| {
        scope.spawn(|| cache.get_or_make(Key::of(&"a"), make_slowly));
        while !has_begun.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
        assert!(!misses(&cache, "a"));
    });
}

#[test]
fn a_stopped_holder_loses_its_locks() {
    let home = tempfile::tempdir().unwrap();
    let cache = cache_in(&home, 1 << 20);
    cache.check().unwrap();
    let paths = [cache.path(Key::of(&"a"), LOCK), cache.folder().join(LEDGER_NAME)];
    let _held = paths.map(|path| Lock::take(path).unwrap());
    assert!(misses(&cache, "a"));
    // Wine cannot replace a file that is open, so there the value is made each time.
    assert!(cfg!(windows) || !misses(&cache, "a"));
}

#[test]
fn those_who_waited_for_a_failure_do_not_wait_for_each_other() {
    let home = tempfile::tempdir().unwrap();
    let (cache, begun) = (cache_in(&home, 1 << 20), AtomicUsize::new(0));
    let fail = || {
        if begun.fetch_add(1, Ordering::SeqCst) == 0 {
            thread::sleep(lock::PATIENCE / 2);
            return Err::<(), _>(true);
        }
        let mut tries = (0..2000).inspect(|_| thread::sleep(Duration::from_millis(5)));
        Err(tries.any(|_| begun.load(Ordering::SeqCst) == 4))
    };
    thread::scope(|scope| {
        let users = [(); 4].map(|()| scope.spawn(|| cache.get_or_make(Key::of(&"a"), fail)));
        assert_eq!(users.map(|user| user.join().unwrap()), [Err(true); 4]);
    });
}
