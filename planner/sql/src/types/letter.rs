//! `"char"`, which is one byte. It is kept as its text: nothing for zero, and an octal escape beyond ASCII.

use std::sync::LazyLock;

pub fn byte_of(text: &str) -> u8 {
    match *text.as_bytes() {
        [
            b'\\',
            high @ b'0'..=b'7',
            middle @ b'0'..=b'7',
            low @ b'0'..=b'7',
        ] => (high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'),
        [first, ..] => first,
        [] => 0,
    }
}

pub fn text_of(byte: u8) -> &'static str {
    static TEXTS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let text = |byte: u8| match byte {
            0 => String::new(),
            1..0x80 => char::from(byte).into(),
            _ => format!("\\{byte:o}"),
        };
        (0..=u8::MAX).map(text).collect()
    });
    &TEXTS[usize::from(byte)]
}
