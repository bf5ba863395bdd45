package dev.descent.internal.cpu;

import dev.descent.internal.cpu.frame.Workspace;
import dev.descent.internal.cpu.threads.Workers;
import java.util.stream.Stream;

/** The device's threads as one optimizer uses them, each with a workspace. */
final class Team {
  /** Fewer tasks than this take less time than waking a thread. */
  private static final int FEWEST_SHARED = 4;

  private final Workers workers;
  private final Workspace[] workspaces;

  Team(Workers workers) {
    this.workers = workers;
    workspaces = Stream.generate(Workspace::new).limit(workers.threads()).toArray(Workspace[]::new);
  }

  void run(int tasks, Workers.Job job) {
    if (tasks < FEWEST_SHARED) {
      Workers.runAlone(tasks, job);
    } else {
      workers.run(tasks, job);
    }
  }

  Workers workers() {
    return workers;
  }

  int threads() {
    return workspaces.length;
  }

  Workspace workspace(int worker) {
    return workspaces[worker];
  }
}
