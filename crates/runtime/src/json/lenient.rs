//! A deserializer that hands a type its empty value in place of `null`, at any depth.

use std::any::type_name;
use std::fmt;
use std::iter::empty;

use jiff::Timestamp;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, IntoDeserializer, MapAccess, SeqAccess, VariantAccess,
    Visitor,
};

use super::path::note_failure_in;

/// Wraps a deserializer, and in turn each visitor, seed and access that leads to a nested one.
pub(super) struct Lenient<T>(pub(super) T);

/// The elements or entries of a value, and how many have been read.
struct Counted<A>(A, usize);

impl<A> Counted<A> {
    fn count<T, E>(&mut self, read: Result<T, E>) -> Result<T, E> {
        self.1 += 1;
        read.inspect_err(|_| note_failure_in(self.1 - 1))
    }
}

/// Asks for an option first, which is how a deserializer is asked whether `null` comes next.
macro_rules! or_empty {
    ($($method:ident($($argument:ident: $type:ty),*) => |$visitor:ident| $empty:expr;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            struct OrEmpty<V> {
                visitor: V,
                $($argument: $type,)*
            }

            impl<'de, V: Visitor<'de>> Visitor<'de> for OrEmpty<V> {
                type Value = V::Value;

                fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    self.visitor.expecting(f)
                }

                fn visit_none<E: Error>(self) -> Result<V::Value, E> {
                    let $visitor = self.visitor;
                    $empty
                }

                fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
                    value.$method($(self.$argument,)* Lenient(self.visitor))
                }

                /// serde_json hands a raw value over as bare text, whatever is asked for.
                fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<V::Value, E> {
                    self.visitor.visit_borrowed_str(text)
                }
            }

            self.0.deserialize_option(OrEmpty { visitor, $($argument,)* })
        }
    )*};
}

macro_rules! as_it_is {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.0.$method($($argument,)* Lenient(visitor))
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Lenient<D> {
    type Error = D::Error;

    or_empty! {
        deserialize_bool() => |it| it.visit_bool(false);
        deserialize_i8() => |it| it.visit_i64(0);
        deserialize_i16() => |it| it.visit_i64(0);
        deserialize_i32() => |it| it.visit_i64(0);
        deserialize_i64() => |it| it.visit_i64(0);
        deserialize_u8() => |it| it.visit_u64(0);
        deserialize_u16() => |it| it.visit_u64(0);
        deserialize_u32() => |it| it.visit_u64(0);
        deserialize_u64() => |it| it.visit_u64(0);
        deserialize_f32() => |it| it.visit_f64(0.);
        deserialize_f64() => |it| it.visit_f64(0.);
        deserialize_str() => |it| it.visit_borrowed_str("");
        deserialize_string() => |it| it.visit_borrowed_str("");
        deserialize_seq() => |it| it.visit_seq(SeqDeserializer::new(empty::<()>()));
        deserialize_map() => |it| it.visit_map(MapDeserializer::new(empty::<((), ())>()));
        deserialize_struct(name: &'static str, fields: Names) =>
            |it| it.visit_map(MapDeserializer::new(empty::<((), ())>()));
        deserialize_enum(name: &'static str, variants: Names) => |it| it.visit_enum("".into_deserializer());
    }

    as_it_is! {
        deserialize_any();
        deserialize_i128();
        deserialize_u128();
        deserialize_char();
        deserialize_bytes();
        deserialize_byte_buf();
        deserialize_option();
        deserialize_unit();
        deserialize_identifier();
        deserialize_ignored_any();
        deserialize_unit_struct(name: &'static str);
        deserialize_newtype_struct(name: &'static str);
        deserialize_tuple(length: usize);
        deserialize_tuple_struct(name: &'static str, length: usize);
    }
}

macro_rules! pass_on {
    ($($method:ident($type:ty);)*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<V::Value, E> {
            self.0.$method(value)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Lenient<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    pass_on! {
        visit_bool(bool);
        visit_i64(i64);
        visit_i128(i128);
        visit_u64(u64);
        visit_u128(u128);
        visit_f64(f64);
        visit_char(char);
        visit_str(&str);
        visit_string(String);
        visit_bytes(&[u8]);
        visit_borrowed_bytes(&'de [u8]);
        visit_byte_buf(Vec<u8>);
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<V::Value, E> {
        // Here, and not in a type of ours, so that it also holds inside k8s-openapi's `Time` and a user's structs.
        let is_time = type_name::<V::Value>() == type_name::<Timestamp>();
        match is_time.then(|| text.parse::<Timestamp>().err().and_then(|_| super::parse_time(text))) {
            Some(Some(nearest)) => self.0.visit_str(&nearest.to_string()),
            _ => self.0.visit_borrowed_str(text),
        }
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.0.visit_none()
    }

    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.0.visit_unit()
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.0.visit_some(Lenient(value))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.0.visit_newtype_struct(Lenient(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.0.visit_seq(Counted(items, 0))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(Counted(entries, 0))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, value: A) -> Result<V::Value, A::Error> {
        self.0.visit_enum(Lenient(value))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Lenient<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Lenient(value))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Counted<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let read = self.0.next_element_seed(Lenient(seed));
        self.count(read)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Counted<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.0.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let read = self.0.next_value_seed(Lenient(seed));
        self.count(read)
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for Lenient<A> {
    type Error = A::Error;
    type Variant = Lenient<A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        self.0.variant_seed(seed).map(|(name, content)| (name, Lenient(content)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Lenient<A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.0.newtype_variant_seed(Lenient(seed)).inspect_err(|_| note_failure_in(0))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, A::Error> {
        self.0.tuple_variant(length, Lenient(visitor)).inspect_err(|_| note_failure_in(0))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, A::Error> {
        self.0.struct_variant(fields, Lenient(visitor)).inspect_err(|_| note_failure_in(0))
    }
}
