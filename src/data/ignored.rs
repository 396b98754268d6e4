//! What `--ignore` and `--ignore-field` leave out.

use bson::{Bson, Document};

use super::flat::below;

#[derive(Clone, Default)]
pub struct Ignored {
    pub collections: Vec<String>,
    /// A collection, and a path in its documents.
    pub fields: Vec<(String, String)>,
}

fn is_named(namespace: &str, name: &str) -> bool {
    namespace == name || namespace.split_once('.').is_some_and(|(_, collection)| collection == name)
}

/// "items.3.at" as "items.at", which is how a query names that field in every element.
pub fn without_indexes(path: &str) -> String {
    path.split('.').filter(|part| part.parse::<u32>().is_err()).collect::<Vec<_>>().join(".")
}

impl Ignored {
    pub fn has_collection(&self, namespace: &str) -> bool {
        self.collections.iter().any(|name| is_named(namespace, name))
    }

    pub fn has_any_part(&self, namespace: &str) -> bool {
        self.has_collection(namespace) || self.has_any_field(namespace)
    }

    pub fn has_any_field(&self, namespace: &str) -> bool {
        self.fields.iter().any(|(name, _)| is_named(namespace, name))
    }

    pub fn strip(&self, namespace: &str, mut document: Document) -> Document {
        if self.has_any_field(namespace) {
            self.strip_below(namespace, "", &mut document);
        }
        document
    }

    fn strip_below(&self, namespace: &str, above: &str, document: &mut Document) {
        let fields = std::mem::take(document).into_iter();
        *document = fields.filter(|(key, _)| !self.has_field(namespace, &below(above, key))).collect();
        for (key, value) in document.iter_mut() {
            self.strip_value(namespace, &below(above, key), value);
        }
    }

    fn strip_value(&self, namespace: &str, path: &str, value: &mut Bson) {
        match value {
            _ if self.has_field(namespace, path) => *value = Bson::Null,
            Bson::Document(inner) => self.strip_below(namespace, path, inner),
            Bson::Array(values) => values
                .iter_mut()
                .enumerate()
                .for_each(|(at, it)| self.strip_value(namespace, &format!("{path}.{at}"), it)),
            _ => {}
        }
    }

    pub fn has_field(&self, namespace: &str, path: &str) -> bool {
        let covers = |ignored: &str, path: &str| {
            path.strip_prefix(ignored).is_some_and(|it| it.is_empty() || it.starts_with('.'))
        };
        let mut ours = self.fields.iter().filter(|(name, _)| is_named(namespace, name));
        ours.any(|(_, ignored)| covers(ignored, path) || covers(ignored, &without_indexes(path)))
    }
}
