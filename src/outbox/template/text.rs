//! The operator and filters that make text. Each takes a value as it would be printed, where the engine's own would
//! write `None` for null.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{AutoEscape, Error, ErrorKind, State, Value, filters};
use num_traits::ToPrimitive;

use super::number::{self, SHOWN_DIGITS, cannot, exact, is_number, ten_to, too_long};
use super::output;
use super::scope::{BYTES_PER_FUEL, attribute_of};
use crate::limits;

pub(super) fn printed(value: &Value) -> Result<Value, Error> {
    Ok(if value.as_str().is_some() { value.clone() } else { output::text(value)?.into_owned().into() })
}

pub(super) fn concat(state: &mut State<'_, '_>, a: &Value, b: &Value) -> Result<Value, Error> {
    if a.is_safe() && b.is_safe() || (a.is_safe() || b.is_safe()) && *state.auto_escape() != AutoEscape::None {
        return Ok(Value::from_safe_string(state.format(a.clone())? + &state.format(b.clone())?));
    }
    Ok([output::text(a)?, output::text(b)?].concat().into())
}

pub(super) fn join(state: &mut State<'_, '_>, items: &Value, args: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let args = args.into_values();
    let (joiner, attribute, kwargs): (Option<Value>, Option<&str>, Kwargs) = from_args(&args)?;
    let (joiner, attribute) = (joiner.or(kwargs.get("d")?), attribute.or(kwargs.get("attribute")?));
    kwargs.assert_all_used()?;
    let items = items.try_iter()?.checked().map(|item| printed(&attribute_of(&item?, attribute, None)?));
    let args = [items.collect::<Result<_, _>>()?, printed(&joiner.unwrap_or_default())?];
    let (items, joiner, kwargs) = from_args(&args)?;
    filters::join(state, items, joiner, None, kwargs)
}

pub(super) fn urlencode(value: &Value) -> Result<String, Error> {
    if value.kind() != ValueKind::Map {
        return filters::urlencode(&printed(value)?);
    }
    let field = |name: Value| {
        let value = value.get_item(&name)?;
        Ok((name, if value.is_none() { value } else { printed(&value)? }))
    };
    filters::urlencode(&Value::from_pairs(value.try_iter()?.map(field).collect::<Result<Vec<_>, Error>>()?))
}

/// Slack reads only these three as markup, and would show any other entity as it is.
pub(super) fn escape_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Rounds each number for its `%` here, since the engine would do so in binary, and leaves the rest to the engine.
pub(super) fn format(state: &mut State<'_, '_>, format: &Value, args: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let (args, malformed) = (args.into_values(), || cannot("format: each `%` needs a letter and a value"));
    let (mut rest, mut unnamed) = (format.as_str().ok_or_else(malformed)?, args.iter());
    let (mut specs, mut values) = (String::new(), Vec::new());
    while let Some((before, after)) = rest.split_once('%') {
        let named = after.strip_prefix('(').and_then(|named| named.split_once(')'));
        let after = named.map_or(after, |(_, after)| after);
        let end = after.find(|c| !"#0-+ .123456789hlL".contains(c)).ok_or_else(malformed)?;
        let (spec, letter) = (&after[..end], after.get(end..=end).ok_or_else(malformed)?);
        rest = &after[end + 1..];
        if letter == "%" {
            specs.extend([before, "%%"]);
            continue;
        }
        let value = match named {
            Some((name, _)) => args.first().ok_or_else(malformed)?.get_attr(name)?,
            None => unnamed.next().ok_or_else(malformed)?.clone(),
        };
        let (spec, value) = for_spec(state, spec, letter, &value)?;
        specs.extend([before, "%", &spec]);
        values.push(value);
    }
    specs.push_str(rest);
    let specs = if format.is_safe() { Value::from_safe_string(specs) } else { specs.into() };
    filters::format(state, &specs, from_args::<(Rest<ValueOrKwargs>,)>(&values)?.0)
}

/// What the engine is to get for one `%`. `spec` stands between that and its letter.
fn for_spec(state: &State<'_, '_>, spec: &str, letter: &str, value: &Value) -> Result<(String, Value), Error> {
    let (head, places) = spec.trim_end_matches(['h', 'l', 'L']).split_once('.').unwrap_or((spec, ""));
    let places = if places.is_empty() { "6" } else { places };
    let places = || places.parse::<u16>().ok().filter(|places| *places <= limits::NUMBER_DIGITS).ok_or_else(too_long);
    let value = match letter {
        "f" | "F" => {
            let (flags, width) = head.split_at(head.find(|c| !"#0-+ ".contains(c)).unwrap_or(head.len()));
            let text = number::fixed(&exact(state, value)?, places()?.into());
            let positive = ["+", " "].into_iter().find(|sign| flags.contains(sign)).unwrap_or_default();
            let (sign, digits) = text.strip_prefix('-').map_or((positive, &*text), |digits| ("-", digits));
            let zeros_to = width.parse::<usize>().ok().filter(|_| flags.contains('0') && !flags.contains('-'));
            let zeros = zeros_to.unwrap_or(0).saturating_sub(sign.len() + digits.len());
            state.consume_fuel((zeros / BYTES_PER_FUEL) as u64)?;
            return Ok((format!("{head}s"), [sign, &"0".repeat(zeros), digits].concat().into()));
        }
        "e" | "E" | "g" | "G" => {
            let digits = (i32::from(places()?) + i32::from(matches!(letter, "e" | "E"))).max(1);
            let exact = exact(state, value)?;
            let unit = ten_to(number::magnitude(&exact) - digits);
            // A float holds no more digits than that without changing one.
            let float = ((exact / &unit).round() * unit).to_f64().filter(|it| digits <= SHOWN_DIGITS && it.is_finite());
            float.ok_or_else(|| cannot("format so many digits with an exponent; use `%f`"))?.into()
        }
        _ if value.is_undefined() => return Err(ErrorKind::UndefinedError.into()),
        "s" => printed(value)?,
        _ => number::whole(value),
    };
    Ok(([spec, letter].concat(), value))
}

pub(super) fn format_time(time: Timestamp, format: &str, zone: TimeZone) -> Option<String> {
    jiff::fmt::strtime::format(format, &time.to_zoned_datetime(zone)).ok()
}

pub(super) fn strftime(state: &State<'_, '_>, time: &Value, format: &str, zone: &str) -> Result<String, Error> {
    let time = match time.as_str() {
        Some(text) => text.parse().ok(),
        None if is_number(time) && time.kind() != ValueKind::Bool => {
            let nanoseconds = (exact(state, time)? * ten_to(9)).to_integer().to_i128();
            nanoseconds.and_then(|nanoseconds| Timestamp::from_nanosecond(nanoseconds).ok())
        }
        None => None,
    };
    let time = time.ok_or_else(|| cannot("read the time; give Unix seconds, or text with `Z` or an offset"))?;
    let zone = crate::time::zone(zone).ok_or_else(|| cannot("find the time zone"))?;
    format_time(time, format, zone).ok_or_else(|| cannot("read the time format"))
}
