package dev.descent.internal.cuda;

import static org.junit.jupiter.api.extension.ConditionEvaluationResult.disabled;
import static org.junit.jupiter.api.extension.ConditionEvaluationResult.enabled;

import dev.descent.Device;
import dev.descent.DeviceException;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.extension.ConditionEvaluationResult;
import org.junit.jupiter.api.extension.ExecutionCondition;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.platform.commons.support.AnnotationSupport;

/**
 * Marks tests that open {@code Device.cuda(0)}, be it a GPU or the emulator. They are skipped where
 * it cannot be opened, as in a build without nvcc. With {@code CI=true} they fail there instead.
 * The GPU test bundle selects them by their tag.
 */
@Inherited
@Tag("cuda")
@Target({ElementType.TYPE, ElementType.METHOD})
@Retention(RetentionPolicy.RUNTIME)
@ExtendWith(NeedsCuda.Condition.class)
public @interface NeedsCuda {
  /** Whether the test needs {@link Emulator}, or does what would ruin a GPU's context. */
  boolean emulator() default false;

  /** Decides whether a marked test runs. */
  final class Condition implements ExecutionCondition {
    @Override
    public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
      var mark = AnnotationSupport.findAnnotation(context.getElement(), NeedsCuda.class);
      if (mark.isEmpty()) {
        return enabled("Its class has been checked");
      }
      try (Device device = Device.cuda(0)) {
        return mark.get().emulator() && !Emulator.isActive()
            ? disabled("It needs the emulator, and this is " + device)
            : enabled(device.toString());
      } catch (DeviceException e) {
        if ("true".equals(System.getenv("CI"))) {
          throw e;
        }
        return disabled(e.getMessage());
      }
    }
  }
}
