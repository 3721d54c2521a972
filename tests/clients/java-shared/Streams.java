import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Three streams of steady numbered sends, and the events that tests/src/ledger reads. */
class Streams {
    private static final int BODY_BYTES = 1024, SYNC_THREADS = 16, ASYNC_WINDOW = 256;

    private final BlockingQueue<Object> events = new LinkedBlockingQueue<>();

    interface Call {
        void make(Send send) throws Exception;
    }

    Object events() {
        List<Object> taken = new ArrayList<>();
        events.drainTo(taken);
        return taken;
    }

    void record(String kind, Object fields) {
        events.add(Map.of("at", System.currentTimeMillis(), "what", Map.of(kind, fields)));
    }

    void delivered(boolean ordered, String body, String broker, int queue, long offset) {
        record("Delivered",
            Map.of("ordered", ordered, "body", body.stripTrailing(), "broker", broker, "queue", queue, "offset", offset));
    }

    void begin(double rate, Call sync, Call async, Call ordered) {
        long fifth = (long) (5e6 / rate);
        every(fifth / 3, "sync", SYNC_THREADS, sync);
        every(fifth, "async", ASYNC_WINDOW, async);
        every(fifth, "ordered", 1, ordered);
    }

    /** A turn that finds `limit` sends open is skipped, so that no burst follows an outage. */
    private void every(long micros, String stream, int limit, Call call) {
        ExecutorService threads = Executors.newFixedThreadPool(stream.equals("async") ? 1 : limit);
        Semaphore open = new Semaphore(limit);
        AtomicLong numbers = new AtomicLong();
        Executors.newSingleThreadScheduledExecutor().scheduleAtFixedRate(() -> {
            if (!open.tryAcquire()) return;
            Send send = new Send(stream, numbers.getAndIncrement(), open);
            threads.execute(() -> {
                try {
                    call.make(send);
                } catch (Exception e) {
                    send.failed(e);
                }
            });
        }, 0, micros, TimeUnit.MICROSECONDS);
    }

    class Send {
        final long number, began = System.currentTimeMillis();
        final byte[] body;
        private final String stream;
        private final Semaphore open;

        Send(String stream, long number, Semaphore open) {
            this.stream = stream;
            this.number = number;
            this.open = open;
            body = String.format("%-" + BODY_BYTES + "s", stream + "-" + number).getBytes(StandardCharsets.UTF_8);
        }

        void acked(String broker, int queue, long offset) {
            record("Acked", Map.of("stream", stream, "number", number, "broker", broker, "queue", queue, "offset", offset));
            open.release();
        }

        void failed(Throwable error) {
            record("Failed", Map.of("stream", stream, "began", began, "error", Dialogue.failure(error).get("Err")));
            open.release();
        }
    }
}
