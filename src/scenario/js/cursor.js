// The cursors of `find` and `aggregate`. Nothing is sent until one is read.

export default function cursors({ AT, call, strict, bound, settle, wire, operate, sessionOf, methods }) {
  /** Passed with the query: give one batch, and keep the rest for `getMore`. */
  const STREAM = true;

  function release(state) {
    if (state.batch?.cursor !== undefined) call("closeCursor", state.batch.cursor);
    Object.assign(state, { batch: undefined, isFinished: true });
  }

  /** Whether a document is at hand, after fetching one if need be. */
  function fill(state) {
    if (state.isFinished) return false;
    const { at, method, args } = state;
    if (!state.batch) Object.assign(state, { batch: operate(at, method, args, STREAM), read: 0 });
    while (state.read === state.batch.length) {
      const { cursor } = state.batch;
      // Finished first, in case the server has lost it.
      Object.assign(state, { batch: undefined, isFinished: true });
      if (cursor === undefined) return false;
      const session = sessionOf(args[method.optionsAt]?.session) ?? at[0];
      const batch = wire.send(session, at[1], at[2], methods.getMore.index, [], cursor);
      Object.assign(state, { batch, read: 0, isFinished: false });
    }
    return true;
  }

  const mapped = (state, document) => state.maps.reduce((value, map) => settle(map(value)), document);

  /** A loop over a cursor that has been read to its end sends the query again. */
  function* documents(state) {
    if (state.hasWritten) return;
    state.isFinished = false;
    try {
      while (fill(state)) yield mapped(state, state.batch[state.read++]);
    } finally {
      release(state);
    }
  }

  /** `stage` is what the option means for a pipeline, if it is not an option there. */
  const refine = (option, stage) =>
    function (value) {
      const state = this[AT];
      const { method, args } = state;
      if (state.batch) call("mistake", `${option} cannot be changed while the cursor is being read`);
      if (method === methods.aggregate && stage) args[0] = [...args[0], { [stage]: value }];
      else if (option === "projection") args[1] = value;
      else args[method.optionsAt] = { ...args[method.optionsAt], [option]: value };
      return this;
    };

  const cursor = strict("a cursor", "method", {
    sort: refine("sort", "$sort"),
    skip: refine("skip", "$skip"),
    limit: refine("limit", "$limit"),
    project: refine("projection", "$project"),
    hint: refine("hint"),
    batchSize: refine("batchSize"),
    map(transform) {
      this[AT].maps.push(transform);
      return this;
    },
    hasNext() {
      return fill(this[AT]);
    },
    next() {
      const state = this[AT];
      return fill(state) ? mapped(state, state.batch[state.read++]) : null;
    },
    forEach(visit) {
      for (const document of documents(this[AT])) if (settle(visit(document)) === false) break;
    },
    toArray() {
      const state = this[AT];
      if (state.batch || state.hasWritten) return [...documents(state)];
      // In one call, which `background` can send.
      const all = operate(state.at, state.method, state.args);
      state.isFinished = true;
      return state.maps.length ? all.map((document) => mapped(state, document)) : all;
    },
    close() {
      release(this[AT]);
    },
    [Symbol.iterator]() {
      return documents(this[AT]);
    },
  });

  const open = (at, method, args, hasWritten = false) =>
    bound(cursor, { at, method, args, maps: [], hasWritten, isFinished: hasWritten });

  return {
    find: (at, args) => open(at, methods.find, args),
    aggregate(at, args) {
      const last = args[0]?.at?.(-1);
      // A pipeline that writes must run whether or not anybody reads its cursor.
      const runsNow = !Array.isArray(args[0]) || Boolean(last?.$out || last?.$merge);
      if (runsNow) operate(at, methods.aggregate, args);
      return open(at, methods.aggregate, args, runsNow);
    },
  };
}
