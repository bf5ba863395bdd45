package dev.descent.distributed.internal.sharding;

import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import java.util.ArrayList;
import java.util.List;

/** A whole parameter that is about to be sharded, with the index of its group. */
public record Member(Parameter parameter, int group) {
  /** Returns a description's parameters, in order. */
  public static List<Member> of(OptimizerSpec spec) {
    List<Member> members = new ArrayList<>();
    for (int group = 0; group < spec.groups().size(); group++) {
      for (Parameter parameter : spec.groups().get(group).parameters()) {
        members.add(new Member(parameter, group));
      }
    }
    return members;
  }

  /** Returns a description with other parameters in its groups. */
  static OptimizerSpec describe(OptimizerSpec spec, List<Member> members) {
    List<OptimizerSpec.Group> groups = new ArrayList<>();
    for (OptimizerSpec.Group group : spec.groups()) {
      List<Parameter> parameters =
          members.stream().filter(m -> m.group() == groups.size()).map(Member::parameter).toList();
      groups.add(new OptimizerSpec.Group(group.rule(), group.storage(), parameters));
    }
    return new OptimizerSpec(spec.device(), groups, spec.stages());
  }
}
