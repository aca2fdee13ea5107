//! Formats one record of device `printf`. The C library does each conversion, so the text is what the host would print.

use std::ffi::{CStr, CString};

/// A width or precision above this is taken for garbage.
const MAX_FIELD_BYTES: i32 = 1 << 20;

/// The items of a record, each padded to 8 bytes.
struct Items<'a>(&'a [u8]);

impl<'a> Items<'a> {
    fn string(&mut self) -> Option<&'a CStr> {
        let string = CStr::from_bytes_until_nul(self.0).ok()?;
        self.0 = self.0.get((string.count_bytes() + 1).next_multiple_of(8)..)?;
        Some(string)
    }

    fn number(&mut self) -> Option<u64> {
        let (number, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*number))
    }
}

pub fn render(record: &[u8]) -> Vec<u8> {
    let mut items = Items(record);
    let mut rest = items.string().unwrap_or_default().to_bytes();
    let mut text = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..start]);
        let options = rest[start + 1..].iter().take_while(|byte| b"-+ #'0123456789.*hlLjzt".contains(byte)).count();
        let (directive, after) = rest[start..].split_at((options + 2).min(rest.len() - start));
        // CUDA prints what it cannot convert as it stands.
        text.extend(convert(directive, &mut items).as_deref().unwrap_or(directive));
        rest = after;
    }
    text.extend(rest);
    text
}

fn convert(directive: &[u8], items: &mut Items) -> Option<Vec<u8>> {
    let (&conversion, options) = directive[1..].split_last()?;
    let (mut format, mut length) = (b"%".to_vec(), Vec::new());
    for &option in options {
        match option {
            b'*' => match (items.number()? as i32).clamp(-MAX_FIELD_BYTES, MAX_FIELD_BYTES) {
                // A negative precision counts as none.
                ..0 if format.ends_with(b".") => drop(format.pop()),
                number => format.extend(number.to_string().bytes()),
            },
            b'h' | b'l' | b'L' | b'j' | b'z' | b't' => length.push(option),
            _ => format.push(option),
        }
    }
    let is_integer = b"diouxX".contains(&conversion);
    format.extend(length.iter().filter(|_| is_integer).chain([&conversion]));
    let format = CString::new(format).ok()?;
    macro_rules! print_with_c {
        ($argument:expr) => {{
            let argument = $argument;
            // SAFETY: the format has one conversion, of this argument's type, and the buffer has the size given.
            let print = |buffer: &mut [u8]| unsafe {
                crate::platform::snprintf(buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr(), argument)
            };
            let mut text = vec![0; usize::try_from(print(&mut [])).ok()? + 1];
            print(&mut text);
            text.pop();
            Some(text)
        }};
    }
    match conversion {
        b'%' => Some(b"%".to_vec()),
        b's' => print_with_c!(items.string()?.as_ptr()),
        b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => print_with_c!(f64::from_bits(items.number()?)),
        // C passes narrower integers in a whole register too.
        b'c' | b'p' | b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => print_with_c!(items.number()?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn string(text: &str) -> Vec<u8> {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
        bytes
    }

    fn number(value: i64) -> Vec<u8> {
        value.to_le_bytes().to_vec()
    }

    fn rendered(items: &[Vec<u8>]) -> String {
        String::from_utf8(render(&items.concat())).unwrap()
    }

    #[test]
    fn conversions_follow_c() {
        let format = string("%d|%llx|%-*s|%.2lf|%c|%%|%hhd");
        let half = 0.5_f64.to_bits() as i64;
        let items =
            [format, number(0xffff_fffe), number(-1), number(4), string("ab"), number(half), number(65), number(257)];
        assert_eq!(rendered(&items), "-2|ffffffffffffffff|ab  |0.50|A|%|1");
    }

    #[test]
    fn what_cannot_be_converted_stays_text() {
        assert_eq!(rendered(&[string("%n %y %d 100%")]), "%n %y %d 100%");
    }
}
