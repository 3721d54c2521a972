import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONArray;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/**
 * Apache's admin tools, 4.x or 5.x, in one JVM that serves a whole test. It answers each JSON line with another:
 * {"command": [words]} runs mqadmin, and {"call": name, "arguments": [..]} calls the library behind it.
 */
public final class Console {
    /** As an argument, this stands for the result of the call before. */
    private static final String PREVIOUS = "$previous";

    private final String nameservers;
    private DefaultMQAdminExt admin;
    private DefaultMQPullConsumer puller;
    private Object previous;

    private Console(String nameservers) {
        this.nameservers = nameservers;
    }

    public static void main(String[] arguments) throws Exception {
        // With no address, the tools would ask an outside host for one.
        System.setProperty("rocketmq.namesrv.addr", arguments[0]);
        Console console = new Console(arguments[0]);
        PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            JSONObject request = JSON.parseObject(line);
            Map<String, Object> answer = new TreeMap<>();
            try {
                Object result = request.containsKey("command") ? run(request) : console.call(request);
                answer.put("Ok", result == null ? true : plain(result));
            } catch (InvocationTargetException failure) {
                answer.put("Err", failure.getCause().toString());
            }
            answers.println(JSON.toJSONString(answer));
        }
        System.exit(0);
    }

    /** A command that never ends is interrupted once it has printed the request's number of lines. */
    private static String run(JSONObject request) throws Exception {
        forgetCommands();
        String[] words = request.getJSONArray("command").toArray(new String[0]);
        Integer lines = request.getInteger("lines");
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        PrintStream log = System.err;
        System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
        System.setErr(System.out);
        try {
            Thread command = new Thread(() -> MQAdminStartup.main0(words, null));
            command.start();
            for (command.join(20); command.isAlive(); command.join(20)) {
                String text = printed.toString(StandardCharsets.UTF_8);
                if (lines != null && text.chars().filter(letter -> letter == '\n').count() >= lines) {
                    command.interrupt();
                    command.join();
                    return text;
                }
            }
            return printed.toString(StandardCharsets.UTF_8);
        } finally {
            System.setOut(log);
            System.setErr(log);
        }
    }

    /** Each run adds new command objects to a list, and some of the old ones cannot be used twice. */
    private static void forgetCommands() throws IllegalAccessException {
        for (Field field : MQAdminStartup.class.getDeclaredFields()) {
            if (field.getType() == List.class) {
                field.setAccessible(true);
                ((List<?>) field.get(null)).clear();
            }
        }
    }

    /** "pull" goes to a pull consumer, which the dashboard and the exporter keep beside the admin library. */
    private Object call(JSONObject request) throws Exception {
        String name = request.getString("call");
        JSONArray given = request.getJSONArray("arguments");
        Object target = name.equals("pull") ? puller() : admin();
        for (Method method : target.getClass().getMethods()) {
            Object[] arguments = method.getName().equals(name) ? convert(given, method) : null;
            if (arguments != null) {
                previous = method.invoke(target, arguments);
                return previous;
            }
        }
        throw new NoSuchMethodException(name + given);
    }

    /** Null if the arguments are meant for another method of the same name. */
    private Object[] convert(JSONArray given, Method method) {
        Class<?>[] types = method.getParameterTypes();
        if (types.length != given.size()) {
            return null;
        }
        Object[] arguments = new Object[types.length];
        for (int i = 0; i < types.length; i++) {
            Object value = given.get(i);
            if (PREVIOUS.equals(value)) {
                arguments[i] = previous;
            } else if (value != null && (value instanceof String) != (types[i] == String.class)) {
                return null;
            } else {
                arguments[i] = JSON.parseObject(JSON.toJSONString(value), method.getGenericParameterTypes()[i]);
            }
        }
        return arguments;
    }

    private DefaultMQAdminExt admin() throws Exception {
        if (admin == null) {
            admin = new DefaultMQAdminExt();
            admin.setInstanceName("console");
            admin.setNamesrvAddr(nameservers);
            admin.start();
        }
        return admin;
    }

    private DefaultMQPullConsumer puller() throws Exception {
        if (puller == null) {
            puller = new DefaultMQPullConsumer("TOOLS_CONSUMER");
            puller.setInstanceName("console");
            puller.setNamesrvAddr(nameservers);
            puller.start();
        }
        return puller;
    }

    /** What the library decoded, field by field, in a form that strict JSON can hold. A queue becomes "topic/id". */
    private static Object plain(Object value) throws IllegalAccessException {
        if (value == null || value instanceof Number || value instanceof Boolean) {
            return value;
        }
        if (value instanceof byte[] bytes) {
            return new String(bytes, StandardCharsets.UTF_8);
        }
        if (value instanceof MessageQueue queue) {
            return queue.getTopic() + "/" + queue.getQueueId();
        }
        if (value instanceof Collection<?> items) {
            JSONArray array = new JSONArray();
            for (Object item : items) {
                array.add(plain(item));
            }
            return array;
        }
        Map<String, Object> object = new TreeMap<>();
        if (value instanceof Map<?, ?> map) {
            for (Map.Entry<?, ?> entry : map.entrySet()) {
                object.put(plain(entry.getKey()).toString(), plain(entry.getValue()));
            }
            return object;
        }
        if (value instanceof Enum || !value.getClass().getName().startsWith("org.apache.rocketmq.")) {
            return value.toString();
        }
        for (Class<?> type = value.getClass(); type != Object.class; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (!Modifier.isStatic(field.getModifiers())) {
                    field.setAccessible(true);
                    object.put(field.getName(), plain(field.get(value)));
                }
            }
        }
        return object;
    }
}
