//! The one spelling of a value that another program hands us, as SQL.
//!
//! The views and the captures run in that program's own SQLite, where sealpost can add no function. So these are
//! expressions, which [`expand`] writes out in the files of `schema/`. `value` is a column or a parameter.

use crate::limits::LABEL_BYTES;

/// A whole number is that number, whether a driver binds it as an integer or as a double. Bytes are read as text.
fn text(value: &str) -> String {
    format!("CASE {} ELSE CAST({value} AS TEXT) END", number_cases(value))
}

/// As [`text`], but bytes that are not printable UTF-8, such as a binary UUID, are written in hex. Printable ones stay
/// text, because some drivers bind a string as bytes.
pub(crate) fn id(value: &str) -> String {
    format!(
        "CASE {} WHEN typeof({value}) = 'blob' AND ({}) THEN lower(hex({value})) ELSE CAST({value} AS TEXT) END",
        number_cases(value),
        is_binary(value)
    )
}

/// For bytes: whether they have a control character, or are not UTF-8.
///
/// SQLite has no test for the latter, but a broken character comes out as other bytes when it is decoded and encoded.
/// The walk is quadratic, so it stops at the length of the longest id.
fn is_binary(value: &str) -> String {
    format!(
        "instr({value}, x'00') OR EXISTS (\
         WITH RECURSIVE tails (tail) AS (\
         SELECT substr(CAST({value} AS TEXT), 1, {LABEL_BYTES}) \
         UNION ALL SELECT substr(tail, 2) FROM tails WHERE tail <> '') \
         SELECT 1 FROM tails WHERE tail <> '' \
         AND (unicode(tail) < 32 OR unicode(tail) BETWEEN 127 AND 159 OR char(unicode(tail)) <> substr(tail, 1, 1)))"
    )
}

fn number_cases(value: &str) -> String {
    format!(
        "WHEN typeof({value}) = 'real' THEN iif({}, CAST(CAST({value} AS INTEGER) AS TEXT), {})",
        is_whole(value),
        digits(value)
    )
}

/// For a double.
pub(crate) fn is_whole(value: &str) -> String {
    format!("{value} = CAST({value} AS INTEGER)")
}

/// A double as text that reads back as the same double, which the 15 digits of a cast may not.
///
/// An amount such as 19.99 stays short. The test for that is arithmetic, since an older SQLite may read text wrongly
/// in the last bit. That is also why the others get 18 digits rather than 17.
pub(crate) fn digits(value: &str) -> String {
    format!("printf('%!.*g', iif(abs({value}) < 1e9 AND round({value} * 1e6) / 1e6 = {value}, 15, 18), {value})")
}

/// From 2^53 on a double stands for several whole numbers, so the id that the program meant is not known.
fn is_inexact(value: &str) -> String {
    format!("(typeof({value}) = 'real' AND abs({value}) > 9007199254740991)")
}

/// Writes out each `canonical_text(…)`, `canonical_id(…)` and `is_inexact(…)` in a statement.
pub(super) fn expand(statement: &str) -> String {
    let calls = [("canonical_text(", text as fn(&str) -> String), ("canonical_id(", id), ("is_inexact(", is_inexact)];
    calls.into_iter().fold(statement.to_owned(), |sql, (call, write)| {
        let mut parts = sql.split(call);
        let start = parts.next().unwrap_or_default().to_owned();
        parts.filter_map(|part| part.split_once(')')).fold(start, |sql, (value, rest)| sql + &write(value) + rest)
    })
}
