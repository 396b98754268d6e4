// The part of lab.d.ts that a client of a load never needs.

export default function lab({ call, strict, run, wire, send, database, shared, failureOf }) {
  const misuse = () =>
    call("mistake", "the action of `background` must not use the value of its call; `join` returns it");
  const notYetKnown = new Proxy({}, { get: misuse, has: misuse, ownKeys: misuse });

  function background(name, action) {
    const sent = [];
    wire.send = (_, ...args) => {
      sent.push(args);
      return notYetKnown;
    };
    try {
      run("background", action);
    } finally {
      wire.send = call;
    }
    if (sent.length !== 1)
      call("mistake", `the action of \`background\` must make one database call, not ${sent.length}`);
    const id = call("background", name, ...sent[0]);
    return strict("a background call", "method", { blocked: () => call("blocked", id), join: () => call("join", id) });
  }

  function withTransaction(id, body, options) {
    if (wire.send !== call) call("mistake", "`background` takes one database call, and `withTransaction` is several");
    let value;
    let thrown;
    let turn = call("withTransaction", id, options);
    while (turn === "run") {
      thrown = undefined;
      try {
        value = run("withTransaction", body);
      } catch (error) {
        thrown = { error };
      }
      turn = call("bodyEnded", id, Boolean(thrown), failureOf(thrown?.error));
    }
    if (thrown) throw thrown.error;
    return value;
  }

  function session(name) {
    const id = call("session", name);
    const verb =
      (method) =>
      (...args) =>
        send([id, null, ""], method, ...args);
    return strict("a session", "member", {
      db: database(id, null),
      startTransaction: verb("startTransaction"),
      commitTransaction: verb("commitTransaction"),
      abortTransaction: verb("abortTransaction"),
      withTransaction: (body, options) => withTransaction(id, body, options),
      oplog: () => call("oplog", id),
    });
  }

  const fault =
    (name) =>
    (...args) => {
      const id = call(name, ...args);
      return strict("a fault", "method", { undo: () => call("undo", id) });
    };

  const lab = strict("lab", "member", {
    db: shared.db,
    get version() {
      return call("version");
    },
    session,
    background,
    serverLog: call.bind(null, "serverLog"),
    pause: fault("pause"),
    kill: fault("kill"),
    stepDown: call.bind(null, "stepDown"),
    setParameter: fault("setParameter"),
    failCommand: fault("failCommand"),
    loseReplies: fault("loseReplies"),
  });

  function history(strategy) {
    const members = { strategy };
    for (const outcome of ["committed", "rejected", "failed", "unknown"]) {
      members[outcome] = strict(`history.${outcome}, which is streamed,`, "method", {
        *[Symbol.iterator]() {
          for (let batch = { next: 0 }; batch.next !== null; ) {
            batch = call("history", outcome, batch.next);
            yield* batch.requests;
          }
        },
      });
    }
    return strict("history", "member", members);
  }

  return {
    describe(module) {
      const described = { functions: {}, values: {} };
      for (const [name, value] of Object.entries(module)) {
        if (typeof value === "function") described.functions[name] = value.constructor.name;
        else described.values[name] = ["about", "codes", "params", "proxy", "load"].includes(name) ? value : null;
      }
      return described;
    },
    load: (module) => (typeof module.load === "function" ? module.load(shared.params) : module.load),
    setup: (module) => void module.setup(shared.db, shared.params),
    script: (module) => void module.script(lab, shared.params),
    meanwhile: (module) => void module.meanwhile(lab, shared.params),
    verify: (module, strategy) => void module.verify(shared.db, shared.params, history(strategy)),
  };
}
