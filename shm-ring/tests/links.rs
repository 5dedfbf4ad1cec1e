//! The link table.

use std::sync::atomic::AtomicU64;

use forkline_shm_ring::links::{Key, Links, Phase, Wake};

fn words(count: usize, fill: u64) -> Vec<AtomicU64> {
    (0..count).map(|_| AtomicU64::new(fill)).collect()
}

fn wake(tid: u32) -> Wake {
    Wake { tid, tick: u64::from(tid) << 40, phase: Phase::InCall }
}

#[test]
fn a_key_finds_its_own_wake_or_none() {
    let words = words(1 << 15, 0);
    let links = Links::new(&words).unwrap();
    let key = |tid: u32| Key::private(tid % 7 + 1, 0x7f00_0000_0000 + u64::from(tid / 7) * 64);
    for tid in 1..=1000 {
        assert_eq!(links.last_wake(key(tid)), None);
        links.note_wake(key(tid), wake(tid));
    }
    let found = Vec::from_iter((1..=1000).filter_map(|tid| Some((links.last_wake(key(tid))?, wake(tid)))));
    assert!(found.iter().all(|(found, noted)| found == noted));
    assert!(found.len() > 900, "only {} survived the collisions", found.len());
}

#[test]
fn the_notes_of_one_channel_never_displace_each_other() {
    let words = words(512, 0);
    let links = Links::new(&words).unwrap();
    for inode in 1..20_000 {
        let keys = || (0..16).map(|class| (Key::shared(class.into(), inode), wake(class + 1)));
        keys().for_each(|(key, wake)| links.note_wake(key, wake));
        assert!(keys().all(|(key, wake)| links.last_wake(key) == Some(wake)), "{inode}");
    }
}

#[test]
fn an_alias_is_no_wake_and_a_wake_no_alias() {
    let words = words(512, 0);
    let (links, key) = (Links::new(&words).unwrap(), Key::shared(9, 1234));
    links.note_alias(key, u64::MAX);
    assert_eq!((links.alias(key), links.last_wake(key)), (Some(u64::MAX), None));
    links.note_wake(key, wake(5));
    assert_eq!((links.alias(key), links.last_wake(key)), (None, Some(wake(5))));
}

#[test]
fn only_a_semaphore_that_is_used_as_a_lock_has_a_holder() {
    let words = words(512, 0);
    let (links, key) = (Links::new(&words).unwrap(), Key::named_semaphore(77));
    // A positive number is a take by that thread, and a negative one a post. A take by 0 is by an unknown thread.
    let holder_after = |steps: &[i32]| {
        links.forget_holder(key);
        for &step in steps {
            if step < 0 { links.note_post(key, step.unsigned_abs()) } else { links.note_take(key, step as u32) }
        }
        links.holder(key).map(|taker| (taker.tid, taker.is_proven))
    };
    assert_eq!(holder_after(&[1, -2, 3]), None);
    assert_eq!(holder_after(&[1, 2]), None);
    assert_eq!(holder_after(&[-1, 1]), None);
    assert_eq!(holder_after(&[1, -1]), None);
    assert_eq!(holder_after(&[0]), None);
    assert_eq!(holder_after(&[0, -1, 2]), Some((2, true)));
    assert_eq!(holder_after(&[1, -1, 2]), Some((2, true)));
    assert_eq!(holder_after(&[1]), Some((1, false)));
    assert_eq!(holder_after(&[1, -1, 2, 3]), None);
}

#[test]
fn a_table_that_is_garbage_or_empty_names_nobody() {
    for words in [words(512, u64::MAX), words(0, 0)] {
        let (links, key) = (Links::new(&words).unwrap(), Key::shared_address(4096));
        assert_eq!((links.last_wake(key), links.holder(key), links.alias(key)), (None, None, None));
    }
}

#[test]
fn a_note_that_is_being_replaced_is_never_read_half_new() {
    let words = words(64, 0);
    let (links, key) = (Links::new(&words).unwrap(), Key::private(1, 64));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (1..1 << 21).for_each(|tid| links.note_wake(key, wake(tid))));
        while !writer.is_finished() {
            assert!(links.last_wake(key).is_none_or(|found| found == wake(found.tid)));
        }
    });
}
