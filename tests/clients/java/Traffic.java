import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Steady numbered sends, their consumers and a prober of offset calls. tests/src/ledger reads the events. */
@SuppressWarnings("deprecation")
class Traffic {
    private static final int BODY_BYTES = 1024, SYNC_THREADS = 16, ASYNC_WINDOW = 256;

    private final Settings settings;
    private final BlockingQueue<Object> events = new LinkedBlockingQueue<>();

    Traffic(Settings settings) {
        this.settings = settings;
    }

    Object events() {
        List<Object> taken = new ArrayList<>();
        events.drainTo(taken);
        return taken;
    }

    Object start(JSONObject request) throws Exception {
        String plain = request.getString("topic"), ordered = request.getString("ordered_topic");
        DefaultMQProducer producer = settings.apply(new DefaultMQProducer("traffic", settings.signer));
        producer.start();
        MessageQueue probed = firstQueue(producer, plain);

        DefaultMQPushConsumer concurrent = consumer(plain), orderly = consumer(ordered);
        concurrent.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            delivered(false, messages);
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        orderly.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
            delivered(true, messages);
            return ConsumeOrderlyStatus.SUCCESS;
        });
        concurrent.start();
        orderly.start();

        long fifth = (long) (5e6 / request.getDoubleValue("rate"));
        every(fifth / 3, "sync", SYNC_THREADS, plain, send -> send.onSuccess(producer.send(send.message)));
        every(fifth, "async", ASYNC_WINDOW, plain, send -> producer.send(send.message, send));
        every(fifth, "ordered", 1, ordered, send -> send.onSuccess(
            producer.send(send.message, (queues, message, key) -> queues.get((int) (send.number % queues.size())), 0)));
        if (request.getBooleanValue("probe")) probe(probed);
        return true;
    }

    /** On a busy machine, loading the classes for its first request can take a JVM longer than the request may. */
    private static MessageQueue firstQueue(DefaultMQProducer producer, String topic) throws Exception {
        try {
            return producer.fetchPublishMessageQueues(topic).get(0);
        } catch (MQClientException | IllegalStateException cold) {
            return producer.fetchPublishMessageQueues(topic).get(0);
        }
    }

    private DefaultMQPushConsumer consumer(String topic) throws Exception {
        DefaultMQPushConsumer consumer =
            settings.apply(new DefaultMQPushConsumer(topic, settings.signer, new AllocateMessageQueueAveragely()));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, "*");
        return consumer;
    }

    private void delivered(boolean ordered, List<MessageExt> messages) {
        for (MessageExt message : messages) {
            String body = new String(message.getBody(), StandardCharsets.UTF_8).stripTrailing();
            record("Delivered", Map.of("ordered", ordered, "body", body, "queue", message.getQueueId(),
                "broker", message.getBrokerName(), "offset", message.getQueueOffset()));
        }
    }

    private void record(String kind, Object fields) {
        events.add(Map.of("at", System.currentTimeMillis(), "what", Map.of(kind, fields)));
    }

    private interface Call {
        void make(Send send) throws Exception;
    }

    /** A turn that finds `limit` sends open is skipped, so that no burst follows an outage. */
    private void every(long micros, String stream, int limit, String topic, Call call) {
        ExecutorService threads = Executors.newFixedThreadPool(stream.equals("async") ? 1 : limit);
        Semaphore open = new Semaphore(limit);
        AtomicLong numbers = new AtomicLong();
        Executors.newSingleThreadScheduledExecutor().scheduleAtFixedRate(() -> {
            if (!open.tryAcquire()) return;
            Send send = new Send(stream, numbers.getAndIncrement(), topic, open);
            threads.execute(() -> {
                try {
                    call.make(send);
                } catch (Exception e) {
                    send.onException(e);
                }
            });
        }, 0, micros, TimeUnit.MICROSECONDS);
    }

    private class Send implements SendCallback {
        final long number, began = System.currentTimeMillis();
        final String stream;
        final Message message;
        final Semaphore open;

        Send(String stream, long number, String topic, Semaphore open) {
            this.stream = stream;
            this.number = number;
            this.open = open;
            String body = String.format("%-" + BODY_BYTES + "s", stream + "-" + number);
            message = new Message(topic, body.getBytes(StandardCharsets.UTF_8));
        }

        @Override
        public void onSuccess(SendResult result) {
            if (result.getSendStatus() != SendStatus.SEND_OK) {
                onException(new Exception(result.getSendStatus().name()));
                return;
            }
            record("Acked", Map.of("stream", stream, "number", number, "broker", result.getMessageQueue().getBrokerName(),
                "queue", result.getMessageQueue().getQueueId(), "offset", result.getQueueOffset()));
            open.release();
        }

        @Override
        public void onException(Throwable error) {
            record("Failed", Map.of("stream", stream, "began", began, "error", Driver.failure(error).get("Err")));
            open.release();
        }
    }

    /** Reads a group's offset back before each commit of the queue's end, and makes every other offset call. */
    private void probe(MessageQueue queue) throws Exception {
        String group = queue.getTopic() + "-prober";
        var client = new org.apache.rocketmq.client.consumer.DefaultMQPullConsumer(group, settings.signer);
        settings.apply(client);
        client.start();
        var offsets = client.getDefaultMQPullConsumerImpl().getOffsetStore();
        Executors.newSingleThreadScheduledExecutor().scheduleWithFixedDelay(() -> {
            // This call hides its errors, in a negative result and the client's log.
            attempt(() -> client.fetchConsumeOffset(queue, true), read -> {
                if (read < -1) return;
                record("ReadBack", Map.of("offset", Math.max(read, 0)));
                attempt(() -> {
                    long end = client.maxOffset(queue);
                    offsets.updateConsumeOffsetToBroker(queue, end, false);
                    return end;
                }, end -> record("Committed", Map.of("offset", end)));
            });
            attempt(() -> client.minOffset(queue), ignored -> {});
            attempt(() -> client.searchOffset(queue, System.currentTimeMillis() - 1000), ignored -> {});
            attempt(() -> client.earliestMsgStoreTime(queue), ignored -> {});
            attempt(() -> client.pull(queue, "*", 0, 1).getMaxOffset(), ignored -> {});
        }, 0, 100, TimeUnit.MILLISECONDS);
    }

    private void attempt(Callable<Long> call, LongConsumer then) {
        try {
            then.accept(call.call());
        } catch (Exception e) {
            record("ProbeFailed", Map.of("error", Driver.failure(e).get("Err")));
        }
    }
}
