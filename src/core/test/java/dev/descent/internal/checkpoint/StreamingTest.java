package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.Training.bits;
import static dev.descent.internal.checkpoint.Training.largestError;
import static dev.descent.internal.checkpoint.Training.noise;
import static dev.descent.internal.checkpoint.Training.parameter;
import static dev.descent.internal.checkpoint.Training.weight;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Files of many blocks, and each kind of memory that they go to. */
class StreamingTest extends OnCpu {
  /** Several moves, and several batches for the threads to share. */
  private static final int LONG = 700_001;

  @Test
  void weightsMayBeArraysAndConfinedOrSharedSegments() {
    try (Arena confined = Arena.ofConfined();
        Arena shared = Arena.ofShared()) {
      List<Parameter> parameters =
          List.of(
              new Parameter("array", device.wrap(new float[LONG]), null),
              new Parameter("confined", wrap(confined), null),
              new Parameter("shared", wrap(shared), null));
      Optimizer optimizer = Optimizer.builder(device).add(Rule.momentum(1), parameters).build();
      Map<String, Object> expected = bits(fill(optimizer, 1));
      optimizer.save(file);
      fill(optimizer, 2).load(file);
      assertThat(bits(optimizer)).isEqualTo(expected);
    }
  }

  @Test
  void damageInTheLastBlockIsFoundBeforeTheFirstIsLoaded() throws IOException {
    Optimizer optimizer = fill(longOne(Storage.FULL), 1);
    optimizer.save(file);
    RawFile raw = RawFile.read(file);
    raw.data().putInt(raw.offsetOf("checksums") - 4, 0);
    raw.write(file);
    assertRefused(fill(optimizer, 2), "do not match their checksum");
  }

  @Test
  void unalignedDataAndWhiteSpaceAreLegal() throws IOException {
    Optimizer optimizer = fill(longOne(Storage.FULL), 1);
    Map<String, Object> expected = bits(optimizer);
    optimizer.save(file);
    RawFile raw = RawFile.read(file).withoutChecksums();
    // A bf16 weight goes first, so that fp32 elements straddle the blocks.
    int start = raw.offsetOf("weight/odd");
    ByteBuffer data = ByteBuffer.allocate(raw.data().limit());
    data.put(raw.data().slice(start, 2)).put(raw.data().slice(0, start));
    data.put(raw.data().slice(start + 2, data.remaining())).flip();
    Header header = Header.parse(ByteBuffer.wrap(raw.json().getBytes(UTF_8)), data.limit());
    List<TensorEntry> entries = new ArrayList<>();
    for (TensorEntry e : header.entries()) {
      long shift = e.start() < start ? 2 : e.start() == start ? -start : 0;
      entries.add(
          new TensorEntry(e.key(), e.type(), e.shape(), e.start() + shift, e.end() + shift));
    }
    byte[] encoded = new Header(header.metadata(), entries).encode(Long.BYTES);
    new RawFile(" \n" + new String(encoded, 8, encoded.length - 8, UTF_8) + "\t", data).write(file);
    fill(optimizer, 2).load(file);
    assertThat(bits(optimizer)).isEqualTo(expected);
  }

  @Test
  void aLongStateIsConvertedThereAndBack() {
    Optimizer full = fill(longOne(Storage.FULL), 1);
    full.save(file);
    Optimizer compact = longOne(Storage.COMPACT);
    compact.load(file);
    compact.save(file);
    fill(full, 2).load(file);
    float[] velocity = full.state("long").get("velocity").toFloatArray();
    // The values are below 1, and the coarsest code has three bits of mantissa.
    assertThat(largestError(velocity, noise("velocity", 1, LONG))).isBetween(0x1p-8f, 0x1p-4f);
  }

  @Test
  @Tag("huge")
  void oneTensorPassesTwoGibibytes() {
    long size = (1L << 29) + 100_003;
    Tensor huge = device.allocate(DType.F32, size);
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(Rule.sgd(1), List.of(new Parameter("huge", huge, null)))
            .add(Rule.adam(1), List.of(parameter(device, "after", DType.F32, 9)))
            .build();
    Tensor end = huge.slice(size - LONG, LONG);
    Tensor after = weight(optimizer, "after");
    end.copyFrom(noise("end", 1, LONG));
    optimizer.save(file);
    end.copyFrom(noise("end", 2, LONG));
    after.copyFrom(new float[9]);
    optimizer.load(file);
    assertThat(file.toFile().length()).isGreaterThan(1L << 31);
    assertThat(end.toFloatArray()).isEqualTo(noise("end", 1, LONG));
    assertThat(after.toFloatArray()).isEqualTo(noise("after", -1, 9));
    optimizer.saveState(file);
    end.slice(LONG - 1, 1).copyFrom(new float[1]);
    assertThatThrownBy(() -> optimizer.load(file)).hasMessageContaining("'huge' does not have");
  }

  private Tensor wrap(Arena arena) {
    return device.wrap(arena.allocate((long) LONG * Float.BYTES, 4), DType.F32, LONG);
  }

  private Optimizer longOne(Storage storage) {
    List<Parameter> parameters =
        List.of(parameter(device, "long", DType.F32, LONG), parameter(device, "odd", DType.BF16));
    return Optimizer.builder(device).add(Rule.momentum(1), parameters, storage).build();
  }

  private static Optimizer fill(Optimizer optimizer, int seed) {
    for (Parameter parameter : optimizer.parameters()) {
      long size = parameter.weight().size();
      parameter.weight().copyFrom(noise(parameter.name(), seed, size));
      optimizer.state(parameter.name()).get("velocity").copyFrom(noise("velocity", seed, size));
    }
    return optimizer;
  }
}
