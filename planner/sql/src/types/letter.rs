//! The type `"char"`, which is one byte. It is kept as its text, which is empty for zero, and an
//! octal escape beyond ASCII.

use std::sync::LazyLock;

use super::bytea::octal_byte;

pub fn byte_of(text: &str) -> u8 {
    let bytes = text.as_bytes();
    match *bytes {
        [b'\\', b'0'..=b'7', b'0'..=b'7', b'0'..=b'7'] => octal_byte(&bytes[1..]),
        [first, ..] => first,
        [] => 0,
    }
}

pub fn text_of(byte: u8) -> &'static str {
    static TEXTS: LazyLock<Vec<String>> = LazyLock::new(|| (0..=u8::MAX).map(spell).collect());
    &TEXTS[usize::from(byte)]
}

fn spell(byte: u8) -> String {
    match byte {
        0 => String::new(),
        1..0x80 => char::from(byte).into(),
        _ => format!("\\{byte:o}"),
    }
}
