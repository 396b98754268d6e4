package wallets;

import org.springframework.data.annotation.Id;
import org.springframework.data.mongodb.core.mapping.Document;

@Document("wallets")
record Wallet(@Id String id, String owner, long balance) {
  Wallet plus(long amount) {
    return new Wallet(id, owner, balance + amount);
  }
}
