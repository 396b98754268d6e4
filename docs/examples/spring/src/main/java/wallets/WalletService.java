package wallets;

import org.springframework.http.HttpStatus;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.server.ResponseStatusException;

/** Spring Boot makes no transaction manager for MongoDB, and without one Transactional does nothing. */
@Service
public class WalletService {
  private final WalletRepository wallets;
  private final PayoutRepository payouts;

  WalletService(WalletRepository wallets, PayoutRepository payouts) {
    this.wallets = wallets;
    this.payouts = payouts;
  }

  Wallet open(String owner) {
    return wallets.save(new Wallet(null, owner, 0));
  }

  Wallet find(String id) {
    return wallets.findById(id).orElseThrow(() -> new ResponseStatusException(HttpStatus.NOT_FOUND));
  }

  @Transactional
  Wallet topUp(String id, long amount) {
    return wallets.save(find(id).plus(amount)); // BUG: of two at once, one is lost.
  }

  @Transactional
  Payout payOut(String id, long amount) {
    var payout = payouts.save(new Payout(null, id, amount)); // BUG: a failure now leaves half a payout.
    wallets.findAndAddToBalanceById(id, -amount);
    return payout;
  }
}
