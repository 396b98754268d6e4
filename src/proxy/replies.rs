//! The documents that the proxy writes itself.

use std::collections::HashMap;

use bson::{Bson, Document, doc};

use crate::mongo::{TRANSIENT, WRITE_CONFLICT};

/// Makes a `hello` reply name only the proxy's ports, so that no driver finds a way around it.
pub fn hello(mut reply: Document, aliases: &HashMap<String, String>, set_name: Option<&str>) -> Document {
    let alias = |address: &Bson| aliases.get(address.as_str()?).cloned();
    for key in ["hosts", "passives", "arbiters"] {
        if let Ok(addresses) = reply.get_array_mut(key) {
            *addresses = addresses.iter().filter_map(alias).map(Bson::String).collect();
        }
    }
    for key in ["primary", "me"] {
        let address = reply.remove(key).as_ref().and_then(alias);
        reply.extend(address.map(|address| (key.to_owned(), address.into())));
    }
    if let (Some(own), Some(name)) = (reply.get_mut("setName"), set_name) {
        *own = name.into();
    }
    reply.remove("compression");
    reply
}

fn carried(mut to: Document, from: &Document, keys: &[&str]) -> Document {
    to.extend(keys.iter().filter_map(|&key| Some((key.to_owned(), from.get(key)?.clone()))));
    to
}

/// The command that aborts the transaction of `statement`.
pub fn abort(statement: &Document) -> Document {
    let keys = ["lsid", "txnNumber", "autocommit", "apiVersion", "apiStrict", "apiDeprecationErrors"];
    carried(doc! { "abortTransaction": 1, "$db": "admin" }, statement, &keys)
}

pub fn conflict(real: &Document) -> Document {
    let error = doc! {
        "errorLabels": [TRANSIENT],
        "ok": 0.0,
        "errmsg": "Write conflict during plan execution and yielding is disabled (injected by lab)",
        "code": WRITE_CONFLICT,
        "codeName": "WriteConflict",
    };
    carried(error, real, &["$clusterTime", "operationTime"])
}

pub fn timed_out(mut real: Document) -> Document {
    let error = doc! {
        "code": 64,
        "codeName": "WriteConcernFailed",
        "errmsg": "waiting for replication timed out (injected by lab)",
        "errInfo": { "wtimeout": true },
    };
    real.insert("writeConcernError", error);
    real
}
