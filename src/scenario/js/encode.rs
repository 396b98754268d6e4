//! Writes JavaScript values as BSON bytes, with numbers as the Node driver writes them.

use bson::spec::ElementType;
use bson::{RawBson, RawDocumentBuf};
use rquickjs::{Array, Coerced, Ctx, Object, Type, Value};

use super::realm::Realm;
use super::wrapped::{self, Kind};
use super::{MOST_MEMORY, exception};
use crate::problem::Problem;

const DEEPEST: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Inside a document or an array, `undefined` becomes null.
    ForServer,
    /// It stays `undefined`, and the bytes will become a tree, which takes more room.
    ForLab,
}

struct Encoder<'a, 'js> {
    realm: &'a Realm,
    ctx: &'a Ctx<'js>,
    purpose: Purpose,
    plain: Object<'js>,
    bytes: Vec<u8>,
    ancestors: Vec<Object<'js>>,
    /// Beside the bytes. The limit bounds what a sparse array can become, or one object referred to many times.
    overhead: usize,
}

impl Realm {
    pub fn encode<'js>(
        &self,
        ctx: &Ctx<'js>,
        values: impl Iterator<Item = rquickjs::Result<Value<'js>>>,
        purpose: Purpose,
    ) -> rquickjs::Result<Vec<RawBson>> {
        let bytes = Vec::new();
        let ancestors = Vec::new();
        let plain = self.plain(ctx)?;
        let mut encoder = Encoder { realm: self, ctx, purpose, plain, bytes, ancestors, overhead: 0 };
        values.map(|value| encoder.whole(&value?)).collect()
    }
}

fn int32(number: f64) -> Option<i32> {
    Some(number as i32).filter(|whole| f64::from(*whole).to_bits() == number.to_bits())
}

impl<'js> Encoder<'_, 'js> {
    fn mistake(&self, message: impl Into<String>) -> rquickjs::Error {
        self.realm.fail(self.ctx, Problem::mistake(message))
    }

    fn make_room(&mut self, bytes: usize) -> rquickjs::Result<()> {
        // A tree is made while the bytes are still there.
        let copies = if self.purpose == Purpose::ForLab { 2 } else { 1 };
        if copies * (self.bytes.len() + bytes) + self.overhead > MOST_MEMORY.0 as usize {
            return Err(self.mistake(format!("this value would take more than {MOST_MEMORY} of memory")));
        }
        Ok(())
    }

    fn whole(&mut self, value: &Value<'js>) -> rquickjs::Result<RawBson> {
        if let Some(number) = value.as_number() {
            return Ok(int32(number).map_or(RawBson::Double(number), RawBson::Int32));
        }
        if value.is_undefined() {
            return Ok(RawBson::Undefined);
        }
        self.bytes.reserve(128);
        let kind = self.value(value)?;
        let bytes = std::mem::take(&mut self.bytes);
        self.overhead += bytes.len();
        let read = match kind {
            ElementType::EmbeddedDocument => RawDocumentBuf::from_bytes(bytes).ok().map(RawBson::Document),
            _ => {
                let length = (bytes.len() as i32 + 8).to_le_bytes();
                let holder = [&length[..], &[kind as u8, b'0', 0], &bytes, &[0]].concat();
                drop(bytes);
                let holder = RawDocumentBuf::from_bytes(holder).ok();
                holder.as_deref().and_then(|holder| holder.get("0").ok()?).map(RawBson::from)
            }
        };
        Ok(read.expect("the encoder writes valid BSON"))
    }

    /// Writes the value without its type, and gives that.
    fn value(&mut self, value: &Value<'js>) -> rquickjs::Result<ElementType> {
        if let Some(number) = value.as_number() {
            return Ok(match int32(number) {
                Some(whole) => (self.bytes.extend(whole.to_le_bytes()), ElementType::Int32).1,
                None => (self.bytes.extend(number.to_le_bytes()), ElementType::Double).1,
            });
        }
        if let Some(text) = value.as_string() {
            let text = text.to_string().map_err(|_| self.mistake("this string has half of a surrogate pair"))?;
            self.make_room(text.len())?;
            self.bytes.extend((text.len() as i32 + 1).to_le_bytes());
            self.bytes.extend(text.as_bytes());
            self.bytes.push(0);
            return Ok(ElementType::String);
        }
        match (value.type_of(), value.as_object()) {
            (Type::Undefined, _) if self.purpose == Purpose::ForLab => Ok(ElementType::Undefined),
            (Type::Undefined | Type::Null, _) => Ok(ElementType::Null),
            (Type::Bool, _) => {
                self.bytes.push(u8::from(value.as_bool() == Some(true)));
                Ok(ElementType::Boolean)
            }
            (Type::BigInt, _) => self.wrapped(Kind::Long, &value.get::<Coerced<String>>()?),
            (Type::Promise, _) => Err(self.realm.fail(self.ctx, exception::promise_as_data())),
            (Type::Function | Type::Constructor, _) => {
                Err(self.mistake("a function is not data: did you mean to call it?"))
            }
            (_, Some(object)) => self.nested(object),
            (other, None) => Err(self.mistake(format!("a {} is not data", other.as_str()))),
        }
    }

    fn wrapped(&mut self, kind: Kind, text: &str) -> rquickjs::Result<ElementType> {
        let holder =
            wrapped::parse(kind, Some(text)).and_then(|value| crate::mongo::value::raw(&bson::doc! { "": value }));
        let holder = holder.map_err(|problem| self.realm.fail(self.ctx, problem))?;
        // Its length, its one field's type and empty name, the value, and its end.
        let [_, _, _, _, kind, _, value @ .., _] = holder.as_bytes() else { unreachable!("it has one field") };
        self.bytes.extend(value);
        Ok(ElementType::from(*kind).expect("bson wrote it"))
    }

    fn nested(&mut self, object: &Object<'js>) -> rquickjs::Result<ElementType> {
        if self.ancestors.len() > DEEPEST {
            return Err(self.mistake(if self.ancestors.contains(object) {
                "this document is cyclic: it contains itself".to_owned()
            } else {
                format!("this document is nested more than {DEEPEST} levels deep")
            }));
        }
        self.ancestors.push(object.clone());
        let encoded = match object.as_array() {
            Some(array) => self.array(array),
            None if object.get_prototype().as_ref() == Some(&self.plain) => self.document(object),
            None => self.exotic(object),
        };
        self.ancestors.pop();
        encoded
    }

    fn framed(&mut self, fields: impl FnOnce(&mut Self) -> rquickjs::Result<()>) -> rquickjs::Result<()> {
        let start = self.bytes.len();
        self.bytes.extend([0; 4]);
        fields(self)?;
        self.bytes.push(0);
        let length = (self.bytes.len() - start) as i32;
        self.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    fn field(&mut self, key: &str, value: &Value<'js>) -> rquickjs::Result<()> {
        if self.purpose == Purpose::ForLab {
            self.overhead += 2 * size_of::<bson::Bson>();
        }
        self.make_room(key.len())?;
        let start = self.bytes.len();
        self.bytes.push(0);
        self.bytes.extend(key.as_bytes());
        self.bytes.push(0);
        self.bytes[start] = self.value(value)? as u8;
        Ok(())
    }

    fn array(&mut self, array: &Array<'js>) -> rquickjs::Result<ElementType> {
        let length = array.as_object().get::<_, f64>("length")? as usize;
        self.make_room(length * 8)?;
        self.framed(|this| (0..length).try_for_each(|index| this.field(&index.to_string(), &array.get(index)?)))?;
        Ok(ElementType::Array)
    }

    fn document(&mut self, object: &Object<'js>) -> rquickjs::Result<ElementType> {
        self.framed(|this| {
            object.props::<String, Value>().try_for_each(|field| match field? {
                (key, _) if key.contains('\0') => Err(this.mistake("the name of a field cannot have a null character")),
                (key, value) => this.field(&key, &value),
            })
        })?;
        Ok(ElementType::EmbeddedDocument)
    }

    fn exotic(&mut self, object: &Object<'js>) -> rquickjs::Result<ElementType> {
        let parts: Array = self.realm.helper(self.ctx, "unwrap")?.call((object.clone(),))?;
        match parts.get::<String>(0)?.as_str() {
            "Document" => self.document(&parts.get(1)?),
            // Written as `{}`, any two of them would be equal.
            "Foreign" => {
                let what: String = parts.get(1)?;
                let what = if what.starts_with(char::is_uppercase) { format!("a {what}") } else { what };
                let problem = Problem::mistake(format!("{what} is not data that can be stored or compared"));
                let help = "if it holds several values, make an array of it with [...it]";
                Err(self.realm.fail(self.ctx, problem.help(help)))
            }
            kind => self.wrapped(kind.parse().unwrap_or(Kind::Other), &parts.get::<String>(1)?),
        }
    }
}
