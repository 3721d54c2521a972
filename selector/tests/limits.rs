//! What the recording from Apache cannot show: our limits, our messages, and that no input panics.

use gantry_selector::Selector;
use proptest::prelude::*;

fn error(text: &str) -> String {
    Selector::parse(text).expect_err("the selector is bad").to_string()
}

/// Parses, clones, evaluates and drops on a stack that recursion along a chain would overflow.
fn matches_on_a_small_stack(text: String, value: &'static str) -> bool {
    let selector = move || Selector::parse(&text).expect("the selector is good").clone();
    let thread = std::thread::Builder::new().stack_size(512 * 1024);
    thread.spawn(move || selector().matches(|_| Some(value))).expect("a thread").join().expect("no panic")
}

#[test]
fn a_selector_can_be_shared_between_threads() {
    let selector = Selector::parse("a = 1").unwrap();
    assert!(std::thread::scope(|scope| scope.spawn(|| selector.matches(|_| Some("1"))).join().unwrap()));
}

#[test]
fn the_text_may_be_64_kib_and_no_more() {
    let longest = format!("a = '{}'", "é".repeat(32_765));
    assert_eq!(longest.len(), 65_536);
    assert!(Selector::parse(&longest).is_ok());
    let expected = "the selector passes the limit of 65536 bytes at character 32771 (\"é\")";
    assert_eq!(error(&format!("a = '{}", "é".repeat(32_766))), expected);
}

#[test]
fn nesting_may_be_64_deep_and_no_more() {
    for (open, inner, close) in [
        ("(", "a = 1", ")"),
        ("NOT ", "TRUE", ""),
        ("- ", "1 = a", ""),
        ("+", "1 = a", ""),
        ("FALSE OR TRUE AND TRUE = (", "a = 1", ")"),
    ] {
        let nest = |depth| format!("{}{inner}{}", open.repeat(depth), close.repeat(depth));
        assert!(matches_on_a_small_stack(nest(64), "1"), "{open}");
        assert!(error(&nest(65)).starts_with("the selector nests more than 64 deep"), "{open}");
    }
    assert!(error(&"(".repeat(65_536)).contains("64 deep at character 65"));
}

#[test]
fn chains_and_lists_do_not_count_as_nesting() {
    for text in [
        format!("{}a=1", "(a=2)OR ".repeat(8_000)),
        format!("{}a=1", "a>0 AND ".repeat(8_000)),
        format!("a=1{}", "=TRUE".repeat(13_000)),
        format!("a IN({}'1')", "'2',".repeat(16_000)),
    ] {
        assert!(matches_on_a_small_stack(text.clone(), "1"));
        assert!(!matches_on_a_small_stack(text, "3"));
    }
}

#[test]
fn a_property_is_looked_up_once_however_often_it_is_named() {
    let text = format!("{}a{} OR a OR b", "-(".repeat(20), ") BETWEEN 1 AND 2".repeat(20));
    let reads = std::cell::RefCell::new(Vec::new());
    Selector::parse(&text).unwrap().matches(|name| {
        reads.borrow_mut().push(name.to_owned());
        None
    });
    assert_eq!(reads.into_inner(), ["a", "b"]);
}

#[test]
fn in_a_list_the_last_value_counts_unless_it_is_empty() {
    let selector = Selector::parse("b = 2 AND a = 1 AND c IS NULL").unwrap();
    let matches = |list: &[(&str, &[u8])]| selector.matches_among(list.iter().map(|&(name, it)| (name.as_bytes(), it)));
    assert!(matches(&[("a", b"7"), ("x", b"1"), ("b", b"2"), ("a", b"1"), ("a", b""), ("c", b"\xff")]));
    assert!(!matches(&[("a", b"1"), ("b", b"2"), ("a", b"7")]));
}

#[test]
fn an_error_names_its_cause_and_position() {
    for (text, expected) in [
        ("", "expected a property or a value at character 1 (the end)"),
        ("'é' != a", r#"unexpected character at character 5 ("!= a")"#),
        ("a = 'x\ny", r#"unclosed string at character 5 ("'x\ny")"#),
        ("a /* b", r#"unclosed comment at character 3 ("/* b")"#),
        ("(a = 1", "expected a closing parenthesis at character 7 (the end)"),
        ("a IN (1)", r#"expected a quoted string at character 7 ("1)")"#),
        ("a OR 1", r#"expected a condition at character 6 ("1")"#),
        ("a > 0.0", r#"a decimal must be finite and not zero at character 5 ("0.0")"#),
        ("a > 'b'", r#"only numbers and properties can be ordered at character 5 ("'b'")"#),
        ("a = NULL", r#"NULL needs IS NULL or IS NOT NULL at character 1 ("a = NULL")"#),
        ("a BETWEEN 2 AND 1", r#"the bounds of BETWEEN are reversed at character 3 ("BETWEEN 2 AND 1")"#),
        (
            "a = 123456789012345678901234567890",
            r#"an integer must fit in 64 bits at character 5 ("123456789012345678901234"...)"#,
        ),
    ] {
        assert_eq!(error(text), expected);
    }
}

const SOUP: &str =
    "(a|NOT |AND |OR |BETWEEN |IN |IS |NULL |TRUE |CONTAINS |--|/\\*|\\*/|[-+()',=<>. \n0-9eL]|(?s:.)){0,30}";
const NUMBER_LIKE: &str = "[-+ ]?(0x)?[0-9a-f]{0,20}\\.?[0-9a-f]{0,20}([pe][-+]?(10[0-9]{2}|[0-9]{0,22}))?.?";

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2_000))]

    #[test]
    fn any_text_parses_or_gives_one_short_line(text in prop_oneof![SOUP, "(?s).*"], value in ".*") {
        match Selector::parse(&text) {
            Ok(selector) => _ = selector.matches(|_| Some(&value)),
            Err(error) => {
                let line = error.to_string();
                prop_assert!(line.len() < 400 && !line.contains(char::is_control), "{line}");
            }
        }
    }

    #[test]
    fn no_property_is_on_both_sides_of_a_number(value in prop_oneof![NUMBER_LIKE, "(?s).*"]) {
        for number in ["1", "3000000000", "1.5"] {
            let holds = |operator| Selector::parse(&format!("a {operator} {number}")).unwrap().matches(|_| Some(&value));
            prop_assert!(!(holds("<") && holds(">=")));
        }
    }
}
