// Sessions, and the connection that starts them.

export default function sessions({ SESSION, call, strict, run, wire, database, shared, failureOf }) {
  function withTransaction(id, session, body, options) {
    if (wire.call !== call) call("mistake", "`background` takes one database call, and `withTransaction` is several");
    let value;
    let thrown;
    let mustRun = call("withTransaction", id, options);
    while (mustRun) {
      thrown = undefined;
      try {
        value = run("withTransaction", body, session);
      } catch (error) {
        thrown = { error };
      }
      mustRun = call("bodyEnded", id, Boolean(thrown), failureOf(thrown?.error));
    }
    if (thrown) throw thrown.error;
    return value;
  }

  function session(id) {
    const verb =
      (name) =>
      (...args) =>
        wire.call(name, id, ...args);
    const db = database(id, null);
    const self = strict("a session", "member", {
      [SESSION]: id,
      db,
      getDatabase: db.getSiblingDB,
      startTransaction: verb("startTransaction"),
      commitTransaction: verb("commitTransaction"),
      abortTransaction: verb("abortTransaction"),
      withTransaction: (body, options) => withTransaction(id, self, body, options),
      inTransaction: () => call("inTransaction", id),
      endSession: () => call("endSession", id),
      oplog: () => call("oplog", id),
    });
    return self;
  }

  const mongo = strict("the connection", "method", {
    startSession: (options) => session(call("startSession", options)),
    getDB: shared.db.getSiblingDB,
  });
  return { session, mongo };
}
