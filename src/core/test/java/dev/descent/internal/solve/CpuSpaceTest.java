package dev.descent.internal.solve;

import dev.descent.Device;

class CpuSpaceTest extends SpaceContract {
  @Override
  protected Device open() {
    return Device.cpu(2);
  }

  @Override
  protected int[] choleskySizes() {
    return new int[] {2, 3, 31, 32, 33, 34, 48, 49, 64, 65, 255, 256};
  }
}
