//! The set-ups of docs/operate/many-servers.md, in a real cluster under writes.

mod cluster;
mod writers;

use cluster::{Cluster, Member};
use harness::manual::example;
use harness::*;
use writers::Writers;

const PAGE: &str = "docs/operate/many-servers.md";
const FINDINGS: &str = "SELECT string_agg(code, ', ' ORDER BY code) FROM snowflake_health()";

/// The manual's example, with one value replaced.
fn recipe(info: &str, old: &str, new: &str) -> String {
    let text = example(PAGE, info);
    assert!(text.contains(old), "{text}");
    text.replace(old, new)
}

#[track_caller]
fn await_answer(member: &Member, sql: &str, answer: &str) {
    wait_until(&format!("{sql} gives {answer:?}"), || {
        sleep_ms(100);
        member.ask(sql).as_deref() == Some(answer)
    });
}

/// Restarts the second member, switches over to it, kills it, and brings it back as a new clone.
fn switch_over_and_fail_back(cluster: &mut Cluster, writers: &Writers) {
    writers.progress();
    cluster.members[1].order("restart");
    cluster.switch_over_to(1);
    writers.progress();

    cluster.await_streaming(1);
    cluster.members[1].kill();
    cluster.members[0].await_role("primary");
    writers.progress();

    cluster.members[1].start();
    cluster.members[1].await_role("replica");
    cluster.members[1].order("reinitialize");
}

#[test]
fn with_a_number_for_each_member() {
    let numbered = |node| recipe("yaml numbered", "worker_id: 1", &format!("worker_id: {node}"));
    let mut cluster = Cluster::start([numbered(7), numbered(3)]);
    let writers = Writers::start(&cluster.leader_config());
    switch_over_and_fail_back(&mut cluster, &writers);
    await_answer(&cluster.members[1], FINDINGS, "");
    cluster.switch_over_to(1);
    writers.progress();
    writers.finish(&[7, 3, 7, 3]);

    // This is why the manual warns against ALTER SYSTEM.
    let mut leader = cluster.members[1].server.connect_to("shop");
    leader.run("LOAD 'snowflake_id'");
    leader.run("ALTER SYSTEM SET snowflake_id.worker_id = 3");
    cluster.members[0].order("reinitialize");
    await_answer(&cluster.members[0], "SELECT snowflake_node_id()", "3");
}

#[test]
fn with_a_registry_that_is_down() {
    let mut registry = Server::new("");
    registry.add_database("ids").run(
        "CREATE ROLE claimer LOGIN; GRANT EXECUTE ON FUNCTION snowflake_id.claim_node TO claimer",
    );
    let place = format!("{} port={}", registry.dir().display(), registry.port());
    let additions = recipe("yaml registry", "registry.example.com", &place);
    let mut cluster = Cluster::start([additions.clone(), additions]);
    // Only the callbacks claim.
    let [first, second] = cluster.members.each_ref().map(|member| {
        await_answer(member, FINDINGS, "");
        member.ask("SELECT node_id FROM snowflake_status").unwrap().parse().unwrap()
    });

    registry.stop();
    let writers = Writers::start(&cluster.leader_config());
    switch_over_and_fail_back(&mut cluster, &writers);
    await_answer(&cluster.members[1], FINDINGS, "claim_fails, standby_unclaimed");
    registry.start();
    await_answer(&cluster.members[1], FINDINGS, "");
    cluster.switch_over_to(1);
    writers.progress();
    writers.finish(&[first, second, first, second]);
}
