package dev.descent.spark;

import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerException;
import dev.descent.spark.SparkWorkers.PartitionJob;
import java.io.Serializable;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.resource.ResourceInformation;
import org.jspecify.annotations.Nullable;
import scala.Function1;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.jdk.javaapi.CollectionConverters;

/**
 * One worker's task in the barrier stage. It yields its rank and its result.
 *
 * @param oneHost whether the cluster is a local one, whose workers keep to loopback
 * @param secret what the workers prove to each other. It reaches them inside this task
 */
record BarrierTask<T, R extends @Nullable Object>(
    PartitionJob<T, R> job, Duration timeout, boolean oneHost, String secret)
    implements Function1<Iterator<T>, Iterator<Tuple2<Integer, R>>>, Serializable {
  /** Spark reports the first failure that it hears of, which should be the cause, not an echo. */
  private static final Duration ECHO_DELAY = Duration.ofSeconds(2);

  @Override
  public Iterator<Tuple2<Integer, R>> apply(Iterator<T> rows) {
    BarrierTaskContext context = BarrierTaskContext.get();
    try (Worker worker = settings(context).join(address -> announce(context, address))) {
      R result = job.run(worker, CollectionConverters.asJava(rows));
      return Iterator.single(new Tuple2<>(worker.rank(), result));
    } catch (WorkerException echo) {
      try {
        Thread.sleep(ECHO_DELAY);
      } catch (InterruptedException _) {
        Thread.currentThread().interrupt();
      }
      throw echo;
    } catch (RuntimeException e) {
      throw e;
    } catch (Exception e) {
      throw new IllegalStateException("Worker " + context.partitionId() + " failed: " + e, e);
    }
  }

  @Override
  public String toString() {
    return "Descent's workers"; // Never the secret.
  }

  private Worker.Builder settings(BarrierTaskContext context) {
    int rank = context.partitionId();
    Worker.Builder builder =
        Worker.builder(rank, context.numPartitions()).timeout(timeout).secret(secret);
    if (rank == 0) {
      String executor = context.getTaskInfos()[0].address();
      builder.meetAt(
          oneHost
              ? new InetSocketAddress(InetAddress.getLoopbackAddress(), 0)
              : new InetSocketAddress(host(executor), 0));
    }
    ResourceInformation gpus = context.resourcesJMap().get("gpu");
    if (gpus != null && gpus.addresses().length > 0) {
      String address = gpus.addresses()[0];
      if (!address.matches("[0-9]{1,9}")) {
        throw new IllegalArgumentException(
            "Spark assigned the GPU '%s'; its discovery script must give CUDA's ordinals"
                .formatted(address));
      }
      builder.gpu(Integer.parseInt(address));
    }
    return builder;
  }

  /** Spark gives a host, with or without a port, and an IPv6 address in brackets. */
  static String host(String executor) {
    return executor.replaceFirst(":[0-9]+$", "");
  }

  /** Returns worker 0's address. */
  private static InetSocketAddress announce(BarrierTaskContext context, InetSocketAddress own) {
    String first = context.allGather(own.getAddress().getHostAddress() + " " + own.getPort())[0];
    int space = first.indexOf(' ');
    return new InetSocketAddress(
        first.substring(0, space), Integer.parseInt(first.substring(space + 1)));
  }
}
