package dev.descent.contract;

import dev.descent.Device;
import org.junit.jupiter.api.Nested;

/** Every contract of the optimizer, for a back end to extend. */
public abstract class OptimizerContracts {
  protected abstract Device open();

  @Nested
  class Rules extends RuleContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Muons extends MuonContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Adafactors extends AdafactorContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Shapes extends ShapeContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Guard extends GuardContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Input extends InputContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Stages extends StageContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Precision extends PrecisionContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Storages extends StorageContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class SparseRows extends SparseContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Membership extends MembershipContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Steering extends SteeringContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Monitoring extends MonitoringContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Average extends AverageContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class PartialSteps extends PartialStepContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Resume extends ResumeContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Weights extends WeightsContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Checkpoints extends CheckpointContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }

  @Nested
  class Custom extends CustomRuleContract {
    @Override
    protected Device open() {
      return OptimizerContracts.this.open();
    }
  }
}
