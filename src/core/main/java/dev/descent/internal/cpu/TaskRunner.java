package dev.descent.internal.cpu;

import dev.descent.internal.cpu.frame.Workspace;
import dev.descent.internal.cpu.threads.ThreadPool;
import java.util.stream.Stream;

/** Runs one optimizer's tasks on the device's thread pool, with a workspace for each thread. */
final class TaskRunner {
  /** Fewer tasks than this take less time than waking a thread. */
  private static final int FEWEST_SHARED = 4;

  private final ThreadPool pool;
  private final Workspace[] workspaces;

  TaskRunner(ThreadPool pool) {
    this.pool = pool;
    workspaces = Stream.generate(Workspace::new).limit(pool.threads()).toArray(Workspace[]::new);
  }

  void run(int tasks, ThreadPool.Job job) {
    if (tasks < FEWEST_SHARED) {
      ThreadPool.runAlone(tasks, job);
    } else {
      pool.run(tasks, job);
    }
  }

  ThreadPool pool() {
    return pool;
  }

  int threads() {
    return workspaces.length;
  }

  Workspace workspace(int thread) {
    return workspaces[thread];
  }
}
