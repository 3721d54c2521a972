import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** A producer with default settings, started at first use. */
class Sender {
    private static final int REPLY_TIMEOUT_MS = 20_000;
    private final Settings settings;
    private final Transactions transactions;
    private DefaultMQProducer producer;

    Sender(Settings settings, Transactions transactions) {
        this.settings = settings;
        this.transactions = transactions;
    }

    synchronized DefaultMQProducer producer(String topic) throws Exception {
        if (producer == null) {
            producer = new DefaultMQProducer("producers", settings.signer, settings.traced, null);
            start(settings.apply(producer), topic);
        }
        return producer;
    }

    static void start(DefaultMQProducer producer, String topic) throws Exception {
        producer.start();
        try {
            // Loads the classes for a request now: on a busy machine that could use up the 3 s of the first send.
            producer.fetchPublishMessageQueues(topic);
        } catch (MQClientException | IllegalStateException e) {
            System.err.println("no route yet: " + e);
        }
    }

    /** One outcome per call of the client: a batch is one call, and a one-way send has an outcome only if it fails. */
    Object send(JSONObject request) throws Exception {
        String mode = request.getString("mode"), topic = request.getString("topic");
        MessageQueue queue = request.getJSONObject("queue") == null ? null : queue(request);
        List<Message> messages = new ArrayList<>();
        for (Object message : request.getJSONArray("messages")) messages.add(message(topic, (JSONObject) message));
        DefaultMQProducer producer = mode.equals("transaction") ? transactions.producer(topic) : producer(topic);
        if (mode.equals("batch")) {
            try {
                return List.of(receipt(queue == null ? producer.send(messages) : producer.send(messages, queue)));
            } catch (Exception e) {
                return List.of(Dialogue.failure(e));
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
                } else if (mode.equals("transaction")) {
                    outcome.onSuccess(producer.sendMessageInTransaction(message, null));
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

    /** By reflection, because 4.9 has no such call. */
    Object recall(JSONObject request) throws Exception {
        String topic = request.getString("topic");
        return DefaultMQProducer.class.getMethod("recallMessage", String.class, String.class)
            .invoke(producer(topic), topic, request.getString("handle"));
    }

    Object request(JSONObject request) throws Exception {
        String topic = request.getString("topic");
        Message question = message(topic, request.getJSONArray("messages").getJSONObject(0));
        Message reply = producer(topic).request(question, REPLY_TIMEOUT_MS);
        return Map.of("body", new String(reply.getBody(), StandardCharsets.UTF_8), "properties", reply.getProperties());
    }

    /** Returns how the send of the reply ended. */
    String reply(Message question) {
        String body = "re: " + new String(question.getBody(), StandardCharsets.UTF_8);
        try {
            Message reply = MessageUtil.createReplyMessage(question, body.getBytes(StandardCharsets.UTF_8));
            return producer(reply.getTopic()).send(reply, REPLY_TIMEOUT_MS).getSendStatus().name();
        } catch (Exception e) {
            return e.toString();
        }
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
        Map<String, Object> fields = new HashMap<>(Map.of("status", result.getSendStatus().name(),
            "id", result.getMsgId(), "offset_id", Objects.requireNonNullElse(result.getOffsetMsgId(), ""),
            "offset", result.getQueueOffset(),
            "queue", Map.of("broker", queue.getBrokerName(), "id", queue.getQueueId())));
        fields.put("recall_handle", recallHandle(result));
        return Map.of("Ok", fields);
    }

    private static Object recallHandle(SendResult result) {
        try {
            return SendResult.class.getMethod("getRecallHandle").invoke(result);
        } catch (ReflectiveOperationException absentBefore5) {
            return null;
        }
    }

    private static class Outcome extends CompletableFuture<Map<String, Object>> implements SendCallback {
        @Override
        public void onSuccess(SendResult result) {
            complete(receipt(result));
        }

        @Override
        public void onException(Throwable error) {
            complete(Dialogue.failure(error));
        }
    }
}
