//! Making a code for a box, or for the boxes of a group.

use askama::Template;

use super::confirm::Confirm;
use crate::dashboard::context::PageContext;
use crate::dashboard::fields::link;
use crate::dashboard::response::{Output, PageBody};
use crate::{Endpoint, Error, Invitation, Invite, Result, parse_duration};

#[derive(Template)]
#[template(path = "invitation.html")]
struct Shown {
    invitation: Invitation,
    is_group: bool,
}

pub(crate) fn ask(ctx: &PageContext<'_>, error: Option<Error>) -> Result<Output> {
    let expires = ("expires", "The code works for", "24h");
    let (group, of_group) = (ctx.fields.get("group"), [("uses", "How many boxes", "1"), expires]);
    let of_one =
        [("name", "Its name", "till-07"), ("send", "It is sent", "price.*"), ("accept", "It may send", "*"), expires];
    let form = Confirm {
        action: &link("invite", &ctx.fields.only(&["group"])),
        back: "peers",
        deed: &group.map_or("Invite a box".to_owned(), |group| format!("Invite boxes to {group}")),
        consequence: "The next page shows a code, once. Whoever has it can join.",
        fields: if group.is_some() { &of_group } else { &of_one },
        ..Confirm::default()
    };
    form.page(ctx, "Invite", error.or(terms(ctx).err()))
}

pub(crate) fn invite(ctx: &PageContext<'_>) -> Result<Output> {
    match make_code(ctx) {
        Ok(invitation) => Ok(PageBody::new("Invite", &Shown { invitation, is_group: ctx.fields.has("group") })?.into()),
        Err(error) => ask(ctx, Some(error)),
    }
}

fn terms<'a>(ctx: &PageContext<'a>) -> Result<&'a (Invite, Vec<Endpoint>)> {
    ctx.state.invites.as_ref().ok_or_else(|| {
        let hint = "set public_url under [server] in the config, or use `sealpost peer invite --url`";
        Error::invalid("the dashboard has not been told where boxes reach this hub", hint)
    })
}

fn make_code(ctx: &PageContext<'_>) -> Result<Invitation> {
    let ((invite, sections), actor, fields) = (terms(ctx)?, ctx.actor()?, &ctx.fields);
    let lasts = fields.get("expires").map(parse_duration).transpose()?;
    let invite = lasts.into_iter().fold(invite.clone(), Invite::expires_after);
    if let Some(group) = fields.get("group") {
        let uses = fields.get("uses").unwrap_or("1").parse();
        let uses = uses.map_err(|_| Error::invalid("the number of boxes cannot be read", "type it in digits"))?;
        return ctx.store.invite_group(group, uses, &invite, &actor);
    }
    let name = fields.text("name").trim();
    let known = sections.iter().find(|it| it.name() == name).cloned().or_else(|| ctx.store.endpoint(name).ok());
    let patterns = |field| fields.get(field).map(|text| text.split(',').map(str::trim).filter(|it| !it.is_empty()));
    let peer = known.filter(Endpoint::is_peer).unwrap_or_else(|| Endpoint::peer(name));
    let peer = patterns("send").into_iter().fold(peer, Endpoint::types);
    ctx.store.invite_peer(patterns("accept").into_iter().fold(peer, Endpoint::accept), &invite, &actor)
}
