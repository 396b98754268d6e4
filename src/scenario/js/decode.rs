//! BSON values as JavaScript ones.

use bson::{Bson, RawBson, RawBsonRef};
use rquickjs::object::Property;
use rquickjs::{Array, Ctx, IntoJs, Object, Value};

use super::realm::Realm;
use super::wrapped;
use crate::mongo::value::parsed;
use crate::problem::Context;

const LARGEST_EXACT: u64 = (1 << 53) - 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    /// A 64-bit integer is a number while that is exact.
    Plain,
    /// Every number would be written again as the type that it has now.
    Typed,
}

impl Realm {
    pub fn valid<T>(&self, ctx: &Ctx, read: Result<T, impl std::fmt::Display>) -> rquickjs::Result<T> {
        read.or_trouble("cannot read a document").map_err(|problem| self.fail(ctx, problem))
    }

    pub fn decode_tree<'js>(&self, ctx: &Ctx<'js>, value: Bson, numbers: Numbers) -> rquickjs::Result<Value<'js>> {
        self.decode(ctx, self.valid(ctx, RawBson::try_from(value))?.as_raw_bson_ref(), numbers)
    }

    pub fn decode<'js>(&self, ctx: &Ctx<'js>, value: RawBsonRef, numbers: Numbers) -> rquickjs::Result<Value<'js>> {
        let is_plain = numbers == Numbers::Plain;
        match value {
            RawBsonRef::Undefined => Ok(Value::new_undefined(ctx.clone())),
            RawBsonRef::Null => Ok(Value::new_null(ctx.clone())),
            RawBsonRef::Boolean(truth) => truth.into_js(ctx),
            RawBsonRef::String(text) => text.into_js(ctx),
            RawBsonRef::Int32(number) => number.into_js(ctx),
            RawBsonRef::Int64(number) if is_plain && number.unsigned_abs() <= LARGEST_EXACT => {
                (number as f64).into_js(ctx)
            }
            RawBsonRef::Double(number) if is_plain || f64::from(number as i32).to_bits() != number.to_bits() => {
                Ok(Value::new_float(ctx.clone(), number))
            }
            RawBsonRef::Array(values) => {
                let array = Array::new(ctx.clone())?;
                self.append(ctx, &array, values, numbers).map(|()| array.into_value())
            }
            RawBsonRef::Document(document) => {
                let object = Object::new(ctx.clone())?;
                for field in document {
                    let (key, value) = self.valid(ctx, field)?;
                    // Defined, not assigned: a field may be called `__proto__`.
                    let property = Property::from(self.decode(ctx, value, numbers)?);
                    object.prop(key.as_str(), property.writable().enumerable().configurable())?;
                }
                Ok(object.into_value())
            }
            RawBsonRef::DateTime(date) => self.helper(ctx, "wrap")?.call(("Date", date.timestamp_millis() as f64)),
            RawBsonRef::RegularExpression(regex) => {
                let flags = regex.options.as_str().replace(|flag| !"ims".contains(flag), "");
                self.helper(ctx, "wrap")?.call(("RegExp", regex.pattern.as_str(), flags))
            }
            other => {
                let (kind, text) = wrapped::describe(parsed(other));
                self.helper(ctx, "wrap")?.call((<&str>::from(kind), text))
            }
        }
    }

    pub fn append<'js>(
        &self,
        ctx: &Ctx<'js>,
        to: &Array<'js>,
        values: &bson::RawArray,
        numbers: Numbers,
    ) -> rquickjs::Result<()> {
        (to.len()..)
            .zip(values)
            .try_for_each(|(at, value)| to.set(at, self.decode(ctx, self.valid(ctx, value)?, numbers)?))
    }
}
