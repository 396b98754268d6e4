import { Prop, Schema, SchemaFactory } from "@nestjs/mongoose";
import mongoose from "mongoose";

@Schema({ timestamps: true })
export class Wallet {
  @Prop({ required: true })
  owner: string;

  @Prop({ default: 0 })
  balance: number;
}

@Schema({ timestamps: true })
export class Payout {
  @Prop({ type: mongoose.Schema.Types.ObjectId, ref: "Wallet" })
  wallet: mongoose.Types.ObjectId;

  @Prop({ required: true })
  amount: number;
}

export const WalletSchema = SchemaFactory.createForClass(Wallet);
export const PayoutSchema = SchemaFactory.createForClass(Payout);
