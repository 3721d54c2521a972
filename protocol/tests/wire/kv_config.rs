use gantry_protocol::{KvConfig, KvError, fastjson};
use proptest::collection::vec;
use proptest::prelude::*;

/// Few keys and a coarse clock, so that writes collide.
fn table() -> impl Strategy<Value = KvConfig> {
    vec(("[ab]", "[xy]", prop::option::of("[012]"), 0..4_u64), 0..6).prop_map(|writes| {
        let mut table = KvConfig::default();
        for (namespace, key, value, now) in writes {
            table.write(&namespace, &key, value.as_deref(), now).unwrap();
        }
        table
    })
}

fn merged(tables: &[&KvConfig]) -> KvConfig {
    let mut all = KvConfig::default();
    for table in tables {
        all.merge(table).unwrap();
    }
    all
}

proptest! {
    #[test]
    fn copies_agree_whatever_order_they_meet_in(a in table(), b in table(), c in table()) {
        let mut all = merged(&[&a, &b, &c]);
        prop_assert_eq!(&all, &merged(&[&c, &merged(&[&b, &a])]));
        prop_assert!(all.covers(&a) && all.covers(&b) && all.covers(&c));
        prop_assert_eq!(all.merge(&b), Ok(false));
        prop_assert_eq!(fastjson::from_slice::<KvConfig>(&fastjson::to_vec(&all)).unwrap(), all);
    }

    #[test]
    fn a_write_beats_all_it_has_seen_even_with_a_slow_clock(seen in table(), value in prop::option::of("[012]")) {
        let write = seen.clone().write("a", "x", value.as_deref(), 0).unwrap();
        prop_assert!(!seen.covers(&write));
        let all = merged(&[&write, &seen]);
        prop_assert_eq!(all.get("a", "x"), value.as_deref());
    }
}

#[test]
fn a_full_table_refuses_values_but_not_deletions() {
    let mut table = KvConfig::default();
    let value = "v".repeat(600_000);
    table.write("n", "first", Some(&value), 1).unwrap();
    assert!(matches!(table.write("n", "second", Some(&value), 2), Err(KvError::Full { .. })));
    assert_eq!(table.get("n", "second"), None);
    table.write("n", "first", None, 3).unwrap();
    table.write("n", "second", Some(&value), 4).unwrap();
    assert_eq!(table.write("n", &"k".repeat(256), None, 5), Err(KvError::NameTooLong(256)));
}

#[test]
fn only_the_latest_thousand_deletions_are_kept() {
    let deletion = |number: u64| KvConfig::default().write("n", &number.to_string(), None, number).unwrap();
    let deletions: Vec<_> = (1..=1001).map(deletion).collect();
    let parts: Vec<_> = deletions.chunks(32).map(|chunk| merged(&Vec::from_iter(chunk))).collect();
    let table = merged(&Vec::from_iter(&parts));
    assert!(!table.covers(&deletions[0]));
    assert!(deletions[1..].iter().all(|deletion| table.covers(deletion)));
}
