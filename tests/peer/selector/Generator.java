import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.Supplier;

/** Seeded cases: selectors that are mostly well formed, and properties that are nearly numbers. */
final class Generator {
    private static final String[] NUMBERS = {
        "0", "1", "2", "5", "10", "5L", "1.0", "1.5", "5.", ".5", "1e1", "2.5E-1", "2147483647", "2147483648",
        "9007199254740993", "9007199254740992.0", "9223372036854775807", "1e308", "4.9e-324"};
    private static final String[] WORDS = {
        "", "x", "xy", "yx", "X", "it's", "é😀", "true", "TRUE", "false", "1", "5"};
    private static final String[] NEAR_NUMBERS = {
        "-1", "-5", "+5", "05", " 5", "5 ", "-0", "-0.0", "5f", "NaN", "-Infinity", "0x1p0", "５", "-2147483648",
        "-2147483649", "-9223372036854775808", "9223372036854775808"};
    private static final String[] NOISE = {
        "(", ")", "'", "''", ",", "-", "--", "+", "/*", "*/", "*", "/", "\n", "\r", "\f", "\013", "\0", " ", ".", "0",
        "1", "e", "L", "x", "$", "_", "=", "<", ">", "!", "\"", "%", "é", "ſ", "ı", "\u212A", "\u00A0", " NOT ",
        " AND ", " OR ", " IS ", " NULL ", " IN ", " BETWEEN ", " LIKE ", " CONTAINS ", " TRUE "};

    private final Random random;

    Generator(long seed) {
        random = new Random(seed);
    }

    /** Each script's 0 and 9, and the characters on either side of them. */
    static Oracle.Block everyScriptsDigits() {
        Oracle.Block block = new Oracle.Block();
        for (int zero = 0; zero <= Character.MAX_CODE_POINT; zero++) {
            if (Character.digit(zero, 10) == 0) {
                for (int step : new int[] {-1, 0, 9, 10}) {
                    block.messages().add(Map.of("a", Character.toString(zero + step)));
                }
            }
        }
        block.selectors().addAll(List.of("a = 0", "a = 9", "a > 0.5"));
        return block;
    }

    Oracle.Block selectors() {
        Oracle.Block block = new Oracle.Block();
        for (int count = 0; count < 12; count++) {
            Map<String, String> message = new TreeMap<>();
            for (String name : List.of("a", "b", "c")) {
                if (!oneIn(4)) {
                    message.put(name, oneIn(2) ? pick("0", "1", "2", "5") : pick(pick(NUMBERS, WORDS, NEAR_NUMBERS)));
                }
            }
            block.messages().add(message);
        }
        for (int count = 0; count < 60; count++) {
            String selector = oneIn(12) ? repeat(8, () -> pick(NOISE)) : condition(random.nextInt(4));
            block.selectors().add(oneIn(4) ? damage(selector, NOISE) : selector);
        }
        return block;
    }

    /** `b` is what Java reads in `a`, so that a difference in the last bit shows. */
    Oracle.Block numbers() {
        Oracle.Block block = new Oracle.Block();
        for (int count = 0; count < 60; count++) {
            String text = pick("", "", "-", "+") + (oneIn(2) ? hexadecimal() : decimal());
            if (oneIn(4)) {
                text = damage(text, " ", "\t", "\0", ".", "-", "+", "e", "p", "f", "D", "L", "_", "x", "٣", "NaN");
            }
            String read;
            try {
                read = Double.valueOf(text).toString();
            } catch (NumberFormatException notANumber) {
                read = "1";
            }
            block.messages().add(Map.of("a", text, "b", read));
        }
        block.selectors().addAll(List.of("a >= b AND a <= b", "a > 5", "a < 3000000000", "a > 1.5"));
        return block;
    }

    private String decimal() {
        String exponent = pick("e", "E") + pick("", "-", "+") + pick(digits(2), "3" + digits(2), digits(12));
        return digits(oneIn(2) ? 10 : 20) + (oneIn(2) ? "" : pick("", "." + digits(20)) + pick("", exponent));
    }

    private String hexadecimal() {
        // Runs of 0 and f, and a lone 8, land on and beside ties in rounding.
        String run = pick("0", "f").repeat(10 + random.nextInt(5)) + repeat(6, () -> pick("0", "0", "8", "1", "F"));
        Supplier<String> any = () -> repeat(oneIn(4) ? 18 : 2, () -> Integer.toHexString(random.nextInt(16)));
        String power = pick(digits(2), "" + (1015 + random.nextInt(70)), "" + (1015 + random.nextInt(12)), digits(12));
        return pick("0x", "0X") + pick("1", any.get()) + pick(".", ".", "") + pick(run, any.get())
            + pick("p", "P") + pick("", "-", "-", "+") + power + pick("", "", "d", "f");
    }

    private String condition(int depth) {
        if (depth == 0) {
            return test(0);
        }
        return switch (random.nextInt(8)) {
            case 0, 1 -> condition(depth - 1) + keyword("AND") + condition(depth - 1);
            case 2, 3 -> condition(depth - 1) + keyword("OR") + condition(depth - 1);
            case 4 -> "NOT (" + condition(depth - 1) + ")";
            case 5 -> "(" + condition(depth - 1) + ")";
            default -> test(depth - 1) + (oneIn(3) ? operator(depth - 1) : "");
        };
    }

    private String test(int depth) {
        String subject = oneIn(3 - Math.min(depth, 1)) ? operand(depth) : pick("a", "b", "c");
        return oneIn(15) ? subject : subject + operator(depth);
    }

    private String operator(int depth) {
        String not = oneIn(3) ? keyword("NOT") : "";
        return switch (random.nextInt(9)) {
            case 0, 1, 2 -> pick("=", " = ", "<>") + operand(depth);
            case 3, 4 -> pick("<", "<=", ">", " >= ") + bound(depth);
            case 5 -> not + keyword("BETWEEN") + bound(depth) + keyword("AND") + bound(depth);
            case 6 -> not + keyword("IN") + "(" + string() + repeat(6, () -> "," + string()) + ")";
            case 7 -> keyword("IS") + not + keyword("NULL");
            default -> not + keyword(pick("CONTAINS", "STARTSWITH", "ENDSWITH")) + string();
        };
    }

    private String bound(int depth) {
        return oneIn(4) ? operand(depth) : oneIn(4) ? pick("a", "b", "c") : pick("", "", "", "-") + pick(NUMBERS);
    }

    private String operand(int depth) {
        if (depth > 0 && oneIn(2)) {
            return pick("", "", "-", "+") + "(" + condition(depth - 1) + ")";
        }
        return switch (random.nextInt(11)) {
            case 0, 1, 2 -> pick("a", "b", "c", "A");
            case 3, 4, 5 -> pick(NUMBERS);
            case 6, 7 -> string();
            case 8 -> pick("TRUE", "true", "FALSE", "False", "NULL");
            case 9 -> pick("-", "-", "+", "NOT ") + operand(depth);
            default -> "(" + operand(depth) + ")";
        };
    }

    private String string() {
        return "'" + pick(oneIn(5) ? NEAR_NUMBERS : WORDS).replace("'", "''") + "'";
    }

    private String keyword(String word) {
        String blank = oneIn(25) ? pick("\t", "\r\n", "\f", "/**/", "/* * / ' **/", "--'\n", "-- x\r") : " ";
        return blank + (oneIn(4) ? word.toLowerCase(Locale.ROOT) : word) + " ";
    }

    /** Inserts, replaces or deletes at one place, never inside a surrogate pair. */
    private String damage(String text, String... insertions) {
        int[] points = text.codePoints().toArray();
        int start = random.nextInt(points.length + 1);
        int end = Math.min(points.length, start + random.nextInt(2));
        String inserted = oneIn(5) ? "" : pick(insertions);
        return new String(points, 0, start) + inserted + new String(points, end, points.length - end);
    }

    private String digits(int most) {
        return repeat(most, () -> "" + random.nextInt(10));
    }

    private String repeat(int most, Supplier<String> part) {
        StringBuilder text = new StringBuilder();
        for (int count = random.nextInt(most + 1); count > 0; count--) {
            text.append(part.get());
        }
        return text.toString();
    }

    private boolean oneIn(int odds) {
        return random.nextInt(odds) == 0;
    }

    @SafeVarargs
    private <T> T pick(T... choices) {
        return choices[random.nextInt(choices.length)];
    }
}
