package dev.descent;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a front end needs to know about a rule with given settings. See {@link Rule#descriptor}.
 *
 * @param states what the rule keeps for each element, in an order that is the same in every
 *     release. State for rows or columns is not among them
 * @param decay how the rule applies its weight decay, even if that is 0
 * @param needsWholeTensor whether an element's step depends on the rest of its tensor
 * @param keepsAverage whether the rule has its own average of the weights, for {@link
 *     Optimizer#swapInAverage}
 * @param readsWeight whether the step depends on the weight even without weight decay
 * @param hasFactoredState whether the rule keeps factors for rows and columns in place of a state
 *     for each element, as Adafactor does
 * @param decoupledForm the rule itself if its decay is θ −= λwθ. Otherwise a rule that has such
 *     decay and takes the same steps, such as AdamW for an Adam without decay, or null if there is
 *     none
 */
public record RuleDescriptor(
    List<State> states,
    Decay decay,
    boolean needsWholeTensor,
    boolean keepsAverage,
    boolean readsWeight,
    boolean hasFactoredState,
    @Nullable Rule decoupledForm) {
  /** Copies the list. */
  public RuleDescriptor {
    states = List.copyOf(states);
  }

  /** One value for each element, such as {@code firstMoment}, and what it is before step 1. */
  public record State(String name, double initial) {}

  /** The forms of weight decay. */
  public enum Decay {
    /** g += wθ, before the rule sees g. This is L2 regularization. */
    COUPLED,
    /** θ −= λwθ, beside the rule's own step. */
    DECOUPLED,
    /** Neither: the rule's formula has its own term for it, as LAMB's does. */
    IN_FORMULA
  }
}
