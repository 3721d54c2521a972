//! The text format: Java's `.properties`, made forgiving where Java would silently misread.
//!
//! Unlike Java, it reads UTF-8 and UTF-16, drops blanks at the end of a line, and ends a value at ` #`.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub line: usize,
    pub key: String,
    /// An unreadable value matters only if its key does, so the problem is kept for later.
    pub value: Result<String, &'static str>,
}

/// Stops after `most` entries.
pub(super) fn parse(bytes: &[u8], most: usize) -> Vec<Entry> {
    let text = decode(bytes).replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_matches(is_blank)).zip(1..);
    let mut entries = Vec::new();
    while let Some((first, line)) = lines.next().filter(|_| entries.len() < most) {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut logical = String::new();
        let mut part = without_comment(first);
        while let Some(head) = continued(part) {
            logical.push_str(head);
            part = lines.next().map_or("", |(next, _)| without_comment(next));
        }
        logical.push_str(part);
        let (key, value) = split(logical.trim_matches(is_blank));
        if !(key.is_empty() && value.is_empty()) {
            entries.push(Entry { line, key: unescape(key).unwrap_or_else(|_| key.to_owned()), value: unescape(value) });
        }
    }
    entries
}

/// Bytes of a legacy encoding such as GBK become U+FFFD, which harms no comment and is refused in a value.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let encoding = match (Encoding::for_bom(bytes), bytes) {
        (Some((marked, _)), _) => marked,
        (None, [1..=127, 0, ..]) => UTF_16LE,
        (None, [0, 1..=127, ..]) => UTF_16BE,
        (None, _) => UTF_8,
    };
    encoding.decode_with_bom_removal(bytes).0
}

/// Also what joining or pasting files leaves behind: a byte order mark, a zero-width space, DOS's end-of-file mark.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
}

/// Chinese input methods type the full-width forms.
fn is_separator(c: char) -> bool {
    matches!(c, '=' | ':' | '＝' | '：')
}

/// The characters of `text` that are not part of a backslash escape, with their positions.
fn plain_chars(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut escaped = false;
    text.char_indices().filter(move |&(_, c)| {
        let plain = !escaped && c != '\\';
        escaped = !escaped && c == '\\';
        plain
    })
}

fn without_comment(line: &str) -> &str {
    let comment = plain_chars(line).find(|&(at, c)| c == '#' && (at == 0 || line[..at].ends_with(is_blank)));
    comment.map_or(line, |(at, _)| line[..at].trim_end_matches(is_blank))
}

/// The line without its final backslash, if that joins it to the next.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    (backslashes % 2 == 1).then(|| &line[..line.len() - 1])
}

fn split(line: &str) -> (&str, &str) {
    let end = plain_chars(line).find(|&(_, c)| is_separator(c) || is_blank(c)).map_or(line.len(), |(at, _)| at);
    let (key, rest) = line.split_at(end);
    let rest = rest.trim_start_matches(is_blank);
    (key, rest.strip_prefix(is_separator).unwrap_or(rest).trim_start_matches(is_blank))
}

fn unescape(text: &str) -> Result<String, &'static str> {
    const BAD_ESCAPE: &str = r"a \u must be followed by the four hex digits of a character; write \\ for a backslash";
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("the value is not valid UTF-8; save the file as UTF-8");
    }
    // Java writes a character beyond U+FFFF as two escapes, so collect UTF-16.
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            c = match chars.next() {
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\u{c}',
                Some('u') => {
                    let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)? as u16));
                    units.push(unit.ok_or(BAD_ESCAPE)?);
                    continue;
                }
                Some(other) => other,
                None => break,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).map_err(|_| BAD_ESCAPE)
}

/// Writes any text as one ASCII value that both this reader and Java's read back unchanged.
pub fn escape(value: &str) -> String {
    let mut escaped = String::with_capacity(value.len());
    for (at, c) in value.char_indices() {
        match c {
            '\\' | '#' => escaped.extend(['\\', c]),
            ' ' if at > 0 && at + 1 < value.len() => escaped.push(c),
            '!'..='~' => escaped.push(c),
            _ => escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}"))),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Vec<String> {
        parse(bytes.as_ref(), 9).into_iter().map(|entry| format!("{}={}", entry.key, entry.value.unwrap())).collect()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16 = |text: &str, to_bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(to_bytes).collect();
        let gbk = |text: &str| encoding_rs::GBK.encode(text).0.into_owned();
        let files: [Vec<u8>; 13] = [
            "a=1\nb=x y".into(),
            "\u{feff}a=1\r\nb=x y\r\n\u{1a}".into(),
            "a=1\rb=x y\r".into(),
            "  a : 1 \t\n\n\tb   x y\u{a0}\u{3000}\n".into(),
            "a＝1\n\u{feff}b：x y".into(),
            "# 注释 \\\na=1 # one\n! b=2\nb=x y\t#two".into(),
            "a=\\u0031\nb=x \\  \r\n    y".into(),
            utf16("\u{feff}# 注释\r\na=1\r\nb=x y", u16::to_le_bytes),
            utf16("\u{feff}a=1\nb=x y", u16::to_be_bytes),
            utf16("a=1\nb=x y", u16::to_le_bytes),
            gbk("#所属集群名字\r\na=1\r\nb=x y"),
            // In GBK the second byte of this character is a backslash.
            gbk("# 診\na=1 # 診\nb=x y"),
            b"# caf\xe9\na=1\nb=x y".into(),
        ];
        for file in files {
            assert_eq!(read(&file), ["a=1", "b=x y"], "{}", file.escape_ascii());
        }
    }

    #[test]
    fn only_the_first_separator_splits_and_only_a_spaced_hash_comments() {
        assert_eq!(read("a=host:1=2\nb=x#y \\#z\nc\nd=\\\\\ne=1"), ["a=host:1=2", "b=x#y #z", "c=", "d=\\", "e=1"]);
    }

    #[test]
    fn an_entry_has_the_number_of_its_first_line() {
        let lines: Vec<_> = parse(b"# x\r\na=1\\\r\n2\r\n\r\nb=3", 9).iter().map(|entry| entry.line).collect();
        assert_eq!(lines, [2, 5]);
    }

    #[test]
    fn an_unreadable_value_is_not_guessed_at() {
        for file in [&b"a=\xcf\xfb\xcf\xa2"[..], br"a=C:\users", br"a=\ud83d", br"a=\u12"] {
            assert!(parse(file, 9)[0].value.is_err(), "{}", file.escape_ascii());
        }
    }

    proptest! {
        #[test]
        fn any_escaped_text_reads_back(text in prop_oneof![any::<String>(), "[ \\\\#=:!u0\n\r\t\u{a0}]{0,8}"]) {
            prop_assert_eq!(read(format!("a={}\nb=1", escape(&text))), [format!("a={text}"), "b=1".to_owned()]);
        }

        #[test]
        fn any_bytes_give_entries_in_line_order(bytes in any::<Vec<u8>>()) {
            prop_assert!(parse(&bytes, 9).is_sorted_by(|a, b| a.line < b.line));
        }
    }
}
