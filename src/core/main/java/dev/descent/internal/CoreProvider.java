package dev.descent.internal;

import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Provider;
import dev.descent.Rule;
import dev.descent.RuleDescriptor;
import dev.descent.internal.checkpoint.Loader;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.Backends;
import dev.descent.internal.device.NvidiaGpus;
import dev.descent.internal.optimizer.Shards;
import dev.descent.internal.rules.Rules;
import java.nio.file.Path;
import java.util.List;

/** Connects the API's static methods to their implementation. */
public final class CoreProvider extends Provider {
  @Override
  protected Device cpu(int threads) {
    return new BackendDevice(Backends.cpu(threads));
  }

  @Override
  protected Device cuda(int ordinal) {
    return new BackendDevice(Backends.cuda().open(ordinal));
  }

  @Override
  protected int cudaCount() {
    return Backends.cuda().deviceCount();
  }

  @Override
  protected boolean hasGpu() {
    return NvidiaGpus.anyPresent();
  }

  @Override
  protected long stateBytes(OptimizerSpec spec) {
    return Internals.stateBytes(spec, Shards.NONE);
  }

  @Override
  protected Optimizer build(OptimizerSpec spec) {
    return Internals.build(spec, Shards.NONE);
  }

  @Override
  protected List<String> savedParameters(Path file) {
    return Loader.parameters(file);
  }

  @Override
  protected List<Rule> rules() {
    return Rules.all();
  }

  @Override
  protected RuleDescriptor describe(Rule rule) {
    return Rules.descriptor(rule);
  }
}
