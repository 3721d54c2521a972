import org.apache.rocketmq.common.MQVersion;

/** Drives the official Java client, 4.9 or 5.x. */
public class Driver {
    public static void main(String[] args) throws Exception {
        // With an empty address the client would ask an outside host for one.
        if (args.length != 1 || args[0].isBlank()) throw new IllegalArgumentException("usage: Driver NAMESERVER");
        Dialogue dialogue = new Dialogue();
        Settings settings = new Settings(args[0]);
        Transactions transactions = new Transactions(settings);
        Sender sender = new Sender(settings, transactions);
        Receiver receiver = new Receiver(settings, sender);
        Traffic traffic = new Traffic(settings);
        dialogue.run(request -> switch (request.getString("verb")) {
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
            default -> throw new IllegalArgumentException("unknown verb in " + request);
        });
    }
}
