package dev.descent.internal.checkpoint;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.filled;
import static dev.descent.contract.Fixtures.weights;
import static java.util.concurrent.CompletableFuture.runAsync;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CheckpointException;
import dev.descent.DType;
import dev.descent.ModelTensor;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.SaveOptions;
import dev.descent.Tensor;
import dev.descent.contract.Fixtures;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What {@code saveWeights} does to a folder, also when it fails or meets another save. */
class SaveWeightsTest extends OnCpu {
  private static final int BYTES = 40; // Of each of the three tensors.

  @Test
  void eachLayoutReplacesEachOtherAndLeavesTheUsersFiles() throws IOException {
    List<String> others = List.of("config.json", "run.safetensors", "model-notes.safetensors");
    for (String other : others) {
      Files.writeString(folder.resolve(other), other);
    }
    int value = 0;
    for (int shards : new int[] {1, 3, 3, 2, 1, 1}) {
      model(++value).saveWeights(folder, inShards(shards));
      assertThat(loaded()).containsExactly((float) value);
      assertThat(folder.toFile().list())
          .containsExactlyInAnyOrderElementsOf(
              Stream.concat(others.stream(), filesOf(shards).stream()).toList());
    }
    others.forEach(other -> assertThat(folder.resolve(other)).hasContent(other));
  }

  @Test
  void aShardIsFilledToTheLimitAndALargerTensorGetsItsOwn() {
    model(1).saveWeights(folder, SaveOptions.DEFAULT.withMaxShardBytes(3 * BYTES - 1));
    assertThat(folder.resolve(WeightFolder.INDEX))
        .content()
        .isEqualToIgnoringWhitespace(
            """
            {"metadata": {"total_size": 120}, "weight_map": {
              "a": "model-00001-of-00002.safetensors",
              "b": "model-00001-of-00002.safetensors",
              "c": "model-00002-of-00002.safetensors"}}
            """);
    model(1).saveWeights(folder, SaveOptions.DEFAULT.withMaxShardBytes(1));
    assertThat(folder.toFile().list()).containsExactlyInAnyOrderElementsOf(filesOf(3));
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void aFailureInTheLastTensorLeavesTheOldFolder(int shards) {
    model(1).saveWeights(folder, inShards(3));
    Optimizer next = model(2);
    Training.weight(next, "c").copyFrom(filled(10, Float.NaN));
    assertThatThrownBy(() -> next.saveWeights(folder, inShards(shards)))
        .isInstanceOf(CheckpointException.class)
        .hasMessageContainingAll(folder.toString(), "'c' holds a NaN");
    assertThat(folder.toFile().list()).containsExactlyInAnyOrderElementsOf(filesOf(3));
    assertThat(loaded()).containsExactly(1f);
  }

  /** A kill leaves the folder as a reader sees it at that moment. */
  @Test
  @Timeout(60)
  void aReaderSeesOneWholeSaveWhileTwoWritersCompete() {
    model(0).saveWeights(folder);
    CompletableFuture<?> writers =
        CompletableFuture.allOf(
            runAsync(() -> saveInEveryLayout(model(1)), task -> new Thread(task).start()),
            runAsync(() -> saveInEveryLayout(model(2)), task -> new Thread(task).start()));
    do {
      assertThat(loaded()).hasSize(1);
    } while (!writers.isDone());
    writers.join();
    assertThat(folder.toFile().list()).containsExactlyInAnyOrderElementsOf(filesOf(3));
  }

  @Test
  void theShardsOfAKilledSaveAreRemovedByTheNext() throws IOException {
    model(1).saveWeights(folder, inShards(2));
    Files.createFile(folder.resolve("model-00001-of-00002-0123456789abcdef.safetensors"));
    Files.createFile(folder.resolve("model-00001-of-00003.safetensors"));
    assertThat(loaded()).containsExactly(1f);
    model(2).saveWeights(folder, inShards(3));
    assertThat(folder.toFile().list()).containsExactlyInAnyOrderElementsOf(filesOf(3));
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  @EnabledOnOs({OS.LINUX, OS.MAC})
  void savingOverLinksLeavesTheirTargetsAlone(int shards) throws IOException {
    Path snapshot = Files.createDirectory(folder.resolve("snapshot"));
    model(1).saveWeights(folder, inShards(shards));
    for (String name : filesOf(shards)) {
      Files.createSymbolicLink(snapshot.resolve(name), folder.resolve(name));
    }
    model(2).saveWeights(snapshot, inShards(shards));
    assertThat(loaded()).containsExactly(1f);
    assertThat(loaded(snapshot)).containsExactly(2f);
  }

  /** {@code from_pretrained("org/name")} would give the trained weights as the published ones. */
  @Test
  @EnabledOnOs({OS.LINUX, OS.MAC})
  void aSnapshotInTheHubsCacheIsNotOverwritten() throws IOException {
    Path published = folder.resolve("published");
    model(1).saveWeights(published);
    Path snapshots = Files.createDirectories(folder.resolve("models--org--name/snapshots"));
    Path snapshot = Files.move(published, snapshots.resolve("abc"));
    Path link = Files.createSymbolicLink(folder.resolve("link"), snapshot);
    for (Path target : List.of(snapshot, link, link.resolve("unet"))) {
      assertThatThrownBy(() -> model(2).saveWeights(target))
          .isInstanceOf(CheckpointException.class)
          .hasMessageContaining("Hugging Face's cache");
    }
    assertThat(loaded(snapshot)).containsExactly(1f);
    assertThat(snapshot.resolve("unet")).doesNotExist();
    model(2).saveWeights(folder.resolve("snapshots/abc"));
  }

  @Test
  void aTiedWeightIsWrittenOnceUnderTheFirstNameThatIsKept() throws IOException {
    Optimizer optimizer = model(1);
    optimizer.setModelTensors(
        List.of(ModelTensor.tied(List.of("x", "a", "head"), Training.weight(optimizer, "a"))));
    Path nested = folder.resolve("made/too");
    optimizer.saveWeights(
        nested, SaveOptions.DEFAULT.withRename(n -> n.matches("x|b") ? null : "model." + n));
    Path single = nested.resolve(WeightFolder.SINGLE);
    assertThat(ForeignFile.read(single)).containsOnlyKeys("model.a F32", "model.c F32");
    assertThat(RawFile.read(single).json())
        .contains("{\"model.head\":\"model.a\",\"format\":\"pt\"}");
  }

  @ParameterizedTest
  @ValueSource(ints = {-1, 0})
  void theDataOfALargeFileStartsOnABlock(int extra) throws IOException {
    long size = BlockWriter.ALIGNED_FROM_BYTES / Float.BYTES + extra;
    Tensor weight = device.allocate(DType.F32, size);
    Tensor last = weight.slice(size - 1, 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), new Parameter("w", weight, null)).build();
    last.copyFrom(new float[] {3});
    optimizer.saveWeights(folder);
    long header = Files.size(folder.resolve(WeightFolder.SINGLE)) - weight.byteSize();
    assertThat(header == BlockChecksums.BYTES).isEqualTo(extra == 0);
    last.copyFrom(new float[1]);
    optimizer.loadWeights(folder);
    assertThat(last.toFloatArray()).containsExactly(3);
  }

  @Test
  void whatCannotBeWrittenIsRefused() {
    Optimizer optimizer = model(70_000);
    SaveOptions options = SaveOptions.DEFAULT;
    assertThatThrownBy(() -> optimizer.saveWeights(folder, options.withType(DType.F16)))
        .hasMessageContaining("too large for F16");
    assertThatThrownBy(() -> optimizer.saveWeights(folder, options.withRename(_ -> "w")))
        .hasMessageContaining("'w' is taken twice");
    assertThatThrownBy(() -> optimizer.saveWeights(folder, options.withRename(_ -> null)))
        .hasMessageContaining("leaves out every tensor");
    assertThatIllegalStateException()
        .isThrownBy(() -> optimizer.saveWeights(folder, options.withAverage()));
    assertThatIllegalArgumentException().isThrownBy(() -> options.withType(DType.I8));
    assertThatIllegalArgumentException().isThrownBy(() -> options.withMaxShardBytes(0));
    assertThat(folder).isEmptyDirectory();
  }

  private void saveInEveryLayout(Optimizer optimizer) {
    for (int shards : new int[] {3, 3, 1, 2, 2, 1, 1, 3, 3}) {
      optimizer.saveWeights(folder, inShards(shards));
    }
  }

  private Optimizer model(float value) {
    return builderOf(
            Rule.sgd(1),
            Stream.of("a", "b", "c")
                .map(name -> Fixtures.parameter(device, name, DType.F32, filled(10, value)))
                .toArray(Parameter[]::new))
        .build();
  }

  private Set<Float> loaded() {
    return loaded(folder);
  }

  /** Returns the distinct values in a folder's weights. */
  private Set<Float> loaded(Path path) {
    Set<Float> values = new HashSet<>();
    try (Optimizer reader = model(-1)) {
      reader.loadWeights(path);
      reader.parameters().forEach(parameter -> values.add(weights(parameter)[9]));
    }
    return values;
  }

  private static SaveOptions inShards(int shards) {
    return SaveOptions.DEFAULT.withMaxShardBytes((4L - shards) * BYTES);
  }

  private static List<String> filesOf(int shards) {
    return shards == 1
        ? List.of(WeightFolder.SINGLE)
        : Stream.concat(
                Stream.of(WeightFolder.INDEX),
                Stream.of(1, 2, 3)
                    .limit(shards)
                    .map(i -> "model-0000%d-of-0000%d.safetensors".formatted(i, shards)))
            .toList();
  }
}
