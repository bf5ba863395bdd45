package dev.descent.pytorch;

import org.bytedeco.javacpp.Pointer;
import org.bytedeco.pytorch.DataPtr;
import org.bytedeco.pytorch.Tensor;

/**
 * Keeps a tensor's memory alive, and tells whether anything may have written to it since.
 *
 * <p>Autograd's version counter cannot tell: {@code clip_grad_norm_} writes through {@code data()},
 * which has a counter of its own. So this marks the storage as copy-on-write, with no second owner.
 * LibTorch removes that mark, without copying, whenever it hands out a writable pointer to the
 * storage. The test reads no element, and never waits for a GPU.
 *
 * <p>Use it inside a {@code PointerScope}.
 */
final class WatchedTensor implements AutoCloseable {
  private final Tensor alias;

  /** The tensor must pass {@link #canWatch}. */
  WatchedTensor(Tensor tensor) {
    alias = tensor.detach().retainReference();
    alias._lazy_clone().close();
  }

  /** Returns false for what has no storage that LibTorch allocated, as from {@code from_blob}. */
  static boolean canWatch(Tensor tensor) {
    return !tensor.is_sparse() && tensor.nbytes() > 0 && !hasContext(tensor);
  }

  boolean mayHaveChanged() {
    return !hasContext(alias);
  }

  /** Removes the mark, as a write would, so that the tensor can be watched again. */
  void unmark() {
    var _ = TorchMemory.address(alias);
  }

  boolean sharesStorageWith(Tensor tensor) {
    return tensor.defined() && !tensor.is_sparse() && tensor.is_alias_of(alias);
  }

  @Override
  public void close() {
    alias.deallocate();
  }

  /** A plain allocation is its own context. A copy-on-write one has a reference count there. */
  private static boolean hasContext(Tensor tensor) {
    // The other accessors would remove the mark, or move the pointer out of the storage.
    DataPtr pointer = tensor.storage().unsafeGetStorageImpl()._mutable_data_ptr_no_checks();
    Pointer context = pointer.get_context();
    return context == null || context.address() != pointer.get().address();
  }
}
