import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Has the tests' own JDK trust the certificates of a file, as the other tools do with SSL_CERT_FILE. */
final class Trust {
  public static void main(String[] arguments) throws Exception {
    var file = Path.of(System.getProperty("java.home"), "lib/security/cacerts").toFile();
    var password = "changeit".toCharArray();
    var store = KeyStore.getInstance(file, password);
    try (var input = new FileInputStream(arguments[0])) {
      for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(input)) {
        store.setCertificateEntry("of-the-machine-" + store.size(), certificate);
      }
    }
    try (var output = new FileOutputStream(file)) {
      store.store(output, password);
    }
  }
}
