import com.mongodb.client.MongoClients;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.bson.Document;

/** Pays in a transaction. Its connection string is in the file `address` if there is one. */
final class Pay {
  public static void main(String[] arguments) throws IOException {
    var address = Path.of("address");
    var uri = Files.exists(address) ? Files.readString(address) : System.getenv("MONGODB_URI");
    try (var client = MongoClients.create(uri);
        var session = client.startSession()) {
      var payments = client.getDatabase("shop").getCollection("payments");
      session.withTransaction(() -> payments.insertOne(session, new Document("_id", 42)));
    }
  }
}
