//! One pass over JSON text, with no recursion and no tree.

use serde::de::IgnoredAny;

/// The parts of JSON that [`walk`] reports.
pub(crate) enum Token<'a> {
    /// An array or object opens, at this depth.
    Opens(usize),
    /// A field's name as written, quotes and escapes included.
    Field(&'a [u8]),
}

/// The tokens of `json` in order. It does not validate: on other text it yields nonsense, in linear time.
pub(crate) fn walk(json: &[u8]) -> impl Iterator<Item = Token<'_>> {
    let (mut at, mut depth, mut last_string) = (0, 0_usize, &json[..0]);
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            match json.get(start)? {
                b'{' | b'[' => {
                    depth += 1;
                    return Some(Token::Opens(depth));
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                b':' => return Some(Token::Field(last_string)),
                b'"' => {
                    while *json.get(at)? != b'"' {
                        at += if json[at] == b'\\' { 2 } else { 1 };
                    }
                    at += 1;
                    last_string = &json[start..at];
                }
                _ => {}
            }
        }
    })
}

pub(crate) fn is_deeper_than(json: &[u8], limit: usize) -> bool {
    walk(json).any(|token| matches!(token, Token::Opens(depth) if depth > limit))
}

/// Why `text` is not one JSON value, if it is not. It names the usual mistakes, and quotes nothing.
pub(crate) fn flaw(text: &str) -> Option<String> {
    let error = serde_json::from_str::<IgnoredAny>(text).err()?;
    let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let (before, rest) = text.split_at_checked(line_start + error.column().saturating_sub(1)).unwrap_or_default();
    let starts = |texts: &[&str]| texts.iter().any(|text| rest.starts_with(text));
    let mistake = match () {
        () if starts(&["```"]) => "backticks were pasted with it",
        () if starts(&["//", "/*", "#"]) => "JSON has no comments",
        () if starts(&["NaN", "Infinity"]) => "JSON has no NaN or Infinity",
        () if starts(&["'", "“", "‘"]) => "JSON takes straight double quotes",
        () if starts(&["\u{a0}"]) => "that is a no-break space",
        () if starts(&["}", "]"]) && before.trim_end().ends_with(',') => "JSON has no comma after the last item",
        () => return Some(error.to_string()),
    };
    Some(format!("{error} ({mistake})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_and_colons_inside_strings_are_text() {
        let json = br#"{"a\"":"[[{:", "b" : [{"c":1}]}"#;
        let fields: Vec<_> =
            walk(json).filter_map(|token| if let Token::Field(name) = token { Some(name) } else { None }).collect();
        assert_eq!(fields, [&br#""a\"""#[..], br#""b""#, br#""c""#]);
        assert!(is_deeper_than(json, 2) && !is_deeper_than(json, 3));
    }
}
