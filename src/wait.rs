//! Waiting for conditions, with a limit.

use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(25);

/// Asks `probe` until it has an answer, or `limit` has passed.
pub async fn until<T>(limit: Duration, probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    every(POLL, limit, probe).await
}

/// For a probe that costs next to nothing, on a path that is taken many times.
pub async fn briskly<T>(limit: Duration, probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    every(Duration::from_millis(2), limit, probe).await
}

async fn every<T>(pause: Duration, limit: Duration, mut probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        if let Some(answer) = probe().await {
            return Some(answer);
        }
        if began.elapsed() >= limit {
            return None;
        }
        tokio::time::sleep(pause).await;
    }
}

/// Waits at most `limit` for `work`, which goes on in the background if it takes longer. The driver
/// has no operation timeout, and its futures must not be dropped half-way.
pub async fn within<T: 'static>(limit: Duration, work: impl Future<Output = T> + 'static) -> Option<T> {
    tokio::time::timeout(limit, tokio::task::spawn_local(work)).await.ok()?.ok()
}

/// Tokio's timer wakes up to two milliseconds late, which would count as latency. A thread's is finer.
pub async fn precisely_until(time: Instant) {
    const COARSE: Duration = Duration::from_millis(2);
    if time > Instant::now() + COARSE {
        tokio::time::sleep_until((time - COARSE).into()).await;
    }
    if time > Instant::now() {
        let _ = tokio::task::spawn_blocking(move || std::thread::sleep(time - Instant::now())).await;
    }
}
