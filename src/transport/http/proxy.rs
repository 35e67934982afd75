//! Which proxy a URL goes through.

use std::net::IpAddr;

use ipnet::IpNet;
use secrecy::ExposeSecret;
use ureq::{Proxy, ProxyProtocol};

use crate::outbox::endpoint::Route;
use crate::transport::url::Url;
use crate::{Error, Result};

/// The endpoint's own, or else the one that the environment names for this scheme and host.
pub(super) fn choose(url: &Url, route: &Route, env: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>> {
    let Some(own) = &route.proxy else {
        let named = from_env(url, env).filter(|_| !route.guard.public_only);
        return named.map(|(variable, text)| parse(&text, format!("the proxy in ${variable}"))).transpose();
    };
    if own.0.as_written().eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    if route.guard.public_only {
        return Err(Error::invalid(
            "public_only cannot be kept through a proxy, which looks up names itself",
            "remove one of the two; a proxy can do the filtering",
        ));
    }
    parse(own.0.resolve().map_err(|error| error.within("proxy"))?.expose_secret(), "proxy".to_owned()).map(Some)
}

/// The variable and its value.
fn from_env(url: &Url, env: impl Fn(&str) -> Option<String>) -> Option<(String, String)> {
    let read = |name: &str| {
        let spellings = [name.to_owned(), name.to_uppercase()];
        spellings
            .into_iter()
            .find_map(|name| env(&name).filter(|text| !text.trim().is_empty()).map(|text| (name, text)))
    };
    let host = url.host().trim_end_matches('.').to_ascii_lowercase();
    let exceptions = format!("localhost,127.0.0.0/8,::1,{}", read("no_proxy").unwrap_or_default().1).to_lowercase();
    if exceptions.split([',', ' ']).any(|entry| is_exception(entry, &host, url)) {
        return None;
    }
    read(&format!("{}_proxy", url.scheme)).or_else(|| read("all_proxy"))
}

fn is_exception(entry: &str, host: &str, url: &Url) -> bool {
    let domain = entry.trim_start_matches(['*', '.']);
    let by_address = |address: IpAddr| {
        entry.parse().is_ok_and(|block: IpNet| block.contains(&address)) || entry.parse() == Ok(address)
    };
    let by_name = || host.strip_suffix(domain).is_some_and(|below| below.is_empty() || below.ends_with('.'));
    entry == "*" || entry.eq_ignore_ascii_case(url.authority.as_str()) || url.address().map_or_else(by_name, by_address)
}

fn parse(text: &str, label: String) -> Result<Proxy> {
    let text = text.trim();
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") }, label)?;
    let unusable = || url.invalid("is not an http:// or https:// proxy", "name one that is, or set proxy = \"none\"");
    let (protocol, default_port) = match url.scheme.as_str() {
        "http" => (ProxyProtocol::Http, 80),
        "https" => (ProxyProtocol::Https, 443),
        _ => return Err(unusable()),
    };
    let mut proxy =
        Proxy::builder(protocol).host(url.authority.host()).port(url.authority.port_u16().unwrap_or(default_port));
    if let Some(login) = &url.login {
        proxy = proxy.username(login.user.expose_secret()).password(login.password.expose_secret());
    }
    proxy.build().map_err(|_| unusable())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outbox::endpoint::{Endpoint, Kind};

    fn chosen(endpoint: Endpoint, env: &[(&str, &str)]) -> Option<String> {
        let Kind::Http(http) = endpoint.settings.kind else { panic!("not HTTP") };
        let url = Url::read("url", &http.server.url).unwrap();
        let route = Route { proxy: http.proxy, guard: http.server.guard(), ..Route::default() };
        let env = |name: &str| env.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).to_owned());
        choose(&url, &route, env).unwrap().map(|proxy| proxy.host().to_owned())
    }

    fn at(url: &str) -> Endpoint {
        Endpoint::unsigned("erp", url)
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        let env = [("HTTPS_PROXY", "secure.test:3128"), ("https_proxy", "")];
        assert_eq!(chosen(at("https://erp.test"), &env).as_deref(), Some("secure.test"));
        assert_eq!(chosen(at("http://erp.test"), &env), None);
        assert_eq!(chosen(at("http://erp.test"), &[("all_proxy", "http://all.test")]).as_deref(), Some("all.test"));
    }

    #[test]
    fn loopback_and_listed_hosts_go_direct() {
        let env = [("ALL_PROXY", "all.test"), ("NO_PROXY", "Shop.test, .lan,10.0.0.0/8,erp.test:8443")];
        for host in
            ["localhost", "127.0.0.2:9", "[::1]", "shop.test", "a.shop.test", "b.lan", "10.1.1.1", "erp.test:8443"]
        {
            assert_eq!(chosen(at(&format!("https://{host}")), &env), None, "{host}");
        }
        for host in ["myshop.test", "11.1.1.1", "erp.test"] {
            assert!(chosen(at(&format!("https://{host}")), &env).is_some(), "{host}");
        }
    }

    #[test]
    fn the_endpoints_settings_beat_the_environment() {
        let env = [("ALL_PROXY", "all.test")];
        assert_eq!(chosen(at("http://localhost").proxy("own.test:8080"), &env).as_deref(), Some("own.test"));
        assert_eq!(chosen(at("https://erp.test").proxy("none"), &env), None);
        assert_eq!(chosen(at("https://erp.test").public_only(true), &env), None);
    }
}
