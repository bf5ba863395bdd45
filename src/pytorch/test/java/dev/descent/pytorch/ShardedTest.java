package dev.descent.pytorch;

import static dev.descent.pytorch.Model.floats;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Rule;
import dev.descent.distributed.MemoryNetwork;
import dev.descent.distributed.Toy;
import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerThreads;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SequencedMap;
import java.util.function.Consumer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.global.torch;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Workers as threads, on the CPU. Each step has six rows, which they split evenly. */
class ShardedTest {
  private static final int WIDTH = 16;

  /** A network of three matrices, whose first weights depend on the rank. */
  private static final class Replica implements AutoCloseable {
    final SequencedMap<String, Tensor> weights = new LinkedHashMap<>();
    final TorchOptimizer optimizer;
    final int rank;
    final int workers;

    Replica(Worker worker, int hidden) {
      rank = worker == null ? 0 : worker.rank();
      workers = worker == null ? 1 : worker.worldSize();
      weights.put("in", matrix(10 * rank, hidden, WIDTH).requires_grad_());
      weights.put("middle", matrix(10 * rank + 1, WIDTH, hidden)); // Frozen at first.
      weights.put("out", matrix(10 * rank + 2, WIDTH, WIDTH).requires_grad_());
      TorchOptimizer.Builder builder =
          TorchOptimizer.builder(weights)
              .add(Rule.momentum(0.1))
              .stages(stages -> stages.clipNorm(0.05).zeroGradients());
      if (worker != null) {
        builder.shard(worker);
      }
      long planned = builder.stateBytes();
      optimizer = builder.build();
      assertThat(optimizer.plannedStateBytes()).isEqualTo(planned);
    }

    void backward(int batch) {
      try (PointerScope _ = new PointerScope()) {
        Tensor x = matrix(100 + batch, 6, WIDTH).narrow(0, 6L * rank / workers, 6 / workers);
        for (Tensor weight : weights.values()) {
          x = torch.linear(x, weight).tanh();
        }
        x.sub(new Scalar(1)).square().mean().backward();
      }
    }

    void train(int until) {
      for (int step = (int) optimizer.report().attemptedSteps(); step < until; step++) {
        weights.get("middle").set_requires_grad(step >= 2);
        weights.get("in").set_requires_grad(step != 4);
        backward(step);
        optimizer.step();
      }
    }

    float[] all() {
      try (PointerScope _ = new PointerScope()) {
        Tensor[] tensors = weights.values().toArray(Tensor[]::new);
        return floats(torch.parameters_to_vector(new TensorVector(tensors)));
      }
    }

    @Override
    public void close() {
      optimizer.close();
    }
  }

  private static Tensor matrix(int seed, int rows, int columns) {
    float[] values = new float[rows * columns];
    Random random = new Random(seed);
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) (random.nextGaussian() / Math.sqrt(columns));
    }
    return Tensor.create(values, rows, columns);
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void workersMatchOneOnTheCombinedBatchAndResumeExactly(int workers, @TempDir Path folder) {
    try (Replica single = new Replica(null, 33)) {
      single.train(8);
      List<float[]> results =
          WorkerThreads.run(
              workers,
              worker -> {
                try (Replica unbroken = new Replica(worker, 33);
                    Replica resumed = new Replica(worker, 33)) {
                  unbroken.train(4);
                  unbroken.optimizer.save(folder);
                  unbroken.train(8);
                  resumed.optimizer.load(folder);
                  resumed.train(8);
                  assertThat(resumed.all()).isEqualTo(unbroken.all());
                  assertThat(resumed.optimizer.report()).isEqualTo(unbroken.optimizer.report());
                  return unbroken.all();
                }
              });
      assertThat(results).containsOnly(results.getFirst());
      Toy.assertClose(results.getFirst(), single.all(), 1e-6);
    }
  }

  @Test
  void gradientsTravelDuringBackwardAndNoLaterChangeIsLost() {
    MemoryNetwork network = new MemoryNetwork();
    network.run(
        2,
        worker -> {
          // Large enough for several rounds, since the last gradient waits for the step.
          try (Replica early = new Replica(worker, 40_000);
              Replica plain = new Replica(worker, 40_000)) {
            plain.optimizer.setOverlap(false);
            List<Consumer<Replica>> changes =
                List.of(
                    _ -> System.gc(), // The hooks must outlive it.
                    r -> r.weights.get("out").grad().mul_(new Scalar(3)),
                    r -> torch.clip_grad_norm_(r.weights.get("out"), 1e-3),
                    r -> r.weights.get("out").grad().data_ptr_float().put(7),
                    r -> r.weights.get("out").mutable_grad().put(matrix(7, WIDTH, WIDTH)),
                    r -> {
                      r.optimizer.zeroGrad();
                      r.backward(51);
                    });
            for (Consumer<Replica> change : changes) {
              int until = Math.max(6, (int) early.optimizer.report().steps() + 1);
              early.train(until);
              plain.train(until);
              long before = network.bytes(1);
              worker.sum(0);
              early.backward(50);
              network.awaitEarlyBytes(before);
              plain.backward(50);
              for (Replica replica : List.of(early, plain)) {
                change.accept(replica);
                replica.optimizer.step();
              }
              assertThat(early.all()).isEqualTo(plain.all());
            }
            early.close();
            early.backward(0); // The hooks are gone.
            return null;
          }
        });
  }

  @Test
  void addedParametersStartFromWorkerZerosValues() {
    WorkerThreads.run(
        2,
        worker -> {
          try (Replica replica = new Replica(worker, 4)) {
            replica.train(1);
            Tensor frozen = matrix(worker.rank(), 2, 2);
            Tensor trainable = matrix(worker.rank(), 2, 2).requires_grad_();
            replica.optimizer.add(Map.of("frozen", frozen, "trainable", trainable));
            return assertThat(List.of(floats(frozen), floats(trainable)))
                .containsOnly(floats(matrix(0, 2, 2)));
          }
        });
  }

  @Test
  void whatCannotBeShardedIsRefusedOnEveryWorker() {
    WorkerThreads.run(
        2,
        worker -> {
          try (Replica replica = new Replica(worker, 4)) {
            assertThatIllegalArgumentException()
                .isThrownBy(
                    TorchOptimizer.builder(replica.weights)
                            .addSparse(Rule.sgd(1), (_, _) -> true)
                            .shard(worker)
                        ::build)
                .withMessageContaining("addSparse cannot be sharded");
            if (worker.rank() == 0) {
              replica.backward(0);
            }
            return assertThatThrownBy(replica.optimizer::step)
                .hasMessageContaining("No parameter has a gradient");
          }
        });
  }
}
