import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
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

/** Steady numbered sends, their consumers and a prober of offset calls. */
@SuppressWarnings("deprecation")
class Traffic extends Streams {
    private final Settings settings;

    Traffic(Settings settings) {
        this.settings = settings;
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

        begin(request.getDoubleValue("rate"),
            send -> new Outcome(send).onSuccess(producer.send(new Message(plain, send.body))),
            send -> producer.send(new Message(plain, send.body), new Outcome(send)),
            send -> new Outcome(send).onSuccess(producer.send(new Message(ordered, send.body),
                (queues, message, key) -> queues.get((int) (send.number % queues.size())), 0)));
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
            String body = new String(message.getBody(), StandardCharsets.UTF_8);
            delivered(ordered, body, message.getBrokerName(), message.getQueueId(), message.getQueueOffset());
        }
    }

    private record Outcome(Send send) implements SendCallback {
        @Override
        public void onSuccess(SendResult result) {
            MessageQueue queue = result.getMessageQueue();
            if (result.getSendStatus() != SendStatus.SEND_OK) send.failed(new Exception(result.getSendStatus().name()));
            else send.acked(queue.getBrokerName(), queue.getQueueId(), result.getQueueOffset());
        }

        @Override
        public void onException(Throwable error) {
            send.failed(error);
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
            record("ProbeFailed", Map.of("error", Dialogue.failure(e).get("Err")));
        }
    }
}
