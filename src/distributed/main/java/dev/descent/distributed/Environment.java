package dev.descent.distributed;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.function.IntSupplier;

/**
 * The variables with which torchrun, or a Slurm script, describes a worker.
 *
 * @param visibleGpus counts the GPUs that this process can open
 */
record Environment(Map<String, String> variables, IntSupplier visibleGpus) {
  private static final System.Logger LOG = System.getLogger(Worker.class.getName());
  private static final int MAX_PORT = 65_535;

  Worker.Builder builder() {
    Worker.Builder builder = Worker.builder(number("RANK"), number("WORLD_SIZE"));
    int port = text("MASTER_PORT").isEmpty() ? Worker.Builder.DEFAULT_PORT : number("MASTER_PORT");
    if (port < 1 || port > MAX_PORT) {
      throw new IllegalArgumentException(
          "MASTER_PORT is %d; it must be from 1 to %d".formatted(port, MAX_PORT));
    }
    String host = text("MASTER_ADDR");
    builder.meetAt(
        host.isEmpty()
            ? new InetSocketAddress(InetAddress.getLoopbackAddress(), port)
            : new InetSocketAddress(host, port));
    if (!text("LOCAL_RANK").isEmpty()) {
      chooseGpu(builder, number("LOCAL_RANK"));
    }
    if (!text("DESCENT_SECRET").isEmpty()) {
      builder.secret(text("DESCENT_SECRET"));
    }
    return builder.launchedWith(
        text("TORCHELASTIC_USE_AGENT_STORE").equals("True"),
        text("LOCAL_WORLD_SIZE").equals(text("WORLD_SIZE"))
            || text("SLURM_JOB_NUM_NODES").equals("1"));
  }

  /** Slurm's {@code --gpus-per-task} shows each task its own GPUs alone, numbered from 0. */
  private void chooseGpu(Worker.Builder builder, int localRank) {
    if (localRank < 0) {
      throw new IllegalArgumentException("LOCAL_RANK is " + localRank + "; it must be at least 0");
    }
    int gpus = visibleGpus.getAsInt();
    if (gpus > 0) {
      builder.gpu(localRank % gpus);
    } else if (Files.exists(Path.of("/dev/nvidiactl"))) {
      LOG.log(
          System.Logger.Level.WARNING,
          "This host has an NVIDIA driver, but the worker finds no GPU and so takes the CPU."
              + " A GPU needs descent-cuda on the class path");
    }
  }

  private String text(String name) {
    return variables.getOrDefault(name, "").strip();
  }

  private int number(String name) {
    String text = text(name);
    try {
      return Integer.parseInt(text);
    } catch (NumberFormatException e) {
      throw new IllegalArgumentException(
          "The environment variable %s is %s; it must be a whole number"
              .formatted(name, text.isEmpty() ? "not set" : "'" + text + "'"),
          e);
    }
  }
}
