//! Writes bodies. Every function here panics on a type that JSON cannot express, such as a map with tuples as keys:
//! that depends on the type alone, never on input.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter, PrettyFormatter};

/// Compact, with integer keys bare.
pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    write(value, BareIntegerKeys::new(CompactFormatter))
}

/// Indented with tabs like Apache's files, with integer keys bare.
pub fn to_vec_pretty(value: &impl Serialize) -> Vec<u8> {
    write(value, BareIntegerKeys::new(PrettyFormatter::with_indent(b"\t")))
}

/// Compact standard JSON.
pub fn to_strict_vec(value: &impl Serialize) -> Vec<u8> {
    write(value, CompactFormatter)
}

/// A map whose keys are whole objects, which serde cannot write.
pub fn object_keyed_map<K: Serialize, V: Serialize>(entries: impl IntoIterator<Item = (K, V)>) -> Vec<u8> {
    enclose(*b"{}", entries.into_iter().map(|(key, value)| [to_vec(&key), to_vec(&value)].join(&b':')))
}

/// An object of values that are written already.
pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Vec<u8>)>) -> Vec<u8> {
    enclose(*b"{}", members.into_iter().map(|(name, value)| [to_vec(&name), value].join(&b':')))
}

/// An array of values that are written already.
pub fn array(values: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    enclose(*b"[]", values)
}

fn enclose([open, close]: [u8; 2], parts: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    [vec![open], parts.into_iter().collect::<Vec<_>>().join(&b','), vec![close]].concat()
}

fn write(value: &impl Serialize, formatter: impl Formatter) -> Vec<u8> {
    let mut serializer = serde_json::Serializer::with_formatter(Vec::with_capacity(256), formatter);
    value.serialize(&mut serializer).expect("bodies have only text and integers as map keys");
    serializer.into_inner()
}

/// serde_json puts an integer key between `begin_string` and `end_string`. This holds the opening quote back until
/// text follows, so a topic named "7" keeps its quotes and queue 7 gets none.
struct BareIntegerKeys<F> {
    layout: F,
    string: StringState,
}

#[derive(PartialEq)]
enum StringState {
    Empty,
    Text,
    Integer,
}

impl<F> BareIntegerKeys<F> {
    fn new(layout: F) -> Self {
        Self { layout, string: StringState::Empty }
    }

    fn open_quote<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        match std::mem::replace(&mut self.string, StringState::Text) {
            StringState::Text => Ok(()),
            _ => writer.write_all(b"\""),
        }
    }
}

macro_rules! integers {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<W: ?Sized + Write>(&mut self, writer: &mut W, value: $type) -> io::Result<()> {
            self.string = StringState::Integer;
            self.layout.$method(writer, value)
        }
    )*};
}

macro_rules! layout {
    ($($method:ident($($first:ident)?)),*) => {$(
        fn $method<W: ?Sized + Write>(&mut self, writer: &mut W $(, $first: bool)?) -> io::Result<()> {
            self.layout.$method(writer $(, $first)?)
        }
    )*};
}

impl<F: Formatter> Formatter for BareIntegerKeys<F> {
    integers!(write_u16(u16), write_i32(i32), write_u32(u32), write_i64(i64), write_u64(u64));
    layout!(begin_array(), end_array(), begin_array_value(first), end_array_value());
    layout!(begin_object(), end_object(), begin_object_key(first), begin_object_value(), end_object_value());

    fn begin_string<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.string = StringState::Empty;
        Ok(())
    }

    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        self.open_quote(writer)?;
        writer.write_all(fragment.as_bytes())
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, writer: &mut W, escape: CharEscape) -> io::Result<()> {
        self.open_quote(writer)?;
        self.layout.write_char_escape(writer, escape)
    }

    fn end_string<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        if self.string == StringState::Integer {
            return Ok(());
        }
        self.open_quote(writer)?;
        writer.write_all(b"\"")
    }
}
