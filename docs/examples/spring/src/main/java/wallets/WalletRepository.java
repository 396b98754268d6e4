package wallets;

import org.springframework.data.mongodb.repository.MongoRepository;
import org.springframework.data.mongodb.repository.Update;

interface WalletRepository extends MongoRepository<Wallet, String> {
  @Update("{ '$inc': { 'balance': ?1 } }")
  void findAndAddToBalanceById(String id, long amount);
}
