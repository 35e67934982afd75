//! Type patterns: `*` stands for any run of characters, dots included.

use crate::{Error, Result};

pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    text.strip_prefix(prefix)
        .and_then(|text| text.strip_suffix(suffix))
        .and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

pub(crate) fn matches_any(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, text))
}

/// Whether some type matches a pattern of each list.
pub(crate) fn overlap(these: &[String], those: &[String]) -> bool {
    fn ends(pattern: &str) -> Option<(&str, &str)> {
        Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1))
    }
    let share_a_type = |one: &str, other: &str| match (ends(one), ends(other)) {
        (None, _) => matches(other, one),
        (_, None) => matches(one, other),
        (Some((a, y)), Some((b, z))) => (a.starts_with(b) || b.starts_with(a)) && (y.ends_with(z) || z.ends_with(y)),
    };
    these.iter().any(|one| those.iter().any(|other| share_a_type(one, other)))
}

const HINT: &str = "list each pattern on its own, such as [\"order.*\", \"refund.created\"]; \"*\" is every type";

/// Refuses patterns that would silently match nothing.
pub(crate) fn check(patterns: &[String]) -> Result<()> {
    if patterns.is_empty() {
        return Err(Error::invalid("types is empty, so no event would match", HINT));
    }
    check_each("types", patterns)
}

pub(crate) fn check_each(setting: &str, patterns: &[String]) -> Result<()> {
    match patterns.iter().find(|p| p.is_empty() || p.trim() != *p || p.contains(|c: char| c.is_control() || c == ',')) {
        Some(pattern) => Err(Error::invalid(format!("{setting}: {pattern:?} is not a type pattern"), HINT)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_run() {
        for (pattern, text, expected) in [
            ("*", "order.created", true),
            ("order.*", "order.line.added", true),
            ("order.*", "order", false),
            ("order.*", "orders.created", false),
            ("*.created", "order.created", true),
            ("a*b*c", "a-c-b-c", true),
            ("a*b*c", "a-c", false),
            ("ab*ba", "aba", false),
            ("order", "order.created", false),
        ] {
            assert_eq!(matches(pattern, text), expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn patterns_overlap_if_one_type_can_match_both() {
        for (one, other, expected) in [
            ("order.*", "*.paid", true),
            ("order.*", "order.paid", true),
            ("order.*", "refund.*", false),
            ("*.paid", "*.sent", false),
            ("order.paid", "order.sent", false),
        ] {
            let (one, other) = ([one.to_owned()], [other.to_owned()]);
            assert_eq!((overlap(&one, &other), overlap(&other, &one)), (expected, expected), "{one:?} {other:?}");
        }
    }

    #[test]
    fn patterns_that_cannot_match_are_refused() {
        assert!(check(&[]).is_err());
        assert!(check(&["order.*, refund.*".into()]).is_err());
        assert!(check(&["order.*".into()]).is_ok());
    }
}
