package wallets;

import org.springframework.data.mongodb.repository.MongoRepository;

interface PayoutRepository extends MongoRepository<Payout, String> {}
