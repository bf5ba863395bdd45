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
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** Prints the medians of rounds in which each side runs once, since a disk's speed drifts. */
@Command(
    name = "checkpoint",
    mixinStandardHelpOptions = true,
    description =
        "Times save against a copy with fsync, and load against two reads and"
            + " safetensors.torch.load_file, which runs in $PYTHON.")
public final class CheckpointBenchmark implements Callable<Integer> {
  /** AdamW on {@code tensors} weights, whose sizes go up by one from {@code size} and repeat. */
  enum Case {
    LARGE(16, 4_000_000, DType.F32, Storage.FULL),
    COMPACT(16, 4_000_000, DType.BF16, Storage.COMPACT),
    MEDIUM(300, 50_000, DType.F32, Storage.FULL),
    MANY(10_000, 1_000, DType.F32, Storage.FULL),
    SMALL(4, 25_000, DType.F32, Storage.FULL);

    private final int tensors;
    private final int size;
    private final DType type;
    private final Storage storage;

    Case(int tensors, int size, DType type, Storage storage) {
      this.tensors = tensors;
      this.size = size;
      this.type = type;
      this.storage = storage;
    }
  }

  private interface Job {
    void run() throws IOException;
  }

  private interface Timer {
    double millis() throws IOException;
  }

  @Option(names = "--peer-script", hidden = true)
  private Path peerScript = Path.of("benchmarks/peers/checkpoint_load.py");

  @Option(names = "--folder", description = "Where to write; by default the temporary folder.")
  private Path folder = Path.of(System.getProperty("java.io.tmpdir"));

  @Option(names = "--cases", split = ",", description = "Any of ${COMPLETION-CANDIDATES}.")
  private List<Case> cases = List.of(Case.values());

  @Option(names = "--rounds", description = "By default ${DEFAULT-VALUE}.")
  private int rounds = 7;

  private final ByteBuffer buffer = ByteBuffer.allocateDirect(1 << 18);

  /** Runs the benchmark. */
  public static void main(String[] arguments) {
    CommandLine command = new CommandLine(new CheckpointBenchmark());
    System.exit(command.setCaseInsensitiveEnumValuesAllowed(true).execute(arguments));
  }

  @Override
  public Integer call() throws IOException {
    System.out.println(
        "| Case | MB | Save, ms | Copy with fsync, ms | Speed | Load, ms | Two reads, ms | Speed"
            + " | load_file, ms | Load into bf16 state, ms |");
    System.out.println("| --- ".repeat(10) + "|");
    Path scratch = Files.createTempDirectory(folder, "descent-benchmark");
    Path file = scratch.resolve("checkpoint");
    Path copy = scratch.resolve("copy");
    try (Safetensors peer = new Safetensors(peerScript)) {
      for (Case workload : cases) {
        measure(workload, file, copy, peer);
      }
    } finally {
      Files.deleteIfExists(file);
      Files.deleteIfExists(copy);
      Files.delete(scratch);
    }
    return 0;
  }

  private void measure(Case workload, Path file, Path copy, Safetensors peer) throws IOException {
    try (Device device = Device.cpu()) {
      List<Parameter> parameters = parameters(device, workload);
      Optimizer optimizer = adamW(device, parameters, workload.storage);
      Optimizer converted = adamW(device, parameters, Storage.BF16);
      optimizer.step();
      double[] saving =
          medians(timed(() -> optimizer.save(file)), timed(() -> copyWithFsync(file, copy)));
      double[] loading =
          medians(
              timed(() -> optimizer.load(file)),
              timed(() -> readTwice(file)),
              () -> peer.load(file),
              timed(() -> converted.load(file)));
      System.out.printf(
          "| %s | %.0f | %.1f | %.1f | %.0f%% | %.1f | %.1f | %.0f%% | %.1f | %.1f |%n",
          workload,
          Files.size(file) / 1e6,
          saving[0],
          saving[1],
          100 * saving[1] / saving[0],
          loading[0],
          loading[1],
          100 * loading[1] / loading[0],
          loading[2],
          loading[3]);
    }
  }

  private static Optimizer adamW(Device device, List<Parameter> parameters, Storage storage) {
    return Optimizer.builder(device).add(Rule.adamW(1e-3), parameters, storage).build();
  }

  private static List<Parameter> parameters(Device device, Case workload) {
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

  private static Timer timed(Job job) {
    return () -> {
      long start = System.nanoTime();
      job.run();
      return (System.nanoTime() - start) / 1e6;
    };
  }

  private double[] medians(Timer... jobs) throws IOException {
    double[][] millis = new double[jobs.length][rounds];
    for (int round = 0; round < rounds; round++) {
      for (int job = 0; job < jobs.length; job++) {
        millis[job][round] = jobs[job].millis();
      }
    }
    return Arrays.stream(millis)
        .mapToDouble(times -> Arrays.stream(times).sorted().toArray()[rounds / 2])
        .toArray();
  }

  private static void copyWithFsync(Path file, Path copy) throws IOException {
    Files.copy(file, copy, REPLACE_EXISTING);
    try (FileChannel channel = FileChannel.open(copy, WRITE)) {
      channel.force(true);
    }
  }

  /** Reads into a buffer that stays in the cache, and keeps nothing: no reader can do less. */
  private void readTwice(Path file) throws IOException {
    for (int pass = 0; pass < 2; pass++) {
      try (FileChannel channel = FileChannel.open(file)) {
        while (channel.read(buffer) >= 0) {
          buffer.clear();
        }
      }
    }
  }
}
