package dev.descent.djl;

import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.GradientCollector;
import dev.descent.Device;
import dev.descent.Stages;
import dev.descent.adapter.FrontEnd;
import dev.descent.adapter.FrontEndContract;
import dev.descent.adapter.ParameterGroup;
import dev.descent.contract.Fixtures;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.junit.jupiter.api.Nested;

/** The contract of the front ends on each route, on the GPU if DJL has one. */
class DjlFrontEndTest {
  private static final boolean ON_GPU = Engine.getInstance().getGpuCount() > 0;

  @Nested
  class DropInRoute extends Contract {
    DropInRoute() {
      super(Route.DROP_IN);
    }

    @Override
    protected Set<FrontEnd.Feature> missing() {
      return Set.of(FrontEnd.Feature.WHOLE_MODEL);
    }
  }

  @Nested
  class AttachedRoute extends Contract {
    AttachedRoute() {
      super(Route.ATTACHED);
    }
  }

  @Nested
  class DescentTrainerRoute extends Contract {
    DescentTrainerRoute() {
      super(Route.FUSED);
    }
  }

  abstract static class Contract extends FrontEndContract {
    private final Route route;

    Contract(Route route) {
      this.route = route;
    }

    @Override
    protected Device openDevice() {
      return ON_GPU ? Device.cuda(0) : Device.cpu(1);
    }

    @Override
    protected FrontEnd open() {
      return new Djl(route);
    }
  }

  private static final class Djl implements FrontEnd {
    private static final Shape SHAPE = new Shape(SIDE, SIDE);

    private final Bowl bowl = new Bowl(ON_GPU ? ai.djl.Device.gpu(0) : ai.djl.Device.cpu());
    private final Route route;
    private int groupCount;

    Djl(Route route) {
      this.route = route;
      for (String name : NAMES) {
        float[] values = Fixtures.gaussian(name.hashCode(), SIDE * SIDE);
        // The copy is aligned as PyTorch's own weights are, so its state needs no padding.
        bowl.with(name, manager -> manager.create(values, SHAPE).duplicate());
      }
    }

    @Override
    public void tie() {
      bowl.with("b", _ -> bowl.array("a"));
    }

    @Override
    public DescentOptimizer start(List<ParameterGroup> groups, Consumer<Stages.Builder> stages) {
      groupCount = groups.size();
      DescentOptimizer.Builder builder = DescentOptimizer.builder(groups.getLast().rule());
      for (ParameterGroup group : groups.subList(0, groupCount - 1)) {
        builder.group(group.names(), group.rule(), group.storage());
      }
      DescentOptimizer optimizer = builder.stages(stages).build();
      bowl.train(route, optimizer);
      return optimizer;
    }

    /** The default group is the contract's last, and DJL's first. */
    @Override
    public int groupNumber(int group) {
      return (group + 1) % groupCount;
    }

    @Override
    public void setFrozen(String name, boolean frozen) {
      bowl.parameters.get(name).freeze(frozen);
    }

    @Override
    public void backward(Map<String, float[]> gradients) {
      try (NDScope _ = new NDScope();
          GradientCollector collector = bowl.trainer.newGradientCollector()) {
        collector.backward(
            gradients.entrySet().stream()
                .map(entry -> lossWithGradient(bowl.array(entry.getKey()), entry.getValue()))
                .reduce(NDArray::add)
                .orElseThrow());
      }
    }

    @Override
    public void step() {
      bowl.trainer.step();
    }

    @Override
    public float[] weights(String name) {
      return bowl.values(name);
    }

    @Override
    public void close() {
      bowl.close();
    }

    private static NDArray lossWithGradient(NDArray weight, float[] gradient) {
      return weight.mul(weight.getManager().create(gradient, SHAPE)).sum();
    }
  }
}
