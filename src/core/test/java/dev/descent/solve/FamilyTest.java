package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.SplittableRandom;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** No run converges at a wrong point, and nearly every run that can converge does. */
class FamilyTest {
  private static final int RUNS = 40;

  @ParameterizedTest
  @EnumSource
  void everyMethodIsRightWhenItConverges(Family family) {
    for (Solver solver : FailureContract.methods()) {
      int converged = 0;
      for (int seed = 0; seed < RUNS; seed++) {
        Family.Case problem = family.draw(new SplittableRandom(seed));
        Result result = solver.minimize(problem.objective(), problem.start());
        assertThat(result.status()).as("%s, seed %d", solver, seed).isNotEqualTo(Status.UNBOUNDED);
        if (result.converged()) {
          converged++;
          assertThat(problem.error().applyAsDouble(result.x()))
              .as("%s, seed %d: %s", solver, seed, result)
              .isLessThanOrEqualTo(problem.tolerance());
        }
      }
      int least =
          switch (family) {
            case BIASED_GRADIENT -> 0;
            case GARCH -> RUNS / 2; // Some starts lead to the edge of the domain.
            default -> RUNS;
          };
      assertThat(converged).as("%s", solver).isGreaterThanOrEqualTo(least);
    }
  }
}
