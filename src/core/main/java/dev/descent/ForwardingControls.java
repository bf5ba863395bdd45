package dev.descent;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * Passes every control on to another optimizer. A wrapper implements {@link #forward}, and
 * overrides only the controls that it changes. It is an interface because DJL's optimizers must
 * extend a class of DJL's.
 */
public interface ForwardingControls extends OptimizerControls {
  /** Makes a call on the wrapped optimizer, under whatever lock and checks the wrapper needs. */
  <T> T forward(Call<T> call);

  @Override
  default StepReport report() {
    return forward(new Call<>("report", OptimizerControls::report));
  }

  @Override
  default List<ParameterReport> parameterReports() {
    return forward(new Call<>("parameterReports", OptimizerControls::parameterReports));
  }

  @Override
  default void synchronize() {
    forward(Call.running("synchronize", OptimizerControls::synchronize));
  }

  @Override
  default double gradientScale() {
    return forward(new Call<>("gradientScale", OptimizerControls::gradientScale));
  }

  @Override
  default void setGradientScale(double scale) {
    forward(Call.running("setGradientScale", target -> target.setGradientScale(scale)));
  }

  @Override
  default Rule rule(int group) {
    return forward(new Call<>("rule", target -> target.rule(group)));
  }

  @Override
  default void setRule(int group, Rule rule) {
    forward(Call.running("setRule", target -> target.setRule(group, rule)));
  }

  @Override
  default double learningRate(int group) {
    return forward(new Call<>("learningRate", target -> target.learningRate(group)));
  }

  @Override
  default void setLearningRate(int group, double learningRate) {
    forward(Call.running("setLearningRate", target -> target.setLearningRate(group, learningRate)));
  }

  @Override
  default Map<String, Tensor> state(String name) {
    return forward(new Call<>("state", target -> target.state(name)));
  }

  @Override
  default long stepCount(String name) {
    return forward(new Call<>("stepCount", target -> target.stepCount(name)));
  }

  @Override
  default void setStepCount(String name, long count) {
    forward(Call.running("setStepCount", target -> target.setStepCount(name, count)));
  }

  @Override
  default void setSchedulePosition(long steps) {
    forward(Call.running("setSchedulePosition", target -> target.setSchedulePosition(steps)));
  }

  @Override
  default long stateBytes() {
    return forward(new Call<>("stateBytes", OptimizerControls::stateBytes));
  }

  @Override
  default void swapInAverage() {
    forward(Call.running("swapInAverage", OptimizerControls::swapInAverage));
  }

  @Override
  default void swapOutAverage() {
    forward(Call.running("swapOutAverage", OptimizerControls::swapOutAverage));
  }

  @Override
  default boolean isAverageSwappedIn() {
    return forward(new Call<>("isAverageSwappedIn", OptimizerControls::isAverageSwappedIn));
  }

  @Override
  default void save(Path file, Map<String, String> metadata) {
    forward(Call.running("save", target -> target.save(file, metadata)));
  }

  @Override
  default void saveState(Path file, Map<String, String> metadata) {
    forward(Call.running("saveState", target -> target.saveState(file, metadata)));
  }

  @Override
  default Map<String, String> load(Path file) {
    return forward(new Call<>("load", target -> target.load(file)));
  }

  @Override
  default LoadReport loadMatching(Path file) {
    return forward(new Call<>("loadMatching", target -> target.loadMatching(file)));
  }

  @Override
  default LoadReport loadWeights(Path path, LoadOptions options) {
    return forward(new Call<>("loadWeights", target -> target.loadWeights(path, options)));
  }

  @Override
  default void saveWeights(Path folder, SaveOptions options) {
    forward(Call.running("saveWeights", target -> target.saveWeights(folder, options)));
  }

  /**
   * One call of a control, with its arguments. Only this interface makes them, so {@link #forward}
   * gives a wrapper's users no way to the wrapped optimizer.
   *
   * @param <T> the type of the result
   */
  final class Call<T> {
    private final String name;
    private final Function<OptimizerControls, T> body;

    private Call(String name, Function<OptimizerControls, T> body) {
      this.name = name;
      this.body = body;
    }

    private static Call<Boolean> running(String name, Consumer<OptimizerControls> body) {
      return new Call<>(
          name,
          target -> {
            body.accept(target);
            return true;
          });
    }

    /** Returns the method's name, for messages. */
    public String name() {
      return name;
    }

    /** Makes the call on an optimizer. */
    public T on(OptimizerControls target) {
      return body.apply(target);
    }
  }
}
