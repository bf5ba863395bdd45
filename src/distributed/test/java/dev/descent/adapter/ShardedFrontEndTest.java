package dev.descent.adapter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CustomRule;
import dev.descent.Device;
import dev.descent.Lamb;
import dev.descent.OptimizerSpec;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.Tensor;
import dev.descent.contract.Fixtures;
import dev.descent.contract.RuleTable;
import dev.descent.distributed.ShardedOptimizer;
import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerThreads;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * The contract of the front ends on two workers. Both get the same gradients, whose mean is exact,
 * and must give the same answers.
 */
class ShardedFrontEndTest extends FrontEndContract {
  private static final int WORKERS = 2;
  private static final Map<String, float[]> ONES =
      Map.of(
          "a",
          Fixtures.filled(FrontEnd.SIDE * FrontEnd.SIDE, 1),
          "b",
          Fixtures.filled(FrontEnd.SIDE * FrontEnd.SIDE, 1));

  @Override
  protected FrontEnd open() {
    return new Replicas();
  }

  @Override
  protected double normTolerance() {
    return 1e-6;
  }

  /** One rule whose tensors are cut, and one whose tensors stay whole. StepTest has them all. */
  static List<RuleTable.Row> twoRules() {
    return Stream.of(CustomRule.class, Lamb.class)
        .map(
            type ->
                RuleTable.rows().stream()
                    .filter(row -> type.isInstance(row.rule()))
                    .findFirst()
                    .orElseThrow())
        .toList();
  }

  @Override
  @ParameterizedTest
  @MethodSource("twoRules")
  void followsFreezingThawingAndUnreachedParameters(RuleTable.Row row) {
    super.followsFreezingThawingAndUnreachedParameters(row);
  }

  @Override
  @ParameterizedTest
  @MethodSource("twoRules")
  void resumesBitForBitWithTheFrozenSetChangingOnBothSides(RuleTable.Row row) {
    super.resumesBitForBitWithTheFrozenSetChangingOnBothSides(row);
  }

  @Test
  void aParameterThatIsFrozenOnOneWorkerOnlyIsRefusedUntilAllAgree() {
    try (Replicas replicas = trainedOnce()) {
      float[] before = replicas.weights("a");
      replicas.all.getLast().model.setFrozen("a", true);
      replicas.backward(ONES);
      assertThatThrownBy(replicas::step).hasMessageContaining("'a' is frozen on some workers only");
      assertThatThrownBy(replicas::step).isInstanceOf(RuntimeException.class);
      replicas.setFrozen("a", true);
      replicas.step();
      assertThat(replicas.weights("a")).isEqualTo(before);
    }
  }

  @Test
  void aFrozenParameterThatTheModelGainsGetsWorkerZerosValuesInTheNextStep() {
    try (Replicas replicas = trainedOnce()) {
      for (Replica replica : replicas.all) {
        Tensor weight = replica.model.device().wrap(new float[] {1 + replica.worker.rank()});
        replica.model.put("late", new PlainFrontEnd.Variable(weight));
      }
      replicas.setFrozen("late", true);
      replicas.backward(ONES);
      replicas.step();
      assertThat(replicas.weights("late")).containsExactly(1);
    }
  }

  private static Replicas trainedOnce() {
    Replicas replicas = new Replicas();
    replicas.start(List.of(ParameterGroup.of(Rule.sgd(1))), _ -> {});
    replicas.backward(ONES);
    replicas.step();
    return replicas;
  }

  /** One worker's model. It stands in for the worker, to see the sharded optimizer. */
  private static final class Replica implements WorkerGroup {
    final PlainFrontEnd model = new PlainFrontEnd(Device.cpu(1));
    final Worker worker;
    ModelOptimizer optimizer;
    ShardedOptimizer sharded;

    Replica(Worker worker) {
      this.worker = worker;
    }

    @Override
    public int worldSize() {
      return worker.worldSize();
    }

    @Override
    public double sum(double value) {
      return worker.sum(value);
    }

    @Override
    public DataParallelOptimizer shard(OptimizerSpec spec) {
      sharded = worker.shard(spec);
      return sharded;
    }

    @Override
    public long stateBytes(OptimizerSpec spec) {
      return worker.stateBytes(spec);
    }
  }

  private static final class Replicas implements FrontEnd {
    private final List<Replica> all =
        WorkerThreads.join(WORKERS).stream().map(Replica::new).toList();

    @Override
    public void tie() {
      all.forEach(replica -> replica.model.tie());
    }

    @Override
    public ModelControls start(List<ParameterGroup> groups, Consumer<Stages.Builder> settings) {
      Stages stages = Stages.NONE.with(settings.andThen(Stages.Builder::zeroGradients));
      NAMES.forEach(name -> all.getLast().model.get(name).weight.copyFrom(new float[SIDE * SIDE]));
      together(r -> () -> r.optimizer = new ModelOptimizer(r.model, groups, stages, r));
      return (ModelControls)
          Proxy.newProxyInstance(
              ModelControls.class.getClassLoader(),
              new Class<?>[] {ModelControls.class},
              (_, method, arguments) -> control(method, arguments));
    }

    @Override
    public void setFrozen(String name, boolean frozen) {
      all.forEach(replica -> replica.model.setFrozen(name, frozen));
    }

    @Override
    public void backward(Map<String, float[]> gradients) {
      for (Replica replica : all) {
        replica.model.backward(gradients);
        gradients.keySet().forEach(replica.optimizer::gradientReady);
      }
    }

    @Override
    public void step() {
      together(replica -> Executors.callable(replica.optimizer::step));
    }

    @Override
    public float[] weights(String name) {
      float[] first = all.getFirst().model.weights(name);
      assertThat(Arrays.mismatch(first, all.getLast().model.weights(name))).isEqualTo(-1);
      return first;
    }

    @Override
    public void close() {
      all.forEach(replica -> replica.worker.close());
      all.forEach(replica -> replica.model.close());
    }

    private Object control(Method method, Object[] arguments) throws NoSuchMethodException {
      if (method.getName().equals("stateBytes")) {
        return all.stream()
            .mapToLong(r -> r.sharded.stateBytes() - r.sharded.exchangeBytes())
            .sum();
      }
      if (method.getName().equals("state")) {
        return joinedFirstMoment((String) arguments[0]);
      }
      Method own = ModelOptimizer.class.getMethod(method.getName(), method.getParameterTypes());
      List<Object> answers = together(replica -> () -> own.invoke(replica.optimizer, arguments));
      assertThat(answers.getLast()).isEqualTo(answers.getFirst());
      return answers.getFirst();
    }

    private Map<String, Tensor> joinedFirstMoment(String name) {
      List<Tensor> pieces =
          all.stream().map(r -> r.optimizer.state(name).get("firstMoment")).toList();
      Tensor whole = all.getFirst().model.device().allocate(pieces.getFirst().type(), SIDE, SIDE);
      for (int rank = 0; rank < WORKERS; rank++) {
        whole.copyFrom(all.get(rank).sharded.firstElement(name), pieces.get(rank).segment());
      }
      return Map.of("firstMoment", whole);
    }

    /** Makes a call on every worker. If it throws, it must on all, and worker 0's is thrown. */
    private List<Object> together(Function<Replica, Callable<Object>> call) {
      List<Object> outcomes =
          WorkerThreads.each(
              WORKERS,
              rank -> {
                try {
                  return call.apply(all.get(rank)).call();
                } catch (InvocationTargetException e) {
                  return e.getCause();
                } catch (RuntimeException e) {
                  return e;
                }
              });
      assertThat(outcomes.getLast() instanceof Throwable)
          .isEqualTo(outcomes.getFirst() instanceof Throwable);
      if (outcomes.getFirst() instanceof RuntimeException e) {
        throw e;
      }
      return outcomes;
    }
  }
}
