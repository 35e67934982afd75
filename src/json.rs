//! One pass over JSON text, with no recursion and no tree.

/// What a walk meets.
pub(crate) enum Mark<'a> {
    /// An array or object opens, at this depth.
    Opens(usize),
    /// A field's name as written, quotes and escapes included.
    Field(&'a [u8]),
}

/// The marks of `json` in order. It does not validate: on other text it yields nonsense, in linear time.
pub(crate) fn walk(json: &[u8]) -> impl Iterator<Item = Mark<'_>> {
    let (mut at, mut depth, mut last_string) = (0, 0_usize, &json[..0]);
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            match json.get(start)? {
                b'{' | b'[' => {
                    depth += 1;
                    return Some(Mark::Opens(depth));
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                b':' => return Some(Mark::Field(last_string)),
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
    walk(json).any(|mark| matches!(mark, Mark::Opens(depth) if depth > limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_and_colons_inside_strings_are_text() {
        let json = br#"{"a\"":"[[{:", "b" : [{"c":1}]}"#;
        let fields: Vec<_> =
            walk(json).filter_map(|mark| if let Mark::Field(name) = mark { Some(name) } else { None }).collect();
        assert_eq!(fields, [&br#""a\"""#[..], br#""b""#, br#""c""#]);
        assert!(is_deeper_than(json, 2) && !is_deeper_than(json, 3));
    }
}
