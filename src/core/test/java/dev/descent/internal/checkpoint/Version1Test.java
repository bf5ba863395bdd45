package dev.descent.internal.checkpoint;

import static dev.descent.contract.Fixtures.bytes;
import static dev.descent.contract.Fixtures.state;
import static dev.descent.internal.checkpoint.Training.bits;
import static dev.descent.internal.checkpoint.Training.largeAndSmall;
import static dev.descent.internal.checkpoint.Training.largestError;
import static dev.descent.internal.checkpoint.Training.parameter;
import static dev.descent.internal.checkpoint.Training.train;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.DType;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.RuleDescriptor;
import dev.descent.Storage;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Files of format 1, which commit e025de4 saved after five steps of {@link #model}. */
class Version1Test extends OnCpu {
  /** Format 1 held all of their states in 8 bits. */
  private static final Map<String, Rule> MORE_RULES =
      Map.of(
          "adadelta", Rule.adadelta(),
          "rmsprop", Rule.rmsprop(0.01).withCentering().withMomentum(0.5),
          "adamax", Rule.adamax(0.01));

  @ParameterizedTest
  @EnumSource(names = {"FULL", "BF16"})
  void floatingPointStateKeepsItsBits(Storage storage) throws IOException {
    Optimizer optimizer = load(storage, storage);
    RawFile raw = RawFile.read(recorded(storage));
    for (Parameter parameter : optimizer.parameters()) {
      String name = parameter.name();
      assertHolds(raw, "weight/" + name, bytes(parameter.weight()));
      optimizer
          .state(name)
          .forEach((key, state) -> assertHolds(raw, key + "/" + name, bytes(state)));
    }
  }

  @Test
  void aRunInFullStorageCarriesOnAsIfItHadNeverStopped() {
    assertThat(bits(train(load(Storage.FULL, Storage.FULL), 5, 7)))
        .isEqualTo(bits(train(model(Storage.FULL, Storage.FULL), 0, 7)));
  }

  @ParameterizedTest
  @EnumSource(Storage.class)
  void compactStateIsConvertedToEveryStorage(Storage storage) throws IOException {
    Optimizer loaded = load(Storage.COMPACT, storage);
    RawFile raw = RawFile.read(recorded(Storage.COMPACT));
    for (Parameter parameter : loaded.parameters()) {
      String name = parameter.name();
      assertHolds(raw, "weight/" + name, bytes(parameter.weight()));
      assertThat(loaded.stepCount(name)).isEqualTo(5);
    }
    for (String name : List.of("large", "adadelta", "rmsprop", "adamax")) {
      Rule rule = MORE_RULES.getOrDefault(name, Rule.adamW(0.01));
      for (RuleDescriptor.State state : rule.descriptor().states()) {
        float[] actual = state(loaded, name, state.name());
        float[] expected = decode(raw, name, state.name(), actual.length);
        float largest = largestError(new float[expected.length], expected);
        float share = storage == Storage.FULL ? 1e-6f : storage == Storage.BF16 ? 0x1p-8f : 0x1p-4f;
        assertThat(largestError(actual, expected))
            .as("%s/%s", state.name(), name)
            .isLessThan(share * largest);
      }
    }
    if (storage == Storage.COMPACT) {
      assertHolds(raw, "correction/large", bytes(loaded.state("large").get("correction")));
    }
  }

  @ParameterizedTest
  @EnumSource(Storage.class)
  void theNextSaveHasThePresentFormatAndResumesExactly(Storage storage) throws IOException {
    Optimizer migrated = load(storage, storage);
    migrated.save(file);
    assertThat(RawFile.read(file).json()).contains("\"descent.version\":\"3\"");
    Optimizer resumed = model(storage, storage);
    resumed.load(file);
    assertThat(bits(train(resumed, 5, 7))).isEqualTo(bits(train(migrated, 5, 7)));
  }

  @Test
  void theOldCodesStoodForTheStateOfAnFp32Run() {
    Optimizer loaded = load(Storage.COMPACT, Storage.FULL);
    Optimizer exact = train(model(Storage.FULL, Storage.FULL), 0, 5);
    for (String name : List.of("firstMoment", "secondMoment")) {
      float[] expected = state(exact, "large", name);
      assertThat(largestError(state(loaded, "large", name), expected))
          .isLessThan(0.04f * largestError(new float[expected.length], expected));
    }
  }

  @Test
  void oldCodesAreNotMistakenForNewOnes() throws IOException {
    RawFile old = RawFile.read(recorded(Storage.COMPACT)).withoutChecksums();
    old.replace("version\":\"1\"", "version\":\"2\"").write(file);
    assertRefused(model(Storage.COMPACT, Storage.COMPACT), "firstMomentScale", "F32", "I32");
  }

  private Optimizer load(Storage saved, Storage storage) {
    Optimizer optimizer = model(saved, storage);
    optimizer.load(recorded(saved));
    return optimizer;
  }

  private Optimizer model(Storage saved, Storage storage) {
    Optimizer.Builder builder = largeAndSmall(device, Rule.adamW(0.01), DType.BF16);
    if (saved == Storage.COMPACT) {
      MORE_RULES.forEach(
          (name, rule) -> builder.add(rule, List.of(parameter(device, name, DType.BF16, 4096))));
    }
    return builder.storage(storage).build();
  }

  private static Path recorded(Storage storage) {
    String name = storage.name().toLowerCase(Locale.ROOT);
    return Path.of("test/resources/checkpoints/version1", name + ".safetensors");
  }

  /** The formula in docs/checkpoints.md. */
  private static float[] decode(RawFile raw, String parameter, String state, int size) {
    boolean signed = List.of("firstMoment", "mean", "velocity").contains(state);
    int codes = raw.offsetOf(state + "/" + parameter);
    int scales = raw.offsetOf(state + "Scale/" + parameter);
    float[] values = new float[size];
    for (int i = 0; i < size; i++) {
      byte code = raw.data().get(codes + i);
      float root = signed ? code / 127f : Byte.toUnsignedInt(code) / 255f;
      values[i] = root * Math.abs(root) * raw.data().getFloat(scales + i / 32 * Float.BYTES);
    }
    return values;
  }

  private static void assertHolds(RawFile raw, String key, byte[] actual) {
    byte[] saved = new byte[actual.length];
    raw.data().get(raw.offsetOf(key), saved);
    assertThat(actual).as(key).isEqualTo(saved);
  }
}
