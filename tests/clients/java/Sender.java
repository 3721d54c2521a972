import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** A producer with default settings, started at first use. */
class Sender {
    private final String nameserver;
    private DefaultMQProducer producer;

    Sender(String nameserver) {
        this.nameserver = nameserver;
    }

    private DefaultMQProducer producer(String topic) throws Exception {
        if (producer == null) {
            producer = new DefaultMQProducer("producers");
            producer.setNamesrvAddr(nameserver);
            producer.start();
            try {
                // Loads the classes for a request now: on a busy machine that could use up the 3 s of the first send.
                producer.fetchPublishMessageQueues(topic);
            } catch (MQClientException | IllegalStateException e) {
                System.err.println("no route yet: " + e);
            }
        }
        return producer;
    }

    /** One outcome per call of the client: a batch is one call, and a one-way send has an outcome only if it fails. */
    Object send(JSONObject request) throws Exception {
        String mode = request.getString("mode"), topic = request.getString("topic");
        MessageQueue queue = request.getJSONObject("queue") == null ? null : queue(request);
        List<Message> messages = new ArrayList<>();
        for (Object message : request.getJSONArray("messages")) messages.add(message(topic, (JSONObject) message));
        DefaultMQProducer producer = producer(topic);
        if (mode.equals("batch")) {
            try {
                return List.of(receipt(queue == null ? producer.send(messages) : producer.send(messages, queue)));
            } catch (Exception e) {
                return List.of(Driver.failure(e));
            }
        }
        List<Outcome> outcomes = new ArrayList<>();
        for (Message message : messages) {
            Outcome outcome = new Outcome();
            try {
                if (mode.equals("oneway")) {
                    if (queue == null) producer.sendOneway(message);
                    else producer.sendOneway(message, queue);
                    continue;
                } else if (mode.equals("async")) {
                    if (queue == null) producer.send(message, outcome);
                    else producer.send(message, queue, outcome);
                } else {
                    outcome.onSuccess(queue == null ? producer.send(message) : producer.send(message, queue));
                }
            } catch (Exception e) {
                outcome.onException(e);
            }
            outcomes.add(outcome);
        }
        return outcomes.stream().map(Outcome::join).toList();
    }

    @SuppressWarnings("deprecation")
    Object offsets(JSONObject request) throws Exception {
        MessageQueue queue = queue(request);
        DefaultMQProducer client = producer(queue.getTopic());
        return Map.of("min", client.minOffset(queue), "max", client.maxOffset(queue),
            "at_time", client.searchOffset(queue, request.getLongValue("time")),
            "earliest_time", client.earliestMsgStoreTime(queue));
    }

    static MessageQueue queue(JSONObject request) {
        JSONObject queue = request.getJSONObject("queue");
        return new MessageQueue(request.getString("topic"), queue.getString("broker"), queue.getIntValue("id"));
    }

    private static Message message(String topic, JSONObject fields) {
        Message message = new Message(topic, fields.getString("tag"), fields.getString("keys"),
            fields.getString("body").getBytes(StandardCharsets.UTF_8));
        message.setFlag(fields.getIntValue("flag"));
        // Not putUserProperty, which refuses the names that ask for a delay or a transaction.
        fields.getJSONObject("properties").forEach((name, value) -> message.getProperties().put(name, (String) value));
        return message;
    }

    private static Map<String, Object> receipt(SendResult result) {
        MessageQueue queue = result.getMessageQueue();
        return Map.of("Ok", Map.of("status", result.getSendStatus().name(), "id", result.getMsgId(),
            "offset_id", result.getOffsetMsgId(), "offset", result.getQueueOffset(),
            "queue", Map.of("broker", queue.getBrokerName(), "id", queue.getQueueId())));
    }

    private static class Outcome extends CompletableFuture<Map<String, Object>> implements SendCallback {
        @Override
        public void onSuccess(SendResult result) {
            complete(receipt(result));
        }

        @Override
        public void onException(Throwable error) {
            complete(Driver.failure(error));
        }
    }
}
