package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.Training.adamW;
import static dev.descent.internal.checkpoint.Training.largeAndSmall;
import static dev.descent.internal.checkpoint.Training.train;
import static dev.descent.internal.checkpoint.Training.weight;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CheckpointException;
import dev.descent.DType;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.Rule;
import dev.descent.Storage;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Files that are damaged, or that no checkpoint's writer made. */
class DamageTest extends OnCpu {
  private Optimizer optimizer;
  private RawFile good;

  @BeforeEach
  void saveAndMoveOn() throws IOException {
    optimizer = train(adamW(device).lossScaling(LossScaling.dynamic()).build(), 0, 2);
    optimizer.save(file);
    good = RawFile.read(file);
    train(optimizer, 2, 3);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 5, 8, 100, 30_000})
  void aTruncatedFileIsRefused(int length) throws IOException {
    Files.write(file, Arrays.copyOf(good.bytes(), length));
    assertRefused(optimizer, "truncated");
  }

  @Test
  void aChangedBitIsRefused() throws IOException {
    good.data()
        .put(
            good.offsetOf("checksums") - 4,
            (byte) ~good.data().get(good.offsetOf("checksums") - 4));
    good.write(file);
    assertRefused(optimizer, "corrupted", "checksum");
  }

  @Test
  void aChangedCounterIsRefused() throws IOException {
    good.replace("steps\\\":2", "steps\\\":3").write(file);
    assertRefused(optimizer, "header does not match its checksum");
  }

  @Test
  void aNewerVersionIsRefused() throws IOException {
    good.replace("version\":\"3\"", "version\":\"4\"").write(file);
    assertRefused(optimizer, "version '4'", "newer Descent");
  }

  @Test
  void otherKindsOfFileAreNamedAsSuch() throws IOException {
    new RawFile("{\"__metadata__\":null}", ByteBuffer.allocate(0)).write(file);
    assertRefused(optimizer, "not a Descent checkpoint");
    Files.writeString(file, "PK\3\4 starts what torch.save writes");
    assertRefused(optimizer, "not a safetensors file");
    Files.delete(file);
    assertThatThrownBy(() -> optimizer.load(file))
        .isInstanceOf(UncheckedIOException.class)
        .hasMessageContaining("NoSuchFile");
    Files.createDirectory(file);
    assertRefused(optimizer, "no manifest.txt");
  }

  @Test
  void checksumsCannotGoMissingUnnoticed() throws IOException {
    good.withoutChecksums().replace("\"none\"", "\"crc32c\"").write(file);
    assertRefused(optimizer, "another program has rewritten it");
  }

  @ParameterizedTest
  @CsvSource({
    "weight/large, 0, NaN",
    "firstMoment/large, 4132, Infinity",
    "secondMoment/small, 7, -Infinity"
  })
  void aValueThatIsNotFiniteIsRefused(String key, int index, float value) throws IOException {
    RawFile raw = good.withoutChecksums();
    raw.data().putFloat(raw.offsetOf(key) + index * Float.BYTES, value);
    raw.write(file);
    assertRefused(optimizer, "'" + key + "' holds a NaN or an infinity");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 4132})
  void aNegativeSecondMomentIsNeitherLoadedNorSaved(int index) throws IOException {
    RawFile raw = good.withoutChecksums();
    int offset = raw.offsetOf("secondMoment/large") + index * Float.BYTES;
    raw.data().putFloat(offset, -1e-9f);
    raw.write(file);
    assertRefused(optimizer, "'secondMoment/large' holds a negative value");
    raw.data().putFloat(offset, -0f);
    raw.write(file);
    optimizer.load(file);

    optimizer.state("large").get("secondMoment").slice(index, 1).copyFrom(new float[] {-1});
    assertThatThrownBy(() -> optimizer.save(file)).hasMessageContaining("a negative value");
  }

  @ParameterizedTest
  @CsvSource({
    "firstMomentScale, 0x7fc00011, an impossible scale",
    "secondMomentScale, -0x40000000, an impossible scale",
    "secondMomentScale, 0x3000001f, an impossible scale",
    "firstMomentScale, 0x7f700014, a NaN or an infinity",
    "secondMomentScale, 0x7f700014, a NaN or an infinity"
  })
  void aScaleThatNoBlockCanHaveIsRefused(String buffer, int scale, String cause)
      throws IOException {
    Optimizer compact = train(adamW(device).storage(Storage.COMPACT).build(), 0, 2);
    compact.save(file);
    RawFile raw = RawFile.read(file).withoutChecksums();
    raw.data().putInt(raw.offsetOf(buffer + "/large") + 100 * Integer.BYTES, scale);
    raw.write(file);
    assertRefused(compact, "/large' holds " + cause);
    assertRefused(adamW(device).build(), "/large' holds " + cause);
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16"})
  void aWeightThatIsNotFiniteDoesNotReplaceAGoodFile(DType type) throws IOException {
    Optimizer spoiled = largeAndSmall(device, Rule.sgd(1), type).build();
    for (int index = 0; index < 15; index++) {
      float[] values = new float[15];
      Arrays.fill(values, type == DType.F16 ? -65504 : -0x1.fep127f);
      weight(spoiled, "small").copyFrom(values);
      spoiled.save(folder.resolve("finite"));
      values[index] = index % 2 == 0 ? Float.NaN : Float.NEGATIVE_INFINITY;
      weight(spoiled, "small").copyFrom(values);
      assertThatThrownBy(() -> spoiled.save(file))
          .isInstanceOf(CheckpointException.class)
          .hasMessageContaining("'weight/small' holds a NaN");
    }
    assertThat(file).hasBinaryContent(good.bytes());
  }

  static Stream<Arguments> edits() {
    String tensor = "\"weight/small\":{\"dtype\":\"F32\",\"shape\":[3,5]";
    return Stream.of(
        Arguments.of(tensor, tensor.replace("3,5", "4611686018427387904,4"), "2^60 elements"),
        Arguments.of(tensor, tensor.replace("3,5", "99999999999999999999"), "out of range"),
        Arguments.of(tensor, tensor.replace("3,5", "-3,-5"), "out of range"),
        Arguments.of(tensor, tensor.replace("3,5", "1,".repeat(2_000_000) + 15), "more than 1024"),
        Arguments.of(tensor, tensor.replace("3,5", "[".repeat(2_000_000)), "expected an integer"),
        Arguments.of(tensor, tensor.replace("3,5", "3,6"), "needs 72 bytes, but has 60"),
        Arguments.of(tensor, tensor.replace("F32", "F8_E4M3"), "type 'F8_E4M3'"),
        Arguments.of(tensor, tensor.replace("F32", "I32"), "15 I32 elements"),
        Arguments.of(tensor, tensor.replace("small", "large"), "Duplicate"),
        Arguments.of(tensor, tensor.replace("small", "other"), "belongs to no parameter"),
        Arguments.of("[0,16532]", "[4,16536]", "follows a hole"),
        Arguments.of("[16532,33064]", "[0,16532]", "overlaps another"),
        Arguments.of("65536.0", "1e99", "loss scale Infinity"),
        Arguments.of("65536.0", "0", "loss scale 0"),
        Arguments.of("steps\\\":2", "steps\\\":-2", "out of range"),
        Arguments.of("[4133],\\\"steps", "[4133],\\\"first\\\":7,\\\"steps", "not whole blocks"));
  }

  @ParameterizedTest(name = "{2}")
  @MethodSource("edits")
  @Timeout(5)
  void aWrongHeaderIsRefusedAtOnce(String old, String edited, String cause) throws IOException {
    good.withoutChecksums().replace(old, edited).write(file);
    assertRefused(optimizer, cause);
  }

  @Test
  void aFileThatChangesDuringALoadStopsTrainingUntilTheNextLoad() throws IOException {
    Checkpoints.Verified overwrite =
        _ -> {
          try {
            Files.write(file, new byte[10]);
          } catch (IOException e) {
            throw new AssertionError(e);
          }
        };
    Checkpoints checkpoints = (Checkpoints) optimizer;
    assertThatThrownBy(() -> checkpoints.load(List.of(file), false, Map.of(), overwrite))
        .isInstanceOf(UncheckedIOException.class)
        .hasMessageContaining("modified while it loaded");
    assertThatIllegalStateException().isThrownBy(optimizer::step);
    assertThatIllegalStateException().isThrownBy(() -> optimizer.save(file));
    good.write(file);
    Checkpoints.Verified touch = _ -> assertThat(file.toFile().setLastModified(0)).isTrue();
    assertThatThrownBy(() -> checkpoints.load(List.of(file), false, Map.of(), touch))
        .hasMessageContaining("modified while it loaded");
    optimizer.load(file);
    assertThat(train(optimizer, 2, 3).stepCount("large")).isEqualTo(3);
  }

  @Test
  void aSaveDuringALoadDoesNoHarm() {
    Optimizer other = adamW(device).build();
    ((Checkpoints) optimizer).load(List.of(file), false, Map.of(), _ -> other.save(file));
    assertThat(optimizer.stepCount("large")).isEqualTo(2);
  }
}
