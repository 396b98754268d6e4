//! Reads the equalities that a filter states through `$expr`, as Prisma's filters do.

use bson::{Bson, Document, doc};

/// The same filter, with those written in the plain way. The rest of its `$expr` stays.
pub fn plain(mut filter: Document) -> Document {
    let Some(expression) = filter.remove("$expr") else { return filter };
    let condition = condition(&expression);
    if condition.keys().any(|key| filter.contains_key(key)) {
        return doc! { "$and": [filter, condition] };
    }
    filter.extend(condition);
    filter
}

fn condition(expression: &Bson) -> Document {
    let read = || {
        let (operator, arguments) = expression.as_document()?.iter().next()?;
        match (operator.as_str(), &arguments.as_array()?[..]) {
            ("$and" | "$or", [only]) => Some(condition(only)),
            ("$and", all) => {
                Some(match &all.iter().map(condition).filter(|it| !it.is_empty()).collect::<Vec<_>>()[..] {
                    [] => Document::new(),
                    [only] => only.clone(),
                    several => doc! { "$and": several },
                })
            }
            ("$or", all) => Some(doc! { "$or": all.iter().map(condition).collect::<Vec<_>>() }),
            // It only asks that the field is there.
            ("$ne", [_, Bson::String(missing)]) if missing == "$$REMOVE" => Some(Document::new()),
            ("$eq", [a, b]) => {
                let (name, value) = field(a).zip(constant(b)).or(field(b).zip(constant(a)))?;
                Some(doc! { name: value })
            }
            ("$in", [a, b]) => Some(doc! { field(a)?: { "$in": constant(b)? } }),
            _ => None,
        }
    };
    read().unwrap_or_else(|| doc! { "$expr": expression })
}

fn field(expression: &Bson) -> Option<&str> {
    expression.as_str()?.strip_prefix('$').filter(|name| !name.starts_with('$'))
}

fn constant(expression: &Bson) -> Option<Bson> {
    match expression {
        Bson::String(text) if text.starts_with('$') => None,
        Bson::Array(values) => values.iter().map(constant).collect::<Option<Vec<_>>>().map(Bson::from),
        Bson::Document(fields) => match fields.get("$toObjectId") {
            Some(text) => bson::oid::ObjectId::parse_str(constant(text)?.as_str()?).ok().map(Bson::from),
            None => fields.get("$literal").cloned(),
        },
        _ => Some(expression.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_equality_in_an_expression_is_read_as_a_plain_one() {
        let slug = doc! { "$and": [{ "$eq": ["$slug", { "$literal": "$red" }] }, { "$ne": ["$slug", "$$REMOVE"] }] };
        assert_eq!(plain(doc! { "$expr": { "$and": [slug] }, "open": true }), doc! { "open": true, "slug": "$red" });
        let either = doc! { "$or": [{ "$eq": [7, "$_id"] }, { "$in": ["$n", [{ "$literal": 1 }, 2]] }] };
        assert_eq!(plain(doc! { "$expr": either }), doc! { "$or": [{ "_id": 7 }, { "n": { "$in": [1, 2] } }] });
    }

    #[test]
    fn what_is_no_equality_with_a_constant_stays() {
        let others = [doc! { "$eq": ["$paid", "$due"] }, doc! { "$lt": ["$n", 5] }, doc! { "$eq": ["$$id", 5] }];
        for expression in others {
            assert_eq!(plain(doc! { "$expr": &expression }), doc! { "$expr": expression });
        }
    }
}
