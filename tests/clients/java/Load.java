import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * The benchmark's producer. For each line "sync|async THREADS BYTES SECONDS" it sends messages as fast as they are
 * acknowledged, and then prints a line of JSON like that of `gantry bench`.
 */
public class Load {
    private static final int WINDOW = 256, BUCKET_NANOS = 10_000, BUCKETS = 100_000;

    private final AtomicLong acknowledged = new AtomicLong(), failed = new AtomicLong();
    private final AtomicLongArray latencies = new AtomicLongArray(BUCKETS);
    private final Semaphore window = new Semaphore(WINDOW);

    public static void main(String[] args) throws Exception {
        // With an empty address the client would ask an outside host for one.
        if (args.length != 2 || args[0].isBlank()) throw new IllegalArgumentException("usage: Load NAMESERVER TOPIC");
        DefaultMQProducer producer = new DefaultMQProducer("load");
        producer.setNamesrvAddr(args[0]);
        // A hidden retry would hide a refusal.
        producer.setRetryTimesWhenSendFailed(0);
        producer.setRetryTimesWhenSendAsyncFailed(0);
        producer.start();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = requests.readLine()) != null; ) {
            String[] words = line.split(" ");
            byte[] body = new byte[Integer.parseInt(words[2])];
            new Random(0).nextBytes(body);
            System.out.println(new Load().run(
                producer, args[1], words[0].equals("async"), Integer.parseInt(words[1]), body, Long.parseLong(words[3])));
        }
        Runtime.getRuntime().halt(0);
    }

    private String run(DefaultMQProducer producer, String topic, boolean async, int threads, byte[] body, long seconds)
            throws Exception {
        long began = System.nanoTime(), end = began + seconds * 1_000_000_000;
        List<Thread> senders = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            senders.add(new Thread(() -> {
                while (System.nanoTime() < end) {
                    window.acquireUninterruptibly();
                    Flight flight = new Flight();
                    try {
                        if (async) producer.send(new Message(topic, body), flight);
                        else flight.onSuccess(producer.send(new Message(topic, body)));
                    } catch (Exception e) {
                        flight.onException(e);
                    }
                }
            }));
        }
        senders.forEach(Thread::start);
        for (Thread sender : senders) sender.join();
        window.acquire(WINDOW);
        double rate = acknowledged.get() * 1e9 / (System.nanoTime() - began);
        return "{\"sent\":" + acknowledged + ",\"failed\":" + failed + ",\"sentPerSecond\":" + rate
            + ",\"sendLatencyMs\":{\"p99\":" + millisAt(0.99) + ",\"p999\":" + millisAt(0.999) + "}}";
    }

    private double millisAt(double rank) {
        int bucket = 0;
        for (long seen = 0; seen < rank * acknowledged.get(); bucket++) seen += latencies.get(bucket);
        return bucket * (BUCKET_NANOS / 1e6);
    }

    private class Flight implements SendCallback {
        private final long began = System.nanoTime();

        @Override
        public void onSuccess(SendResult result) {
            boolean isOk = result.getSendStatus() == SendStatus.SEND_OK;
            if (isOk) latencies.incrementAndGet((int) Math.min((System.nanoTime() - began) / BUCKET_NANOS, BUCKETS - 1));
            (isOk ? acknowledged : failed).incrementAndGet();
            window.release();
        }

        @Override
        public void onException(Throwable error) {
            if (failed.incrementAndGet() == 1) error.printStackTrace();
            window.release();
        }
    }
}
