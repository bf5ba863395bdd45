package dev.descent.adapter;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** One listing of a model's parameters, with tied ones merged and each in its group. */
final class ModelIndex {
  private final List<? extends ModelParameter> listing;
  private final List<TrackedParameter> parameters = new ArrayList<>();
  private final Map<String, TrackedParameter> byName = new HashMap<>();
  private final Map<Object, TrackedParameter> byIdentity = new HashMap<>();

  ModelIndex(List<? extends ModelParameter> listing, List<ParameterGroup> groups) {
    this.listing = listing;
    for (ModelParameter parameter : listing) {
      TrackedParameter tracked = byIdentity.get(parameter.identity());
      if (tracked == null) {
        tracked = new TrackedParameter(parameter, ParameterGroup.indexOf(groups, parameter.name()));
        byIdentity.put(parameter.identity(), tracked);
        parameters.add(tracked);
      }
      tracked.addAlias(parameter);
      if (byName.put(parameter.name(), tracked) != null) {
        throw ModelParameter.refuse(parameter.name(), "the model has two of that name");
      }
    }
  }

  @SuppressWarnings("ReferenceEquality") // A source makes a new list when its model changes.
  boolean isOf(List<? extends ModelParameter> listing) {
    // Every name is in byName, so this also notices a list that has grown or shrunk in place.
    return this.listing == listing && listing.size() == byName.size();
  }

  List<TrackedParameter> all() {
    return parameters;
  }

  @Nullable TrackedParameter find(String name) {
    return byName.get(name);
  }

  TrackedParameter get(String name) {
    TrackedParameter parameter = find(name);
    if (parameter == null) {
      throw new IllegalArgumentException(
          "The model has no parameter named '%s'. %s".formatted(name, sampleOfNames()));
    }
    return parameter;
  }

  /**
   * Returns the parameter that inherits an earlier one's state: the one with the same name. Returns
   * null if the earlier tensor is still in the model under another name.
   */
  @Nullable TrackedParameter successorOf(TrackedParameter.Added earlier) {
    TrackedParameter named = byName.get(earlier.name());
    boolean renamed = !Objects.equals(byIdentity.getOrDefault(earlier.identity(), named), named);
    return renamed ? null : named;
  }

  /** Rejects a group that matches no parameter, which usually means a misspelt name. */
  void checkGroups(List<ParameterGroup> groups) {
    if (parameters.isEmpty()) {
      throw new IllegalArgumentException("The model has no parameters");
    }
    if (groups.stream().filter(group -> group.names() == null).count() > 1) {
      throw new IllegalArgumentException(
          "Two groups take all parameters that are left; only one may");
    }
    Set<Integer> used =
        parameters.stream().map(TrackedParameter::groupOrNone).collect(Collectors.toSet());
    for (int group = 0; group < groups.size(); group++) {
      if (groups.get(group).names() != null && !used.contains(group)) {
        throw new IllegalArgumentException(
            "Group %d takes no parameter. %s".formatted(group, whyEmpty(groups, group)));
      }
    }
  }

  private String whyEmpty(List<ParameterGroup> groups, int group) {
    for (ModelParameter alias : listing) {
      if (ParameterGroup.indexOf(groups, alias.name()) == group) {
        return "'%s' is tied to '%s', and a tied tensor belongs to the group of its first name"
            .formatted(alias.name(), get(alias.name()).source().name());
      }
    }
    return sampleOfNames();
  }

  private String sampleOfNames() {
    return "The model's names begin with "
        + parameters.stream().limit(8).map(TrackedParameter::name).toList();
  }
}
