//! BSON values that JavaScript has no type for travel as a type's name and a text.

use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Bson, DateTime, Regex, Uuid};

use crate::problem::{Problem, Result};

/// Without a text, an id is a new one and a number is zero.
pub fn parse(kind: &str, text: Option<&str>) -> Result<Bson> {
    let number = text.unwrap_or("0").trim();
    let value = match kind {
        "ObjectId" => text.map_or(Some(ObjectId::new()), |hex| hex.parse().ok()).map(Bson::from),
        "UUID" => text.map_or(Some(Uuid::new()), |text| Uuid::parse_str(text).ok()).map(Bson::from),
        "Int32" => number.parse().ok().map(Bson::Int32),
        "Long" => number.parse().ok().map(Bson::Int64),
        "Double" => number.parse().ok().map(Bson::Double),
        "Decimal128" => number.parse().ok().map(Bson::Decimal128),
        "Date" => number.parse().ok().map(|millis| DateTime::from_millis(millis).into()),
        "RegExp" => text.and_then(|text| text.strip_prefix('/')?.rsplit_once('/')).and_then(|(pattern, flags)| {
            let options = flags.replace(|flag| !"ims".contains(flag), "");
            Some(Regex { pattern: pattern.try_into().ok()?, options: options.try_into().ok()? }.into())
        }),
        _ => text.and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok()?.try_into().ok()),
    };
    value.ok_or_else(|| Problem::mistake(format!("`{}` is not a valid {kind}", crate::text::shortened(number, 60))))
}

pub fn describe(value: Bson) -> (&'static str, String) {
    match value {
        Bson::ObjectId(id) => ("ObjectId", id.to_hex()),
        Bson::Int32(number) => ("Int32", number.to_string()),
        Bson::Int64(number) => ("Long", number.to_string()),
        Bson::Double(number) => ("Double", number.to_string().replace("inf", "Infinity")),
        Bson::Decimal128(number) => ("Decimal128", number.to_string()),
        Bson::Binary(ref binary)
            if binary.subtype == BinarySubtype::Uuid
                && let Ok(uuid) = binary.to_uuid() =>
        {
            ("UUID", uuid.to_string())
        }
        other => ("Other", other.into_canonical_extjson().to_string()),
    }
}
