//! The hot-wallets transfer on the Rust driver alone, as the floor for `lab`'s own cost.
//!
//! Usage: bare-loop URI CLIENTS REQUESTS WALLETS. Prints the CPU microseconds for an attempt.

use mongodb::bson::{Document, doc};
use mongodb::error::{Result, TRANSIENT_TRANSACTION_ERROR};
use mongodb::options::{ClientOptions, WriteConcern};
use mongodb::{Client, ClientSession, Collection};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

fn cpu_microseconds() -> i64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process can read its own usage");
    (usage.user_time() + usage.system_time()).num_microseconds()
}

async fn transfer(
    wallets: &Collection<Document>,
    session: &mut ClientSession,
    [from, to, amount]: [i32; 3],
) -> Result<()> {
    session.start_transaction().write_concern(WriteConcern::majority()).await?;
    let debit = doc! { "_id": from, "balance": { "$gte": amount } };
    wallets.update_one(debit, doc! { "$inc": { "balance": -amount } }).session(&mut *session).await?;
    wallets.update_one(doc! { "_id": to }, doc! { "$inc": { "balance": amount } }).session(&mut *session).await?;
    session.commit_transaction().await
}

async fn client(wallets: Collection<Document>, mut session: ClientSession, requests: i32, count: i32) -> Result<i64> {
    let mut attempts = 0;
    for _ in 0..requests {
        let request = [rand::random_range(0..count), rand::random_range(0..count), rand::random_range(1..=1000)];
        attempts += 1;
        while let Err(error) = transfer(&wallets, &mut session, request).await {
            if !error.contains_label(TRANSIENT_TRANSACTION_ERROR) {
                return Err(error);
            }
            let _ = session.abort_transaction().await;
            attempts += 1;
        }
    }
    Ok(attempts)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [clients, requests, count] = [2, 3, 4].map(|index| arguments[index].parse::<i32>().expect("a number"));
    let mut options = ClientOptions::parse(&arguments[1]).await?;
    options.max_pool_size = Some(clients as u32);
    options.max_connecting = Some(clients as u32);
    let driver = Client::with_options(options)?;
    let database = driver.database("bench_bare_loop");
    let wallets = database.collection("wallets");
    wallets.insert_many((0..count).map(|id| doc! { "_id": id, "balance": 10_000_000 })).await?;
    futures_util::future::try_join_all((0..clients).map(|_| database.run_command(doc! { "ping": 1 }).into_future()))
        .await?;

    let before = cpu_microseconds();
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..clients {
        tasks.spawn(client(wallets.clone(), driver.start_session().await?, requests, count));
    }
    let attempts: i64 = tasks.join_all().await.into_iter().sum::<Result<_>>()?;
    println!("{}", (cpu_microseconds() - before) as f64 / attempts as f64);
    database.drop().await
}
