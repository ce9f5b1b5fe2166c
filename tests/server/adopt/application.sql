-- A schema with one of everything that adoption must make again. The test puts in the words in braces.
CREATE SCHEMA "Shop's";
GRANT USAGE, CREATE ON SCHEMA "Shop's", public TO analyst, clerk;
CREATE TABLE customers (id {key} PRIMARY KEY, name text);
CREATE TABLE products (id {key} PRIMARY KEY, price numeric);
CREATE TABLE "Shop's".orders (id {key} PRIMARY KEY, customer_id {int} REFERENCES customers, placed date);
CREATE TABLE lines (
    order_id {int} NOT NULL REFERENCES "Shop's".orders,
    product_id {int} REFERENCES products,
    seller_id {int} REFERENCES customers,
    gift_ids {int}[],
    amount int
) PARTITION BY LIST (amount);
CREATE TABLE lines_one (order_id {int} NOT NULL, product_id {int}, seller_id {int}, gift_ids {int}[], amount int);
CREATE INDEX by_order ON lines_one (order_id);
COMMENT ON INDEX by_order IS 'a partition''s index';
CREATE INDEX lines_one_seller_id_idx1 ON lines_one (seller_id);
CREATE INDEX lines_one_seller_id_idx ON lines_one (seller_id DESC);
ALTER TABLE lines ATTACH PARTITION lines_one FOR VALUES IN (1);
CREATE INDEX ON lines (order_id);
CREATE INDEX ON lines (seller_id);
CREATE INDEX ON lines (seller_id DESC);
CREATE TABLE lines_rest PARTITION OF lines DEFAULT;
CREATE UNIQUE INDEX ON lines (order_id, amount) WITH (deduplicate_items = off);
ALTER INDEX lines_one_order_id_amount_idx RESET (deduplicate_items), SET (fillfactor = 50), SET TABLESPACE elsewhere;
ALTER TABLE lines_one ALTER amount SET NOT NULL;
ALTER TABLE lines_one REPLICA IDENTITY USING INDEX lines_one_order_id_amount_idx, CLUSTER ON by_order;
ALTER TABLE lines ADD UNIQUE (amount, product_id);
COMMENT ON CONSTRAINT lines_rest_amount_product_id_key ON lines_rest IS 'a partition''s constraint';
CREATE INDEX negated ON lines ((-seller_id));
ALTER INDEX negated ALTER 1 SET STATISTICS 8;
ALTER INDEX lines_rest_expr_idx ALTER 1 SET STATISTICS 6;
CREATE STATISTICS habits ON customer_id, placed FROM "Shop's".orders;
ALTER STATISTICS habits SET STATISTICS 4;
CREATE TABLE notes (body text);
GRANT SELECT ON ALL TABLES IN SCHEMA public, "Shop's" TO analyst;
INSERT INTO customers VALUES (1, 'Ada');
INSERT INTO products VALUES (1, 2.5);
INSERT INTO "Shop's".orders VALUES (1, 1, '2024-03-04');
INSERT INTO lines VALUES (1, 1, 1, '{1}', 1), (1, 1, 1, NULL, 2);

CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE VIEW "Shop's"."z; base" WITH (security_barrier, security_invoker) AS
    SELECT id, customer_id AS "Who", placed, 0.1234567890123::float8 AS rate FROM "Shop's".orders
    WHERE placed > '2024-03-01' WITH LOCAL CHECK OPTION;
ALTER VIEW "Shop's"."z; base" ALTER placed SET DEFAULT current_date;
CREATE VIEW dates AS SELECT placed, base AS whole FROM "Shop's"."z; base" AS base;
CREATE VIEW untouched AS SELECT name FROM customers;
ALTER VIEW "Shop's"."z; base" OWNER TO analyst;
GRANT SELECT, INSERT ON "Shop's"."z; base" TO clerk WITH GRANT OPTION;
GRANT UPDATE (placed) ON "Shop's"."z; base" TO PUBLIC;
REVOKE DELETE ON "Shop's"."z; base" FROM analyst;
SET ROLE clerk;
GRANT SELECT ON "Shop's"."z; base" TO guest;
RESET ROLE;
CREATE TRIGGER instead INSTEAD OF INSERT ON dates FOR EACH ROW EXECUTE FUNCTION pass();
CREATE RULE keep AS ON DELETE TO dates DO INSTEAD DELETE FROM "Shop's"."z; base" WHERE placed = OLD.placed;

CREATE MATERIALIZED VIEW totals WITH (fillfactor = 70, toast.autovacuum_enabled = off) AS
    SELECT base.id, name, count(*) AS lines
    FROM "Shop's"."z; base" AS base JOIN customers ON customers.id = "Who" JOIN lines ON order_id = base.id GROUP BY 1, 2;
ALTER MATERIALIZED VIEW totals OWNER TO analyst;
CREATE UNIQUE INDEX totals_id ON totals (id) WITH (fillfactor = 80);
CREATE INDEX totals_name ON totals (lower(name)) WHERE lines > 1;
ALTER INDEX totals_name ALTER 1 SET STATISTICS 7;
ALTER MATERIALIZED VIEW totals CLUSTER ON totals_id, ALTER name SET STATISTICS 5, ALTER name SET STORAGE MAIN,
    ALTER name SET COMPRESSION pglz, ALTER id SET (n_distinct = -1);
CREATE STATISTICS totals_pairs ON id, name FROM totals;
CREATE MATERIALIZED VIEW a_summary AS SELECT count(*) FROM totals;
CREATE MATERIALIZED VIEW later AS TABLE products WITH NO DATA;

CREATE POLICY mine ON "Shop's".orders AS RESTRICTIVE FOR UPDATE TO clerk, guest USING (customer_id > 0) WITH CHECK (id > 0);
CREATE POLICY dated ON notes USING (EXISTS (SELECT FROM dates));
CREATE TRIGGER moved AFTER UPDATE OF order_id ON lines FOR EACH ROW WHEN (NEW.order_id <> OLD.order_id) EXECUTE FUNCTION pass();
ALTER TABLE lines_one DISABLE TRIGGER moved;
CREATE CONSTRAINT TRIGGER late AFTER UPDATE OF id ON products DEFERRABLE FOR EACH ROW EXECUTE FUNCTION pass();
ALTER TABLE products ENABLE ALWAYS TRIGGER late;
CREATE RULE log AS ON DELETE TO customers DO INSERT INTO notes VALUES (OLD.id);
ALTER TABLE customers DISABLE RULE log;

COMMENT ON VIEW dates IS 'it''s a view';
COMMENT ON COLUMN dates.placed IS 'a column';
COMMENT ON MATERIALIZED VIEW totals IS 'a materialized view';
COMMENT ON INDEX totals_id IS 'an index';
COMMENT ON STATISTICS totals_pairs IS 'statistics';
COMMENT ON TRIGGER moved ON lines IS 'a trigger';
COMMENT ON CONSTRAINT late ON products IS 'a constraint';
COMMENT ON RULE keep ON dates IS 'a rule';
COMMENT ON POLICY mine ON "Shop's".orders IS 'a policy';

-- Views that are made again must not pick this up.
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO guest;
