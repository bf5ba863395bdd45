package dev.descent.benchmarks.step;

import static java.util.Objects.requireNonNull;

import com.sun.management.ThreadMXBean;
import dev.descent.Adam;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.benchmarks.harness.Deadline;
import dev.descent.benchmarks.harness.Work;
import java.lang.management.ManagementFactory;

/** Our side of a case: an optimizer that steps through the public API. */
final class Steps implements Work, AutoCloseable {
  private static final double WINDOW_SECONDS = 0.2;
  private static final double LONGEST_WARM_UP_SECONDS = 5;

  /** Vector code allocates far more than this for a step until the JIT has compiled it. */
  private static final long COMPILED_HEAP_BYTES = 4096;

  private final Case subject;
  private final Inputs inputs;
  private final Optimizer optimizer;
  private final Rule otherRule;
  private int batch;

  Steps(Device device, Case subject, Inputs inputs) {
    this.subject = subject;
    this.inputs = inputs;
    Optimizer.Builder builder =
        Optimizer.builder(device)
            .add(subject.variant().rule(subject.method()), inputs.parameters());
    optimizer = subject.variant().configure(builder).build();
    Rule rule = subject.method().rule();
    otherRule = rule instanceof Adam adam ? adam.withBetas(0.85, 0.99) : rule;
  }

  /** Stands in for the backward pass: on gradients left at zero, moments would turn subnormal. */
  @Override
  public void prepare() {
    if (subject.variant() == Variant.BF16) {
      inputs.refillGradients();
    }
  }

  @Override
  public void run() {
    bind();
    optimizer.step();
  }

  /** Makes the calls that come before each step. They are timed with it. */
  private void bind() {
    batch = (batch + 1) % Variant.BATCHES;
    if (subject.variant().isSparse()) {
      Parameter table = inputs.parameters().getFirst();
      optimizer.setGradient(
          table.name(), inputs.batches().get(batch), requireNonNull(table.gradient()));
    } else if (subject.variant() == Variant.SET_RULE) {
      optimizer.setRule(0, batch % 2 == 0 ? subject.method().rule() : otherRule);
    }
  }

  /** Steps for at least {@code seconds}, and on until the loops are compiled. */
  void warmUp(double seconds) {
    Deadline least = Deadline.in(seconds);
    Deadline most = Deadline.in(LONGEST_WARM_UP_SECONDS);
    boolean compiled;
    do {
      compiled = heapBytes(WINDOW_SECONDS) < COMPILED_HEAP_BYTES;
    } while (!least.passed() || (!compiled && !most.passed()));
  }

  /** Steps for {@code seconds}, and returns what all threads allocated in an average step(). */
  private long heapBytes(double seconds) {
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    Deadline deadline = Deadline.in(seconds);
    long steps = 0;
    long bytes = 0;
    do {
      prepare();
      bind();
      long before = threads.getTotalThreadAllocatedBytes();
      optimizer.step();
      bytes += threads.getTotalThreadAllocatedBytes() - before;
      steps++;
      optimizer.synchronize();
    } while (!deadline.passed());
    return bytes / steps;
  }

  /** Returns the bytes that the steps range over. */
  long workingSet() {
    return inputs.bytes() + optimizer.stateBytes();
  }

  /** Throws if the latest step did less than its whole work, which would flatter its time. */
  void verify() {
    if (optimizer.report().skipped()) {
      throw new IllegalStateException(subject.name() + " skipped its step");
    }
  }

  @Override
  public void close() {
    optimizer.close();
  }
}
