// The BSON values that JavaScript has no type for. Each is its type's name and a text that Rust can read.

export default function values({ call }) {
  class BsonValue {
    _bsontype = "";
    text = "";

    /** @returns {unknown} */
    [Symbol.toPrimitive](_hint) {
      return this.text;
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

  const prototypes = {};
  const wrapped = (type, text) =>
    Object.freeze(Object.assign(Object.create(prototypes[type] ?? BsonValue.prototype), { _bsontype: type, text }));
  const canonical = (value) => (value === undefined ? null : String(value));

  /** A function that works with or without `new`. `write` gives the text for its arguments. */
  function define(type, methods, write = (...args) => canonical(args[0])) {
    function make(...args) {
      return wrapped(type, call("canonical", type, write(...args)));
    }
    prototypes[type] = Object.setPrototypeOf(methods, BsonValue.prototype);
    make.prototype = methods;
    return make;
  }

  const numeric = () => ({
    [Symbol.toPrimitive](hint) {
      return hint === "string" ? this.text : Number(this.text);
    },
    valueOf() {
      return Number(this.text);
    },
    get value() {
      return Number(this.text);
    },
    text: "0",
  });

  /** For a type whose values are ordered as those of `big`. */
  function ordered(big) {
    const compare = (a, b) => Math.sign(Number(big(a) - big(b)));
    const relation = (holds) =>
      function (other) {
        return holds(compare(this, other));
      };
    return {
      compare: relation((order) => order),
      greaterThan: relation((order) => order > 0),
      greaterThanOrEqual: relation((order) => order >= 0),
      lessThan: relation((order) => order < 0),
      lessThanOrEqual: relation((order) => order <= 0),
    };
  }

  const whole = (value) => BigInt(typeof value === "number" ? Math.trunc(value) : String(value));
  const arithmetic = (operation) =>
    function (other = 0) {
      return Long(BigInt.asIntN(64, operation(whole(this), whole(other))));
    };
  const halves = (low, high) => (BigInt(high | 0) << 32n) | BigInt(low >>> 0);
  const Long = define(
    "Long",
    Object.assign(numeric(), ordered(whole), {
      add: arithmetic((a, b) => a + b),
      subtract: arithmetic((a, b) => a - b),
      multiply: arithmetic((a, b) => a * b),
      divide: arithmetic((a, b) => a / b),
      negate: arithmetic((a) => -a),
      isZero() {
        return whole(this) === 0n;
      },
      toNumber() {
        return Number(this);
      },
      toBigInt() {
        return whole(this);
      },
    }),
    (low, high) => canonical(typeof high === "number" ? halves(low, high) : low),
  );
  const toLong = (value) => Long(whole(value));
  Object.assign(Long, {
    fromString: (text) => Long(text),
    fromNumber: toLong,
    fromInt: toLong,
    fromBigInt: toLong,
    fromBits: Long,
  });

  const Decimal128 = define("Decimal128", {
    text: "0",
    [Symbol.toPrimitive](hint) {
      return hint === "number" ? Number(String(this)) : String(this.text);
    },
  });
  Object.assign(Decimal128, { fromString: Decimal128 });

  const ObjectId = define("ObjectId", {
    toHexString: BsonValue.prototype.toString,
    getTimestamp() {
      return new Date(1000 * Number.parseInt(String(this).slice(0, 8), 16));
    },
  });
  Object.assign(ObjectId, {
    isValid: (value) => /^[0-9a-f]{24}$/i.test(String(value)),
    createFromHexString: ObjectId,
    createFromTime: (seconds) => ObjectId(Math.floor(seconds).toString(16).padStart(8, "0").padEnd(24, "0")),
  });

  // The text of the rest is Extended JSON.
  const inside = (value) => Object.values(JSON.parse(value.text))[0];
  const instant = (stamp) => (BigInt(stamp.t) << 32n) | BigInt(stamp.i);
  const Timestamp = define(
    "Timestamp",
    {
      ...ordered(instant),
      get t() {
        return inside(this).t;
      },
      get i() {
        return inside(this).i;
      },
      getHighBits() {
        return inside(this).t;
      },
      getLowBits() {
        return inside(this).i;
      },
      [Symbol.toPrimitive](hint) {
        return hint === "string" ? JSON.stringify({ $timestamp: inside(this) }) : instant(this);
      },
    },
    (t = 0, i = 0) => JSON.stringify({ $timestamp: typeof t === "object" ? t : { t, i } }),
  );
  const BinData = define(
    "Binary",
    {
      get sub_type() {
        return Number.parseInt(inside(this).subType, 16);
      },
      length() {
        return Math.floor((inside(this).base64.replace(/=+$/, "").length * 3) / 4);
      },
      toString(encoding) {
        const { base64 } = inside(this);
        return encoding === "base64" ? base64 : call("fromBase64", base64, encoding === "hex");
      },
    },
    (subType, base64) => JSON.stringify({ $binary: { base64, subType: subType.toString(16).padStart(2, "0") } }),
  );
  const Int32 = define("Int32", numeric());

  return {
    ObjectId,
    UUID: define("UUID", { toHexString: BsonValue.prototype.toString }),
    Int32,
    NumberInt: Int32,
    Long,
    NumberLong: Long,
    Decimal128,
    NumberDecimal: Decimal128,
    Double: define("Double", numeric()),
    Timestamp,
    BinData,
    MinKey: define("MinKey", {}, () => '{"$minKey":1}'),
    MaxKey: define("MaxKey", {}, () => '{"$maxKey":1}'),
    ISODate: function (text) {
      // As in mongosh, a time without a zone is UTC.
      const date = text === undefined ? new Date() : new Date(String(text).replace(/[T ](\d[\d:.]*)$/, "T$1Z"));
      return Number.isNaN(date.getTime()) ? call("mistake", `ISODate: ${text} is not a date`) : date;
    },

    wrap: (type, text, flags) =>
      type === "Date" ? new Date(text) : type === "RegExp" ? new RegExp(text, flags) : wrapped(type, text),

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
  };
}
