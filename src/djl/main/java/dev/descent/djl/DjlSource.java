package dev.descent.djl;

import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.adapter.ParameterSource;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/** Some of DJL's arrays as the parameters of a model. Closing this does not close the device. */
class DjlSource implements ParameterSource {
  private final DjlDevice device;
  private List<DjlParameter> parameters = List.of();

  DjlSource(DjlDevice device) {
    this.device = device;
  }

  /** Takes over these parameters, and closes the earlier ones that are not among them. */
  final void setParameters(List<DjlParameter> present) {
    Set<DjlParameter> kept = Set.copyOf(present);
    parameters.stream().filter(old -> !kept.contains(old)).forEach(DjlParameter::close);
    parameters = List.copyOf(present);
  }

  @Override
  public List<DjlParameter> parameters() {
    return parameters;
  }

  @Override
  public final Device device() {
    return device.device();
  }

  @Override
  public final long stream() {
    return device.stream();
  }

  @Override
  public final void afterWeightsChange() {
    parameters.forEach(DjlParameter::bumpVersion);
  }

  @Override
  public final float[] probe(float[] values, Consumer<Tensor> update) {
    return device.probe(values, update);
  }

  @Override
  public final void close() {
    setParameters(List.of());
  }
}
