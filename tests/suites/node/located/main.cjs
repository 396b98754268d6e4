// node main.cjs MODULE: pays once, or for each request if there is a PORT.

const { connect, disconnect, pay } = require(process.argv[2]);
const { appOf } = require("./app.cjs");

connect().then(() => (process.env.PORT ? appOf(pay).listen(process.env.PORT) : pay().finally(disconnect)));
