import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A transactional producer. A message's outcome is looked up by its body, and is unknown until it is decided. */
class Transactions implements TransactionListener {
    private final Settings settings;
    private final Map<String, LocalTransactionState> verdicts = new ConcurrentHashMap<>();
    private final BlockingQueue<Object> checks = new LinkedBlockingQueue<>();
    private TransactionMQProducer producer;

    Transactions(Settings settings) {
        this.settings = settings;
    }

    TransactionMQProducer producer(String topic) throws Exception {
        if (producer == null) {
            producer = new TransactionMQProducer("transactors", settings.signer);
            producer.setTransactionListener(this);
            Sender.start(settings.apply(producer), topic);
        }
        return producer;
    }

    Object decide(JSONObject request) {
        verdicts.put(request.getString("body"), request.getBooleanValue("commit")
            ? LocalTransactionState.COMMIT_MESSAGE : LocalTransactionState.ROLLBACK_MESSAGE);
        return true;
    }

    Object checks() {
        List<Object> messages = new ArrayList<>();
        checks.drainTo(messages);
        return messages;
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object unused) {
        String body = new String(message.getBody(), StandardCharsets.UTF_8);
        return verdicts.getOrDefault(body, LocalTransactionState.UNKNOW);
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        LocalTransactionState verdict = executeLocalTransaction(message, null);
        checks.addAll(Receiver.describe(List.of(message)));
        return verdict;
    }
}
