use super::*;

const LED_BY_ONE: &str = concat!(
    r#"{"version":1,"leaseUid":"u","seq":7,"epoch":2,"master":1,"#,
    r#""inSync":[{"replica":1,"volume":"00000000000000ff","run":"fffffffffffffffe"}],"replicas":2,"#,
    r#""runs":[{"replica":1,"volume":"00000000000000ff","run":"fffffffffffffffe","#,
    r#""address":"10.0.0.7:10912","node":"n1","log":{"lastEpoch":1,"end":4096}}],"minInSync":1}"#,
);

fn led_by_one() -> Record {
    Record::from_annotation(Some(LED_BY_ONE), "u").unwrap()
}

#[test]
fn version_one_is_read_and_written_back_unchanged() {
    let record = led_by_one();
    let master = Identity { replica: ReplicaId(1), volume: VolumeId(255), run: RunId(u64::MAX - 1) };
    assert_eq!(record.leadership(), Leadership::Held(master));
    assert_eq!(record.holder_identity("demo-broker-0").as_deref(), Some("demo-broker-0-1"));
    assert_eq!(record.to_annotation(), LED_BY_ONE);
}

#[test]
fn a_placeholder_and_a_restored_copy_are_foreign() {
    assert_eq!(Record::from_annotation(Some(&Record::placeholder()), "u"), Err(RecordError::Foreign));
    assert_eq!(Record::from_annotation(Some(LED_BY_ONE), "another"), Err(RecordError::Foreign));
}

#[test]
fn damage_is_told_apart_from_a_later_version() {
    let master_is_no_member = LED_BY_ONE.replace(r#""master":1"#, r#""master":0"#);
    for annotation in [None, Some(""), Some(&LED_BY_ONE[..40]), Some(&master_is_no_member)] {
        assert!(matches!(Record::from_annotation(annotation, "u"), Err(RecordError::Damaged(_))), "{annotation:?}");
    }
    assert_eq!(Record::from_annotation(Some(r#"{"version":2}"#), "u"), Err(RecordError::Version(2)));
}

#[test]
fn a_replica_is_released_only_when_it_is_beyond_the_count_and_no_member() {
    let record = led_by_one();
    assert!(!record.has_released(ReplicaId(0)));
    let smaller = record.with_replicas(1).unwrap();
    assert_eq!(smaller.seq, record.seq + 1);
    assert!(!smaller.has_released(ReplicaId(1)));
    assert!(smaller.has_released(ReplicaId(2)));
}

#[test]
fn a_blank_record_grows_but_does_not_shrink() {
    let blank = Record::blank("u", 2);
    assert_eq!(blank.with_replicas(3).map(|record| record.replicas), Some(3));
    assert_eq!((blank.with_replicas(2), blank.with_replicas(1)), (None, None));
}
