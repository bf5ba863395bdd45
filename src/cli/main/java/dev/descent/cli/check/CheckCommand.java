package dev.descent.cli.check;

import dev.descent.Device;
import dev.descent.DeviceException;
import dev.descent.cli.options.DeviceName;
import dev.descent.cli.options.RuleName;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.device.NvidiaGpus;
import java.io.PrintWriter;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.IntStream;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** Lists the devices, and compares each GPU with the CPU. */
@Command(name = "check", description = "List the devices, and check each GPU against the CPU.")
public final class CheckCommand implements Callable<Integer> {
  @Spec private CommandSpec spec = CommandSpec.create();

  @Option(
      names = "--device",
      paramLabel = "DEVICE",
      description = "auto (default: every GPU, if any), or cuda or cuda:N, which must be there.")
  private DeviceName deviceName = new DeviceName("auto");

  @Option(
      names = "--rule",
      paramLabel = "RULE",
      split = ",",
      description = "The rules to check. Default: all.")
  private List<RuleName> rules = List.of();

  @Override
  public Integer call() {
    PrintWriter out = spec.commandLine().getOut();
    if (deviceName.name().equals("cpu")) {
      throw new ParameterException(spec.commandLine(), "--device is cpu; it must name a GPU");
    }
    try (Device cpu = Device.cpu()) {
      out.println("found " + cpu);
      List<DeviceName> gpus = deviceName.name().equals("auto") ? gpus(out) : List.of(deviceName);
      boolean agree = true;
      for (DeviceName name : gpus) {
        try (Device gpu = name.open()) {
          out.println("found " + gpu);
          agree &=
              new AgreementTable(cpu, gpu, out).check(rules.isEmpty() ? RuleName.all() : rules);
        }
      }
      return agree ? ExitCode.OK : ExitCode.SOFTWARE;
    }
  }

  private static List<DeviceName> gpus(PrintWriter out) {
    String reason = "The CUDA driver sees no device";
    int count = 0;
    try {
      count = CudaBackend.deviceCount();
    } catch (DeviceException noCuda) {
      if (NvidiaGpus.anyPresent()) {
        throw new DeviceException(
            "This host has a GPU that cannot be used. " + noCuda.getMessage(), noCuda);
      }
      reason = String.valueOf(noCuda.getMessage());
    }
    if (count == 0) {
      out.println("found no GPU, so nothing was checked. " + reason);
    }
    return IntStream.range(0, count).mapToObj(i -> new DeviceName("cuda:" + i)).toList();
  }
}
