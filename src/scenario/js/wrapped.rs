//! BSON values that JavaScript has no type for travel as a type's name and a text.

use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Bson, DateTime, Regex, Uuid};

use crate::problem::{Problem, Result};

#[derive(Clone, Copy, strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
pub enum Kind {
    ObjectId,
    #[strum(serialize = "UUID")]
    Uuid,
    Int32,
    Long,
    Double,
    Decimal128,
    Date,
    RegExp,
    Timestamp,
    Binary,
    MinKey,
    MaxKey,
    Other,
}

/// Without a text, an id is a new one and a number is zero.
pub fn parse(kind: Kind, text: Option<&str>) -> Result<Bson> {
    let number = text.unwrap_or("0").trim();
    let value = match kind {
        Kind::ObjectId => text.map_or(Some(ObjectId::new()), |hex| hex.parse().ok()).map(Bson::from),
        Kind::Uuid => text.map_or(Some(Uuid::new()), |text| Uuid::parse_str(text).ok()).map(Bson::from),
        Kind::Int32 => number.parse().ok().map(Bson::Int32),
        Kind::Long => number.parse().ok().map(Bson::Int64),
        Kind::Double => number.parse().ok().map(Bson::Double),
        Kind::Decimal128 => number.parse().ok().map(Bson::Decimal128),
        Kind::Date => number.parse().ok().map(|millis| DateTime::from_millis(millis).into()),
        Kind::RegExp => text.and_then(|text| text.strip_prefix('/')?.rsplit_once('/')).and_then(|(pattern, flags)| {
            let options = flags.replace(|flag| !"ims".contains(flag), "");
            Some(Regex { pattern: pattern.try_into().ok()?, options: options.try_into().ok()? }.into())
        }),
        Kind::Timestamp | Kind::Binary | Kind::MinKey | Kind::MaxKey | Kind::Other => {
            text.and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok()?.try_into().ok())
        }
    };
    value.ok_or_else(|| Problem::mistake(format!("`{}` is not a valid {kind}", crate::text::shortened(number, 60))))
}

pub fn describe(value: Bson) -> (Kind, String) {
    match value {
        Bson::ObjectId(id) => (Kind::ObjectId, id.to_hex()),
        Bson::Int32(number) => (Kind::Int32, number.to_string()),
        Bson::Int64(number) => (Kind::Long, number.to_string()),
        Bson::Double(number) => (Kind::Double, number.to_string().replace("inf", "Infinity")),
        Bson::Decimal128(number) => (Kind::Decimal128, number.to_string()),
        Bson::Binary(ref binary)
            if binary.subtype == BinarySubtype::Uuid
                && let Ok(uuid) = binary.to_uuid() =>
        {
            (Kind::Uuid, uuid.to_string())
        }
        other => {
            let kind = match other {
                Bson::Timestamp(_) => Kind::Timestamp,
                Bson::Binary(_) => Kind::Binary,
                Bson::MinKey => Kind::MinKey,
                Bson::MaxKey => Kind::MaxKey,
                _ => Kind::Other,
            };
            (kind, other.into_canonical_extjson().to_string())
        }
    }
}
