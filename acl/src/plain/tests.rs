use gantry_protocol::body::Action::{Get, Pub, Sub};
use gantry_protocol::body::Decision;

use super::*;
use crate::Kind;

const FILE: &str = "\
globalWhiteRemoteAddresses:
  - 10.10.103.*
accounts:
  - accessKey: shop
    secretKey: 00123456
    whiteRemoteAddress:
    admin: false
    defaultTopicPerm: SUB
    defaultGroupPerm: DENY
    topicPerms:
      - payroll=DENY
      - orders = PUB
      - '%RETRY%audit=SUB'
    groupPerms:
      # A comment.
      - billing=PUB|SUB
  - accessKey: root
    secretKey: hunter2
    whiteRemoteAddress: 192.168.1.*
    admin: true
dataVersion:
  - counter: 3
";

fn users(bytes: impl AsRef<[u8]>) -> Vec<User> {
    PlainAcl::parse(bytes.as_ref()).unwrap().accounts().map(|account| account.user().clone()).collect()
}

#[test]
fn a_named_permission_takes_the_place_of_the_default() {
    let acl = PlainAcl::parse(FILE.as_bytes()).unwrap();
    let (shop, address) = (acl.account("shop").unwrap(), [192, 168, 1, 7].into());
    let rights = |kind: Kind, name| {
        [Pub, Sub, Get].map(|action| shop.decide(kind.named(name), action, address) == Some(Decision::Allow))
    };
    let on_topics = ["any", "payroll", "orders"].map(|name| rights(Kind::Topic, name));
    assert_eq!(on_topics, [[false, true, true], [false; 3], [true, false, false]]);
    let on_groups = ["any", "billing", "audit"].map(|name| rights(Kind::Group, name));
    assert_eq!(on_groups, [[false; 3], [true; 3], [false, true, true]]);
    assert_eq!(shop.user().password.reveal(), "00123456");
    assert!(acl.account("root").unwrap().is_super() && !shop.is_super());
    assert!(acl.believes("root", address) && !acl.believes("shop", address));
    assert!(acl.trusts([10, 10, 103, 1].into()) && !acl.trusts(address));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let gbk = encoding_rs::GBK.encode(&format!("# 访问控制\n{FILE}")).0.into_owned();
    for file in [windows.into_bytes(), utf16, gbk, format!("---\n{FILE}\n\n").into_bytes()] {
        assert_eq!(users(&file), users(FILE));
    }
    assert_eq!([users("accounts: []"), users("accounts:\n")], [[], []]);
}

#[test]
fn a_mistake_is_reported_by_its_line_and_without_a_secret() {
    for (right, wrong, line, cause) in [
        ("secretKey: hunter2", "secretKey:hunter2", 18, "the space after each colon"),
        ("secretKey: hunter2", "secretKey: *hunter2", 18, "in quotes"),
        ("secretKey: hunter2", "secretKey: #hunter2", 18, "in quotes"),
        ("secretKey: hunter2", "secretKey: [hunter2]", 18, "indentation"),
        ("secretKey: hunter2", "hunter2: secretKey", 18, "accessKey, secretKey"),
        ("secretKey: hunter2", "secretKey: hunter2\u{fffd}", 18, "UTF-8"),
        ("secretKey: hunter2", "secretKey: ''", 17, "password"),
        ("    admin: true", "\tadmin: true", 20, "not tabs"),
        ("accessKey: root", "accessKey:\u{a0}root", 17, "no-break"),
        ("admin: true", "admin: hunter2", 20, "true or false"),
        ("  - accessKey: root", "    accessKey: root", 17, "twice"),
        ("accessKey: root", "accessKey: shop", 17, "earlier account"),
        ("payroll=DENY", "payroll=hunter2", 11, "DENY, PUB"),
        ("payroll=DENY", "pay*=DENY", 11, "NAME=PERMISSION"),
        ("192.168.1.*", "hunter2", 19, "addresses such as"),
        (FILE, "# Nothing yet.\n", 1, "empty"),
    ] {
        let error = PlainAcl::parse(FILE.replace(right, wrong).as_bytes()).unwrap_err();
        let is_apt =
            error.line.abs_diff(line) <= u64::from(wrong == "secretKey:hunter2") && error.problem.contains(cause);
        assert!(is_apt && !error.problem.contains("hunter2"), "{wrong}: {error}");
    }
}
