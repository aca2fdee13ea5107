//! Each Windows program splits its own command line, and not all alike, so the text is passed on as it came.

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;
const BLANKS: [u16; 2] = [b' ' as u16, b'\t' as u16];

/// What follows the first `count` words, as Microsoft's C library counts them.
pub fn after_words(mut line: &[u16], count: usize) -> &[u16] {
    for word in 0..count {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let ends_word = |unit: &u16| {
            is_quoted ^= *unit == QUOTE && !is_escaped;
            // In the program's own name, a backslash escapes nothing.
            is_escaped = *unit == BACKSLASH && !is_escaped && word > 0;
            BLANKS.contains(unit) && !is_quoted
        };
        line = &line[line.iter().position(ends_word).unwrap_or(line.len())..];
        line = &line[line.iter().take_while(|unit| BLANKS.contains(unit)).count()..];
    }
    line
}
