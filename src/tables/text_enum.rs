//! Enums that are stored as text.

/// Declares an enum whose variants are read from SQL as the given words. Bind one with `as_str()`: see rusqlite in
/// `Cargo.toml` for why it is no `ToSql`.
macro_rules! text_enum {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
        $visibility enum $name {
            $($(#[$doc])* $variant,)+
        }

        #[allow(dead_code, reason = "not every enum needs all of these")]
        impl $name {
            /// Every variant.
            $visibility const ALL: &[Self] = &[$(Self::$variant),+];
            pub(crate) const NAMES: &[&str] = &[$($text),+];

            /// Its name in lower case, as it is stored and as commands take it.
            $visibility const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }

            pub(crate) fn parse(text: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.as_str() == text)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                Self::parse(value.as_str()?).ok_or(rusqlite::types::FromSqlError::InvalidType)
            }
        }
    };
}

pub(super) use text_enum;
