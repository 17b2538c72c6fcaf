//! Small ids for common request headers, so that a worker can reuse one object for each name.

macro_rules! common_names {
    ($($id:literal $name:literal,)*) => {
        /// Indexed by [`Name::Common`].
        pub const COMMON_NAMES: &[&str] = &[$($name),*];

        #[inline]
        fn common_id(name: &str) -> Option<u8> {
            match name {
                $($name => Some($id),)*
                _ => None,
            }
        }
    };
}

common_names! {
    0 "host",
    1 "accept",
    2 "accept-encoding",
    3 "accept-language",
    4 "authorization",
    5 "cache-control",
    6 "connection",
    7 "content-length",
    8 "content-type",
    9 "cookie",
    10 "dnt",
    11 "forwarded",
    12 "if-modified-since",
    13 "if-none-match",
    14 "origin",
    15 "pragma",
    16 "priority",
    17 "range",
    18 "referer",
    19 "sec-ch-ua",
    20 "sec-ch-ua-mobile",
    21 "sec-ch-ua-platform",
    22 "sec-fetch-dest",
    23 "sec-fetch-mode",
    24 "sec-fetch-site",
    25 "sec-fetch-user",
    26 "traceparent",
    27 "upgrade-insecure-requests",
    28 "user-agent",
    29 "via",
    30 "x-forwarded-for",
    31 "x-forwarded-host",
    32 "x-forwarded-port",
    33 "x-forwarded-proto",
    34 "x-real-ip",
    35 "x-request-id",
    36 "x-requested-with",
    37 "x-request-start",
}

const AUTHORIZATION: u8 = 4;
const COOKIE: u8 = 9;

/// A request header's name, in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    Common(u8),
    Other(&'a [u8]),
}

impl<'a> Name<'a> {
    #[inline]
    pub fn of(name: &'a str) -> Self {
        common_id(name).map_or(Self::Other(name.as_bytes()), Self::Common)
    }

    /// Whether its value is a credential, which must not be compared with another client's.
    #[inline]
    pub fn is_private(self) -> bool {
        matches!(self, Self::Common(AUTHORIZATION | COOKIE))
    }

    pub fn as_bytes(self) -> &'a [u8] {
        match self {
            Self::Common(id) => {
                COMMON_NAMES.get(usize::from(id)).map_or(&[], |name| name.as_bytes())
            }
            Self::Other(name) => name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_private() {
        let is_private =
            |name: &&str| common_id(name).is_some_and(|id| Name::Common(id).is_private());

        assert!(COMMON_NAMES.iter().copied().filter(is_private).eq(["authorization", "cookie"]));
    }
}
