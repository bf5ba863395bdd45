package dev.descent.internal.checkpoint;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import dev.descent.DType;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.StateCodec;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One operation of a load: it copies a range of elements from a file to the device. */
sealed interface CopyOp {
  /**
   * The most elements to {@link #run} at once. It bounds the memory that a conversion takes, and
   * keeps it in the cache. A multiple of {@link Layout#BLOCK}.
   */
  int MAX_SIZE = WeightCodec.MAX_SIZE;

  /**
   * Returns how many of a tensor's elements to give one operation. There are enough operations for
   * threads to share one tensor, and their number does not grow with its size.
   */
  static long sizeFor(long tensorSize) {
    return Math.ceilDiv(tensorSize, 16L * MAX_SIZE) * MAX_SIZE;
  }

  /** Cuts a range into slices of at most {@link #MAX_SIZE}, and gives each its offset and size. */
  static void forEachSlice(FileRange range, Slice action) {
    for (long done = 0; done < range.size(); done += MAX_SIZE) {
      action.accept(done, Math.min(MAX_SIZE, range.size() - done));
    }
  }

  interface Slice {
    void accept(long offset, long count);
  }

  FileRange source();

  /** Returns {@link #source}, and any other range that the operation reads. */
  default List<FileRange> sources() {
    return List.of(source());
  }

  Span target();

  /** Returns the operation on some of the elements, from a multiple of {@link #MAX_SIZE} on. */
  CopyOp slice(long offset, long count);

  /** Copies at most {@link #MAX_SIZE} elements. */
  void run(BlockReader reader, Backend backend);

  /** Copies bit for bit. */
  record Exact(FileRange source, Span target) implements CopyOp {
    @Override
    public CopyOp slice(long offset, long count) {
      return new Exact(source.slice(offset, count), target.slice(offset, count));
    }

    @Override
    public void run(BlockReader reader, Backend backend) {
      if (backend.isHost()) {
        reader.read(source, target);
      } else {
        backend.upload(reader.fetch(source).memory(), target.memory());
      }
    }
  }

  /**
   * Converts a state to another storage or format version. The scales are null unless the target is
   * compact.
   */
  record ConvertState(SavedState saved, boolean isSigned, Span target, @Nullable Span targetScales)
      implements CopyOp {
    /** The largest finite bf16. Larger values are clamped to it, so none becomes infinite. */
    private static final float LARGEST = 0x1.fep127f;

    @Override
    public FileRange source() {
      return saved.values();
    }

    @Override
    public List<FileRange> sources() {
      return saved.scales() == null ? List.of(source()) : List.of(source(), saved.scales());
    }

    @Override
    public CopyOp slice(long offset, long count) {
      return new ConvertState(
          saved.slice(offset, count),
          isSigned,
          target.slice(offset, count),
          targetScales == null
              ? null
              : targetScales.slice(offset / Layout.BLOCK, Math.ceilDiv(count, Layout.BLOCK)));
    }

    @Override
    public void run(BlockReader reader, Backend backend) {
      float[] values = saved.decode(reader);
      float least = isSigned ? -LARGEST : 0;
      for (int i = 0; i < values.length; i++) {
        values[i] = Math.max(least, Math.min(values[i], LARGEST));
      }
      StateCodec.store(backend::upload, values, target, targetScales);
    }
  }

  /** Converts a weight to another type, and fills its master if the target has one. */
  record ConvertWeight(StoredWeight<FileRange> saved, Span target, @Nullable Span master)
      implements CopyOp {
    @Override
    public FileRange source() {
      return saved.value();
    }

    @Override
    public List<FileRange> sources() {
      return saved.arrays();
    }

    @Override
    public ConvertWeight slice(long offset, long count) {
      return new ConvertWeight(
          saved.map(range -> range.slice(offset, count)),
          target.slice(offset, count),
          master == null ? null : master.slice(offset, count));
    }

    /** Throws if the sum that gives an average is too large for the target. */
    void requireFit(BlockReader reader) {
      Span values = reader.codec().decode(saved, reader::fetchUnbuffered);
      ValueChecks.requireFit(values, source().entry().key(), target.type());
    }

    @Override
    public void run(BlockReader reader, Backend backend) {
      reader.codec().decode(saved, reader::fetchUnbuffered);
      reader.codec().encode(backend::upload, target, master);
    }
  }

  /**
   * Converts the low bits of a bf16 weight's master from 16 bits to 8, or back. Both forms are
   * signed offsets from the weight, which does not change.
   */
  record ConvertMaster(FileRange source, Span target) implements CopyOp {
    @Override
    public CopyOp slice(long offset, long count) {
      return new ConvertMaster(source.slice(offset, count), target.slice(offset, count));
    }

    @Override
    public void run(BlockReader reader, Backend backend) {
      MemorySegment saved = reader.fetch(source).memory();
      MemorySegment rescaled =
          target.type() == DType.I16
              ? MemorySegment.ofArray(widen(saved.toArray(JAVA_BYTE)))
              : MemorySegment.ofArray(narrow(saved.toArray(JAVA_SHORT)));
      backend.upload(rescaled, target.memory());
    }

    private static short[] widen(byte[] corrections) {
      short[] residuals = new short[corrections.length];
      for (int i = 0; i < residuals.length; i++) {
        residuals[i] = (short) (corrections[i] << Byte.SIZE);
      }
      return residuals;
    }

    private static byte[] narrow(short[] residuals) {
      byte[] corrections = new byte[residuals.length];
      for (int i = 0; i < corrections.length; i++) {
        corrections[i] = WeightCodec.correctionOf(residuals[i]);
      }
      return corrections;
    }
  }
}
