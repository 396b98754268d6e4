import { Injectable, NotFoundException } from "@nestjs/common";
import { InjectModel } from "@nestjs/mongoose";
import type { Model } from "mongoose";
import { Payout, Wallet } from "./schemas";

@Injectable()
export class WalletsService {
  constructor(
    @InjectModel(Wallet.name) private readonly wallets: Model<Wallet>,
    @InjectModel(Payout.name) private readonly payouts: Model<Payout>,
  ) {}

  open(owner: string) {
    return new this.wallets({ owner }).save();
  }

  find(id: string) {
    return this.wallets.findById(id).orFail(new NotFoundException()).exec();
  }

  async topUp(id: string, amount: number) {
    const wallet = await this.find(id);
    wallet.balance += amount;
    return wallet.save(); // BUG: of two at once, one is lost.
  }

  async payOut(id: string, amount: number) {
    const wallet = await this.find(id);
    const payout = await this.payouts.create({ wallet: wallet._id, amount }); // BUG: a failure now leaves half a payout.
    await this.wallets.updateOne({ _id: id }, { $inc: { balance: -amount } });
    return payout;
  }
}
