//! Signed-in browsers. They are kept in memory alone, so a changed token ends its sessions with the restart.

use std::sync::Arc;
use std::time::Duration;

use http::header::COOKIE;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::origin;
use super::tokens::Identity;
use crate::clock::Clock;
use crate::dashboard::request::RequestView;
use crate::dashboard::response::Flash;
use crate::limits::dashboard::{SESSION_TIME, SESSIONS_PER_TOKEN};
use crate::{Result, Store, secret};

pub(crate) struct Session {
    pub(super) identity: Identity,
    /// Each form carries it, and another site cannot read it.
    pub(crate) csrf: String,
    /// What the last action did, until a page has shown it.
    pub(crate) flash: Mutex<Option<Flash>>,
    id: String,
    ends: Duration,
}

impl Session {
    pub(crate) fn accepts_csrf(&self, csrf: &str) -> bool {
        self.csrf.as_bytes().ct_eq(csrf.as_bytes()).into()
    }
}

pub(crate) struct Sessions {
    /// Oldest first.
    open: Mutex<Vec<Arc<Session>>>,
    cookie: String,
    path: String,
    clock: Clock,
}

impl Sessions {
    pub(super) fn new(store: &Store, prefix: &str) -> Self {
        // Cookies ignore ports, so the dashboards of two files on one host need two names.
        let file = Sha256::digest(store.path().as_os_str().as_encoded_bytes());
        let cookie = format!("sealpost_{}", hex::encode(&file[..4]));
        Self { open: Mutex::default(), cookie, path: format!("{prefix}/"), clock: store.clock().clone() }
    }

    /// Returns the `Set-Cookie` header.
    pub(crate) fn begin(&self, identity: Identity, request: &RequestView<'_>) -> Result<String> {
        let ends = self.clock.elapsed() + SESSION_TIME;
        let session = Session { identity, csrf: random_text()?, flash: Mutex::default(), id: random_text()?, ends };
        let cookie = self.set_cookie(&session.id, SESSION_TIME, request);
        let mut open = self.open.lock();
        // Only its own, so that one token's holder cannot sign out another's.
        let mut own = (0..open.len()).filter(|&at| open[at].identity.name == session.identity.name);
        if let Some(oldest) = own.next().filter(|_| own.count() + 1 >= SESSIONS_PER_TOKEN) {
            open.remove(oldest);
        }
        open.push(Arc::new(session));
        Ok(cookie)
    }

    pub(super) fn find(&self, request: &RequestView<'_>) -> Option<Arc<Session>> {
        let (open, now) = (self.open.lock(), self.clock.elapsed());
        // As bytes, since another application's cookie beside ours need not be ASCII.
        let cookies =
            request.headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        cookies
            .filter_map(|cookie| cookie.trim_ascii().strip_prefix(self.cookie.as_bytes())?.strip_prefix(b"="))
            .find_map(|id| open.iter().find(|session| session.id.as_bytes().ct_eq(id).into()))
            .filter(|session| now < session.ends)
            .cloned()
    }

    /// Returns the `Set-Cookie` header.
    pub(crate) fn end(&self, request: &RequestView<'_>) -> String {
        if let Some(ended) = self.find(request) {
            self.open.lock().retain(|session| !Arc::ptr_eq(session, &ended));
        }
        self.set_cookie("", Duration::ZERO, request)
    }

    fn set_cookie(&self, id: &str, life: Duration, request: &RequestView<'_>) -> String {
        let secure = if origin::is_https(request) { "; Secure" } else { "" };
        format!("{}={id}; Path={}; Max-Age={}; HttpOnly; SameSite=Lax{secure}", self.cookie, self.path, life.as_secs())
    }
}

pub(crate) fn random_text() -> Result<String> {
    secret::random_bytes::<24>().map(hex::encode)
}
