import { Crash, crashes } from "./lib/bank.js";

export const about = "A job of several steps is interrupted at each point in turn: checkpoints, or idempotent steps?";
export const params = { steps: 3 };

export function setup(db) {
  for (const name of ["payouts", "jobs"]) db.createCollection(name);
}

// Each way runs a job from its start. `mayCrash` marks the points at which the process can die,
// and `spend` counts a step and its writes.
const WAYS = {
  "checkpoint after the step"({ db }, job, steps, mayCrash, spend) {
    for (let step = db.jobs.findOne({ _id: job })?.next ?? 0; step < steps; step++) {
      spend(2);
      db.payouts.insertOne({ job, step });
      mayCrash();
      db.jobs.updateOne({ _id: job }, { $set: { next: step + 1 } }, { upsert: true });
      mayCrash();
    }
  },

  "checkpoint in the step's transaction"(session, job, steps, mayCrash, spend) {
    const { db } = session;
    for (let step = db.jobs.findOne({ _id: job })?.next ?? 0; step < steps; step++) {
      spend(2);
      session.withTransaction(() => {
        db.payouts.insertOne({ job, step });
        mayCrash();
        db.jobs.updateOne({ _id: job }, { $set: { next: step + 1 } }, { upsert: true });
      });
      mayCrash();
    }
  },

  "idempotent steps"({ db }, job, steps, mayCrash, spend) {
    for (let step = 0; step < steps; step++) {
      spend(1);
      db.payouts.updateOne({ _id: `${job}/${step}` }, { $setOnInsert: { job, step } }, { upsert: true });
      mayCrash();
    }
  },
};

/** Interrupts the job at its first point and restarts it, then a new job at its second point, and so on. */
function trial(lab, way, steps) {
  const session = lab.session(way);
  const found = { paidTwice: 0, mostRepeated: 0 };
  for (let point = 1; ; point++) {
    const job = `${way} ${point}`;
    const spent = { steps: 0, writes: 0 };
    let passed = 0;
    const mayCrash = () => {
      if (++passed === point) throw new Crash();
    };
    const spend = (writes) => Object.assign(spent, { steps: spent.steps + 1, writes: spent.writes + writes });
    const run = () => WAYS[way](session, job, steps, mayCrash, spend);
    if (!crashes(run)) {
      observe(`${way}: most steps repeated`, found.mostRepeated);
      observe(`${way}: writes when nothing goes wrong`, spent.writes);
      return found;
    }
    run();
    check("every job ends with all its steps done", lab.db.payouts.distinct("step", { job }).length, steps);
    found.paidTwice += lab.db.payouts.countDocuments({ job }) - steps;
    found.mostRepeated = Math.max(found.mostRepeated, spent.steps - steps);
  }
}

export function script(lab, { steps }) {
  const [after, inside, idempotent] = Object.keys(WAYS).map((way) => trial(lab, way, steps));
  check("a checkpoint after the step pays twice if the crash comes between them", after.paidTwice, steps);
  check("in the step's transaction it never does, and repeats one step at most", inside, {
    paidTwice: 0,
    mostRepeated: 1,
  });
  check("idempotent steps never do either, but repeat the job from its start", idempotent, {
    paidTwice: 0,
    mostRepeated: steps,
  });
}
