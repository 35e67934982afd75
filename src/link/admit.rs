//! A hub's half of a join: it takes a box's nonce, signed with a code's secret, and answers with the box's name.

use serde_json::json;

use super::denial::{Denial, Denied};
use super::exchange::{ASKS_FOR_TERMS, NONCE_BYTES, Terms};
use super::frame::{Key, KeyId, SignedRequest};
use super::invite;
use crate::dispatch::route;
use crate::outbox::endpoint::stored;
use crate::tables::selections::messages::sources_with;
use crate::tables::{audit, endpoints, groups, invitations, mirrors, peers, sources};
use crate::{Actor, Store, Tx, ops};

pub(super) fn answer(store: &Store, request: &SignedRequest<'_>) -> Result<Vec<u8>, Denied> {
    let id = request.key_id;
    let (own, of_group) = store.read(|file| Ok((invitations::find(file, id)?, groups::code(file, id)?)))?;
    let group = of_group.as_ref().map(|code| code.group.clone());
    let secret = Key::new(&own.map(|it| it.secret).or(of_group.map(|it| it.secret)).ok_or(Denial::UnknownKey)?);
    let nonce = request.verify(&secret)?;
    let key = secret.derive(nonce);
    route::catch_up(store)?;
    let mut answer =
        store.try_write(|tx| if group.is_some() { to_group(tx, id, &key) } else { invited(tx, id, &key) })?;
    if let Some(start) = nonce.strip_suffix(ASKS_FOR_TERMS) {
        let past = start.get(NONCE_BYTES..).and_then(|past| serde_json::from_slice::<(String, String)>(past).ok());
        let lacks = |(name, id): (String, String)| store.read(|file| Ok(sources_with(file, &[name], &id)?.is_empty()));
        let has_lost = past.map_or(Ok(false), lacks)?;
        let accept = store.read(|file| stored::settings(file, &answer))?.peer().accept.clone();
        answer += &format!("\n{}", json!(Terms { accept, group, has_lost, ..Terms::default() }));
    }
    Ok(secret.sign_answer(&request.signature, answer.into_bytes()))
}

fn invited(tx: &Tx<'_>, code: KeyId, key: &Key) -> Result<String, Denied> {
    let invitation = invitations::find(tx, code)?.ok_or(Denial::UnknownKey)?;
    let peer = peers::numbered(tx, invitation.endpoint)?.ok_or(Denial::UnknownKey)?;
    match peer.key.as_deref().map(Key::new) {
        // The same box again, which did not get the answer.
        Some(known) if known.id() == key.id() => Ok(peer.name),
        Some(_) => Err(Denial::UsedCode.into()),
        None if tx.now() > invitation.expires_at => Err(Denial::ExpiredCode.into()),
        None => let_in(tx, peer.endpoint, peer.name, key),
    }
}

fn to_group(tx: &Tx<'_>, code: KeyId, key: &Key) -> Result<String, Denied> {
    let code = groups::code(tx, code)?.ok_or(Denial::UnknownKey)?;
    match peers::with_key(tx, key.id())? {
        // The same box again, which did not get the answer.
        Some(known) if known.contact.at.is_none() => return Ok(known.name),
        // That box has its key, so this one is from an image with the same nonce in it, and must choose another.
        Some(_) => return Err(Denial::UsedCode.into()),
        None if code.is_closed => return Err(Denial::ClosedCode.into()),
        None if code.uses_left == 0 => return Err(Denial::UsedCode.into()),
        None if tx.now() > code.expires_at => return Err(Denial::ExpiredCode.into()),
        None => {}
    }
    // A removed peer keeps its number, and so its name is not given again.
    let (mut number, mut name) = (1, format!("{}-1", code.group));
    while endpoints::number(tx, &name)?.is_some() || sources::provider(tx, &name)?.is_some() {
        number += 1;
        name = format!("{}-{number}", code.group);
    }
    let endpoint = invite::save(tx, &name, &ops::groups::find(tx, &code.group)?)?;
    groups::use_code(tx, &code, endpoint)?;
    let_in(tx, endpoint, name, key)
}

fn let_in(tx: &Tx<'_>, endpoint: i64, name: String, key: &Key) -> Result<String, Denied> {
    peers::set_key(tx, endpoint, Some((key.bytes(), key.id())))?;
    // After a new key, it may be another box.
    mirrors::restart(tx, Some(endpoint), None)?;
    audit::record(tx, &Actor::new(&name), "join", &format!("peer {name}"))?;
    tracing::info!(peer = name, "a box has joined");
    Ok(name)
}
