package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.ParameterState.Request;
import dev.descent.internal.plan.BufferSpec;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.StateCodec;
import dev.descent.internal.plan.StateSpec;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Allocates the state of some parameters. Buffers of one name and type share one allocation, so
 * that a step over many small tensors still reads long runs of memory.
 */
final class StateAllocator {
  /** Each buffer starts on a multiple of this many elements, plus its weight's lead. */
  private static final int ALIGNMENT = 16;

  private record Pool(String name, DType type) {}

  private record Placement(Pool pool, long offset, long size) {}

  private StateAllocator() {}

  static List<ParameterState> allocate(
      List<Request> requests, Allocations memory, Backend backend) {
    Map<Pool, Long> sizes = new LinkedHashMap<>();
    List<List<Placement>> places = requests.stream().map(request -> place(request, sizes)).toList();
    Map<Pool, Tensor> pools = new HashMap<>();
    sizes.forEach((pool, size) -> pools.put(pool, memory.allocate(pool.type(), size)));
    List<ParameterState> states = new ArrayList<>();
    for (Request request : requests) {
      Map<String, Tensor> own = new HashMap<>();
      for (Placement place : places.get(states.size())) {
        Tensor pool = Objects.requireNonNull(pools.get(place.pool()));
        own.put(place.pool().name(), pool.slice(place.offset(), place.size()));
      }
      ParameterState state = ParameterState.of(request, own, memory);
      for (StateSpec spec : request.layout().rule().states()) {
        if (spec.initial() != 0 && own.containsKey(spec.name())) {
          StateCodec.fill(backend::upload, state.slot(), spec, (float) spec.initial());
        }
      }
      states.add(state);
    }
    return states;
  }

  /** Returns what {@link #allocate} would take, padding included. */
  static long bytes(List<Request> requests) {
    Map<Pool, Long> sizes = new LinkedHashMap<>();
    requests.forEach(request -> place(request, sizes));
    return sizes.entrySet().stream()
        .mapToLong(pool -> pool.getValue() * pool.getKey().type().bytes())
        .sum();
  }

  private static List<Placement> place(Request request, Map<Pool, Long> sizes) {
    Parameter parameter = request.parameter();
    Span weight = DeviceTensor.of(parameter.weight()).span();
    int lead = Slot.lead(weight, request.layout().storage(), parameter.rows() != null);
    List<Placement> places = new ArrayList<>();
    for (BufferSpec buffer : request.layout().buffers(request.shape())) {
      if (!parameter.state().containsKey(buffer.name())) {
        Pool pool = new Pool(buffer.name(), buffer.type());
        long used = sizes.getOrDefault(pool, 0L);
        long offset = used + Math.floorMod(lead - used, ALIGNMENT);
        sizes.put(pool, offset + buffer.size());
        places.add(new Placement(pool, offset, buffer.size()));
      }
    }
    return places;
  }
}
