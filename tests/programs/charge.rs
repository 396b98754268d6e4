//! A charge on the Rust driver, done in the way that the first argument names.

use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Document, doc};
use mongodb::error::Result;
use mongodb::{Client, ClientSession, Collection};

async fn body(charges: &Collection<Document>, session: &mut ClientSession, key: Option<Document>) -> Result<()> {
    let charge = key.clone().unwrap_or_default();
    if key.is_none() || charges.find_one(charge.clone()).session(&mut *session).await?.is_none() {
        charges.insert_one(charge).session(session).await?;
    }
    Ok(())
}

async fn once(charges: &Collection<Document>, session: &mut ClientSession, key: Option<Document>) -> Result<()> {
    session.start_transaction().await?;
    match body(charges, session, key).await {
        Ok(()) => session.commit_transaction().await,
        Err(error) => session.abort_transaction().await.and(Err(error)),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let client = Client::with_uri_str(std::env::var("MONGODB_URI").expect("lab sets it")).await?;
    let charges = client.default_database().expect("lab names one").collection("charges");
    let mut session = client.start_session().await?;
    let key: fn() -> Option<Document> = match std::env::args().nth(1).expect("a way").as_str() {
        "helper" => {
            return session.start_transaction().and_run2(async |session| body(&charges, session, None).await).await;
        }
        "swallow" => return once(&charges, &mut session, None).await.or(Ok(())),
        "stable-key" => || Some(doc! { "_id": "order 42" }),
        "unindexed-key" => || Some(doc! { "order": 42 }),
        "fresh-key" => || Some(doc! { "_id": ObjectId::new() }),
        _ => || None,
    };
    while once(&charges, &mut session, key()).await.is_err() {}
    Ok(())
}
