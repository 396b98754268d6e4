package wallets;

import org.springframework.data.annotation.Id;
import org.springframework.data.mongodb.core.mapping.Document;

@Document("payouts")
record Payout(@Id String id, String walletId, long amount) {}
