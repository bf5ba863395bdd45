package dev.descent.internal.checkpoint;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardOpenOption.CREATE_NEW;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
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
 * Replaces a file so that at any moment, and after a power cut, it is either the old one or the new
 * one, whole. The new one grows as a draft beside it, locked for as long as its writer lives.
 */
public final class AtomicFile {
  private static final System.Logger LOG = System.getLogger(AtomicFile.class.getName());
  private static final String DRAFT_PREFIX = ".descent-";
  private static final String DRAFT_SUFFIX = ".partial";
  private static final String OWN_PREFIX = DRAFT_PREFIX + UUID.randomUUID() + "-";
  private static final AtomicLong DRAFTS = new AtomicLong();
  private static final int MAX_LINKS = 40;

  /** Writes a file's bytes. */
  public interface Content {
    void writeTo(FileChannel channel) throws IOException;
  }

  private AtomicFile() {}

  /** Writes through symbolic links, and keeps the old file's permissions. */
  public static void replace(Path file, Content content) throws IOException {
    Path target = followLinks(file.toAbsolutePath());
    checkReplaceable(target);
    Path folder = Objects.requireNonNull(target.getParent());
    removeAbandonedDrafts(folder);
    Path draft = folder.resolve(OWN_PREFIX + DRAFTS.incrementAndGet() + DRAFT_SUFFIX);
    boolean posix = folder.getFileSystem().supportedFileAttributeViews().contains("posix");
    boolean inherits = posix && Files.exists(target);
    try (FileChannel channel = inherits ? createPrivate(draft) : create(draft)) {
      attempt("lock", draft, channel::tryLock);
      if (inherits) {
        inheritAccess(target, draft);
      }
      content.writeTo(channel);
      channel.force(true);
      Files.move(draft, target, ATOMIC_MOVE);
    } catch (IOException | RuntimeException | Error e) {
      attempt("remove", draft, () -> Files.deleteIfExists(draft));
      throw e;
    }
    if (posix) { // Elsewhere a folder cannot be opened.
      syncFolder(folder);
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

  private static FileChannel create(Path draft) throws IOException {
    return FileChannel.open(draft, CREATE_NEW, WRITE);
  }

  private static FileChannel createPrivate(Path draft) throws IOException {
    var ownerOnly = PosixFilePermissions.fromString("rw-------");
    return FileChannel.open(
        draft, Set.of(CREATE_NEW, WRITE), PosixFilePermissions.asFileAttribute(ownerOnly));
  }

  private static void inheritAccess(Path target, Path draft) throws IOException {
    PosixFileAttributes old = Files.readAttributes(target, PosixFileAttributes.class);
    PosixFileAttributeView view = Files.getFileAttributeView(draft, PosixFileAttributeView.class);
    attempt("set the group of", draft, () -> view.setGroup(old.group()));
    attempt("set the permissions of", draft, () -> view.setPermissions(old.permissions()));
  }

  /**
   * Frees the space that killed writers have left taken. This process's own drafts are not even
   * opened, since closing a file drops every lock that the process has on it. A new, empty draft
   * may be one that is about to be locked.
   */
  private static void removeAbandonedDrafts(Path folder) throws IOException {
    try (DirectoryStream<Path> drafts =
        Files.newDirectoryStream(folder, DRAFT_PREFIX + "*" + DRAFT_SUFFIX)) {
      for (Path draft : drafts) {
        if (!draft.getFileName().toString().startsWith(OWN_PREFIX)
            && Files.isRegularFile(draft, NOFOLLOW_LINKS)) {
          attempt("remove", draft, () -> removeUnlessLocked(draft));
        }
      }
    }
  }

  private static void removeUnlessLocked(Path draft) throws IOException {
    try (FileChannel channel = FileChannel.open(draft, WRITE, NOFOLLOW_LINKS)) {
      Instant minuteAgo = Instant.now().minusSeconds(60);
      boolean old = Files.getLastModifiedTime(draft).toInstant().isBefore(minuteAgo);
      if ((channel.size() > 0 || old) && channel.tryLock() != null) {
        Files.delete(draft);
      }
    }
  }

  private interface Chore {
    void run() throws IOException;
  }

  /** Does what some file systems or users may not, and what is no reason to lose a checkpoint. */
  private static void attempt(String verb, Path draft, Chore chore) {
    try {
      chore.run();
    } catch (IOException | OverlappingFileLockException e) {
      LOG.log(Level.DEBUG, () -> "Could not " + verb + " " + draft, e);
    }
  }
}
