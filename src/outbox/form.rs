//! A JSON payload as a form, with nested fields as Stripe takes them: `items[0][price]=p_1`.

use std::collections::BTreeMap;

use form_urlencoded::byte_serialize;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{json, limits};

/// Fields come in order of name, numbers as written, and nulls not at all. An error quotes nothing of the payload.
pub(crate) fn encode(payload: &[u8]) -> Result<Vec<u8>, String> {
    if json::is_deeper_than(payload, limits::FORM_DEPTH) {
        return Err(format!("the payload nests deeper than a form's {} levels", limits::FORM_DEPTH));
    }
    let fields: BTreeMap<String, &RawValue> =
        serde_json::from_slice(payload).map_err(|_| "only a JSON object can be sent as a form")?;
    let mut form = Form::default();
    for (name, value) in fields {
        form.name = byte_serialize(name.as_bytes()).collect();
        form.add(value)?;
    }
    Ok(form.text.into_bytes())
}

#[derive(Default)]
struct Form {
    text: String,
    /// The encoded name of the field being added.
    name: String,
}

impl Form {
    fn add(&mut self, value: &RawValue) -> Result<(), String> {
        match value.get().as_bytes().first() {
            Some(b'{') => read::<BTreeMap<String, &RawValue>>(value)?
                .into_iter()
                .try_for_each(|(name, value)| self.add_nested(&name, value)),
            Some(b'[') => read::<Vec<&RawValue>>(value)?
                .into_iter()
                .enumerate()
                .try_for_each(|(index, value)| self.add_nested(&index.to_string(), value)),
            Some(b'"') => self.add_text(&read::<String>(value)?),
            Some(b'n') => Ok(()),
            _ => self.add_text(value.get()),
        }
    }

    fn add_nested(&mut self, name: &str, value: &RawValue) -> Result<(), String> {
        // Receivers decode a name before they split it, so no escape would keep such a name in its place.
        if name.is_empty() || name.contains(['[', ']']) {
            return Err("a nested field's name is empty or holds a square bracket, which a form cannot carry".into());
        }
        let outer = self.name.len();
        self.name.push('[');
        self.name.extend(byte_serialize(name.as_bytes()));
        self.name.push(']');
        self.add(value)?;
        self.name.truncate(outer);
        Ok(())
    }

    fn add_text(&mut self, text: &str) -> Result<(), String> {
        if !self.text.is_empty() {
            self.text.push('&');
        }
        self.text.extend([&self.name, "="]);
        self.text.extend(byte_serialize(text.as_bytes()));
        if self.text.len() > limits::FORM_BYTES {
            return Err(format!("as a form, the payload is over {} bytes", limits::FORM_BYTES));
        }
        Ok(())
    }
}

fn read<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(value.get()).map_err(|_| "the payload holds text that is not valid Unicode".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(payload: &str) -> Result<String, String> {
        encode(payload.as_bytes()).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn nested_fields_get_brackets_and_numbers_keep_their_digits() {
        let payload = r#"{"amount": 12345678901234567890.10, "items": [{"price": "p 1&x=é"}, true],
                          "metadata": {"a&b": "", "gone": null}}"#;
        assert_eq!(
            form(payload).unwrap(),
            "amount=12345678901234567890.10&items[0][price]=p+1%26x%3D%C3%A9&items[1]=true&metadata[a%26b]="
        );
    }

    #[test]
    fn what_a_form_cannot_carry_is_refused_without_quoting_it() {
        for payload in [r#"["private"]"#, r#"{"metadata":{"private][x":1}}"#, r#"{"private":"\ud800"}"#] {
            assert!(!form(payload).unwrap_err().contains("private"), "{payload}");
        }
    }

    #[test]
    fn depth_and_size_are_bounded() {
        let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        assert!(form(&nested(limits::FORM_DEPTH)).is_ok());
        assert!(form(&nested(limits::FORM_DEPTH + 1)).unwrap_err().contains("nests deeper"));
        let repeated_name = format!(r#"{{"{}":[{}0]}}"#, "n".repeat(100_000), "0,".repeat(100_000));
        assert!(form(&repeated_name).unwrap_err().contains("is over"));
    }
}
