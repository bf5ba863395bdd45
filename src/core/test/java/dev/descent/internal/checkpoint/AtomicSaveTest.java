package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.Training.adamW;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What a save does to the file system, also when it fails or is killed. */
@EnabledOnOs({OS.LINUX, OS.MAC})
class AtomicSaveTest extends OnCpu {
  /** The other process: it saves 48 MB, or stops in the middle of a file until it is killed. */
  public static void main(String[] arguments) throws IOException {
    Path file = Path.of(arguments[1]);
    if (arguments[0].equals("stall")) {
      AtomicFile.replace(
          file,
          channel -> {
            channel.write(ByteBuffer.allocate(100));
            System.out.println("halfway");
            System.in.read();
          });
      return;
    }
    try (Device device = Device.cpu(1)) {
      Parameter large = new Parameter("w", device.allocate(DType.F32, 4_000_000), null);
      Optimizer.builder(device).add(Rule.adam(1), List.of(large)).build().save(file);
    } catch (UncheckedIOException e) {
      System.out.println(e.getMessage());
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aFolderThatCannotBeSyncedDoesNotFailTheSave() throws IOException {
    Path unsyncable = Path.of("/proc");
    try (FileChannel channel = FileChannel.open(unsyncable)) {
      assertThatIOException().isThrownBy(() -> channel.force(true));
    }
    assertThatNoException().isThrownBy(() -> AtomicFile.syncFolder(unsyncable));
  }

  @Test
  @Timeout(60)
  void aKillLeavesTheOldFileAndTheNextSaveClearsUp() throws Exception {
    Optimizer optimizer = adamW(device).build();
    Process writer = start("unlimited", "stall");
    byte[] old;
    try {
      assertThat(writer.inputReader(UTF_8).readLine()).isEqualTo("halfway");
      optimizer.save(file);
      old = Files.readAllBytes(file);
      assertThat(folder.toFile().list()).as("a living writer keeps its draft").hasSize(2);
    } finally {
      writer.toHandle().destroyForcibly();
      writer.waitFor();
    }
    assertThat(file).hasBinaryContent(old);
    optimizer.save(file);
    assertThat(folder.toFile().list()).containsExactly("run.safetensors");
  }

  @Test
  @Timeout(60)
  void runningOutOfRoomLeavesTheOldFileAndNothingElse() throws Exception {
    Files.writeString(file, "old");
    Process writer = start("20000", "save");
    assertThat(writer.inputReader(UTF_8).readLine()).startsWith("Cannot save " + file);
    assertThat(writer.waitFor()).isZero();
    assertThat(file).hasContent("old");
    assertThat(folder.toFile().list()).containsExactly("run.safetensors");
  }

  @Test
  void anEmptyDraftIsRemovedOnceItCannotBeANewWritersOwn() throws IOException {
    Path draft = Files.createFile(folder.resolve(".descent-killed-1.partial"));
    Optimizer optimizer = adamW(device).build();
    optimizer.save(file);
    assertThat(draft).exists();
    Files.setLastModifiedTime(draft, FileTime.fromMillis(0));
    optimizer.save(file);
    assertThat(draft).doesNotExist();
  }

  @Test
  void linksAreWrittenThrough() throws IOException {
    Path link = Files.createSymbolicLink(folder.resolve("latest"), file.getFileName());
    Optimizer optimizer = adamW(device).build();
    optimizer.save(link, Map.of("save", "first"));
    optimizer.save(link, Map.of("save", "second"));
    assertThat(link).isSymbolicLink();
    assertThat(optimizer.load(file)).containsEntry("save", "second");
  }

  @ParameterizedTest
  @ValueSource(strings = {"rw-------", "rw-rw-r--"})
  void permissionsAreKept(String text) throws IOException {
    Files.setPosixFilePermissions(Files.createFile(file), PosixFilePermissions.fromString(text));
    adamW(device).build().save(file);
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(file))).isEqualTo(text);
  }

  @Test
  void aNewFileIsLikeAnyOtherEvenWithTheLongestName() throws IOException {
    Path longest = folder.resolve("n".repeat(255));
    adamW(device).build().save(longest);
    assertThat(Files.getPosixFilePermissions(longest))
        .isEqualTo(Files.getPosixFilePermissions(Files.createFile(file)));
  }

  @ParameterizedTest
  @CsvSource({"., not a regular file", "absent/run, folder does not exist", "loop, form a loop"})
  void aPathThatCannotBeAFileIsRefused(String name, String cause) throws IOException {
    Files.createSymbolicLink(folder.resolve("loop"), Path.of("loop"));
    assertThatThrownBy(() -> adamW(device).build().save(folder.resolve(name)))
        .isInstanceOf(UncheckedIOException.class)
        .hasMessageContaining(cause);
    assertThat(folder.toFile().list()).containsExactly("loop");
  }

  @Test
  void anInterruptedThreadCanStillSave() {
    Optimizer optimizer = adamW(device).build();
    Thread.currentThread().interrupt();
    try {
      optimizer.save(file, Map.of("why", "stopping"));
    } finally {
      assertThat(Thread.interrupted()).isTrue();
    }
    assertThat(optimizer.load(file)).containsEntry("why", "stopping");
  }

  /** A limit on the size of files fails a write as a full disk does. */
  private Process start(String fileLimit, String job) throws IOException {
    return new ProcessBuilder(
            "sh",
            "-c",
            "ulimit -f \"$0\" && exec \"$@\"",
            fileLimit,
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "--add-modules=jdk.incubator.vector",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            System.getProperty("java.class.path"),
            AtomicSaveTest.class.getName(),
            job,
            file.toString())
        .redirectError(ProcessBuilder.Redirect.DISCARD)
        .start();
  }
}
