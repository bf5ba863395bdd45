/** An optimizer whose state is sharded among workers. */
module dev.descent.distributed {
  requires transitive dev.descent;
  requires static dev.descent.cuda;

  exports dev.descent.distributed;
  exports dev.descent.distributed.transport;
}
