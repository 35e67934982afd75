//! An endpoint's `impact`: what a backlog means, in its owner's words.

/// Fills in `{count}`, and chooses from each `{one|many}`. Any other field stays as it is.
pub(crate) fn fill(impact: &str, count: u64) -> String {
    let mut parts = impact.split('{');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        text += &match part.split_once('}') {
            Some(("count", rest)) => format!("{count}{rest}"),
            Some((forms, rest)) if forms.contains('|') => crate::text::plural(count, forms) + rest,
            _ => format!("{{{part}"),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_agree_with_the_count() {
        let filled = [1, 2].map(|count| fill("{count} paid {order has|orders have} no {stock} {", count));
        assert_eq!(filled, ["1 paid order has no {stock} {", "2 paid orders have no {stock} {"]);
    }
}
