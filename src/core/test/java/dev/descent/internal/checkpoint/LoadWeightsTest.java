package dev.descent.internal.checkpoint;

import static dev.descent.DType.F32;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.state;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.internal.checkpoint.Training.bits;
import static dev.descent.internal.checkpoint.Training.train;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CheckpointException;
import dev.descent.DType;
import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.ModelTensor;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.SaveOptions;
import dev.descent.Storage;
import dev.descent.contract.Fixtures;
import dev.descent.contract.Warnings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** How {@code loadWeights} finds files and names, and what it refuses. */
class LoadWeightsTest extends OnCpu {
  private static final float[] A = {1, 2, 3};
  private static final float[] B = {4, 5};
  private static final String INDEX =
      """
      {
        "metadata": {"total_size": 1.5e3, "notes": [{"weight_map": 1}]},
        "weight_map": {
          "l.weight": "one.safetensors",
          "head": "two.safetensors"
        }
      }
      """;

  private Parameter a;
  private Parameter b;
  private Optimizer optimizer;

  @BeforeEach
  void trainAModel() {
    a = Training.parameter(device, "l.weight", F32, 3);
    b = Training.parameter(device, "head", DType.F16, 2);
    optimizer = train(builderOf(Rule.adamW(0.01), a, b).build(), 0, 1);
  }

  @ParameterizedTest
  @CsvSource({"UTF-8, false", "UTF-8, true", "UTF-16LE, true", "UTF-16BE, true"})
  void anIndexLoadsAsEditorsSaveIt(Charset charset, boolean byteOrderMark) throws IOException {
    String edited = INDEX.replace("two.safetensors\"", "two.safetensors\", // Mine\n");
    Path index = writeShards();
    Files.writeString(
        index, (byteOrderMark ? "\uFEFF" : "") + edited.replace("\n", "\r\n"), charset);
    assertLoads(index);
    assertLoads(folder);
  }

  @Test
  @EnabledOnOs({OS.LINUX, OS.MAC})
  void theLinksOfTheHubsCacheAreFollowed() throws IOException {
    Path snapshot = Files.createDirectories(folder.resolve("snapshots/main"));
    for (Path name :
        List.of(writeShards(), Path.of("one.safetensors"), Path.of("two.safetensors"))) {
      Path blob = Path.of("blob" + name.hashCode());
      Files.move(folder.resolve(name), folder.resolve(blob));
      Files.createSymbolicLink(
          snapshot.resolve(name.getFileName()), Path.of("../..").resolve(blob));
    }
    assertLoads(snapshot);
    Files.delete(snapshot.resolve("two.safetensors").toRealPath());
    assertRefused(snapshot, "'two.safetensors' is a broken symbolic link");
  }

  @Test
  void aFolderStandsForItsModelOrForItsOnlyFile() throws IOException {
    assertRefused(folder, "holds no safetensors file");
    Files.createFile(folder.resolve("pytorch_model.bin"));
    assertRefused(folder, "'pytorch_model.bin' is probably a pickle");
    both().write(folder.resolve("adapter_model.safetensors"));
    assertLoads(folder);
    new ForeignFile().write(file);
    assertRefused(folder, "'adapter_model.safetensors' and 'run.safetensors'");
    Files.writeString(folder.resolve(WeightFolder.INDEX), "stale");
    both().write(folder.resolve(WeightFolder.SINGLE));
    assertLoads(folder);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "two.safetensors | three.safetensors | 'three.safetensors' is missing",
        "two.safetensors | ../two.safetensors | outside its folder",
        "two.safetensors | sub/../../two.safetensors | outside its folder",
        "two.safetensors | ..\\\\two.safetensors | outside its folder",
        "two.safetensors | /two.safetensors | outside its folder",
        "two.safetensors | two\\u0000 | not a valid file name",
        "two.safetensors | . | not a regular file",
        "two.safetensors | one.safetensors | which does not hold it",
        "\"two.safetensors\" | null | names no file for the tensor 'head'",
        "\"head\" | \"l.weight\" | at line 5",
        "\"head\": | \"head\" | not valid JSON",
        "\"weight_map\": { | \"weights\": { | no weight_map"
      },
      quoteCharacter = '`')
  void aBadIndexIsRefused(String old, String replacement, String cause) throws IOException {
    Files.writeString(writeShards(), INDEX.replace(old, replacement));
    assertRefused(folder, cause);
  }

  @Test
  void aTruncatedShardIsNamed() throws IOException {
    writeShards();
    Path last = folder.resolve("two.safetensors");
    byte[] whole = Files.readAllBytes(last);
    for (int length : new int[] {whole.length - 1, 20, 3, 0}) {
      Files.write(last, Arrays.copyOf(whole, length));
      assertRefused(folder, "two.safetensors", "truncated");
    }
  }

  @ParameterizedTest
  @CsvSource({
    "504b030400000808, pickle",
    "80028a0a6cfc9c46, pickle",
    "7b0a2020226d6574, it is JSON",
    "4747554603000000, GGUF",
    "76657273696f6e20, Git LFS pointer"
  })
  void otherFormatsAreNamed(String start, String cause) throws IOException {
    Files.write(file, HexFormat.of().parseHex(start + "00".repeat(100)));
    assertRefused(file, cause);
  }

  @Test
  void aHeaderWhoseLengthLooksLikeAPicklesStartLoads() throws IOException {
    RawFile raw = RawFile.read(both().write(file));
    new RawFile(raw.json() + " ".repeat(0x280 - raw.json().length()), raw.data()).write(file);
    assertThat(Files.readString(file, ISO_8859_1)).startsWith("\u0080\2");
    assertLoads(file);
  }

  @Test
  void aBadLastTensorChangesNothing() {
    for (float bad : new float[] {Float.NaN, Float.NEGATIVE_INFINITY}) {
      for (DType type : List.of(F32, DType.BF16, DType.F16, DType.F64)) {
        assertRefused(first().add("head", type, new float[] {1, bad}), "'head' holds a NaN");
      }
    }
    for (DType type : List.of(F32, DType.BF16, DType.F64)) {
      assertRefused(first().add("head", type, new float[] {1, -65520}), "too large for F16");
    }
    ByteBuffer doubles = ByteBuffer.allocate(16).order(LITTLE_ENDIAN).putDouble(65519.9999);
    assertRefused(first().add("head", "F64", doubles.array(), 2), "too large for F16");
    assertRefused(first().add("head", F32, B, 2, 1), "shape [2, 1] in the file, but [2]");
    assertRefused(first().add("head", "I8", new byte[2], 2), "'I8'", "quantized");
    assertRefused(first().add("head", "U8", new byte[1], 1, 1), "'U8'", "quantized");
    assertRefused(first().add("head", "F8_E4M3", new byte[2], 2), "'F8_E4M3'", "quantized");
    assertRefused(first().add("heads", F32, B), "no parameter 'head'", "unused ['heads']");
    optimizer.loadWeights(first().add("head", F32, new float[] {65519, 0}).write(file));
    assertThat(weights(b)).containsExactly(65504, 0);
  }

  @Test
  void aPackedWeightUnderAnotherNameDoesNotPassForAMissingOne() {
    new ForeignFile().add("l.qweight", "I32", new byte[4], 1).add("head", F32, B).write(file);
    assertRefused(file, LoadOptions.DEFAULT.withMissingAllowed(), "'l.qweight'", "quantized");
  }

  @Test
  void tensorsThatTheModelLacksMayHoldAnything() {
    ForeignFile extra =
        both()
            .add("mask", "BOOL", new byte[3], 3)
            .add("packed", "F4", new byte[1], 2)
            .add("nan", F32, new float[] {Float.NaN});
    assertThat(optimizer.loadWeights(extra.write(file)).unused())
        .containsExactly("mask", "packed", "nan");
  }

  @Test
  void namesAreRenamedAllowedToBeMissingOrSkipped() {
    float[] head = weights(b);
    new ForeignFile().add("model.l.weight", F32, A).add("model.head", F32, A).write(file);
    assertRefused(file, LoadOptions.DEFAULT.withMissingAllowed(), "no name is the same");
    assertRefused(file, LoadOptions.DEFAULT.withRename(_ -> "head"), "both renamed to 'head'");
    LoadOptions stripped = LoadOptions.DEFAULT.withRename(name -> name.substring(6));
    assertRefused(file, stripped.withMissingAllowed(), "shape [3]");
    LoadOptions body = stripped.withRename(name -> name.endsWith("head") ? null : "l.weight");
    assertRefused(file, body.withMissingAllowed("l.weight"::equals), "no parameter 'head'");
    for (LoadOptions options :
        List.of(stripped.withSkipped("head"::equals), body.withMissingAllowed("head"::equals))) {
      assertThat(optimizer.loadWeights(file, options))
          .isEqualTo(new LoadReport(Map.of(), List.of("head"), List.of("model.head")));
      assertThat(weights(a)).isEqualTo(A);
      assertThat(weights(b)).isEqualTo(head);
      assertThat(optimizer.stepCount("head")).isZero();
    }
  }

  @Test
  void aTiedWeightLoadsFromAnyOfItsNamesUnlessTheyDiffer() {
    optimizer.setModelTensors(List.of(ModelTensor.tied(List.of("head", "alias"), b.weight())));
    assertLoads(first().add("alias", F32, B).write(file));
    assertLoads(both().add("alias", F32, B).write(file));
    assertRefused(both().add("alias", F32, new float[] {4, 6}), "'head' and 'alias' differ");
  }

  @Test
  void aTieThatTheFileRecordsFillsAnUntiedModel() {
    assertLoads(first().add("table", F32, B).metadata("head", "table").write(file));
  }

  /** The base under LoRA would keep its random values. */
  @Test
  void aMissingFrozenWeightIsRefusedUnlessItIsAllowedByName() {
    optimizer.setModelTensors(List.of(ModelTensor.frozen("base", Fixtures.tensor(device, F32, B))));
    both().add("model.base", F32, B).write(file);
    LoadOptions options = LoadOptions.DEFAULT;
    for (LoadOptions strict : List.of(options, options.withMissingAllowed())) {
      assertRefused(file, strict, "no parameter 'base', which is frozen", "unused ['model.base']");
    }
    assertThat(optimizer.loadWeights(file, options.withMissingAllowed("base"::equals)).missing())
        .containsExactly("base");
  }

  @Test
  void aMissingBufferIsLoggedUnlessItIsAllowedByName() {
    optimizer.setModelTensors(List.of(ModelTensor.buffer("mean", Fixtures.tensor(device, F32, B))));
    both().write(file);
    assertThat(Warnings.during(() -> optimizer.loadWeights(file)))
        .singleElement()
        .asString()
        .contains("buffers ['mean'], which keep their values");
    LoadOptions allowed = LoadOptions.DEFAULT.withMissingAllowed("mean"::equals);
    assertThat(Warnings.during(() -> optimizer.loadWeights(file, allowed))).isEmpty();
    assertThat(optimizer.loadWeights(file, allowed).missing()).containsExactly("mean");
  }

  @Test
  void aCheckpointMustHoldWhatIsAskedOfIt() throws IOException {
    LoadOptions average = LoadOptions.DEFAULT.withAverage();
    assertRefused(both().write(file), average, "has no average");
    optimizer.saveState(file);
    assertRefused(file, "state alone");
    optimizer.save(file);
    assertRefused(file, average, "kept no average");
    RawFile raw = RawFile.read(file);
    int at = raw.offsetOf("weight/head");
    raw.data().put(at, (byte) (raw.data().get(at) ^ 1));
    raw.write(file);
    assertRefused(file, "checksum");
  }

  @Test
  void anAverageThatIsTooLargeForTheModelIsRefused() {
    Parameter head = Fixtures.parameter(device, "head", F32, B);
    Optimizer saved = train(builderOf(Rule.scheduleFreeAdamW(0.1), head).build(), 0, 1);
    saved.state("head").get("iterateOffset").copyFrom(new float[] {0, 1e6f});
    saved.save(file);
    assertRefused(
        file, LoadOptions.DEFAULT.withAverage().withMissingAllowed(), "too large for F16");
  }

  /** Beyond 16 slices, one operation of a load takes several. */
  @ParameterizedTest
  @ValueSource(ints = {0, 33})
  void everySliceOfALargeTensorIsLoaded(int extra) {
    long size = 16L * CopyOp.MAX_SIZE + extra;
    Optimizer compact = train(large(DType.BF16, Storage.COMPACT, size), 0, 1);
    compact.save(file);
    Optimizer same = large(DType.BF16, Storage.COMPACT, size);
    same.load(file);
    assertThat(bits(same)).isEqualTo(bits(compact));

    Optimizer full = large(DType.BF16, Storage.FULL, size);
    full.load(file);
    assertThat(Arrays.mismatch(state(full, "w", "firstMoment"), state(compact, "w", "firstMoment")))
        .isEqualTo(-1);
    full.save(file);
    Optimizer wide = large(F32, Storage.FULL, size);
    wide.loadWeights(file);
    wide.saveWeights(folder);
    compact.saveWeights(folder.resolve("masters"), SaveOptions.DEFAULT.withType(F32));
    assertThat(folder.resolve(WeightFolder.SINGLE))
        .hasSameBinaryContentAs(folder.resolve("masters", WeightFolder.SINGLE));

    Optimizer narrowed = large(DType.BF16, Storage.COMPACT, size);
    narrowed.load(file);
    float[] moments = state(compact, "w", "firstMoment");
    assertThat(Training.largestError(state(narrowed, "w", "firstMoment"), moments))
        .isLessThan(0.01f);
  }

  private Optimizer large(DType type, Storage storage, long size) {
    Parameter w = new Parameter("w", device.allocate(type, size), device.allocate(type, size));
    return builderOf(Rule.adamW(0.01), w).storage(storage).build();
  }

  private static ForeignFile first() {
    return new ForeignFile().add("l.weight", F32, A);
  }

  private static ForeignFile both() {
    return first().add("head", F32, B);
  }

  private Path writeShards() throws IOException {
    first().write(folder.resolve("one.safetensors"));
    new ForeignFile().add("head", F32, B).write(folder.resolve("two.safetensors"));
    return Files.writeString(folder.resolve(WeightFolder.INDEX), INDEX);
  }

  private void assertLoads(Path path) {
    LoadReport report = train(optimizer, 0, 1).loadWeights(path);
    assertThat(report.missing()).isEmpty();
    assertThat(report.unused()).isEmpty();
    assertThat(weights(a)).isEqualTo(A);
    assertThat(weights(b)).isEqualTo(B);
  }

  private void assertRefused(ForeignFile content, String... cause) {
    assertRefused(content.write(file), cause);
  }

  private void assertRefused(Path path, String... cause) {
    assertRefused(path, LoadOptions.DEFAULT, cause);
  }

  private void assertRefused(Path path, LoadOptions options, String... cause) {
    Map<String, Object> before = bits(optimizer);
    assertThatThrownBy(() -> optimizer.loadWeights(path, options))
        .isInstanceOf(CheckpointException.class)
        .hasMessageContaining(path.toString())
        .hasMessageContainingAll(cause);
    assertThat(bits(optimizer)).isEqualTo(before);
  }
}
