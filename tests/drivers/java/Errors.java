import com.mongodb.ClientSessionOptions;
import com.mongodb.client.MongoClient;
import com.mongodb.client.MongoClients;
import com.mongodb.client.MongoCollection;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.bson.Document;

/** Provokes errors: those of the commands in the file `commands`, and then the driver's own. */
final class Errors {
  static MongoClient connect(String uri, String options) {
    return MongoClients.create(uri + "&appName=provoking&" + options);
  }

  static MongoCollection<Document> collection(MongoClient client) {
    return client.getDatabase("provoked_errors").getCollection("c");
  }

  static void show(Runnable provoke) {
    try {
      provoke.run();
    } catch (RuntimeException error) {
      var whole = new StringWriter();
      error.printStackTrace(new PrintWriter(whole));
      System.out.println(new Document("short", error.toString()).append("whole", whole.toString()).toJson());
    }
  }

  public static void main(String[] arguments) throws IOException {
    var client = connect(arguments[0], "retryWrites=false");
    var plain = ClientSessionOptions.builder().causallyConsistent(false).build();
    var sessions = List.of(client.startSession(plain), client.startSession(plain));
    for (var line : Files.readAllLines(Path.of("commands"))) {
      var each = Document.parse(line);
      var database = client.getDatabase(each.getString("database"));
      show(() -> database.runCommand(sessions.get(each.getInteger("session")), each.get("command", Document.class)));
    }

    var collection = collection(client);
    show(() -> collection.insertOne(new Document("_id", 2)));
    show(() -> collection.insertOne(new Document("_id", 1)));
    show(() -> collection.insertMany(List.of(new Document("_id", 1))));
    show(() -> collection(connect(arguments[0], "replicaSet=another&serverSelectionTimeoutMS=1")).find().first());
    sessions.get(0).close();
    show(() -> collection.find(sessions.get(0)).first());
    var slow = new Document("$where", "sleep(500) || true");
    show(() -> collection.withTimeout(100, TimeUnit.MILLISECONDS).find(slow).iterator());
    var narrow = collection(connect(arguments[0], "maxPoolSize=1&waitQueueTimeoutMS=200&retryReads=false"));
    narrow.find().first();
    IntStream.range(0, 2).parallel().forEach(each -> show(() -> narrow.find(slow).first()));
  }
}
