package dev.descent.benchmarks.checkpoint;

import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static java.nio.file.StandardOpenOption.WRITE;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.benchmarks.harness.PythonPeer;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Rounds;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Side.Role;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Work;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import java.util.stream.Stream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** Saving and loading. */
@Command(
    name = "benchmarks/run checkpoints",
    description =
        "Times save beside a copy with fsync, and load and loadWeights beside two reads and"
            + " safetensors.torch.load_file with a copy into the tensors, which runs in $PYTHON or python3.")
public final class CheckpointSuite implements Suite<CheckpointSuite.Case> {
  /** AdamW on {@code tensors} weights, whose sizes go up by one from {@code size} and repeat. */
  enum Workload {
    LARGE(16, 4_000_000, DType.F32, Storage.FULL),
    COMPACT(16, 4_000_000, DType.BF16, Storage.COMPACT),
    MEDIUM(300, 50_000, DType.F32, Storage.FULL),
    MANY(10_000, 1_000, DType.F32, Storage.FULL),
    SMALL(4, 25_000, DType.F32, Storage.FULL);

    private final int tensors;
    private final int size;
    private final DType type;
    private final Storage storage;

    Workload(int tensors, int size, DType type, Storage storage) {
      this.tensors = tensors;
      this.size = size;
      this.type = type;
      this.storage = storage;
    }
  }

  enum Operation {
    SAVE,
    LOAD,
    /** loadWeights into an optimizer that has not stepped. */
    WEIGHTS,
    /** A load into an optimizer with bf16 state. */
    CONVERT
  }

  record Case(Operation operation, Workload workload) {}

  @Option(names = "--folder", description = "Where to write; by default the temporary folder.")
  private Path folder = Path.of(System.getProperty("java.io.tmpdir"));

  private final ByteBuffer buffer = ByteBuffer.allocateDirect(1 << 18);

  /** Runs the suite. */
  public static void main(String[] words) {
    System.exit(Runner.run(new CheckpointSuite(), words));
  }

  @Override
  public List<Case> cases() {
    return Stream.of(Workload.values())
        .flatMap(workload -> Stream.of(Operation.values()).map(each -> new Case(each, workload)))
        .toList();
  }

  @Override
  public String name(Case subject) {
    return (subject.operation + "/" + subject.workload).toLowerCase(Locale.ROOT);
  }

  @Override
  public void run(List<Case> cases, Runner runner) throws IOException {
    Path scratch = Files.createTempDirectory(folder, "descent-benchmark");
    Path file = scratch.resolve("checkpoint");
    Path copy = scratch.resolve("copy");
    try (PythonPeer peer = runner.startPeer("checkpoint_peer")) {
      for (Case subject : cases) {
        runner.measure(
            name(subject), () -> List.of(measure(subject, file, copy, peer, runner.rounds())));
      }
    } finally {
      Files.deleteIfExists(file);
      Files.deleteIfExists(copy);
      Files.delete(scratch);
    }
  }

  private Result measure(Case subject, Path file, Path copy, PythonPeer peer, Rounds rounds)
      throws IOException {
    try (Device device = Device.cpu()) {
      List<Side> sides = new ArrayList<>();
      sides.add(Side.descent(Timer.of(prepare(subject, device, file))));
      sides.add(
          subject.operation == Operation.SAVE
              ? new Side(
                  Role.BASELINE, "copy with fsync", Timer.of(() -> copyWithFsync(file, copy)))
              : new Side(Role.BASELINE, "two reads", Timer.of(() -> readTwice(file))));
      sides.forEach(rounds::warmUp);
      if (subject.operation == Operation.LOAD || subject.operation == Operation.WEIGHTS) {
        sides.addAll(peer.prepare(Map.of("file", file.toString())));
      }
      return new Result(
          Setup.of(device, peer.about()),
          name(subject),
          rounds.time(sides),
          List.of(new Result.Detail("MB", Files.size(file) / 1e6)));
    }
  }

  /** Saves an optimizer to the file, and returns Descent's side of a case. */
  static Work prepare(Case subject, Device device, Path file) throws IOException {
    List<Parameter> parameters = parameters(device, subject.workload);
    Optimizer saved = adamW(device, parameters, subject.workload.storage);
    saved.step();
    if (subject.operation == Operation.WEIGHTS) {
      Path folder = Objects.requireNonNull(file.getParent());
      saved.saveWeights(folder);
      Files.move(folder.resolve("model.safetensors"), file, REPLACE_EXISTING);
      Optimizer fresh = adamW(device, parameters, subject.workload.storage);
      return () -> fresh.loadWeights(file);
    }
    saved.save(file);
    Optimizer loaded =
        subject.operation == Operation.CONVERT ? adamW(device, parameters, Storage.BF16) : saved;
    return subject.operation == Operation.SAVE ? () -> saved.save(file) : () -> loaded.load(file);
  }

  private static Optimizer adamW(Device device, List<Parameter> parameters, Storage storage) {
    return Optimizer.builder(device).add(Rule.adamW(1e-3), parameters, storage).build();
  }

  private static List<Parameter> parameters(Device device, Workload workload) {
    Random random = new Random(1);
    float[] values = new float[workload.size + 50];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextFloat() - 0.5f;
    }
    Tensor gradients = device.allocate(workload.type, values.length);
    gradients.copyFrom(values);
    List<Parameter> parameters = new ArrayList<>();
    for (int i = 0; i < workload.tensors; i++) {
      long size = workload.size + i % 50L;
      Tensor weight = device.allocate(workload.type, size);
      parameters.add(new Parameter("layers." + i + ".weight", weight, gradients.slice(0, size)));
    }
    return parameters;
  }

  private static void copyWithFsync(Path file, Path copy) {
    try (FileChannel channel = FileChannel.open(Files.copy(file, copy, REPLACE_EXISTING), WRITE)) {
      channel.force(true);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Reads into a buffer that stays in the cache, and keeps nothing: no reader can do less. */
  private void readTwice(Path file) {
    for (int pass = 0; pass < 2; pass++) {
      try (FileChannel channel = FileChannel.open(file)) {
        while (channel.read(buffer) >= 0) {
          buffer.clear();
        }
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }
}
