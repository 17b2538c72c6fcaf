//! Keeps out of a route's name what is a client's own: a made-up method, an address or a token.

use crate::key::is_id;

/// `POLL` is the front's own, for parked requests.
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY PURGE POLL \
                       PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH MKCALENDAR";
const SHORTEST_TOKEN: usize = 16;
/// Words such as `oauth2` and `getUserV2` have fewer joints, and shorter runs.
const JOINTS_OF_A_TOKEN: usize = 3;
const DIGITS_OF_A_TOKEN: usize = 6;
const LETTERS_OF_A_TOKEN: usize = 28;

/// The label without any of those, or `None` if it has none.
pub(crate) fn impersonal(label: &str) -> Option<String> {
    let (method, path) = label.split_once(' ')?;
    let mut clean = String::with_capacity(label.len());
    clean.push_str(METHODS.split(' ').find(|known| *known == method).unwrap_or("OTHER"));
    for (place, segment) in path.split('/').enumerate() {
        let segment = segment.split(';').next().unwrap_or_default();
        clean.push(if place == 0 { ' ' } else { '/' });
        clean.push_str(if is_personal(segment) { "{name}" } else { segment });
    }
    (clean != label).then_some(clean)
}

fn is_personal(segment: &str) -> bool {
    // A leading `@` is part of some frameworks' own paths.
    segment.trim_start_matches('@').contains(['@', '='])
        || ["%40", "%3B", "%3b", "%3D", "%3d"].iter().any(|escape| segment.contains(escape))
        || (segment.len() >= SHORTEST_TOKEN && !is_id(segment) && is_token(segment))
}

/// A joint is a change between digits and letters, or to a capital, that begins no word.
fn is_token(segment: &str) -> bool {
    let mut joints = 0;
    for (place, part) in segment.split('%').enumerate() {
        let part = part.as_bytes().get(if place == 0 { 0 } else { 2 }..).unwrap_or_default();
        for word in part.split(|byte| !byte.is_ascii_alphanumeric()) {
            let is_joined = |one: &u8, next: &u8| match one {
                b'0'..=b'9' => next.is_ascii_digit(),
                b'a'..=b'z' => next.is_ascii_lowercase(),
                _ => next.is_ascii_alphabetic(),
            };
            for (place, run) in word.chunk_by(is_joined).enumerate() {
                let is_number = run.iter().all(u8::is_ascii_digit);
                if run.len() >= if is_number { DIGITS_OF_A_TOKEN } else { LETTERS_OF_A_TOKEN } {
                    return true;
                }
                let is_word = matches!(run, [b'A'..=b'Z', b'a'..=b'z', b'a'..=b'z', ..]);
                joints += usize::from(place > 0 && !is_word);
            }
        }
    }
    joints >= JOINTS_OF_A_TOKEN
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_a_clients_own_is_taken_out() {
        for (label, expected) in [
            ("XKCD /", "OTHER /"),
            ("GET /reset/MQ/c3k9x2-abcdefTOKEN", "GET /reset/MQ/{name}"),
            ("GET /x;jsessionid=ABCSECRET/y", "GET /x/y"),
            ("GET /x%3Bjsessionid%3DABCSECRET", "GET /{name}"),
            ("GET /u/bob@example.com/", "GET /u/{name}/"),
            ("POLL /bob%40example.com", "POLL /{name}"),
            ("GET /hook/bot123456789:secret", "GET /hook/{name}"),
            ("GET /in/eyJhbGciOiJIUzI1NiJ9.e30.ZRrHA1JJJW8opsbCGfG", "GET /in/{name}"),
            ("GET /in/qhzkvnwxrtplmsdfgjcbyqhzkvnwxrtp", "GET /in/{name}"),
        ] {
            assert_eq!(impersonal(label).as_deref(), Some(expected));
            assert_eq!(impersonal(expected), None);
        }
    }

    #[test]
    fn ordinary_routes_keep_their_names() {
        for label in [
            "OPTIONS *",
            "PROPFIND /dav/@@index",
            "GET /api/v2/oauth2-authorization-callback",
            "POST /shop.v1.Orders/getUserProfileV2",
            "POST /rpc/GetS3BucketPolicyStatus",
            "GET /static/jquery-3.6.0.min.js",
            "GET /.well-known/apple-app-site-association",
            "GET /%D0%BD%D0%BE%D0%B2%D0%BE%D1%81%D1%82%D0%B8",
            "GET /orders/123e4567-e89b-12d3-a456-426614174000",
        ] {
            assert_eq!(impersonal(label), None);
        }
    }
}
