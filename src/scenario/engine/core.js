// The part of lab.d.ts that every client has. `call` hands a request to Rust, and returns its answer.
// A thousand clients each compile this file, so what only a script needs is in lab.js.

export default function core(call, collectionMethods) {
  const AT = Symbol("at");
  const FAILURE = Symbol("failure");
  // Names that the language itself asks any object for.
  const isProbe = (name) =>
    typeof name === "symbol" || name === "then" || name === "toJSON" || name in Object.prototype;

  /** Makes a name that `members` lacks an error, or only one that is nearly a member's. */
  function strict(owner, what, members, onlyIfNear = false) {
    const get = (_, name) =>
      isProbe(name) ? Object.prototype[name] : call("unknown", owner, what, name, Object.keys(members), onlyIfNear);
    if (!onlyIfNear) members[Symbol.toStringTag] = owner;
    return Object.setPrototypeOf(members, new Proxy({}, { get }));
  }

  const bound = (members, at) => Object.create(members, { [AT]: { value: at } });

  function run(owner, action) {
    if (typeof action !== "function") call("mistake", `${owner} needs a function, as in () => …`);
    return action();
  }

  class MongoError extends Error {
    constructor(id, { message, errorLabels, ...fields }) {
      super(message);
      this.errorLabels = errorLabels;
      Object.assign(this, { name: "MongoError", [FAILURE]: id }, fields);
    }

    hasErrorLabel(label) {
      return this.errorLabels.includes(label);
    }
  }

  class BsonValue {
    constructor(type, text) {
      this._bsontype = type;
      this.text = text;
      Object.freeze(Object.assign(this, type === "Other" && JSON.parse(text).$timestamp));
    }

    [Symbol.toPrimitive](hint) {
      if (hint !== "string" && "t" in this) return (BigInt(this.t) << 32n) | BigInt(this["i"]);
      const isNumber = ["Int32", "Long", "Double"].includes(this._bsontype);
      const asNumber = isNumber ? hint !== "string" : hint === "number" && this._bsontype === "Decimal128";
      return asNumber ? Number(this.text) : this.text;
    }

    toString() {
      return this.text;
    }

    toJSON() {
      return this.text;
    }

    equals(other) {
      if (other instanceof BsonValue) return other._bsontype === this._bsontype && other.text === this.text;
      return typeof other !== "object" && String(other).toLowerCase() === this.text;
    }
  }

  // Not arrow functions, which refuse `new`.
  const wrapper = (type) =>
    function (value) {
      return new BsonValue(type, call("canonical", type, value === undefined ? null : String(value)));
    };

  // A script puts its own function here for the length of `background`.
  const wire = { send: call };
  const send = (at, method, ...args) => wire.send("send", at[0], at[1], at[2], method, ...args);

  const refine = (option) =>
    function (value) {
      const query = this[AT];
      if (query[1] === "find") query[4] = { ...query[4], [option]: value };
      else query[2] = [...query[2], { [`$${option}`]: value }];
      return this;
    };

  const cursor = strict("a cursor", "method", {
    sort: refine("sort"),
    skip: refine("skip"),
    limit: refine("limit"),
    toArray() {
      return send(...this[AT]);
    },
    [Symbol.iterator]() {
      return this.toArray().values();
    },
  });

  const collection = {};
  for (const method of collectionMethods) {
    // The hot path, so nothing is spread. No method takes four arguments, and Rust refuses a fourth.
    collection[method] = function (first, second, third, fourth) {
      const at = this[AT];
      return wire.send("send", at[0], at[1], at[2], method, first, second, third, fourth);
    };
  }
  collection.find = function (...args) {
    return bound(cursor, [this[AT], "find", ...args]);
  };
  collection.aggregate = function (pipeline, options) {
    const last = pipeline?.at?.(-1);
    // A pipeline that writes must run whether or not anybody reads its cursor.
    if (Array.isArray(pipeline) && !last?.$out && !last?.$merge)
      return bound(cursor, [this[AT], "aggregate", pipeline, options]);
    send(this[AT], "aggregate", pipeline, options);
    return Object.assign(bound(cursor, []), { toArray: () => [] });
  };
  strict("a collection", "method", collection);

  function database(session, name) {
    const db = {
      getCollection: (each) => bound(collection, [session, name, String(each)]),
      getSiblingDB: (other) => database(session, String(other)),
      [Symbol.toStringTag]: "a database",
    };
    for (const method of ["getCollectionNames", "createCollection", "runCommand", "adminCommand"]) {
      db[method] = (...args) => send([session, name, ""], method, ...args);
    }
    const get = (_, key) =>
      isProbe(key) ? Object.prototype[key] : Object.defineProperty(db, key, { value: db.getCollection(key) })[key];
    return Object.setPrototypeOf(db, new Proxy({}, { get }));
  }

  const random = strict("random", "method", {
    int: call.bind(null, "int"),
    float: call.bind(null, "float"),
    distinct: call.bind(null, "distinct"),
    uuid: call.bind(null, "uuid"),
    pick: (choices) =>
      choices?.length
        ? choices[call("int", 0, choices.length - 1)]
        : call("mistake", "pick needs an array with something in it"),
  });
  Math.random = random.float;

  for (const name of ["check", "observe", "expectViolation", "reject", "skip", "sleep", "print", "bsonsize"]) {
    globalThis[name] = call.bind(null, name);
  }

  Object.assign(globalThis, {
    expectError(name, expected, action) {
      try {
        run("expectError", action);
      } catch (error) {
        if (!(error instanceof MongoError)) throw error;
        call("expectError", name, expected, error[FAILURE]);
        return error;
      }
      call("expectError", name, expected);
    },
    until(name, condition, timeout) {
      call("until", name, timeout);
      try {
        for (;;) {
          const value = run("until", condition);
          if (value) return value;
          call("notYet");
        }
      } finally {
        call("untilEnded");
      }
    },
    ISODate: function (text) {
      // As in mongosh, a time without a zone is UTC.
      const date = text === undefined ? new Date() : new Date(String(text).replace(/[T ](\d[\d:.]*)$/, "T$1Z"));
      return Number.isNaN(date.getTime()) ? call("mistake", `ISODate: ${text} is not a date`) : date;
    },
    ObjectId: wrapper("ObjectId"),
    UUID: wrapper("UUID"),
    NumberInt: wrapper("Int32"),
    NumberLong: wrapper("Long"),
    NumberDecimal: wrapper("Decimal128"),
    Double: wrapper("Double"),
  });

  const db = database(null, null);
  const shared = { db, params: undefined };

  return {
    tools: { call, strict, run, wire, send, database, shared, failureOf: (error) => error?.[FAILURE] },
    failureOf: (error) => error?.[FAILURE],
    failure: (id, fields) => new MongoError(id, fields),
    updated: (matchedCount, modifiedCount) => ({
      acknowledged: true,
      insertedId: null,
      matchedCount,
      modifiedCount,
      upsertedCount: 0,
    }),
    wrap: (type, text, flags) =>
      type === "Date" ? new Date(text) : type === "RegExp" ? new RegExp(text, flags) : new BsonValue(type, text),

    /** The BSON type of an object that is not plain, and what it holds. */
    unwrap(value) {
      if (value instanceof BsonValue) return [value._bsontype, value.text];
      if (value instanceof Date) return ["Date", String(value.getTime())];
      if (value instanceof RegExp) return ["RegExp", String(value)];
      if (value instanceof Map) return ["Document", Object.fromEntries(value)];
      if (value instanceof Error) return ["Document", { name: value.name, message: value.message, ...value }];
      const tag = Object.prototype.toString.call(value).slice(8, -1);
      return tag === "Object" ? ["Document", { ...value }] : ["Foreign", tag];
    },

    // The hooks, each of which gets the scenario's module.
    params(_, values) {
      shared.params = Object.freeze(strict("this scenario", "parameter", values, true));
    },
    request: (module) => module.request(random, shared.params),
    keys: (module, request) => module.keys(request),
    transaction: (module, request) => void module.transaction(db, request, shared.params),
  };
}
