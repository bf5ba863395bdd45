package dev.descent.distributed;

import static dev.descent.DType.BF16;
import static dev.descent.DType.F32;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.contract.Fixtures;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaGraph;
import dev.descent.internal.cuda.CudaStream;
import dev.descent.internal.cuda.Emulator;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import java.io.File;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * The CUDA side. On a machine with a card, the tests of one rank take the real libnccl.so.2 from
 * the library path; they have not yet been run that way. NCCL needs a card for each rank, so the
 * tests of several ranks run only against the emulator's stand-in.
 */
@NeedsCuda
class NcclTest {
  private static final Rule ADAMW = Rule.adamW(0.01);
  private static final Duration SHORT = Duration.ofSeconds(3);

  private static void awaitFile(File file) throws InterruptedException {
    while (!file.exists()) {
      Thread.sleep(10);
    }
  }

  @Test
  void oneRankStepsOnTheCallersStreamAndInAGraph() {
    WorkerProcesses.run(
        1,
        worker -> {
          try (Device device = Device.cuda(0);
              CudaStream stream = ((CudaBackend) BackendDevice.backendOf(device)).newStream();
              Twins twins =
                  new Twins(
                      worker, device, BF16, BF16, ADAMW, b -> b.measureNorm().zeroGradients())) {
            assertThat(Listeners.of(ProcessHandle.current()))
                .allMatch(InetAddress::isLoopbackAddress);
            twins.backward();
            twins.sharded.step(stream.handle());
            stream.synchronize();
            twins.single.step();
            twins.assertSame("a stream");
            assertThat(twins.toy.parameters().get(2).gradient().toFloatArray()).containsOnly(0);

            try (CudaGraph graph =
                CudaGraph.capture(stream, () -> twins.sharded.step(stream.handle()))) {
              for (int replay = 0; replay < 2; replay++) {
                twins.backward();
                graph.replay(stream.handle());
                twins.single.step();
                twins.assertSame("a graph");
              }
            }
          }
        });
  }

  @Test
  void oneRankOffloadsItsState(@TempDir File folder) {
    trainOffloaded(1, folder);
  }

  @Test
  @NeedsCuda(emulator = true)
  void twoRanksOffloadTheirState(@TempDir File folder) {
    trainOffloaded(2, folder);
  }

  private static void trainOffloaded(int ranks, File folder) {
    WorkerProcesses.run(
        ranks,
        worker -> {
          try (Device device = Device.cuda(0);
              Twins fits = new Twins(worker, device, BF16, BF16, ADAMW, b -> b.clipNorm(1));
              Twins offloaded =
                  new Twins(
                      worker,
                      device,
                      BF16,
                      BF16,
                      ADAMW,
                      b -> b.clipNorm(1).offload(1000L * worker.rank()))) {
            assertThat(offloaded.sharded.toString()).contains("offloaded");
            fits.train(3);
            offloaded.train(2);
            offloaded.sharded.save(folder.toPath());
            offloaded.sharded.step();
            offloaded.sharded.load(folder.toPath());
            offloaded.train(1);
            assertThat(offloaded.toy.weights()).isEqualTo(fits.toy.weights());
          }
        });
  }

  @Test
  @NeedsCuda(emulator = true)
  void threeRanksGiveTheBitsOfOneOptimizerAndNeverWaitForTheDevice(@TempDir File folder) {
    WorkerProcesses.run(
        3,
        worker -> {
          try (Device device = Device.cuda(0)) {
            for (Rule rule :
                new Rule[] {ADAMW, Rule.lamb(0.01), Rule.muon(0.01).withNewtonSchulzSteps(1)}) {
              try (Twins twins =
                  new Twins(
                      worker,
                      device,
                      BF16,
                      BF16,
                      rule,
                      b -> b.storage(Storage.COMPACT).measureNorm())) {
                twins.train(1);
                twins.sharded.save(folder.toPath());
                twins.sharded.step();
                twins.sharded.load(folder.toPath());
                twins.backward();
                twins.sharded.setGradient("p3", null);
                twins.single.setGradient("p3", null);
                Emulator.Counts counts = Emulator.count(twins.sharded::step);
                assertThat(counts.waits() + counts.allocations()).isZero();
                twins.single.step();
                twins.assertSame(rule);
                assertThat(twins.sharded.stepCount("p2")).isEqualTo(2);
                assertThat(
                        twins.sharded.report().gradientNorm()
                            / twins.single.report().gradientNorm())
                    .isBetween(0.99999, 1.00001);
              }
            }
          }
        });
  }

  @Test
  void oneRankOverlaps() {
    earlyRoundsOnTheirOwnStreamGiveTheSameBits(1);
  }

  @Test
  @NeedsCuda(emulator = true)
  void threeRanksOverlap() {
    earlyRoundsOnTheirOwnStreamGiveTheSameBits(3);
  }

  private static void earlyRoundsOnTheirOwnStreamGiveTheSameBits(int ranks) {
    WorkerProcesses.run(
        ranks,
        worker -> {
          try (Device device = Device.cuda(0);
              CudaStream stream = ((CudaBackend) BackendDevice.backendOf(device)).newStream()) {
            for (DType type : List.of(F32, DType.F16)) {
              try (Twins twins = new Twins(worker, device, type, type, ADAMW, b -> b)) {
                for (int step = 0; step < 4; step++) {
                  twins.backward();
                  boolean calls = step < 3 || worker.rank() != 1;
                  Runnable backwardAndStep =
                      () -> {
                        for (Parameter p : twins.toy.parameters().reversed()) {
                          if (calls) {
                            twins.sharded.gradientReady(p.name(), stream.handle());
                          }
                        }
                        LockSupport.parkNanos(20_000_000); // As the rest of backward would.
                        twins.sharded.step(stream.handle());
                      };
                  if (Emulator.isActive()) {
                    assertThat(Emulator.count(backwardAndStep).waits()).isZero();
                  } else {
                    backwardAndStep.run();
                  }
                  stream.synchronize();
                  twins.single.step();
                  twins.assertSame(type + " at step " + step);
                }
              }
            }
          }
        });
  }

  /**
   * Each exchange packs, sends, and sums or unpacks, and marks its start and end for the watchdog.
   */
  @Test
  @NeedsCuda(emulator = true)
  void launchesGrowWithTheRoundsAndNotWithTheTensors() {
    WorkerProcesses.run(
        2,
        worker -> {
          Emulator.Counts oneRound = countStep(worker, 2, 4096, 1 << 20);
          assertThat(oneRound).isEqualTo(new Emulator.Counts(2 * 3 + 1 + 2, 2 * 3, 0, 0));
          assertThat(countStep(worker, 64, 128, 1 << 20)).isEqualTo(oneRound);
          Emulator.Counts fourRounds = countStep(worker, 64, 128, 4096);
          assertThat(fourRounds.launches()).isEqualTo(oneRound.launches() + 3 * 2 * 3);
          assertThat(fourRounds.copies()).isEqualTo(oneRound.copies());
        });
  }

  /** The step also zeroes the gradients with one launch, and updates with two. */
  private static Emulator.Counts countStep(Worker worker, int tensors, int size, long bucketBytes) {
    try (Device device = Device.cuda(0)) {
      List<Parameter> parameters =
          IntStream.range(0, tensors)
              .mapToObj(i -> Fixtures.parameter(device, "p" + i, F32, new float[size]))
              .toList();
      Optimizer.Builder builder = Optimizer.builder(device).add(ADAMW, parameters).zeroGradients();
      try (Optimizer optimizer = worker.shard(builder, bucketBytes)) {
        optimizer.step();
        return Emulator.count(optimizer::step);
      }
    }
  }

  /**
   * Two hosts of two GPUs: fp32 gradients cross less in a ring, whose sums differ in their last
   * bits, but bf16 ones would have to be widened.
   */
  @Test
  @NeedsCuda(emulator = true)
  void hostsUseNcclsReduceScatterOnlyWhereItSendsLess() {
    WorkerProcesses.run(
        4,
        worker -> {
          setHost("host " + worker.rank() / 2);
          try (Device device = Device.cuda(0);
              Twins wide = new Twins(worker, device, Rule.sgd(1), b -> b);
              Twins narrow = new Twins(worker, device, BF16, BF16, Rule.sgd(1), b -> b)) {
            wide.train(1);
            Toy.assertClose(wide.toy.weights(), wide.reference.weights(), 3e-7);
            assertThat(wide.toy.weights()).isNotEqualTo(wide.reference.weights());
            narrow.train(1);
            narrow.assertSame("bf16");
          } finally {
            setHost("the same for all");
          }
        });
  }

  private static void setHost(String id) {
    Linker linker = Linker.nativeLinker();
    MethodHandle setenv =
        linker.downcallHandle(
            linker.defaultLookup().findOrThrow("setenv"),
            FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS, JAVA_INT));
    try (Arena arena = Arena.ofConfined()) {
      assertThat((int) setenv.invoke(arena.allocateFrom("NCCL_HOSTID"), arena.allocateFrom(id), 1))
          .isZero();
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }

  /** Worker 1's first group never reaches worker 0, which so stays in its own. */
  @Test
  @NeedsCuda(emulator = true)
  void aPeerThatDiesWhileThisRankIsInAGroupGivesAWorkerException() {
    List<Throwable> outcomes =
        WorkerProcesses.attempt(
            2,
            worker -> {
              try (Device device = Device.cuda(0)) {
                Twins twins = new Twins(worker, device, ADAMW, b -> b);
                if (worker.rank() == 1) {
                  var _ = Emulator.set(Emulator.Value.NCCL_HANGS, 1);
                  long launches = Emulator.get(Emulator.Value.LAUNCHES);
                  Thread.ofPlatform().start(() -> dieAfterPacking(launches));
                }
                assertThatThrownBy(twins.sharded::step)
                    .isInstanceOf(WorkerException.class)
                    .hasMessageContaining("NCCL");
                assertThatThrownBy(twins::close).hasMessageContaining("NCCL was aborted");
              }
            });
    assertThat(outcomes.get(0)).isNull();
    assertThat(outcomes.get(1)).hasMessageContaining("status was 137");
  }

  private static void dieAfterPacking(long launchesBefore) {
    do {
      LockSupport.parkNanos(200_000_000);
    } while (Emulator.get(Emulator.Value.LAUNCHES) == launchesBefore);
    WorkerProcesses.die();
  }

  /** The stand-in would make the status 70. */
  @Test
  @NeedsCuda(emulator = true)
  void noThreadIsInNcclWhenTheJvmExitsAfterAClose(@TempDir File folder) {
    File exits = new File(folder, "exits");
    List<Throwable> outcomes =
        WorkerProcesses.attempt(
            2,
            worker -> {
              try (Device device = Device.cuda(0);
                  Twins twins = new Twins(worker, device, ADAMW, b -> b)) {
                if (worker.rank() == 0) {
                  twins.sharded.close();
                  Files.createFile(exits.toPath());
                  System.exit(0);
                }
                awaitFile(exits);
                Thread.sleep(500); // A JVM waits 300 ms for native calls as it exits.
              }
            });
    assertThat(outcomes.get(0)).hasMessageContaining("status was 0");
    assertThat(outcomes.get(1)).isNull();
  }

  @Test
  @NeedsCuda(emulator = true)
  void closeReturnsWhileAPeerIsElsewhereAndAGraphIsAlive() {
    WorkerProcesses.run(
        2,
        worker -> {
          try (Device device = Device.cuda(0);
              CudaStream stream = ((CudaBackend) BackendDevice.backendOf(device)).newStream();
              Twins twins = new Twins(worker, device, ADAMW, b -> b);
              CudaGraph _ = CudaGraph.capture(stream, () -> twins.sharded.step(stream.handle()))) {
            if (worker.rank() == 0) {
              twins.sharded.close();
            }
            assertThat(worker.sum(1)).isEqualTo(2);
          }
        });
  }

  @Test
  @NeedsCuda(emulator = true)
  void aFaultOnOneCardIsThrownByAllInTheSameCall() {
    WorkerProcesses.run(
        2,
        worker -> {
          try (Device device = Device.cuda(0)) {
            Toy toy = new Toy(device, F32, 0);
            long before = Emulator.liveBytes();
            try (Optimizer optimizer =
                worker.shard(Optimizer.builder(device).add(ADAMW, toy.parameters()))) {
              StepTest.poison(toy.parameters().get(2).gradient(), 0);
              optimizer.step();
              assertThat(optimizer.report().steps()).isOne();
              toy.backward(0, worker.rank(), 2);
              assertThatThrownBy(optimizer::step)
                  .isInstanceOf(NonFiniteException.class)
                  .hasMessageContaining("'p2'");
              optimizer.synchronize();
              assertThat(optimizer.report().steps()).isEqualTo(2);

              StepTest.poison(toy.parameters().get(5).gradient(), 0);
              optimizer.step();
              assertThatThrownBy(optimizer::synchronize).hasMessageContaining("'p5'");
            }
            assertThat(Emulator.liveBytes()).isEqualTo(before);
          }
        });
  }

  /**
   * An emulated card runs nothing until its host waits, so worker 1's hangs while it looks away.
   */
  @Test
  @NeedsCuda(emulator = true)
  void theWatchdogAbortsACollectiveThatAnotherCardNeverJoins(@TempDir File folder) {
    InetSocketAddress address = WorkerProcesses.freeAddress();
    File gaveUp = new File(folder, "gave-up");
    WorkerProcesses.run(
        2, _ -> Device.cuda(0).close()); // Start-up may take longer than the time-out.
    WorkerProcesses.requireSuccess(
        WorkerProcesses.each(
            2,
            rank -> {
              try (Worker worker = Worker.builder(rank, 2).meetAt(address).timeout(SHORT).join();
                  Device device = Device.cuda(0)) {
                Toy toy = new Toy(device, F32, 0);
                Optimizer optimizer =
                    worker.shard(Optimizer.builder(device).add(ADAMW, toy.parameters()));
                optimizer.step();
                if (rank == 0) {
                  try {
                    assertThatThrownBy(optimizer::report)
                        .isInstanceOf(WorkerException.class)
                        .hasMessageContaining("in one collective for 3 s");
                  } finally {
                    Files.createFile(gaveUp.toPath());
                  }
                }
                awaitFile(gaveUp);
                assertThatThrownBy(() -> optimizer.save(folder.toPath()))
                    .hasMessageContaining("NCCL was aborted");
                assertThat(ShardedOptimizer.hasCheckpoint(folder.toPath())).isFalse();
                assertThatThrownBy(optimizer::close).hasMessageContaining("NCCL was aborted");
              }
            }));
  }
}
