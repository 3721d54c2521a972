import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.rocketmq.common.MQVersion;

/** Drives the official Java client, 4.9 or 5.x: one JSON request per line in, one JSON answer per line out. */
public class Driver {
    public static void main(String[] args) throws Exception {
        // With an empty address the client would ask an outside host for one.
        if (args.length != 1 || args[0].isBlank()) throw new IllegalArgumentException("usage: Driver NAMESERVER");
        PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        Settings settings = new Settings(args[0]);
        Transactions transactions = new Transactions(settings);
        Sender sender = new Sender(settings, transactions);
        Receiver receiver = new Receiver(settings, sender);
        Traffic traffic = new Traffic(settings);
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            JSONObject request = JSON.parseObject(line);
            Map<String, Object> answer;
            try {
                answer = Map.of("Ok", switch (request.getString("verb")) {
                    case "version" -> MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION);
                    case "settings" -> settings.change(request);
                    case "send" -> sender.send(request);
                    case "recall" -> sender.recall(request);
                    case "request" -> sender.request(request);
                    case "decide" -> transactions.decide(request);
                    case "checks" -> transactions.checks();
                    case "find" -> Queries.find(sender.producer(request.getString("topic")), request);
                    case "offsets" -> sender.offsets(request);
                    case "subscribe" -> receiver.subscribe(request);
                    case "received" -> receiver.received();
                    case "unsubscribe" -> receiver.unsubscribe();
                    case "pull" -> receiver.pull(request);
                    case "traffic" -> traffic.start(request);
                    case "events" -> traffic.events();
                    default -> throw new IllegalArgumentException("unknown verb in " + line);
                });
            } catch (Exception e) {
                answer = failure(e);
            }
            answers.println(JSON.toJSONString(answer));
        }
        // A clean shutdown could block on a broker that the test has frozen.
        Runtime.getRuntime().halt(0);
    }

    static Map<String, Object> failure(Throwable error) {
        StringBuilder text = new StringBuilder(error.toString());
        while ((error = error.getCause()) != null) text.append("; caused by ").append(error);
        return Map.of("Err", text.toString());
    }
}
