package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.Kernel;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.Struct;

/** Work that a step queues, with all its arguments worked out beforehand. */
interface Task {
  void queue(long stream);

  static Task of(Kernel kernel, Struct arguments, int blocks) {
    Launch launch = kernel.newLaunch(arguments);
    return stream -> launch.run(blocks, Tables.THREADS, stream);
  }
}
