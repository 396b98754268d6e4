import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Posts to each address. The JDK's client offers h2c unless it is told not to. */
class Post {
    public static void main(String[] addresses) throws Exception {
        var client = HttpClient.newHttpClient();
        for (var address : addresses) {
            var request = HttpRequest.newBuilder(URI.create(address)).POST(HttpRequest.BodyPublishers.noBody());
            client.send(request.build(), HttpResponse.BodyHandlers.discarding());
        }
    }
}
