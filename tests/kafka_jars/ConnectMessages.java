import java.io.BufferedReader;
import java.io.BufferedWriter;
import java.io.InputStreamReader;
import java.io.OutputStreamWriter;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.Date;
import java.util.Map;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Rows through Kafka Connect's own JsonConverter, one message to a line.
 *
 * The arguments are "row" or "debezium", then the columns. A line of input holds the machine, the time in
 * milliseconds, the sensors and the maintenance, with tabs between. The first sensor is a decimal.
 */
public class ConnectMessages {
    public static void main(String[] arguments) throws Exception {
        int last = arguments.length - 1;
        SchemaBuilder builder = SchemaBuilder.struct().optional()
            .field(arguments[1], Schema.STRING_SCHEMA)
            .field(arguments[2], Timestamp.SCHEMA)
            .field(arguments[3], Decimal.builder(3).optional().build());
        for (int at = 4; at < last; at++) builder.field(arguments[at], Schema.OPTIONAL_FLOAT64_SCHEMA);
        Schema row = builder.field(arguments[last], Schema.OPTIONAL_STRING_SCHEMA).build();
        Schema source = SchemaBuilder.struct().field("table", Schema.STRING_SCHEMA).build();
        Schema envelope = SchemaBuilder.struct().field("before", row).field("after", row).field("source", source)
            .field("op", Schema.STRING_SCHEMA).field("ts_ms", Schema.INT64_SCHEMA).build();

        JsonConverter converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", "true"), false);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var output = new BufferedWriter(new OutputStreamWriter(System.out, StandardCharsets.UTF_8))) {
            for (String line; (line = input.readLine()) != null; ) {
                String[] cells = line.split("\t", -1);
                Struct value = new Struct(row).put(arguments[1], cells[0])
                    .put(arguments[2], new Date(Long.parseLong(cells[1])));
                for (int at = 3; at <= last; at++) {
                    String cell = cells[at - 1];
                    if (cell.isEmpty()) continue;
                    if (at == 3) value.put(arguments[at], new BigDecimal(cell).setScale(3));
                    else value.put(arguments[at], at == last ? cell : (Object) Double.valueOf(cell));
                }
                if (arguments[0].equals("debezium")) {
                    value = new Struct(envelope).put("after", value).put("op", "c").put("ts_ms", 0L)
                        .put("source", new Struct(source).put("table", "readings"));
                }
                byte[] message = converter.fromConnectData("plant", value.schema(), value);
                output.write(new String(message, StandardCharsets.UTF_8) + "\n");
            }
        }
    }
}
