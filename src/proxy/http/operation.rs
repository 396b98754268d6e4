//! What a GraphQL or JSON-RPC request asks for. All of a service's requests then have one path.

use std::collections::{BTreeSet, HashSet};

use graphql_parser::query::{Definition, Document, OperationDefinition, Selection, SelectionSet};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Message, multipart_fields};

pub struct Operation {
    /// Its root fields, or its method. Those of a batch are together.
    names: BTreeSet<String>,
    /// It is known to be a query.
    pub only_reads: bool,
}

impl Operation {
    pub fn of(request: &Message) -> Option<Self> {
        let calls = match calls(request)? {
            Value::Array(batch) => batch,
            call => vec![call],
        };
        let all: Vec<Self> =
            calls.iter().map(|call| json_rpc(call).or_else(|| graphql(call))).collect::<Option<_>>()?;
        let only_reads = all.iter().all(|it| it.only_reads);
        let names: BTreeSet<String> = all.into_iter().flat_map(|it| it.names).collect();
        (!names.is_empty()).then_some(Self { names, only_reads })
    }

    /// "addNote,restock"
    pub fn name(&self) -> String {
        self.names.iter().join(",").replace(char::is_whitespace, "_")
    }

    fn named(name: &str) -> Self {
        Self { names: [name.to_owned()].into(), only_reads: false }
    }
}

/// One call or a batch, as JSON has them, however the request carries them.
fn calls(request: &Message) -> Option<Value> {
    let body = request.body.decoded(&request.headers);
    let bytes = body.bytes()?;
    let form = |bytes: &[u8]| form_urlencoded::parse(bytes).into_owned().collect::<Value>();
    if bytes.is_empty() {
        Some(form(request.query().as_bytes()))
    } else if let Ok(json) = serde_json::from_slice(bytes) {
        Some(json)
    } else if let Ok(boundary) = multer::parse_boundary(request.content_type()) {
        let (_, calls) =
            multipart_fields(bytes.to_vec(), boundary).into_iter().find(|(name, _)| name == "operations")?;
        serde_json::from_str(&calls).ok()
    } else if request.content_type().starts_with("application/graphql") {
        Some(json!({ "query": String::from_utf8_lossy(bytes) }))
    } else {
        Some(form(bytes))
    }
}

fn json_rpc(call: &Value) -> Option<Operation> {
    let is_version_1 = call.get("params").is_some() && call.get("id").is_some();
    let method = call["method"].as_str().filter(|_| call.get("jsonrpc").is_some() || is_version_1)?;
    Some(Operation::named(method))
}

fn graphql(call: &Value) -> Option<Operation> {
    let wanted = call["operationName"].as_str().filter(|name| !name.is_empty());
    let Some(query) = call["query"].as_str() else {
        // A persisted query is sent as a hash.
        return wanted.filter(|_| call.get("extensions").is_some()).map(Operation::named);
    };
    let document = graphql_parser::parse_query::<&str>(query).ok()?;
    let mut operations = document.definitions.iter().filter_map(|definition| match definition {
        Definition::Operation(OperationDefinition::SelectionSet(set)) => Some((None, set, true)),
        Definition::Operation(OperationDefinition::Query(it)) => Some((it.name, &it.selection_set, true)),
        Definition::Operation(OperationDefinition::Subscription(it)) => Some((it.name, &it.selection_set, true)),
        Definition::Operation(OperationDefinition::Mutation(it)) => Some((it.name, &it.selection_set, false)),
        Definition::Fragment(_) => None,
    });
    let (_, root, only_reads) = operations.find(|(name, ..)| wanted.is_none() || *name == wanted)?;
    Some(Operation { names: root_fields(&document, root), only_reads })
}

fn root_fields<'a>(document: &Document<'a, &'a str>, root: &SelectionSet<'a, &'a str>) -> BTreeSet<String> {
    let mut fields = BTreeSet::new();
    let mut waiting = root.items.iter().collect_vec();
    let mut spread = HashSet::new();
    while let Some(selection) = waiting.pop() {
        match selection {
            // Clients add this by themselves.
            Selection::Field(field) if field.name == "__typename" => {}
            Selection::Field(field) => {
                fields.insert(field.name.to_owned());
            }
            Selection::InlineFragment(fragment) => waiting.extend(&fragment.selection_set.items),
            Selection::FragmentSpread(it) if spread.insert(it.fragment_name) => {
                for definition in &document.definitions {
                    if let Definition::Fragment(fragment) = definition
                        && fragment.name == it.fragment_name
                    {
                        waiting.extend(&fragment.selection_set.items);
                    }
                }
            }
            Selection::FragmentSpread(_) => {}
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::http::Exchange;

    fn name(line: &str, body: Value) -> Option<String> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        Operation::of(&Exchange::made(line, &body, 200, "").request).map(|it| it.name())
    }

    #[test]
    fn a_graphql_request_is_named_by_the_root_fields_of_the_operation_that_it_runs() {
        let query = "query Look { stock } mutation Do($n: Int) { b: restock(n: $n) { left } __typename ...More }
            fragment More on Mutation { addNote ...More }";
        let named = |operation: &str| name("POST /graphql", json!({ "query": query, "operationName": operation }));
        assert_eq!(named("Do").unwrap(), "addNote,restock");
        assert_eq!(named("Look").unwrap(), "stock");
        assert_eq!(name("GET /graphql?query=%7Bstock%7D", Value::Null).unwrap(), "stock");
    }

    #[test]
    fn a_json_rpc_request_is_named_by_its_methods() {
        let call = |method: &str| json!({ "jsonrpc": "2.0", "method": method });
        assert_eq!(name("POST /rpc", json!([call("pay"), call("add note")])).unwrap(), "add_note,pay");
    }

    #[test]
    fn other_requests_have_no_operation() {
        assert_eq!(name("POST /search", json!({ "query": "red shoes" })), None);
        assert_eq!(name("POST /payments", json!({ "method": "card", "id": 7 })), None);
        assert_eq!(name("POST /items", json!([])), None);
        assert_eq!(name("POST /graphql", json!({ "query": "{a".repeat(100_000) })), None);
    }
}
