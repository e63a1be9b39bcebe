//! URLs that mean exactly what was written. Errors are messages for a person, and never repeat the
//! URL, which may hold a password.

use percent_encoding::percent_decode_str;
use url::Url;
use winddown_core::Footprint;

/// Reads an absolute URL, refusing whatever a parser would drop or rewrite into another resource's.
pub(super) fn parse(written: &str) -> Result<Url, String> {
    let written = written.trim();
    let before_query = written.split('?').next().unwrap_or_default();
    let scheme = before_query.split_once("://").filter(|(_, rest)| !rest.starts_with('/')).map(|(scheme, _)| scheme);
    if !scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")) {
        return Err("a URL begins with http:// or https:// and a host".to_owned());
    }
    let url = Url::parse(written).map_err(|error| format!("not a URL: {error}"))?;
    let is_dots = |segment| matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | "..");
    let fault = if !url.username().is_empty() || url.password().is_some() {
        "a URL must not hold credentials; put them in the fields of a named connection"
    } else if url.fragment().is_some() {
        "what follows `#` would not be sent, so something else would be deleted; write `%23` for that character"
    } else if written.contains(char::is_control) || before_query.contains('\\') {
        "a URL cannot hold a backslash or a control character; percent-encode it"
    } else if before_query.split('/').any(is_dots) {
        "a `.` or `..` segment would lead to another resource; write the URL without it"
    } else {
        return Ok(url);
    };
    Err(fault.to_owned())
}

/// Deleting a URL is taken to remove every URL below it.
pub(super) fn footprint(url: &Url) -> Footprint {
    let segments = url.path().split('/').filter(|segment| !segment.is_empty());
    let segments = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned());
    Footprint::new(url.origin().ascii_serialization(), segments.chain(url.query().map(|query| format!("?{query}"))))
}

/// The URL for a message: without credentials or a query, where signed URLs keep their secret.
pub(super) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_would_reach_something_else_is_refused_without_being_repeated() {
        let paths =
            ["/a/..", "/a/%2E%2e/b", "/a/.", "/a#1", "/a\\b", "/a\tb"].map(|path| format!("http://api.test{path}"));
        let others =
            ["", "api.test/a", "ftp://api.test/a", "http:///a", "http://me:hunter2@api.test/", "http://a:hunter2"];
        for written in paths.iter().map(String::as_str).chain(others) {
            assert!(!parse(written).unwrap_err().contains("hunter2"), "{written}");
        }
        assert_eq!(
            parse(" HTTP://Api.test:80/é b?up=../x\r\n").unwrap().as_str(),
            "http://api.test/%C3%A9%20b?up=../x"
        );
    }

    #[test]
    fn a_url_contains_those_below_it_on_its_own_origin() {
        let contains = |outer, inner| footprint(&parse(outer).unwrap()).contains(&footprint(&parse(inner).unwrap()));
        assert!(contains("http://api.test/servers/1/", "http://api.test:80/servers/%31/disk"));
        assert!(!contains("http://api.test/servers/1", "http://api.test/servers/10"));
        assert!(!contains("http://api.test/servers?id=1", "http://api.test/servers?id=2"));
        assert!(!contains("http://api.test/servers", "http://other.test/servers"));
    }
}
