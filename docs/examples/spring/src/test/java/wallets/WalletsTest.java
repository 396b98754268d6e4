package wallets;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

@EnabledIfEnvironmentVariable(named = "BASE_URL", matches = ".+")
class WalletsTest {
  private final HttpClient client = HttpClient.newHttpClient();

  private JsonNode call(String method, String path, String body) throws Exception {
    var request =
        HttpRequest.newBuilder(URI.create(System.getenv("BASE_URL") + path))
            .header("Content-Type", "application/json")
            .method(method, BodyPublishers.ofString(body))
            .build();
    var response = client.send(request, BodyHandlers.ofString());
    assertEquals(200, response.statusCode());
    return new JsonMapper().readTree(response.body());
  }

  @Test
  void moneyComesInAndIsPaidOut() throws Exception {
    var wallet = "/wallets/" + call("POST", "/wallets", "{\"owner\": \"ann\"}").get("id").asString();
    call("POST", wallet + "/top-ups", "{\"amount\": 100}");
    call("POST", wallet + "/payouts", "{\"amount\": 30}");
    assertEquals(70, call("GET", wallet, "").get("balance").asLong());
  }
}
