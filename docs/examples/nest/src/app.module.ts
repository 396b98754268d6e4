import { Module } from "@nestjs/common";
import { MongooseModule } from "@nestjs/mongoose";
import { Payout, PayoutSchema, Wallet, WalletSchema } from "./schemas";
import { WalletsController } from "./wallets.controller";
import { WalletsService } from "./wallets.service";

@Module({
  imports: [
    MongooseModule.forRoot(process.env.MONGODB_URI ?? "mongodb://localhost/wallets"),
    MongooseModule.forFeature([
      { name: Wallet.name, schema: WalletSchema },
      { name: Payout.name, schema: PayoutSchema },
    ]),
  ],
  controllers: [WalletsController],
  providers: [WalletsService],
})
export class AppModule {}
