//! The words by which an error is known when its message has neither its code nor its name.

/// Each is a pattern in lower case. Of two that match, the first is the outer error, and the other its cause.
#[rustfmt::skip]
pub const OF_THE_SERVER: &[(i64, &str)] = &[
    (251, "has been aborted|does not match any in-progress transactions"),
    (256, "transaction .*has been committed"),
    (117, "can start a new transaction at the active transaction number"),
    (20, "transaction numbers are only allowed on|deployment does not support retryable writes"),
    (290, "exceeded the configured 'transactionlifetimelimitseconds'"),
    (388, "transaction is too large and will not fit"),
    (112, "write ?conflict|due to catalog changes|please retry your operation or multi-document transaction"),
    (24, "unable to acquire .*lock"),
    (11000, "e11000|duplicate key"),
    (64, "waiting for replication timed out"),
    (262, "exceeded time limit.* (refresh|migration|critical section)"),
    (50, "operation exceeded time limit"),
    (225, "a newer (transaction|retryable write)"),
    (246, "pending collection catalog changes|unable to read from a snapshot"),
    (272, "chunk has moved since|has undergone a catalog change operation at time"),
    (72, "(read|write) ?concern is not allowed within|only the first command in a transaction may specify"),
    (72, "does not support this transaction's|readconcern level must be either .* in order to run in a transaction"),
    (10107, "not primary|not master"),
    (189, "primary stepped down"),
    (11600, "interrupted at shutdown"),
    (91, "quiesce mode|shutdown in progress"),
    (11602, "operation was interrupted"),
    (50791, "cannot write to system collection"),
    (263, "in a multi-document transaction|within a transaction|database in a transaction|not allowed on capped"),
    (263, "(cannot be used|not supported) (with)?in(side of)? a (multi-document )?transaction"),
    (13388, "sharding status of collection|version mismatch detected"),
];

/// The drivers' own errors, by their keys in `docs/errors.md`. They are those for Node, Python, Java, Go and C#.
#[rustfmt::skip]
pub const OF_THE_DRIVERS: &[(&str, &str)] = &[
    ("session", "session that has ended|mongoexpiredsession|cannot use ended session|ended session was used"),
    ("session", r"(?s)use of expired sessions|cannot access a disposed object.*session|state should be: open"),
    ("pool", "while checking out a connection from connection pool|waitqueue(timeout|full)|waiting for a pooled item"),
    ("pool", "while waiting for a connection to server|timed out waiting for a connection after|wait queue for acquiring"),
    ("network", "server ?selection|mongotimeoutexception|replicasetnoprimary|selecting a server using|no servers found yet"),
    ("timeout", "mongooperationtimeout|context canceled|context deadline exceeded|configured timeouts:.* timeoutms"),
    ("timeout", "operation would exceed time limit|networktimeout|socketreadtimeout|i/o timeout"),
    ("network", "mongonetwork|mongosocket|autoreconnect|connectionfailure|mongoconnectionexception"),
    ("network", r"econnreset|econnrefused|connection (reset|refused)|connection( \S+ to \S+)? closed|broken pipe"),
    ("network", "socket was unexpectedly closed|incomplete read of|prematurely reached end|i/o error"),
    ("network", r"pool(cleared|paused)|pool (for .* )?(is |is in )?paused|was cleared because another operation failed"),
    ("network", "exception occurred while (receiving a message from|sending a message to|opening a connection to) the server"),
];
