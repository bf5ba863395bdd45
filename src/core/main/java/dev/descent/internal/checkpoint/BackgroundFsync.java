package dev.descent.internal.checkpoint;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Calls fsync on another thread while a file is still being written. Otherwise the OS would keep
 * the bytes in the page cache, and start to write them only at the final fsync.
 */
final class BackgroundFsync implements AutoCloseable {
  private static final long STRIDE_BYTES = 8 << 20;

  private final FileChannel channel;
  private CompletableFuture<@Nullable IOException> running =
      CompletableFuture.completedFuture(null);
  private long waitingBytes;

  BackgroundFsync(FileChannel channel) {
    this.channel = channel;
  }

  void wrote(long bytes) throws IOException {
    waitingBytes += bytes;
    if (waitingBytes >= STRIDE_BYTES && running.isDone()) {
      await();
      waitingBytes = 0;
      running =
          CompletableFuture.supplyAsync(
              this::sync, task -> Thread.ofPlatform().name("descent-sync").start(task));
    }
  }

  @Override
  public void close() throws IOException {
    await();
  }

  /** Linux reports a failed write to one sync only, so no result may be dropped. */
  private void await() throws IOException {
    IOException failure = running.join();
    if (failure != null) {
      throw new IOException(failure.getMessage(), failure);
    }
  }

  private @Nullable IOException sync() {
    try {
      channel.force(false);
      return null;
    } catch (IOException e) {
      return e;
    }
  }
}
