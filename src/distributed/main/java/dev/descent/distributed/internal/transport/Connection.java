package dev.descent.distributed.internal.transport;

import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.DefaultMaxMessagesRecvByteBufAllocator;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.util.concurrent.DefaultThreadFactory;
import io.netty.util.concurrent.Future;
import io.netty.util.concurrent.Promise;
import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.net.InetSocketAddress;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.function.Consumer;

/**
 * A TCP connection on Netty that copies nothing. It sends from the caller's memory, and reads from
 * the socket only while the caller has given it memory to read into.
 */
public final class Connection implements AutoCloseable {
  /** Shared by the process. Each thread starts with its first connection. */
  @SuppressWarnings(
      "deprecation") // Its successor is not in Netty 4.1, which a framework may bring.
  private static final EventLoopGroup THREADS =
      new io.netty.channel.nio.NioEventLoopGroup(
          Math.min(4, Runtime.getRuntime().availableProcessors()),
          new DefaultThreadFactory("descent-network", true));

  private record Receive(ByteBuf target, Promise<Void> done) {}

  private final Channel channel;

  /** Used on the channel's thread alone. */
  private final Queue<Receive> receives = new ArrayDeque<>();

  private Connection(Channel channel) {
    this.channel = channel;
    channel.config().setRecvByteBufAllocator(new TargetAllocator());
    channel.pipeline().addLast(new Reader());
  }

  /** Connects, or throws within the time given. */
  public static Connection open(InetSocketAddress address, int millis) throws IOException {
    ChannelFuture connecting =
        new Bootstrap()
            .group(THREADS)
            .channel(NioSocketChannel.class)
            .option(ChannelOption.AUTO_READ, false)
            .option(ChannelOption.CONNECT_TIMEOUT_MILLIS, Math.max(1, millis))
            .handler(new ChannelInboundHandlerAdapter())
            .connect(address);
    requireSuccess(connecting.awaitUninterruptibly());
    return new Connection(connecting.channel());
  }

  /** Listens, and hands each new connection to code that must not block. */
  public static Channel listen(InetSocketAddress address, Consumer<Connection> accepted)
      throws IOException {
    ChannelFuture binding =
        new ServerBootstrap()
            .group(THREADS)
            .channel(NioServerSocketChannel.class)
            .childOption(ChannelOption.AUTO_READ, false)
            .childHandler(
                new ChannelInitializer<>() {
                  @Override
                  protected void initChannel(Channel channel) {
                    accepted.accept(new Connection(channel));
                  }
                })
            .bind(address);
    requireSuccess(binding.awaitUninterruptibly());
    return binding.channel();
  }

  /** Throws if an operation that has ended has failed. */
  public static void requireSuccess(Future<?> ended) throws IOException {
    Throwable cause = ended.cause();
    if (cause != null) {
      String reason = cause.getMessage();
      throw new IOException(reason == null ? "the connection is closed" : reason, cause);
    }
  }

  public InetSocketAddress localAddress() {
    return (InetSocketAddress) channel.localAddress();
  }

  public InetSocketAddress remoteAddress() {
    return (InetSocketAddress) channel.remoteAddress();
  }

  public Future<Void> send(MemorySegment message) {
    return channel.writeAndFlush(Unpooled.wrappedBuffer(message.asByteBuffer()));
  }

  /** Fills memory, which must not be empty, with the next bytes that arrive. */
  public Future<Void> receive(MemorySegment message) {
    ByteBuf target = Unpooled.wrappedBuffer(message.asByteBuffer()).clear();
    Promise<Void> done = channel.eventLoop().newPromise();
    channel
        .eventLoop()
        .execute(
            () -> {
              receives.add(new Receive(target, done));
              if (channel.isActive()) {
                channel.read();
              } else {
                failReceives(new EOFException());
              }
            });
    return done;
  }

  /** Returns once no message's memory is in use. */
  @Override
  public void close() {
    var _ = channel.close().awaitUninterruptibly();
  }

  private void failReceives(Throwable cause) {
    while (!receives.isEmpty()) {
      receives.remove().done().tryFailure(cause);
    }
  }

  /** Makes Netty read into the memory of the oldest receive, instead of a buffer of its own. */
  private final class TargetAllocator extends DefaultMaxMessagesRecvByteBufAllocator {
    @Override
    public ExtendedHandle newHandle() {
      return new MaxMessageHandle() {
        @Override
        public ByteBuf allocate(ByteBufAllocator unused) {
          return receives.isEmpty() ? Unpooled.EMPTY_BUFFER : receives.element().target().retain();
        }

        @Override
        public int guess() {
          return 0;
        }

        @Override
        public boolean continueReading() {
          return !receives.isEmpty() && lastBytesRead() == attemptedBytesRead();
        }
      };
    }
  }

  private final class Reader extends ChannelInboundHandlerAdapter {
    @Override
    public void channelRead(ChannelHandlerContext context, Object message) {
      ByteBuf target = (ByteBuf) message;
      target.release();
      if (!target.isWritable()) {
        receives.remove().done().trySuccess(null);
      }
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext context) {
      if (!receives.isEmpty()) {
        context.read();
      }
    }

    @Override
    public void channelInactive(ChannelHandlerContext context) {
      failReceives(new EOFException());
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
      failReceives(cause);
      var _ = context.close();
    }
  }
}
