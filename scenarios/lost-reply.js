import { add, balance, START, transfer, UNKNOWN } from "./lib/bank.js";

export const about = "A lost request and a lost reply give the caller the same error, and leave different data.";
export const proxy = true;
export { setup } from "./lib/bank.js";

// The driver sends a commit or a single write again by itself, once.
const PAST_THE_DRIVER = { times: 2 };
const SILENCE = Object.freeze({ kind: "network", label: UNKNOWN });

export function script(lab) {
  const session = lab.session("client");

  session.startTransaction();
  transfer(session.db, "ann", "bob", 100);
  const request = lab.failCommand({ failCommands: ["commitTransaction"], closeConnection: true }, PAST_THE_DRIVER);
  expectError("a lost request is a network error", SILENCE, () => session.commitTransaction());
  request.undo();
  check("and the money has not moved", balance(lab.db, "ann"), START);
  session.commitTransaction();

  session.startTransaction();
  transfer(session.db, "cat", "dan", 100);
  const reply = lab.loseReplies("commitTransaction", PAST_THE_DRIVER);
  expectError("a lost reply is the same error", SILENCE, () => session.commitTransaction());
  reply.undo();
  check("but the money has moved", balance(lab.db, "cat"), START - 100);
  session.commitTransaction();
  check(
    "sending the commit again is right for both",
    [balance(lab.db, "bob"), balance(lab.db, "dan")],
    [START + 100, START + 100],
  );

  // The driver's resend has the same session and number, by which the server knows it. The application's has not.
  lab.loseReplies("update", { times: 1 });
  add(lab.db, "bob", 1);
  check("the driver's own resend of a single write is applied once", balance(lab.db, "bob"), START + 101);

  lab.loseReplies("update", PAST_THE_DRIVER);
  expectError("when that reply is lost too, the application hears of it", { kind: "network" }, () =>
    add(lab.db, "dan", 1),
  );
  add(lab.db, "dan", 1);
  check("and the application's resend is applied twice", balance(lab.db, "dan"), START + 102);
}
