//! docs/guides/applications.md, against the published IDs in tests/vectors.csv.

use crate::project::Project;
use crate::recipe;

// Each program reads lines of: the layout's four numbers, an ID, and a time in Unix ms. It prints
// the ID's time, node and sequence, and the least ID of that time and of a millisecond later.

const JAVASCRIPT: &str = r#"
for (const line of require("fs").readFileSync("cases", "utf8").split("\n")) {
  const [epoch, tick, nodeBits, sequenceBits, id, ms] = line.split(" ").map(BigInt);
  const layout = epoch === TWITTER.epoch ? undefined : { epoch, tick, nodeBits, sequenceBits };
  const { time, node, sequence } = decode(String(id), layout);
  const bounds = [ms, ms + 1n].map((at) => minId(new Date(Number(at)), layout));
  console.log([time.getTime(), node, sequence, ...bounds].join(" "));
}"#;

const PYTHON: &str = r#"
for line in open("cases"):
    *layout, id, ms = map(int, line.split())
    layout = TWITTER if layout[0] == TWITTER[0] else layout
    time, node, sequence = decode(id, layout)
    print((time - UNIX) // MS, node, sequence, *(min_id(UNIX + at * MS, layout) for at in (ms, ms + 1)))
"#;

const JAVA: &str = r#"
import java.nio.file.*;
import java.time.Instant;
public class Decode {
    public static void main(String[] args) throws Exception {
        for (String line : Files.readAllLines(Path.of("cases"))) {
            long[] n = java.util.Arrays.stream(line.split(" ")).mapToLong(Long::parseLong).toArray();
            Layout layout = n[0] == Layout.TWITTER.epoch()
                ? Layout.TWITTER : new Layout(n[0], n[1], (int) n[2], (int) n[3]);
            System.out.printf("%d %d %d %d %d%n",
                layout.time(n[4]).toEpochMilli(), layout.node(n[4]), layout.sequence(n[4]),
                layout.minId(Instant.ofEpochMilli(n[5])), layout.minId(Instant.ofEpochMilli(n[5] + 1)));
        }
    }
}
"#;

/// A layout's epoch, tick, node bits and sequence bits.
fn numbers_of(layout: &str) -> [i64; 4] {
    match layout {
        "twitter" => [1288834974657, 1, 10, 12],
        "js53" => [1767225600000, 1, 5, 8],
        "discord" => [1420070400000, 1, 10, 12],
        "instagram" => [1314220021721, 1, 13, 10],
        "pgedge" => [1672531200000, 1, 10, 12],
        "clickhouse" => [0, 1, 10, 12],
        "tsid" => [1577836800000, 1, 10, 12],
        // The widths are exchanged, as the page says.
        "sonyflake" => [1409529600000, 10, 8, 16],
        "sonyflake2" => [1735689600000, 10, 8, 16],
        baidu if baidu.starts_with("time=29 worker=21") => [1474300800000, 1000, 21, 13],
        other => panic!("add the numbers of {other}"),
    }
}

#[test]
fn every_language_agrees_with_the_vectors() {
    let app = Project::new();
    let mut db = app.db();
    db.run("CREATE EXTENSION snowflake_id");
    let js53 = db.run("SELECT snowflake_make('2030-01-02T03:04:05.678Z', 21, 200, 'js53')");
    let js53 = format!("js53,{js53},2030-01-02T03:04:05.678Z,0,21,200,the extension");

    let (mut cases, mut expected) = (Vec::new(), Vec::new());
    for vector in include_str!("../vectors.csv").lines().skip(1).chain([js53.as_str()]) {
        let fields: Vec<&str> = vector.split(',').collect();
        let [layout, id, time, datacenter, worker, sequence, ..] = fields[..] else {
            panic!("{vector}")
        };
        let [epoch, tick, node_bits, sequence_bits] = numbers_of(layout);
        let ms =
            db.int(&format!("SELECT (extract(epoch FROM timestamptz '{time}') * 1000)::bigint"));
        cases.push(format!("{epoch} {tick} {node_bits} {sequence_bits} {id} {ms}"));

        let node = db.run(&format!("SELECT {datacenter} * 32 + {worker}"));
        let mut low_fields = [node.as_str(), sequence];
        if layout.starts_with("sonyflake") {
            low_fields.reverse();
        }
        let bounds = db.run(&format!(
            "SELECT snowflake_min_id('{time}', '{layout}') || ' ' ||
                    snowflake_min_id(timestamptz '{time}' + interval '1 ms', '{layout}')"
        ));
        expected.push(format!("{ms} {} {bounds}", low_fields.join(" ")));
    }

    app.write("cases", &cases.join("\n"));
    app.write("decode.cjs", &(recipe("js decode") + JAVASCRIPT));
    app.write("decode.py", &(recipe("python decode") + PYTHON));
    app.write("Decode.java", &(JAVA.to_owned() + &recipe("java decode")));
    for program in ["node decode.cjs", "python decode.py", "java Decode.java"] {
        assert_eq!(app.run(program), expected.join("\n"), "{program}");
    }
}
