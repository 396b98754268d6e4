package wallets;

import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
@RequestMapping("/wallets")
class WalletController {
  record Owner(String owner) {}

  record Amount(long amount) {}

  private final WalletService wallets;

  WalletController(WalletService wallets) {
    this.wallets = wallets;
  }

  @PostMapping
  Wallet open(@RequestBody Owner body) {
    return wallets.open(body.owner());
  }

  @GetMapping("/{id}")
  Wallet find(@PathVariable String id) {
    return wallets.find(id);
  }

  @PostMapping("/{id}/top-ups")
  Wallet topUp(@PathVariable String id, @RequestBody Amount body) {
    return wallets.topUp(id, body.amount());
  }

  @PostMapping("/{id}/payouts")
  Payout payOut(@PathVariable String id, @RequestBody Amount body) {
    return wallets.payOut(id, body.amount());
  }
}
