import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.zip.CRC32;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.java.impl.producer.SendReceiptImpl;
import org.apache.rocketmq.client.java.message.MessageViewImpl;

/** Steady numbered sends, and their push consumers. */
class Traffic extends Streams {
    private static final int MESSAGE_GROUPS = 8, STARTS = 20;

    Object start(ClientConfiguration configuration, JSONObject request) throws Exception {
        String plain = request.getString("topic"), ordered = request.getString("ordered_topic");
        Producer producer = patiently(
            () -> Driver.SDK.newProducerBuilder().setClientConfiguration(configuration).setTopics(plain, ordered).build());
        consume(configuration, plain, false);
        consume(configuration, ordered, true);

        Call inOrder = send -> {
            String group = "order-" + send.number % MESSAGE_GROUPS;
            var receipt = (SendReceiptImpl) producer.send(message(ordered, send).setMessageGroup(group).build());
            // The receipt names the SDK's choice of queue, but for a message group the broker makes its own.
            CRC32 hash = new CRC32();
            hash.update(group.getBytes(StandardCharsets.UTF_8));
            int queue = (int) (hash.getValue() % request.getIntValue("ordered_queues"));
            send.acked(receipt.getMessageQueue().getBroker().getName(), queue, receipt.getOffset());
        };
        Call async = send -> producer.sendAsync(message(plain, send).build()).whenComplete((receipt, error) -> {
            if (error == null) acked(send, receipt);
            else send.failed(error);
        });
        begin(request.getDoubleValue("rate"), send -> acked(send, producer.send(message(plain, send).build())), async, inOrder);
        return true;
    }

    /** A new topic may have no route yet, and a cold JVM can take longer over its first call than that may. */
    private static <T> T patiently(Callable<T> start) throws Exception {
        for (int attempt = 1; ; attempt++) {
            try {
                return start.call();
            } catch (IllegalStateException e) {
                if (attempt == STARTS) throw e;
                Thread.sleep(500);
            }
        }
    }

    private static MessageBuilder message(String topic, Send send) {
        return Driver.SDK.newMessageBuilder().setTopic(topic).setBody(send.body);
    }

    private static void acked(Send send, SendReceipt receipt) {
        var full = (SendReceiptImpl) receipt;
        send.acked(full.getMessageQueue().getBroker().getName(), full.getMessageQueue().getQueueId(), full.getOffset());
    }

    private void consume(ClientConfiguration configuration, String topic, boolean ordered) throws Exception {
        patiently(() -> Driver.SDK.newPushConsumerBuilder()
            .setClientConfiguration(configuration)
            .setConsumerGroup(topic)
            .setSubscriptionExpressions(Map.of(topic, FilterExpression.SUB_ALL))
            .setMessageListener(message -> {
                // The SDK keeps a message's queue nowhere else.
                String[] handle = ((MessageViewImpl) message).getReceiptHandle().split(" ");
                String body = StandardCharsets.UTF_8.decode(message.getBody()).toString();
                delivered(ordered, body, handle[5], Integer.parseInt(handle[6]), ((MessageViewImpl) message).getOffset());
                return ConsumeResult.SUCCESS;
            })
            .build());
    }
}
