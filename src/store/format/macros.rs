//! Turns one list of stored fields or variants into a type's layout in each format.

/// Lays out a struct: the fields of format 1, and then those under `added`, which read as their
/// defaults from anything older. The compiler checks that the list has every field of the struct.
///
/// A field of a type that has a layout of its own says so with `Format`, which stands for the format
/// at hand: `#[serde(with = "As::<Vec<Format>>")]`.
macro_rules! struct_layout {
    ($type:ident { $($fields:tt)* } $(added { $($(#[$with:meta])* $added:ident: $added_type:ty,)* })?) => {
        const _: () = {
            use $crate::store::format::Format1 as Format;
            use $type as Remote;

            #[derive(serde::Deserialize)]
            #[serde(remote = "Remote")]
            struct Format1Fields { $($fields)* $($(#[serde(skip)] $added: $added_type,)*)? }

            $crate::store::format::macros::deserialize_with!(Format, Remote, Format1Fields::deserialize);
        };
        const _: () = {
            use $crate::store::format::Format2 as Format;
            use $type as Remote;

            #[derive(serde::Serialize, serde::Deserialize)]
            #[serde(remote = "Remote", deny_unknown_fields)]
            struct Format2Fields { $($fields)* $($(#[serde(default)] $(#[$with])* $added: $added_type,)*)? }

            $crate::store::format::macros::serialize_with!(Format, Remote, Format2Fields::serialize);
            $crate::store::format::macros::deserialize_with!(Format, Remote, Format2Fields::deserialize);
        };
    };
}

/// Lays out an enum that format 1 had, given its variants in the order of that format. Format 2 writes
/// the name that the API shows, so a new variant is not listed, and can go anywhere in the enum.
macro_rules! enum_layout {
    ($type:ident: $($variant:ident),*) => {
        const _: () = {
            use $crate::store::format::{Format1, Format2, macros};
            use $type as Remote;

            #[derive(serde::Deserialize)]
            #[serde(remote = "Remote")]
            enum Format1Variants { $($variant),* }

            macros::deserialize_with!(Format1, Remote, Format1Variants::deserialize);
            macros::serialize_with!(Format2, Remote, serde::Serialize::serialize);
            macros::deserialize_with!(Format2, Remote, serde::Deserialize::deserialize);
        };
    };
}

macro_rules! serialize_with {
    ($format:ty, $type:ty, $function:path) => {
        impl serde_with::SerializeAs<$type> for $format {
            fn serialize_as<S: serde::Serializer>(
                value: &$type,
                serializer: S,
            ) -> std::result::Result<S::Ok, S::Error> {
                $function(value, serializer)
            }
        }
    };
}

macro_rules! deserialize_with {
    ($format:ty, $type:ty, $function:path) => {
        impl<'de> serde_with::DeserializeAs<'de, $type> for $format {
            fn deserialize_as<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<$type, D::Error> {
                $function(deserializer)
            }
        }
    };
}

pub(in crate::store) use {deserialize_with, enum_layout, serialize_with, struct_layout};
