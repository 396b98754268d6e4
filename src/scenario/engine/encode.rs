//! JavaScript values as BSON, with numbers as the Node driver writes them.

use bson::{Bson, Document};
use rquickjs::{Array, Coerced, Ctx, Object, Type, Value};

use super::realm::Realm;
use super::{MOST_MEMORY, exception, wrapped};
use crate::problem::Problem;

const DEEPEST: usize = 100;
/// Bounds what one call can make of a sparse array, or of one object referred to many times.
const BUDGET_BYTES: usize = MOST_MEMORY.0 as usize;
const BYTES_PER_VALUE: usize = size_of::<Bson>();

/// What `undefined` becomes inside a document or an array.
#[derive(Clone, Copy, PartialEq)]
pub enum Undefined {
    Null,
    Kept,
}

struct Encoder<'a, 'js> {
    realm: &'a Realm,
    ctx: &'a Ctx<'js>,
    undefined: Undefined,
    ancestors: Vec<Object<'js>>,
    spent: usize,
}

impl Realm {
    pub fn encode<'js>(
        &self,
        ctx: &Ctx<'js>,
        values: &[Value<'js>],
        undefined: Undefined,
    ) -> rquickjs::Result<Vec<Bson>> {
        let mut encoder = Encoder { realm: self, ctx, undefined, ancestors: Vec::new(), spent: 0 };
        values.iter().map(|value| encoder.value(value)).collect()
    }
}

impl<'js> Encoder<'_, 'js> {
    fn mistake(&self, message: impl Into<String>) -> rquickjs::Error {
        self.realm.fail(self.ctx, Problem::mistake(message))
    }

    fn spend(&mut self, bytes: usize) -> rquickjs::Result<()> {
        self.spent += bytes;
        if self.spent > BUDGET_BYTES {
            Err(self.mistake(format!("this value would take more than {MOST_MEMORY} of memory")))
        } else {
            Ok(())
        }
    }

    fn value(&mut self, value: &Value<'js>) -> rquickjs::Result<Bson> {
        self.spend(BYTES_PER_VALUE)?;
        if let Some(number) = value.as_number() {
            let is_int32 = f64::from(number as i32).to_bits() == number.to_bits();
            return Ok(if is_int32 { Bson::Int32(number as i32) } else { Bson::Double(number) });
        }
        if let Some(text) = value.as_string() {
            let text = text.to_string().map_err(|_| self.mistake("this string has half of a surrogate pair"))?;
            return self.spend(text.len()).map(|()| Bson::String(text));
        }
        match (value.type_of(), value.as_object()) {
            (Type::Undefined, _) if self.undefined == Undefined::Kept || self.ancestors.is_empty() => {
                Ok(Bson::Undefined)
            }
            (Type::Undefined | Type::Null, _) => Ok(Bson::Null),
            (Type::Bool, _) => Ok(Bson::Boolean(value.as_bool() == Some(true))),
            (Type::BigInt, _) => self.wrapped("Long", &value.get::<Coerced<String>>()?),
            (Type::Promise, _) => Err(self.realm.fail(self.ctx, exception::promise())),
            (Type::Function | Type::Constructor, _) => {
                Err(self.mistake("a function is not data: did you mean to call it?"))
            }
            (_, Some(object)) => self.nested(object),
            (other, None) => Err(self.mistake(format!("a {} is not data", other.as_str()))),
        }
    }

    fn wrapped(&self, kind: &str, text: &str) -> rquickjs::Result<Bson> {
        wrapped::parse(kind, Some(text)).map_err(|problem| self.realm.fail(self.ctx, problem))
    }

    fn nested(&mut self, object: &Object<'js>) -> rquickjs::Result<Bson> {
        if self.ancestors.len() > DEEPEST {
            return Err(self.mistake(match self.ancestors.contains(object) {
                true => "this document is cyclic: it contains itself".to_owned(),
                false => format!("this document is nested more than {DEEPEST} levels deep"),
            }));
        }
        self.ancestors.push(object.clone());
        let encoded = match object.as_array() {
            Some(array) => self.array(array),
            None if object.get_prototype() == Some(self.realm.plain(self.ctx)?) => self.document(object),
            None => self.exotic(object),
        };
        self.ancestors.pop();
        encoded
    }

    fn array(&mut self, array: &Array<'js>) -> rquickjs::Result<Bson> {
        let length = array.as_object().get::<_, f64>("length")? as usize;
        self.spend(length * BYTES_PER_VALUE)?;
        self.spent -= length * BYTES_PER_VALUE;
        (0..length).map(|index| self.value(&array.get(index)?)).collect::<rquickjs::Result<_>>().map(Bson::Array)
    }

    fn document(&mut self, object: &Object<'js>) -> rquickjs::Result<Bson> {
        let mut document = Document::new();
        for field in object.props::<String, Value>() {
            let (key, value) = field?;
            // A document's table has room to spare, and its keys are strings of their own.
            self.spend(key.len() + BYTES_PER_VALUE * if document.is_empty() { 4 } else { 1 })?;
            document.insert(key, self.value(&value)?);
        }
        Ok(document.into())
    }

    fn exotic(&mut self, object: &Object<'js>) -> rquickjs::Result<Bson> {
        let parts: Array = self.realm.helper(self.ctx, "unwrap")?.call((object.clone(),))?;
        match parts.get::<String>(0)?.as_str() {
            "Document" => self.document(&parts.get(1)?),
            // Written as `{}`, any two of them would be equal.
            "Foreign" => {
                let what: String = parts.get(1)?;
                let what = if what.starts_with(char::is_uppercase) { format!("a {what}") } else { what };
                let problem = Problem::mistake(format!("{what} is not data that can be stored or compared"));
                Err(self
                    .realm
                    .fail(self.ctx, problem.help("if it holds several values, make an array of it with [...it]")))
            }
            kind => self.wrapped(kind, &parts.get::<String>(1)?),
        }
    }
}
