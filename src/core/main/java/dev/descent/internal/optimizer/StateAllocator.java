package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.ParameterState.StateRequest;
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
 * that a step over many small tensors still reads long runs of memory. Each buffer lies wholly on
 * the device or wholly in host memory.
 */
final class StateAllocator {
  /**
   * Each buffer starts on a multiple of this many elements, plus its weight's {@link Slot#lead}.
   */
  private static final int ALIGNMENT = 16;

  private record Pool(String name, DType type, boolean offloaded) {}

  private record BufferPlacement(Pool pool, long offset, long size) {}

  private final List<StateRequest> requests;
  private final List<List<BufferPlacement>> places;
  private final Map<Pool, Long> sizes = new LinkedHashMap<>();
  private final Map<Pool, Tensor> pools = new HashMap<>();
  private long deviceRoom;

  /** Places the buffers in order: on the device if there is room left, and else in host memory. */
  StateAllocator(List<StateRequest> requests, long deviceRoom) {
    this.requests = requests;
    this.deviceRoom = deviceRoom;
    places = requests.stream().map(this::place).toList();
  }

  /** Allocates the pools in host memory, or those on the device. */
  void allocate(Allocations memory, boolean offloaded) {
    sizes.forEach(
        (pool, size) -> {
          if (pool.offloaded() == offloaded) {
            pools.put(pool, memory.allocate(pool.type(), size, offloaded));
          }
        });
  }

  /** Returns each parameter's state at its initial value, once all pools are allocated. */
  List<ParameterState> initialize(Allocations memory, Backend backend) {
    List<ParameterState> states = new ArrayList<>();
    for (StateRequest request : requests) {
      Map<String, Tensor> own = new HashMap<>();
      for (BufferPlacement place : places.get(states.size())) {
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

  /** Returns what all pools take, padding included. */
  long bytes() {
    return sizes.entrySet().stream()
        .mapToLong(pool -> pool.getValue() * pool.getKey().type().bytes())
        .sum();
  }

  private List<BufferPlacement> place(StateRequest request) {
    Parameter parameter = request.parameter();
    Span weight = DeviceTensor.of(parameter.weight()).span();
    int lead = Slot.lead(weight, request.layout().storage(), request.sparse());
    List<BufferPlacement> places = new ArrayList<>();
    for (BufferSpec buffer : request.layout().buffers(request.shape())) {
      if (!parameter.state().containsKey(buffer.name())) {
        Pool pool = new Pool(buffer.name(), buffer.type(), false);
        long padded = nextOffset(pool, lead) + buffer.size() - sizes.getOrDefault(pool, 0L);
        if (padded * buffer.type().bytes() <= deviceRoom) {
          deviceRoom -= padded * buffer.type().bytes();
        } else {
          pool = new Pool(buffer.name(), buffer.type(), true);
        }
        long offset = nextOffset(pool, lead);
        sizes.put(pool, offset + buffer.size());
        places.add(new BufferPlacement(pool, offset, buffer.size()));
      }
    }
    return places;
  }

  private long nextOffset(Pool pool, int lead) {
    long used = sizes.getOrDefault(pool, 0L);
    return used + Math.floorMod(lead - used, ALIGNMENT);
  }
}
