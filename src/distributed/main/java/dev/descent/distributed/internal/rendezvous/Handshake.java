package dev.descent.distributed.internal.rendezvous;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.distributed.internal.transport.Frames;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.jspecify.annotations.Nullable;

/**
 * The first messages on a connection, in which each side proves the shared secret without sending
 * it. The server sends a greeting, the client a hello, and the server its verdict. The first two
 * hold a random number, and the last two end in an HMAC of all that has been said.
 */
final class Handshake {
  private static final byte[] PROTOCOL = "descent1".getBytes(UTF_8);
  private static final String ALGORITHM = "HmacSHA256";
  private static final int NONCE_BYTES = 16;
  private static final int HELLO_BYTES = 4 * Integer.BYTES + NONCE_BYTES;
  private static final int PROOF_BYTES = 32;
  private static final int MAX_VERDICT_BYTES = 1024;

  /**
   * What a client says of itself.
   *
   * @param port where it listens for the workers of higher rank
   */
  record Hello(int rank, int worldSize, int tag, int port) {}

  private final SecretKeySpec key;
  private final SecureRandom random = new SecureRandom();

  Handshake(String secret) {
    key = new SecretKeySpec(concat(PROTOCOL, secret.getBytes(UTF_8)), ALGORITHM);
  }

  /** Returns the server's greeting. Nothing has been sent, in case it is another program. */
  static byte[] readGreeting(SocketChannel server, Deadline deadline)
      throws IOException, InterruptedException {
    byte[] greeting = deadline.read(server, PROTOCOL.length + NONCE_BYTES);
    if (!Arrays.equals(Arrays.copyOf(greeting, PROTOCOL.length), PROTOCOL)) {
      throw new IOException("another program answers there");
    }
    return greeting;
  }

  /** Plays the client's part after the greeting. Returns why it is refused, or an empty string. */
  String introduce(SocketChannel server, byte[] greeting, Hello hello, Deadline deadline)
      throws IOException, InterruptedException {
    byte[] said =
        concat(
            Frames.joinInts(hello.rank(), hello.worldSize(), hello.tag(), hello.port()), nonce());
    deadline.write(server, concat(said, proof(greeting, said)));
    byte[] verdict = deadline.readFrame(server, MAX_VERDICT_BYTES);
    return MessageDigest.isEqual(deadline.read(server, PROOF_BYTES), proof(greeting, said, verdict))
        ? new String(verdict, UTF_8)
        : "The worker there has another secret; give all workers of a job the same DESCENT_SECRET";
  }

  /**
   * Plays the server's part.
   *
   * @param judge returns why a client that has proved the secret is refused, or an empty string
   * @return null if the client is refused
   */
  @Nullable Hello accept(SocketChannel client, Function<Hello, String> judge, Deadline deadline)
      throws IOException, InterruptedException {
    byte[] greeting = concat(PROTOCOL, nonce());
    deadline.write(client, greeting);
    byte[] said = deadline.read(client, HELLO_BYTES);
    if (!MessageDigest.isEqual(deadline.read(client, PROOF_BYTES), proof(greeting, said))) {
      deadline.write(client, new byte[Integer.BYTES + PROOF_BYTES]); // No verdict and no proof.
      return null;
    }
    int[] fields = Frames.splitInts(said);
    Hello hello = new Hello(fields[0], fields[1], fields[2], fields[3]);
    byte[] verdict = judge.apply(hello).getBytes(UTF_8);
    deadline.write(client, concat(Frames.join(List.of(verdict)), proof(greeting, said, verdict)));
    return verdict.length == 0 ? hello : null;
  }

  /**
   * The parts are framed, so the client's proof of two can never pass for the server's of three.
   */
  private byte[] proof(byte[]... parts) {
    try {
      Mac mac = Mac.getInstance(ALGORITHM);
      mac.init(key);
      return mac.doFinal(Frames.join(List.of(parts)));
    } catch (GeneralSecurityException e) {
      throw new IllegalStateException("This Java runtime lacks " + ALGORITHM, e);
    }
  }

  private byte[] nonce() {
    byte[] nonce = new byte[NONCE_BYTES];
    random.nextBytes(nonce);
    return nonce;
  }

  private static byte[] concat(byte[] first, byte[] second) {
    return ByteBuffer.allocate(first.length + second.length).put(first).put(second).array();
  }
}
