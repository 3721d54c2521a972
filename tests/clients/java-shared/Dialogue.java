import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/** One JSON request per line in, one JSON answer per line out. Whatever else is printed goes to stderr. */
class Dialogue {
    private final PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);

    interface Verbs {
        Object serve(JSONObject request) throws Exception;
    }

    Dialogue() {
        System.setOut(System.err);
    }

    void run(Verbs verbs) throws IOException {
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            Map<String, Object> answer;
            try {
                answer = Map.of("Ok", verbs.serve(JSON.parseObject(line)));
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
