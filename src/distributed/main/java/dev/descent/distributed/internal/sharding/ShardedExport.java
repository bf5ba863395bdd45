package dev.descent.distributed.internal.sharding;

import dev.descent.DType;
import dev.descent.SaveOptions;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.internal.checkpoint.WeightExport;
import dev.descent.internal.checkpoint.WeightExport.Request;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.Stream;

/**
 * A sharded {@code saveWeights}. Worker 0 writes the folder from its own copy of the weights. It
 * asks the others for each run of values that comes from their masters or averages, so that no
 * worker holds more than one run. It throws on all workers or on none.
 */
final class ShardedExport {
  private static final String CALL = "saveWeights";
  private static final byte[] FINISHED = {};

  private final ControlChannel control;
  private final WeightExport export;

  /** Whether the others know of worker 0's failure, since it came from an exchange with them. */
  private boolean exchanging;

  ShardedExport(ControlChannel control, WeightExport export) {
    this.control = control;
    this.export = export;
  }

  void run(int rank, SaveOptions options) {
    if (rank == 0) {
      write(options);
    } else {
      answer();
    }
  }

  private void write(SaveOptions options) {
    try {
      export.write(options, this::gather);
    } catch (RuntimeException e) {
      throw exchanging ? e : control.decline(CALL, e);
    }
    var _ = control.askFirst(CALL, () -> FINISHED);
  }

  private void answer() {
    for (byte[] asked = awaitRequest(); asked.length > 0; asked = awaitRequest()) {
      List<String> fields = Frames.splitText(asked);
      var _ =
          exchange(
              new Request(
                  fields.get(0),
                  DType.valueOf(fields.get(1)),
                  Boolean.parseBoolean(fields.get(2)),
                  Long.parseLong(fields.get(3)),
                  Integer.parseInt(fields.get(4))));
    }
  }

  private byte[] awaitRequest() {
    return control.askFirst(CALL, () -> FINISHED);
  }

  private void gather(Request request, MemorySegment target) {
    exchanging = true;
    List<String> fields =
        Stream.of(
                request.name(), request.type(), request.average(), request.first(), request.size())
            .map(String::valueOf)
            .toList();
    var _ = control.askFirst(CALL, () -> Frames.joinText(fields));
    List<byte[]> pieces = exchange(request);
    exchanging = false;
    pieces.forEach(target.asByteBuffer()::put);
  }

  private List<byte[]> exchange(Request request) {
    return control.gather(CALL, () -> export.readOwn(request));
  }
}
