//! Structured payloads as JSON.

use forkline_wire::fields::{self, Token};
use serde_json::{Map, Value as Json};

use crate::model::{Value, text};

const MAX_NESTING: usize = 16;

pub(super) fn to_json(bytes: &[u8]) -> Option<String> {
    let members = members(&mut fields::tokens(bytes), 0);
    (!members.is_empty()).then(|| object(members).to_string())
}

/// Merges two JSON objects. The later one's members win.
pub(super) fn merge(earlier: &str, later: &str) -> String {
    let parse = |json| serde_json::from_str::<Map<String, Json>>(json).unwrap_or_default();
    Json::Object(parse(earlier).into_iter().chain(parse(later)).collect()).to_string()
}

fn members<'a>(tokens: &mut impl Iterator<Item = (&'a [u8], Token<'a>)>, nesting: usize) -> Vec<(&'a [u8], Json)> {
    let mut found = Vec::new();
    while let Some((name, token)) = tokens.next() {
        let value = match token {
            Token::Close => break,
            Token::OpenStruct | Token::OpenArray if nesting == MAX_NESTING => break,
            Token::OpenStruct => object(members(tokens, nesting + 1)),
            Token::OpenArray => members(tokens, nesting + 1).into_iter().map(|(_, element)| element).collect(),
            Token::Text(value) => text::from_wire(value).into(),
            Token::Number(raw) => Value::from(raw).to_json(),
        };
        found.push((name, value));
    }
    found
}

/// A member with no name goes by its position.
fn object(members: Vec<(&[u8], Json)>) -> Json {
    let key =
        |position: usize, name: &[u8]| if name.is_empty() { position.to_string() } else { text::from_bytes(name) };
    Json::Object(
        members.into_iter().enumerate().map(|(position, (name, value))| (key(position, name), value)).collect(),
    )
}
