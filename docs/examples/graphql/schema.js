import { createSchema } from "graphql-yoga";
import { MongoClient, ObjectId } from "mongodb";

export const client = new MongoClient(process.env.MONGODB_URI ?? "mongodb://localhost/wallets");
const wallets = client.db().collection("wallets");
const payouts = client.db().collection("payouts");

const typeDefs = /* GraphQL */ `
  type Wallet { id: ID!, owner: String!, balance: Int! }
  type Query { wallet(id: ID!): Wallet }
  type Mutation {
    open(owner: String!): Wallet!
    topUp(id: ID!, amount: Int!): Wallet!
    payOut(id: ID!, amount: Int!): Wallet!
  }
`;

const resolvers = {
  Wallet: { id: (wallet) => wallet._id.toHexString() },
  Query: { wallet: (_, { id }) => wallets.findOne({ _id: new ObjectId(id) }) },
  Mutation: {
    async open(_, { owner }) {
      const wallet = { owner, balance: 0 };
      await wallets.insertOne(wallet);
      return wallet;
    },

    async topUp(_, { id, amount }) {
      const wallet = await wallets.findOne({ _id: new ObjectId(id) });
      const balance = wallet.balance + amount;
      await wallets.updateOne({ _id: wallet._id }, { $set: { balance } }); // BUG: of two at once, one is lost.
      return { ...wallet, balance };
    },

    async payOut(_, { id, amount }) {
      const _id = new ObjectId(id);
      await payouts.insertOne({ wallet: _id, amount }); // BUG: a failure now leaves half a payout.
      return wallets.findOneAndUpdate({ _id }, { $inc: { balance: -amount } }, { returnDocument: "after" });
    },
  },
};

export const schema = createSchema({ typeDefs, resolvers });
