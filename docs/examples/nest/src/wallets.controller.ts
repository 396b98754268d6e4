import { Body, Controller, Get, Param, Post } from "@nestjs/common";
import { WalletsService } from "./wallets.service";

@Controller("wallets")
export class WalletsController {
  constructor(private readonly wallets: WalletsService) {}

  @Post()
  open(@Body("owner") owner: string) {
    return this.wallets.open(owner);
  }

  @Get(":id")
  find(@Param("id") id: string) {
    return this.wallets.find(id);
  }

  @Post(":id/top-ups")
  topUp(@Param("id") id: string, @Body("amount") amount: number) {
    return this.wallets.topUp(id, amount);
  }

  @Post(":id/payouts")
  payOut(@Param("id") id: string, @Body("amount") amount: number) {
    return this.wallets.payOut(id, amount);
  }
}
