// The part of lab.d.ts that a client of a load never needs.

const VALUES = ["about", "codes", "params", "proxy", "load", "serializable", "cluster"];
const MEMBER = Symbol("member");

/** Each function becomes the name of its constructor. */
function withoutFunctions(value, depth = 2) {
  if (typeof value === "function") return { function: value.constructor.name };
  if (depth === 0 || value === null || typeof value !== "object" || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, withoutFunctions(inner, depth - 1)]));
}

export default function lab({ call, part, strict, settle, run, wire, database, shared }) {
  const misuse = (_, name) =>
    name === "then"
      ? undefined
      : call("mistake", "the action of `background` must not use the value of its call; `join` returns it");
  const notYetKnown = new Proxy({}, { get: misuse, has: misuse, ownKeys: () => misuse() });

  function background(name, action) {
    const real = { ...wire };
    const calls = [];
    for (const way in real) {
      wire[way] = (...args) => {
        calls.push(() => real[way](...args));
        return notYetKnown;
      };
    }
    try {
      run("background", action);
    } finally {
      Object.assign(wire, real);
    }
    if (calls.length !== 1)
      call("mistake", `the action of \`background\` must make one database call, not ${calls.length}`);
    call("nextInBackground", name);
    const id = calls[0]();
    return strict("a background call", "method", { blocked: () => call("blocked", id), join: () => call("join", id) });
  }

  // Each is one object, so that two members can be compared.
  const known = new Map();

  function member(role, shard) {
    const index = call("member", role, shard);
    let db;
    const fields = {
      [MEMBER]: { member: index },
      get db() {
        db ??= database(call("memberSession", index), null);
        return db;
      },
      isPrimary: () => call("isPrimary", index),
      stepUp: () => call("stepUp", index),
    };
    if (!known.has(index)) known.set(index, strict("a member", "method", fields));
    return known.get(index);
  }

  const nodes = (value) => (Array.isArray(value) ? value.map(nodes) : (value?.[MEMBER] ?? value));

  const members = {
    db: shared.db,
    member: (role) => member(role),
    get shards() {
      return call("shards").map((name, at) =>
        strict("a shard", "method", { name, member: (role) => member(role, at) }),
      );
    },
    get version() {
      return call("version");
    },
    session: (name) => part("session").session(call("session", name)),
    background,
    serverLog: call.bind(null, "serverLog"),
  };
  for (const [index, name] of call("faults").entries()) {
    members[name] = (first, ...args) => {
      const id = call("fault", index, nodes(first), ...args);
      const reached = () => void part("shell").until(`an operation stops at ${args[0]}`, () => call("reached", id));
      return strict("a fault", "method", { undo: () => call("undo", id), ...(name === "failPoint" && { reached }) });
    };
  }
  const lab = strict("lab", "member", members);

  function history(strategy, mix, type) {
    const indexes = Object.fromEntries(Object.keys(mix ?? {}).map((name, index) => [name, index]));
    const of = (name) =>
      mix
        ? history(strategy, mix, strict("this mix", "type", indexes)[name])
        : call("mistake", "`of` picks one type of a mix, and this scenario exports no `mix`");
    const members = { strategy, of };
    for (const outcome of ["committed", "rejected", "failed", "unknown"]) {
      members[outcome] = strict(`history.${outcome}, which is streamed,`, "method", {
        *[Symbol.iterator]() {
          for (let batch = { next: 0 }; batch.next !== null; ) {
            batch = call("history", outcome, batch.next, type);
            yield* batch.requests;
          }
        },
      });
    }
    return strict("history", "member", members);
  }

  function raceResults(results) {
    for (const result of Object.values(results)) {
      if (!result.error) continue;
      const hasErrorLabel = (label) => result.error.errorLabels?.includes(label) ?? false;
      result.error = Object.assign(new Error(), result.error, { hasErrorLabel });
    }
    return strict("this race", "actor", results);
  }

  return {
    /** Runs one, or with no index gives their names. */
    actors(module, index) {
      const actors = settle(typeof module.actors === "function" ? module.actors(shared.params) : module.actors);
      const entries = Object.entries(actors ?? [0]);
      if (index === undefined) return entries.map(([name, actor]) => (typeof actor === "function" ? name : null));
      const [name, actor] = entries[index];
      return settle(actor(part("session").session(call("session", name)), shared.params));
    },
    describe(module) {
      const described = { functions: {}, values: {} };
      for (const [name, value] of Object.entries(module)) {
        if (typeof value === "function") described.functions[name] = value.constructor.name;
        else if (name === "mix") described.values.mix = withoutFunctions(value);
        else described.values[name] = VALUES.includes(name) ? value : null;
      }
      return described;
    },
    load: (module) =>
      settle(typeof module.load === "function" ? module.load(shared.params) : "load" in module ? module.load : {}),
    setup: (module) => void settle(module.setup(shared.db, shared.params)),
    script: (module) => void settle(module.script(lab, shared.params)),
    meanwhile: (module) => void settle(module.meanwhile(lab, shared.params)),
    verify: (module, what) =>
      void settle(
        module.verify(shared.db, shared.params, module.actors ? raceResults(what) : history(what, module.mix)),
      ),
  };
}
