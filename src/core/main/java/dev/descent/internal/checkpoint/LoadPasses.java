package dev.descent.internal.checkpoint;

import static java.util.Objects.requireNonNull;

import dev.descent.internal.backend.Backend;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A load's two passes over the files: verify, then copy. Each goes in file order, in batches shared
 * among a few threads, since one core checksums and copies more slowly than the page cache or a
 * fast disk delivers.
 */
final class LoadPasses {
  private static final int MAX_THREADS = 4;
  private static final long BATCH_BYTES = 4 << 20;

  /** Never started. It only tests whether a segment is confined to the caller's thread. */
  private static final Thread OTHER_THREAD = Thread.ofPlatform().unstarted(() -> {});

  private static final Comparator<FileRange> FILE_ORDER =
      (a, b) ->
          a.file().equals(b.file())
              ? Long.compare(a.offset(), b.offset())
              : Integer.compare(a.file().number(), b.file().number());

  private LoadPasses() {}

  static void verify(
      List<CopyOp> ops,
      List<SavedState> compact,
      IdentityHashMap<TensorEntry, ValueChecks.Check> checks) {
    List<FileRange> ranges = new ArrayList<>();
    ops.forEach(op -> ranges.addAll(op.sources()));
    share(
        batches(ranges, range -> range),
        List.of(),
        true,
        (range, reader) -> {
          ValueChecks.Check check = checks.getOrDefault(range.entry(), ValueChecks::require);
          reader.read(range, (run, _) -> check.require(run, range.entry().key()));
        });
    share(
        batches(compact, state -> requireNonNull(state.scales())),
        List.of(),
        false,
        (state, reader) ->
            CopyOp.forEachSlice(
                state.values(),
                (offset, count) -> state.slice(offset, count).requireFinite(reader)));
    List<CopyOp.ConvertWeight> sums = new ArrayList<>();
    for (CopyOp op : ops) {
      if (op instanceof CopyOp.ConvertWeight weight && weight.saved().offset() != null) {
        sums.add(weight);
      }
    }
    share(
        batches(sums, CopyOp::source),
        List.of(),
        false,
        (sum, reader) ->
            CopyOp.forEachSlice(
                sum.source(), (offset, count) -> sum.slice(offset, count).requireFit(reader)));
  }

  static void run(List<CopyOp> ops, Backend backend) {
    List<CopyOp> shared = new ArrayList<>();
    List<CopyOp> confined = new ArrayList<>();
    for (CopyOp op : ops) {
      (op.target().memory().isAccessibleBy(OTHER_THREAD) ? shared : confined).add(op);
    }
    share(
        batches(shared, CopyOp::source),
        confined,
        false,
        (op, reader) ->
            CopyOp.forEachSlice(
                op.source(), (offset, count) -> op.slice(offset, count).run(reader, backend)));
  }

  private static <T> List<List<T>> batches(List<T> items, Function<T, FileRange> source) {
    items.sort(Comparator.comparing(source, FILE_ORDER));
    List<List<T>> batches = new ArrayList<>();
    int start = 0;
    long bytes = 0;
    for (int end = 1; end <= items.size(); end++) {
      bytes += source.apply(items.get(end - 1)).bytes();
      if (bytes >= BATCH_BYTES || end == items.size()) {
        batches.add(items.subList(start, end));
        start = end;
        bytes = 0;
      }
    }
    return batches;
  }

  /**
   * Runs the batches on several threads, and {@code own} on the calling thread. Returns or throws
   * only after every thread has stopped.
   */
  private static <T> void share(
      List<List<T>> batches, List<T> own, boolean verifies, BiConsumer<T, BlockReader> action) {
    AtomicInteger next = new AtomicInteger();
    AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();
    Consumer<List<T>> work =
        first -> {
          try (BlockReader reader = new BlockReader(verifies)) {
            first.forEach(item -> action.accept(item, reader));
            for (int i = next.getAndIncrement(); i < batches.size(); i = next.getAndIncrement()) {
              batches.get(i).forEach(item -> action.accept(item, reader));
            }
          } catch (RuntimeException | Error e) {
            failure.compareAndSet(null, e);
            next.set(batches.size());
          }
        };
    int threads = Math.min(MAX_THREADS, Runtime.getRuntime().availableProcessors());
    try (ExecutorService helpers =
        Executors.newThreadPerTaskExecutor(Thread.ofPlatform().name("descent-load").factory())) {
      for (int i = 1; i < Math.min(threads, batches.size()); i++) {
        helpers.execute(() -> work.accept(List.of()));
      }
      work.accept(own);
    }
    switch (failure.get()) {
      case null -> {}
      case Error e -> throw e;
      case Throwable e -> throw (RuntimeException) e;
    }
  }
}
