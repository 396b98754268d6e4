//! `lab` runs MongoDB transactions against a real replica set, under contention and faults.
//! `docs/architecture.md` says how the modules fit together.

mod api;
mod app;
mod cli;
mod cluster;
mod compare;
mod coverage;
mod data;
mod engine;
mod explain;
mod explore;
mod fault;
mod hook;
mod link;
mod load;
mod machine;
mod mongo;
mod notice;
mod oracle;
mod problem;
mod processes;
mod proxy;
mod report;
mod results;
mod run;
mod saving;
mod scenario;
mod script;
mod secret;
mod seed;
mod text;
mod trace;
mod wait;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // The exit is from inside, since calls that were given up on may still be waiting for a server that is gone.
    tokio::task::LocalSet::new().run_until(async { std::process::exit(cli::main().await.code()) }).await
}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
