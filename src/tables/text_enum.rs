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
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];
            pub(crate) const NAMES: &[&str] = &[$($text),+];

            pub(crate) const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                match value.as_str()? {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(rusqlite::types::FromSqlError::InvalidType),
                }
            }
        }
    };
}

pub(super) use text_enum;
