package dev.descent.internal.optimizer;

import dev.descent.Storage;
import dev.descent.internal.plan.Slot;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;

/** The text that an optimizer prints: its device and bytes, and a line for each group. */
final class OptimizerSummary {
  private OptimizerSummary() {}

  static String of(MutableSettings settings, ParameterTable table) {
    List<Slot> slots = table.slots();
    Map<Integer, List<Slot>> members = slots.stream().collect(Collectors.groupingBy(Slot::group));
    StringBuilder text =
        new StringBuilder(
            "Optimizer on " + settings.built().device() + ": " + count(slots, table.bytes()));
    if (table.offloadedBytes() > 0) {
      text.append(String.format(Locale.ROOT, ", of which %,d offloaded", table.offloadedBytes()));
    }
    for (int group = 0; group < settings.groups(); group++) {
      List<Slot> own = members.getOrDefault(group, List.of());
      long bytes =
          own.stream()
              .flatMap(slot -> slot.buffers().values().stream())
              .mapToLong(buffer -> buffer.memory().byteSize())
              .sum();
      Storage storage = settings.built().groups().get(group).storage();
      text.append(
          "\n  group %s: %s, %s storage, %s"
              .formatted(group, count(own, bytes), storage, settings.rule(group)));
    }
    return text.toString();
  }

  private static String count(List<Slot> slots, long bytes) {
    long elements = slots.stream().mapToLong(Slot::size).sum();
    return String.format(
        Locale.ROOT, "%,d parameters, %,d elements, %,d bytes", slots.size(), elements, bytes);
  }
}
