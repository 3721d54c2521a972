import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.rocketmq.broker.filter.MessageEvaluationContext;
import org.apache.rocketmq.filter.FilterFactory;
import org.apache.rocketmq.filter.expression.Expression;
import org.apache.rocketmq.filter.expression.MQFilterException;

/** Compiles and evaluates selectors as Apache's broker does. Arguments: EDGE_CASES SEED BLOCKS OUTPUT. */
public final class Oracle {
    /** Each selector is tried on each message. */
    record Block(List<Map<String, String>> messages, List<String> selectors) {
        Block() {
            this(new ArrayList<>(), new ArrayList<>());
        }
    }

    private static final Pattern ESCAPED = Pattern.compile("%(\\p{XDigit}{2})");
    private static final Pattern NEEDS_ESCAPE = Pattern.compile("[%\\p{Cntrl}]| \\z");

    public static void main(String[] args) throws IOException {
        try (Writer out = Files.newBufferedWriter(Path.of(args[3]))) {
            for (String block : Files.readString(Path.of(args[0])).split("\n\n")) {
                record(read(block), out);
                out.write("\n");
            }
            record(Generator.everyScriptsDigits(), out);
            Generator generator = new Generator(Long.parseLong(args[1]));
            for (int index = 0; index < Integer.parseInt(args[2]); index++) {
                out.write("\n");
                record(index % 3 == 2 ? generator.numbers() : generator.selectors(), out);
            }
        }
    }

    /** A block of a recording, without the verdicts. */
    private static Block read(String text) {
        Block block = new Block();
        for (String line : text.split("\n")) {
            String[] fields = line.split("\t");
            if (!fields[0].equals("message")) {
                block.selectors.add(unescape(line));
                continue;
            }
            Map<String, String> message = new TreeMap<>();
            for (String field : List.of(fields).subList(1, fields.length)) {
                String[] pair = field.split("=", 2);
                message.put(pair[0], unescape(pair[1]));
            }
            block.messages.add(message);
        }
        return block;
    }

    private static void record(Block block, Writer out) throws IOException {
        for (Map<String, String> message : block.messages) {
            out.write("message");
            for (Map.Entry<String, String> property : new TreeMap<>(message).entrySet()) {
                out.write("\t" + property.getKey() + "=" + escape(property.getValue()));
            }
            out.write("\n");
        }
        for (String selector : block.selectors) {
            out.write(verdicts(selector, block.messages) + "\t" + escape(selector) + "\n");
        }
    }

    private static String verdicts(String selector, List<Map<String, String>> messages) {
        Expression expression;
        try {
            expression = FilterFactory.INSTANCE.get("SQL92").compile(selector);
        } catch (MQFilterException refused) {
            return "refused";
        }
        StringBuilder verdicts = new StringBuilder();
        for (Map<String, String> message : messages) {
            try {
                Object result = expression.evaluate(new MessageEvaluationContext(message));
                verdicts.append(result instanceof Boolean truth ? (truth ? 'T' : 'F') : 'U');
            } catch (Exception failed) {
                verdicts.append('X');
            }
        }
        return verdicts.toString();
    }

    private static String escape(String text) {
        return NEEDS_ESCAPE.matcher(text).replaceAll(found -> "%%%02X".formatted((int) found.group().charAt(0)));
    }

    private static String unescape(String text) {
        return ESCAPED.matcher(text)
            .replaceAll(found -> Matcher.quoteReplacement(Character.toString(Integer.parseInt(found.group(1), 16))));
    }
}
