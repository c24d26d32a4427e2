import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.text.ParseException;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.util.Date;
import java.util.SimpleTimeZone;
import java.util.TimeZone;
import java.util.function.UnaryOperator;

/** Answers the questions of programs.py for Spring or Quartz, whichever the argument names. */
public class Fires {
    public static void main(String[] args) throws Exception {
        TimeZone.setDefault(TimeZone.getTimeZone("UTC"));
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] question = line.split("\t", 3);
            UnaryOperator<Instant> next;
            try {
                next = args[0].equals("spring") ? spring(question[2]) : quartz(question[2]);
            } catch (IllegalArgumentException | ParseException refusal) {
                System.out.println("refused");
                continue;
            }
            var answer = new StringBuilder();
            Instant fire = Instant.ofEpochSecond(Long.parseLong(question[0]));
            try {
                for (int left = Integer.parseInt(question[1]); left > 0 && (fire = next.apply(fire)) != null; left--) {
                    answer.append(fire.getEpochSecond()).append(' ');
                }
            } catch (IllegalStateException endless) {
                answer.append(-1);
            }
            System.out.println(answer);
        }
    }

    static UnaryOperator<Instant> spring(String text) {
        var expression = org.springframework.scheduling.support.CronExpression.parse(text);
        return after -> {
            ZonedDateTime fire = expression.next(after.atZone(ZoneOffset.UTC));
            return fire == null ? null : fire.toInstant();
        };
    }

    /** Quartz asks the zone for its offset at each step of a search, so this zone can end one that goes on for ever. */
    static class ImpatientUtc extends SimpleTimeZone {
        int questions;

        ImpatientUtc() {
            super(0, "UTC");
        }

        @Override
        public int getOffset(long instant) {
            if (++questions > 100_000) {
                throw new IllegalStateException("endless");
            }
            return 0;
        }
    }

    static UnaryOperator<Instant> quartz(String text) throws ParseException {
        var expression = new org.quartz.CronExpression(text);
        expression.setTimeZone(new ImpatientUtc());
        return after -> {
            Date fire = expression.getNextValidTimeAfter(Date.from(after));
            return fire == null ? null : fire.toInstant();
        };
    }
}
