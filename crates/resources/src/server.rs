//! What the types that talk to a server share.
#![allow(dead_code, reason = "every such type is behind a feature")]

use std::net::IpAddr;

use url::{Host, Url};
use winddown_core::text::printable;

/// A reason is stored with each failure and shown on one line.
const REASON_CHARACTERS: usize = 300;

/// Whether `url` leads to the machine that asks.
pub(crate) fn is_loopback(url: &Url) -> bool {
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => is_own(address.into()),
        Some(Host::Ipv6(address)) => is_own(address.to_canonical()),
        None => false,
    }
}

/// The same for `host` or `host:port`, with an IPv6 address in brackets.
pub(crate) fn is_loopback_host(host: &str) -> bool {
    Url::parse(&format!("http://{host}")).is_ok_and(|url| is_loopback(&url))
}

/// A server's words as one short line that is safe on a terminal.
pub(crate) fn reason(body: &str) -> String {
    let mut line = body.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(REASON_CHARACTERS) {
        line.replace_range(end.., "…");
    }
    printable(&line).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_machine_is_loopback() {
        let on = |host: &str| is_loopback_host(&format!("{host}:1"));
        for host in
            ["localhost", "LOCALHOST.", "a.localhost", "127.9.0.1", "127.1", "0.0.0.0", "[::1]", "[::ffff:7f00:1]"]
        {
            assert!(on(host), "{host}");
        }
        for host in ["localhost.test", "notlocalhost", "192.0.2.1", "[2001:db8::1]"] {
            assert!(!on(host), "{host}");
        }
    }

    #[test]
    fn a_reason_is_one_short_printable_line() {
        assert_eq!(reason("in use\r\n by \x1b[2Jyou\n"), "in use by \\u{1b}[2Jyou");
        assert_eq!(reason(&"é".repeat(5000)).chars().count(), REASON_CHARACTERS + 1);
    }
}
