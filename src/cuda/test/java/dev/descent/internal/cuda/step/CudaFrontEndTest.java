package dev.descent.internal.cuda.step;

import dev.descent.Device;
import dev.descent.adapter.FrontEnd;
import dev.descent.adapter.FrontEndContract;
import dev.descent.adapter.PlainFrontEnd;
import dev.descent.internal.cuda.NeedsCuda;

/** The adapter layer on CUDA, under a framework of plain tensors. */
@NeedsCuda
class CudaFrontEndTest extends FrontEndContract {
  @Override
  protected FrontEnd open() {
    return new PlainFrontEnd(openDevice());
  }

  @Override
  protected Device openDevice() {
    return Device.cuda(0);
  }
}
