package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.lang.foreign.Arena;
import java.util.stream.LongStream;
import jcuda.driver.CUfunction;
import jcuda.driver.CUmodule;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * The driver runs PTX text as NVIDIA's manual specifies. On a GPU these tests check the values that
 * the emulator is held to.
 */
class PtxTest extends OnCuda {
  /** Each of 32 lanes runs some statements, and stores %d and %r, which start as 0, or'ed. */
  private static final String MODULE =
      """
      .version 6.4
      .target sm_75
      .address_size 64
      .const .align 4 .b32 table[3] = {7, 8, 9};
      .func (.param .b32 result) twice(.param .b32 x) {
        .reg .b32 %r;
        ld.param.b32 %r, [x];
        add.s32 %r, %r, %r;
        st.param.b32 [result], %r;
        ret;
      }
      .visible .entry run(.param .align 8 .b8 args[24]) {
        .reg .pred %p;
        .reg .b16 %h;
        .reg .b32 %r, %lane;
        .reg .b64 %d, %a<2>;
        mov.u32 %lane, %tid.x;
        mov.b32 %r, 0;
        mov.b64 %d, 0;
        STATEMENTS
        cvt.u64.u32 %a0, %r;
        or.b64 %d, %d, %a0;
        ld.param.u64 %a0, [args];
        mad.wide.u32 %a1, %lane, 8, %a0;
        st.u64 [%a1], %d;
      }
      """;

  @ParameterizedTest
  @CsvSource(
      delimiter = '=',
      textBlock =
          """
          add.rn.f32 %r, 0f3F800000, 0f33800000;                    = 3f800000
          add.rp.f32 %r, 0f3F800000, 0f33800000;                    = 3f800001
          fma.rm.f32 %r, 0fBF800000, 0f3F800000, 0fB0000000;        = bf800001
          mul.rn.f32 %r, 0f00800000, 0f3F000000;                    = 00400000
          sub.rn.f32 %r, 0f7F800000, 0f7F800000;                    = 7fffffff
          min.f32 %r, 0f7FC00000, 0f3F800000;                       = 3f800000
          min.f32 %r, 0f00000000, 0f80000000;                       = 80000000
          max.f32 %r, 0f80000000, 0f00000000;                       = 00000000
          copysign.f32 %r, 0f80000000, 0f40000000;                  = c0000000
          sqrt.rn.f64 %d, 0d4000000000000000;                       = 3ff6a09e667f3bcd
          setp.ne.f32 %p, 0f7FC00000, 0f00000000; @%p mov.b32 %r, 1;  = 0
          setp.neu.f32 %p, 0f7FC00000, 0f00000000; @%p mov.b32 %r, 1; = 1
          setp.lt.u32 %p, -1, 1; @!%p mov.b32 %r, 1;                = 1
          cvt.sat.f32.f32 %r, 0f7FC00000;                           = 0
          cvt.rni.s32.f32 %r, 0f40200000;                           = 2
          cvt.rmi.s32.f32 %r, 0fBF000000;                           = ffffffff
          cvt.rzi.s32.f32 %r, 0f7F000000;                           = 7fffffff
          cvt.rzi.u32.f32 %r, 0fBF800000;                           = 0
          cvt.rz.f32.u32 %r, 0xffffffff;                            = 4f7fffff
          cvt.rn.f16.f32 %h, 0f477FF000; cvt.u32.u16 %r, %h;        = 7c00
          mov.b32 %lane, -2; cvt.s64.s32 %d, %lane; mov.u32 %lane, %tid.x; = fffffffffffffffe
          shl.b32 %r, 1, 32;                                        = 0
          shr.s32 %r, -8, 40;                                       = ffffffff
          div.s32 %r, -7, 2;                                        = fffffffd
          rem.s32 %r, -7, 2;                                        = ffffffff
          mul.hi.s64 %d, -1, 2;                                     = ffffffffffffffff
          mul.hi.u64 %d, -1, 2;                                     = 1
          bfe.s32 %r, 0x0a00, 8, 4;                                 = fffffffa
          bfe.u32 %r, 0xf0000000, 30, 8;                            = 3
          bfi.b32 %r, 0x15, 0xffff, 4, 4;                           = ff5f
          shf.l.wrap.b32 %r, 0x80000000, 1, 33;                     = 3
          prmt.b32 %r, 0x80221100, 0x77665544, 0xb471;              = ff447711
          clz.b64 %r, 1;                                            = 3f
          mov.b64 %a0, 0x100020003; mov.b64 {_, %r}, %a0;           = 1
          mov.b32 %r, 0x20003; mov.b32 {_, %h}, %r; mov.b32 %r, {%h, %h}; = 20002
          ld.const.u32 %r, [table+8];                               = 9
          .local .b32 own; st.local.b32 [own], -3; ld.local.s8 %d, [own]; = fffffffffffffffd
          setp.lt.u32 %p, %lane, 5; vote.sync.ballot.b32 %r, %p, -1;  = 1f
          setp.lt.u32 %p, %lane, 5; bar.red.popc.u32 %r, 0, !%p;    = 1b
          setp.lt.u32 %p, %lane, 5; vote.sync.all.pred %p, %p, -1; selp.b32 %r, 1, 2, %p; = 2
          setp.lt.u32 %p, %lane, 5; bar.red.or.pred %p, 0, %p; selp.b32 %r, 1, 2, %p; = 1
          shfl.sync.idx.b32 %r, %lane, 6, 31, -1;                   = 6
          { .reg .b32 %r; mov.b32 %r, 5; }                          = 0
          """)
  void everyLaneGetsTheSpecifiedBits(String statements, String bits) {
    assertThat(run(statements)).containsOnly(Long.parseUnsignedLong(bits, 16));
  }

  @Test
  void aShuffleStaysWithinItsSegment() {
    assertThat(run("shfl.sync.up.b32 %r, %lane, 3, 0x1800, -1;"))
        .isEqualTo(LongStream.range(0, 32).map(i -> i % 8 < 3 ? i : i - 3).toArray());
    assertThat(run("shfl.sync.down.b32 %r|%p, %lane, 3, 0x181f, -1; @!%p mov.b32 %r, 99;"))
        .isEqualTo(LongStream.range(0, 32).map(i -> i % 8 > 4 ? 99 : i + 3).toArray());
  }

  @Test
  void lanesThatLoopAndCallApartMeetAgain() {
    String sumsDoubledNumbers =
        """
        { .reg .b32 %i, %x;
          mov.b32 %i, 0;
          again: setp.eq.u32 %p, %i, %lane;
          @%p bra done;
          add.s32 %i, %i, 1;
          { .param .b32 in; .param .b32 out;
            st.param.b32 [in], %i;
            call (out), twice, (in);
            ld.param.b32 %x, [out]; }
          add.s32 %r, %r, %x;
          bra again;
          done: shfl.sync.bfly.b32 %r, %r, 31, 31, -1; }
        """;
    assertThat(run(sumsDoubledNumbers))
        .isEqualTo(LongStream.range(0, 32).map(i -> (31 - i) * (32 - i)).toArray());
  }

  @Test
  void aTableOfBranchesSendsEachLaneItsOwnWay() {
    String addsOneOrTwo =
        """
        and.b32 %r, %lane, 1;
        ways: .branchtargets even, odd;
        brx.idx %r, ways;
        even: add.s32 %r, %r, 10;
        odd: add.s32 %r, %r, 100;
        """;
    assertThat(run(addsOneOrTwo))
        .isEqualTo(LongStream.range(0, 32).map(i -> i % 2 == 0 ? 110 : 101).toArray());
  }

  /** Even a statement that would never run. */
  @NeedsCuda(emulator = true)
  @ParameterizedTest
  @CsvSource(
      delimiter = '=',
      textBlock =
          """
          sin.approx.f32 %r, %r;              = does not know the instruction sin.approx.f32
          add.f32 %r, %r, %r;                 = does not know the instruction add.f32
          add.rn.ftz.f32 %r, %r, %r;          = does not know the instruction add.rn.ftz.f32
          ld.acquire.gpu.u32 %r, [%d];        = does not know the instruction ld.acquire.gpu.u32
          atom.add.f32 %r, [%d], %r;          = does not know the instruction atom.add.f32
          add.s32 %r, %r, %d;                 = type does not fit %d
          add.rn.f32 %r, %r, 1;               = type does not fit 1
          add.s64 %d, %d, %a2;                = nothing declares %a2
          add.s32 %r, %r, %r, %r;             = expected ; before ,
          """)
  void whatTheEmulatorCannotRunIsAnError(String statement, String message) {
    assertThatThrownBy(() -> run("ret; " + statement))
        .hasMessageContainingAll("line 20 of the PTX", message);
  }

  @NeedsCuda(emulator = true)
  @ParameterizedTest
  @CsvSource(
      delimiter = '=',
      value = {
        "ld.global.u32 %r, [%d];",
        "ld.const.u32 %r, [table+12];",
        ".shared .b32 one; st.shared.u32 [one+4], %r;",
        ".shared .b32 one; cvta.shared.u64 %d, one; st.global.u32 [%d], %r;"
      })
  void anAddressOutsideItsSpaceIsAFault(String statements) {
    assertThatThrownBy(() -> run(statements)).hasMessageContaining("run: illegal address");
  }

  private long[] run(String statements) {
    Context context = Gpu.open(0).context();
    CUmodule module = new CUmodule();
    CUfunction function = new CUfunction();
    context.call(
        "Loading",
        () -> JCudaDriver.cuModuleLoadData(module, MODULE.replace("STATEMENTS", statements)));
    context.call("Finding", () -> JCudaDriver.cuModuleGetFunction(function, module, "run"));
    try (Arena arena = Arena.ofConfined()) {
      PinnedBuffer results = cuda.allocatePinned(32 * Long.BYTES, arena);
      Launch launch = new CudaKernel(context, function, "run").newLaunch(PROBE_ARGS);
      launch.arguments().set("data", results.deviceAddress());
      launch.run(1, 32, 0);
      device.synchronize();
      return results.host().toArray(JAVA_LONG);
    }
  }
}
