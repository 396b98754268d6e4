//! Reads the connection string of `--uri`, and makes a trial's options of it.

use std::time::Duration;

use mongodb::error::ErrorKind;
use mongodb::options::ClientOptions;

use crate::mongo::{Failure, Watch};
use crate::notice::User;
use crate::problem::{Problem, Result};

/// The options that this build of the driver honours. It refuses any other, where the specification of
/// connection strings says to warn and go on.
#[rustfmt::skip]
const SUPPORTED: &[&str] = &[
    "appName", "authMechanism", "authMechanismProperties", "authSource", "connectTimeoutMS", "directConnection",
    "heartbeatFrequencyMS", "journal", "loadBalanced", "localThresholdMS", "maxAdaptiveRetries", "maxConnecting",
    "maxIdleTimeMS", "maxPoolSize", "maxStalenessSeconds", "minPoolSize", "readConcernLevel", "readPreference",
    "readPreferenceTags", "replicaSet", "retryReads", "retryWrites", "serverMonitoringMode", "serverSelectionTimeoutMS",
    "srvMaxHosts", "srvServiceName", "ssl", "tls", "tlsAllowInvalidCertificates", "tlsCAFile", "tlsCertificateKeyFile",
    "tlsInsecure", "w", "wTimeoutMS",
];

fn key(option: &str) -> &str {
    option.split_once('=').map_or(option, |(key, _)| key)
}

/// The string without the options that are not supported, and their keys.
fn without_unsupported(uri: &str) -> (String, Vec<&str>) {
    let Some((start, options)) = uri.split_once('?') else { return (uri.to_owned(), Vec::new()) };
    let is_supported = |option: &&str| SUPPORTED.iter().any(|each| each.eq_ignore_ascii_case(key(option)));
    let (kept, dropped): (Vec<_>, Vec<_>) = options.split('&').filter(|it| !it.is_empty()).partition(is_supported);
    (format!("{start}?{}", kept.join("&")).trim_end_matches('?').to_owned(), dropped.into_iter().map(key).collect())
}

pub async fn parse(uri: &str, user: &User) -> Result<ClientOptions> {
    // The driver would take part of such a password for a host or an option, and quote it in its error.
    let login = uri.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map_or("", |(login, _)| login);
    if login.contains(['@', '/', '?', '#', '[', ']', ' ']) || login.matches(':').count() > 1 {
        return Err(Problem::mistake("--uri has a character that must be percent-encoded")
            .help("in a user, a password or an option, write @ as %40, : as %3A, / as %2F, ? as %3F and # as %23"));
    }
    let (supported, dropped) = without_unsupported(uri);
    for key in dropped {
        let hint = crate::text::nearest(key, SUPPORTED).map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
        user.say(format!("warning: lab does not support the option `{key}` of --uri, and goes on without it{hint}"));
    }
    let mut options = ClientOptions::parse(supported).await.map_err(|error| {
        let is_dns = matches!(*error.kind, ErrorKind::DnsResolve { .. });
        let mut message = Failure::from(error).message;
        if let Some((_, password)) = login.split_once(':').filter(|(_, password)| !password.is_empty()) {
            message = message.replace(password, &crate::secret::stand_in(password));
        }
        if is_dns {
            Problem::trouble(format!("cannot look up the hosts of --uri: {message}"))
        } else {
            Problem::mistake(format!("--uri is not a valid connection string: {message}"))
        }
    })?;
    options.app_name.get_or_insert_with(|| "lab".to_owned());
    // Checks must read what was written, and a transaction reads from the primary in any case.
    options.selection_criteria = None;
    Ok(options)
}

/// The driver's retries on overload are off, so that `lab` sees every attempt.
pub fn options_for_a_trial(mut options: ClientOptions, database: &str, timeout: Duration) -> ClientOptions {
    /// The driver's own default for finding a server, which covers an election.
    const LONGEST_SELECTION: Duration = Duration::from_secs(30);
    const POOL: u32 = 200;
    options.max_adaptive_retries = Some(0);
    options.app_name = Some(database.to_owned());
    options.command_event_handler = Some(Watch::handler());
    options.max_pool_size = Some(POOL);
    options.max_connecting = Some(POOL);
    options.min_pool_size = None;
    options.server_selection_timeout.get_or_insert(LONGEST_SELECTION.min(timeout.max(super::QUICK)));
    options
}
