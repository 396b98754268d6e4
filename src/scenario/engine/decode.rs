//! BSON values as JavaScript ones.

use bson::{Bson, Document, RawDocumentBuf};
use rquickjs::object::Property;
use rquickjs::{Array, Ctx, IntoJs, Object, Value};

use super::realm::Realm;
use super::wrapped;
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
    pub fn decode<'js>(&self, ctx: &Ctx<'js>, value: Bson, numbers: Numbers) -> rquickjs::Result<Value<'js>> {
        let is_plain = numbers == Numbers::Plain;
        match value {
            Bson::Undefined => Ok(Value::new_undefined(ctx.clone())),
            Bson::Null => Ok(Value::new_null(ctx.clone())),
            Bson::Boolean(truth) => truth.into_js(ctx),
            Bson::String(text) => text.into_js(ctx),
            Bson::Int32(number) => number.into_js(ctx),
            Bson::Int64(number) if is_plain && number.unsigned_abs() <= LARGEST_EXACT => (number as f64).into_js(ctx),
            Bson::Double(number) if is_plain || f64::from(number as i32).to_bits() != number.to_bits() => {
                Ok(Value::new_float(ctx.clone(), number))
            }
            Bson::Array(values) => array(ctx, values.into_iter().map(|value| self.decode(ctx, value, numbers))),
            Bson::Document(document) => {
                let object = Object::new(ctx.clone())?;
                for (key, value) in document {
                    // Defined, not assigned: a field may be called `__proto__`.
                    object.prop(
                        key,
                        Property::from(self.decode(ctx, value, numbers)?).writable().enumerable().configurable(),
                    )?;
                }
                Ok(object.into_value())
            }
            Bson::DateTime(date) => self.helper(ctx, "wrap")?.call(("Date", date.timestamp_millis() as f64)),
            Bson::RegularExpression(regex) => {
                let flags = regex.options.as_str().replace(|flag| !"ims".contains(flag), "");
                self.helper(ctx, "wrap")?.call(("RegExp", regex.pattern.as_str(), flags))
            }
            other => self.helper(ctx, "wrap")?.call(wrapped::describe(other)),
        }
    }

    pub fn decode_documents<'js>(
        &self,
        ctx: &Ctx<'js>,
        documents: Vec<RawDocumentBuf>,
    ) -> rquickjs::Result<Value<'js>> {
        let decode = |raw| match Document::try_from(raw).or_trouble("cannot read a document") {
            Ok(document) => self.decode(ctx, document.into(), Numbers::Plain),
            Err(problem) => Err(self.fail(ctx, problem)),
        };
        array(ctx, documents.into_iter().map(decode))
    }
}

fn array<'js>(
    ctx: &Ctx<'js>,
    values: impl Iterator<Item = rquickjs::Result<Value<'js>>>,
) -> rquickjs::Result<Value<'js>> {
    let array = Array::new(ctx.clone())?;
    for (index, value) in values.enumerate() {
        array.set(index, value?)?;
    }
    Ok(array.into_value())
}
