//! Which proxy to use for a server, by Go's rules.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use super::Error;

pub(super) fn choose(
    proxy_url: Option<&str>,
    server: &Uri,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, Error> {
    if let Some(url) = proxy_url {
        return parse(url, "proxy-url").map(Some);
    }
    let variable = |name: &str| {
        [name, &name.to_lowercase()].into_iter().find_map(|it| environment(it).filter(|it| !it.is_empty()))
    };
    let (name, usual_port) =
        if server.scheme_str() == Some("https") { ("HTTPS_PROXY", 443) } else { ("HTTP_PROXY", 80) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let is_direct = host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || exceptions.split(',').any(|entry| covers(entry.trim(), &host, address, port));
    variable(name).filter(|_| !is_direct).map(|url| parse(&url, name)).transpose()
}

fn parse(url: &str, source: &'static str) -> Result<Uri, Error> {
    let url = if url.contains("://") { url.trim().to_owned() } else { format!("http://{}", url.trim()) };
    let is_usable = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    url.parse().ok().filter(is_usable).ok_or(Error::Proxy(source))
}

/// An entry that means nothing, such as `10.*`, covers nothing.
fn covers(entry: &str, host: &str, address: Option<IpAddr>, port: u16) -> bool {
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (name, ports_match) = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
        Some((name, wanted)) => {
            (name.trim_matches(['[', ']']), wanted.is_empty() || wanted.parse() == Ok(port))
        }
        None => (entry, true),
    };
    let names_match = match (name.parse::<IpAddr>(), name.strip_prefix("*.").or(name.strip_prefix('.'))) {
        (Ok(listed), _) => address == Some(listed.to_canonical()),
        _ if address.is_some() || name.is_empty() => false,
        (_, Some(parent)) => host.ends_with(&format!(".{parent}")),
        (_, None) => host == name || host.ends_with(&format!(".{name}")),
    };
    entry == "*" || (names_match && ports_match)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_for(server: &str, proxy_url: Option<&str>, exceptions: &str) -> Option<String> {
        let environment = |name: &str| match name {
            "https_proxy" => Some("proxy.example:3128".into()),
            "NO_PROXY" => Some(exceptions.into()),
            _ => Some(String::new()),
        };
        choose(proxy_url, &server.parse().unwrap(), environment).unwrap().map(|url| url.to_string())
    }

    #[test]
    fn a_server_is_proxied_unless_it_is_local_or_listed() {
        let cases = [
            ("https://api.corp.example:6443", "", true),
            ("https://localhost:6443", "", false),
            ("https://127.0.0.2:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("http://api.corp.example", "", false),
            ("https://api.corp.example:6443", "other.example,", true),
            ("https://api.corp.example:6443", "other.example, *", false),
            ("https://api.corp.example:6443", "CORP.Example", false),
            ("https://API.corp.example:6443", ".corp.example", false),
            ("https://corp.example:6443", "*.corp.example", true),
            ("https://api.mycorp.example:6443", "corp.example", true),
            ("https://api.corp.example", "corp.example:443", false),
            ("https://api.corp.example:6443", "corp.example:443", true),
            ("https://10.0.0.1:6443", "10.*", true),
            ("https://10.0.0.1:6443", "10.*,10.0.0.0/8", false),
            ("https://10.0.0.1:6443", "0.0.1", true),
            ("https://10.0.0.1:6443", "10.0.0.1:6443", false),
            ("https://[fd00::1]:6443", "fd00:0::1", false),
            ("https://[fd00::1]:6443", "[fd00::1]:443", true),
        ];
        for (server, exceptions, is_proxied) in cases {
            let expected = is_proxied.then(|| "http://proxy.example:3128/".into());
            assert_eq!(proxy_for(server, None, exceptions), expected, "{server} with {exceptions:?}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_beats_every_exception() {
        assert_eq!(proxy_for("https://127.0.0.1", Some("socks5://own:1"), "*").unwrap(), "socks5://own:1/");
    }
}
