package dev.descent.internal.checkpoint;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.lang.System.Logger.Level;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Lets one writer at a time into a folder, among all threads and processes. It is the operating
 * system's lock on a hidden file, so it ends when its holder is killed. Readers ignore it.
 */
final class FolderLock implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(FolderLock.class.getName());
  private static final String NAME = ".descent.lock";
  private static final long POLL_MILLIS = 5;

  /**
   * The lock files that this process has open. No second thread may open one, since closing a file
   * drops every lock that the process has on it.
   */
  private static final Set<Path> OPEN = ConcurrentHashMap.newKeySet();

  private final Path file;
  private @Nullable FileChannel channel;
  private boolean exclusive = true;

  private FolderLock(Path file) {
    this.file = file;
  }

  /** Waits until no other writer is in a folder, which must exist. */
  static FolderLock acquire(Path folder) throws IOException {
    Path file = folder.toRealPath().resolve(NAME);
    while (!OPEN.add(file)) {
      pause();
    }
    FolderLock lock = new FolderLock(file);
    try {
      while (!lock.tryLock()) {
        pause();
      }
      return lock;
    } catch (IOException | RuntimeException | Error e) {
      OPEN.remove(file);
      throw e;
    }
  }

  /** Returns false on a file system that has no locks, where another process may be writing too. */
  boolean isExclusive() {
    return exclusive;
  }

  /**
   * Deletes the file. Another process may have opened it already, so it gets one byte, which tells
   * that process to open the name again.
   */
  @Override
  public void close() {
    try (FileChannel held = channel) {
      if (held != null && Files.deleteIfExists(file)) {
        held.write(ByteBuffer.allocate(1));
      }
    } catch (IOException e) {
      LOG.log(Level.DEBUG, () -> "Could not remove " + file, e);
    } finally {
      OPEN.remove(file);
    }
  }

  private boolean tryLock() throws IOException {
    FileChannel opened = FileChannel.open(file, CREATE, WRITE, NOFOLLOW_LINKS);
    try {
      if (!lockOrGoWithout(opened) || isDeleted(opened)) {
        return false;
      }
      channel = opened;
      return true;
    } finally {
      if (channel == null) {
        opened.close();
      }
    }
  }

  /** Only a deleted lock file has content, so one that still has its name is someone else's. */
  private boolean isDeleted(FileChannel opened) throws IOException {
    if (opened.size() == 0) {
      return false;
    }
    if (file.toFile().length() > 0) {
      throw new FileSystemException(file.toString(), null, "it is not Descent's lock; remove it");
    }
    return true;
  }

  private boolean lockOrGoWithout(FileChannel opened) {
    try {
      return opened.tryLock() != null;
    } catch (IOException e) {
      LOG.log(Level.DEBUG, () -> "Could not lock " + file, e);
      exclusive = false;
      return true;
    }
  }

  private static void pause() throws InterruptedIOException {
    try {
      Thread.sleep(POLL_MILLIS);
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("interrupted while another job was saving there");
    }
  }
}
