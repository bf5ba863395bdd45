package dev.descent.internal.checkpoint;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardOpenOption.CREATE_NEW;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.System.Logger.Level;
import java.nio.channels.FileChannel;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.AccessDeniedException;
import java.nio.file.DirectoryStream;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Instant;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Replaces a file atomically: at any moment, even after a power cut, it has either the old or the
 * new content. The content goes to a temporary file in the same folder, which its writer keeps
 * locked, and is then renamed.
 */
public final class AtomicFile {
  private static final System.Logger LOG = System.getLogger(AtomicFile.class.getName());
  private static final String TEMPORARY_PREFIX = ".descent-";
  private static final String TEMPORARY_SUFFIX = ".partial";
  private static final String OWN_PREFIX = TEMPORARY_PREFIX + UUID.randomUUID() + "-";
  private static final AtomicLong TEMPORARY_COUNT = new AtomicLong();
  private static final int MAX_LINKS = 40;

  /** Writes a file's bytes. */
  public interface Content {
    void writeTo(FileChannel channel) throws IOException;
  }

  private AtomicFile() {}

  /** Writes through symbolic links, and keeps the old file's permissions. */
  public static void replace(Path file, Content content) throws IOException {
    replaceEntry(followLinks(file.toAbsolutePath()), content);
  }

  /** As {@link #replace}, but it replaces a symbolic link itself, and leaves its target alone. */
  static void replaceEntry(Path file, Content content) throws IOException {
    Path target = file.toAbsolutePath();
    boolean isLink = Files.isSymbolicLink(target);
    if (!isLink) {
      checkReplaceable(target);
    }
    Path folder = Objects.requireNonNull(target.getParent());
    removeAbandonedTemporaries(folder);
    Path temporary =
        folder.resolve(OWN_PREFIX + TEMPORARY_COUNT.incrementAndGet() + TEMPORARY_SUFFIX);
    boolean posix = folder.getFileSystem().supportedFileAttributeViews().contains("posix");
    boolean inherits = posix && !isLink && Files.exists(target);
    try (FileChannel channel = inherits ? createPrivate(temporary) : create(temporary)) {
      attempt("lock", temporary, channel::tryLock);
      if (inherits) {
        inheritAccess(target, temporary);
      }
      content.writeTo(channel);
      channel.force(true);
      Files.move(temporary, target, ATOMIC_MOVE);
    } catch (IOException | RuntimeException | Error e) {
      attempt("remove", temporary, () -> Files.deleteIfExists(temporary));
      throw e;
    }
    if (posix) { // Other systems cannot open a folder.
      syncFolder(folder);
    }
  }

  /** Runs the whole of a save to {@code path}, and words its failures. */
  static void saving(Path path, IoAction save) {
    // An interrupted thread often saves before it exits, and a FileChannel would close on it.
    boolean interrupted = Thread.interrupted();
    try {
      save.run();
    } catch (BadCheckpointException rejection) {
      throw rejection.ofSaving(path);
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot save " + path + ": " + e, e);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** The file is whole and in place by now, so a failure here does not fail the save. */
  static void syncFolder(Path folder) {
    try (FileChannel entries = FileChannel.open(folder, READ)) {
      entries.force(true);
    } catch (IOException e) {
      boolean unsupported = "Invalid argument".equals(e.getMessage()); // As on some network mounts.
      LOG.log(
          unsupported ? Level.DEBUG : Level.WARNING,
          () ->
              "Could not sync "
                  + folder
                  + ", so a power cut may bring back the earlier file: "
                  + e);
    }
  }

  /** Unlike {@link Path#toRealPath}, also follows a link to a file that does not exist yet. */
  private static Path followLinks(Path file) throws IOException {
    Path target = file;
    for (int links = 0; Files.isSymbolicLink(target); links++) {
      if (links == MAX_LINKS) {
        throw new FileSystemException(file.toString(), null, "its symbolic links form a loop");
      }
      target = target.resolveSibling(Files.readSymbolicLink(target));
    }
    return target;
  }

  private static void checkReplaceable(Path target) throws IOException {
    if (!Files.exists(target)) {
      if (!Files.isDirectory(Objects.requireNonNull(target.getParent()))) {
        throw new NoSuchFileException(target.toString(), null, "its folder does not exist");
      }
    } else if (!Files.isRegularFile(target)) {
      throw new FileSystemException(target.toString(), null, "it is not a regular file");
    } else if (!Files.isWritable(target)) {
      throw new AccessDeniedException(target.toString(), null, "it is read-only");
    }
  }

  private static FileChannel create(Path temporary) throws IOException {
    return FileChannel.open(temporary, CREATE_NEW, WRITE);
  }

  private static FileChannel createPrivate(Path temporary) throws IOException {
    var ownerOnly = PosixFilePermissions.fromString("rw-------");
    return FileChannel.open(
        temporary, Set.of(CREATE_NEW, WRITE), PosixFilePermissions.asFileAttribute(ownerOnly));
  }

  private static void inheritAccess(Path target, Path temporary) throws IOException {
    PosixFileAttributes old = Files.readAttributes(target, PosixFileAttributes.class);
    PosixFileAttributeView view =
        Files.getFileAttributeView(temporary, PosixFileAttributeView.class);
    attempt("set the group of", temporary, () -> view.setGroup(old.group()));
    attempt("set the permissions of", temporary, () -> view.setPermissions(old.permissions()));
  }

  /**
   * Deletes the temporary files of killed writers. It never opens this process's own, since closing
   * a file drops every lock that the process has on it. It also keeps a new, empty file, which may
   * be about to be locked.
   */
  private static void removeAbandonedTemporaries(Path folder) throws IOException {
    try (DirectoryStream<Path> temporaries =
        Files.newDirectoryStream(folder, TEMPORARY_PREFIX + "*" + TEMPORARY_SUFFIX)) {
      for (Path temporary : temporaries) {
        if (!temporary.getFileName().toString().startsWith(OWN_PREFIX)
            && Files.isRegularFile(temporary, NOFOLLOW_LINKS)) {
          attempt("remove", temporary, () -> removeUnlessLocked(temporary));
        }
      }
    }
  }

  private static void removeUnlessLocked(Path temporary) throws IOException {
    try (FileChannel channel = FileChannel.open(temporary, WRITE, NOFOLLOW_LINKS)) {
      Instant minuteAgo = Instant.now().minusSeconds(60);
      boolean old = Files.getLastModifiedTime(temporary).toInstant().isBefore(minuteAgo);
      if ((channel.size() > 0 || old) && channel.tryLock() != null) {
        Files.delete(temporary);
      }
    }
  }

  interface IoAction {
    void run() throws IOException;
  }

  /**
   * Runs an optional action and only logs a failure. Some file systems or permissions forbid it,
   * and that must not fail the save.
   */
  private static void attempt(String verb, Path temporary, IoAction action) {
    try {
      action.run();
    } catch (IOException | OverlappingFileLockException e) {
      LOG.log(Level.DEBUG, () -> "Could not " + verb + " " + temporary, e);
    }
  }
}
