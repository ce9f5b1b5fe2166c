//! Random queries over the tables that `create_tables` makes.

use super::Conditions;

/// Each has the columns `id` and `n`, and `n` is nearly unique.
const TABLES: [&str; 8] =
    ["plain", "keyed", "parted", "both_tables", "checked", "barrier", "secured", "keyed"];

impl Conditions<'_> {
    /// A query that gives the columns `id` and `n`. Conditions are on `a.id`, as everywhere.
    pub fn query(&mut self, depth: u8) -> String {
        let (a, b) = (self.relation(depth), self.relation(depth.saturating_sub(1)));
        let (condition, other) = (self.condition(2), self.condition(1));
        let join = self.pick(&["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
        let outer = self.pick(&["JOIN", "LEFT JOIN"]);
        let exists = self.pick(&["EXISTS", "NOT EXISTS"]);
        let guarded = self.guarded();
        match self.rng.u8(..14) {
            0 => format!("SELECT a.id, a.n FROM {a} a WHERE {condition}"),
            1 => format!("SELECT a.id, b.n FROM {a} a {join} {b} b ON a.n = b.n + 1 AND {condition}"),
            2 => format!("SELECT a.id, b.n FROM {b} b {join} {a} a ON a.n = b.n WHERE {condition} OR a.n IS NULL"),
            3 => format!("SELECT b.id, b.n FROM {b} b WHERE {exists} (SELECT FROM {a} a WHERE a.n = b.n AND {condition})"),
            4 => format!("SELECT b.id, b.n FROM {b} b WHERE b.id IN (SELECT a.id FROM {a} a WHERE {condition})"),
            // PostgreSQL 18 removes one side of these self-joins, and every version the left join.
            5 => format!("SELECT a.id, b.n FROM keyed a JOIN keyed b USING (id) LEFT JOIN keyed c USING (id) WHERE {condition}"),
            // Even without the extension, 18.6 crashes on a branch that reads the removed side, x,
            // unless a condition rules that branch out.
            6 | 7 => format!(
                "SELECT a.id, a.n FROM keyed x JOIN keyed y USING (id),
                 LATERAL (SELECT id, 1 AS n FROM {a} c UNION ALL SELECT {} AND x.n < 3 AND {condition}",
                self.pick(&["x.id, 2) a WHERE a.n = 1", "y.id, 2) a WHERE true"]),
            ),
            8 => format!(
                "SELECT a.id, b.n FROM {b} b {outer} LATERAL
                 (SELECT a.id FROM {a} a WHERE a.n = b.n AND {condition} {}) a ON {other}",
                self.pick(&["", "OFFSET 0"]),
            ),
            9 => format!(
                "WITH w AS {} MATERIALIZED (SELECT a.id, a.n FROM {a} a WHERE {other})
                 SELECT a.id, b.n FROM w a {join} w b ON a.n = b.n WHERE {condition}",
                self.pick(&["", "NOT"]),
            ),
            10 => format!(
                "SELECT a.id, b.n FROM {a} a JOIN {b} b ON a.n BETWEEN b.n - 1 AND b.n + 1
                 AND snowflake_timestamp(a.id, '{0}') > snowflake_timestamp(b.id, '{0}')",
                self.layout,
            ),
            11 => format!("SELECT a.id, a.n FROM filters f JOIN {a} a ON {guarded} OR f.kind = 'tag' AND a.n = 3"),
            12 => format!("SELECT a.id, a.n FROM filters f LEFT JOIN {a} a ON {guarded}"),
            _ => format!("SELECT 0::bigint AS id, 0 AS n FROM filters f WHERE {exists} (SELECT FROM {a} a WHERE {guarded} OR a.n = -1 OFFSET 0)"),
        }
    }

    fn relation(&mut self, depth: u8) -> String {
        match self.rng.u8(..if depth == 0 { 2 } else { 5 }) {
            0 | 1 => self.pick(&TABLES).into(),
            2 => {
                let [left, right] = [(); 2].map(|()| self.relation(depth - 1));
                format!("(SELECT id, n FROM {left} l UNION ALL SELECT id, n FROM {right} r)")
            }
            _ => format!("({})", self.query(depth - 1)),
        }
    }

    /// A condition whose second half fails for the rows of `filters` that its first half rules out.
    fn guarded(&mut self) -> String {
        let time = self.pick(&[
            "f.val::timestamptz",
            "f.val::date + 1",
            "coalesce(f.val::timestamptz, now())",
            "now() - length(f.val) * interval '1 day' / (length(f.val) - 3)",
        ]);
        let operator = self.pick(&["<", ">="]);
        format!(
            "f.kind = 'since' AND snowflake_timestamp(a.id, '{}') {operator} {time}",
            self.layout
        )
    }
}
