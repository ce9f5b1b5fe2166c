-- A key with one of everything that an online adoption must carry over to its shadows.
CREATE TABLE orders (
    id serial PRIMARY KEY CONSTRAINT positive CHECK (id > 0 AND 'id' <> ''),
    parent int REFERENCES orders ON DELETE SET NULL,
    kind text DEFAULT 'id',
    touched int DEFAULT 0,
    UNIQUE (kind, id)
);
CREATE TABLE "Order's $step$ lines" (
    kind text,
    "Order" smallint CONSTRAINT named NOT NULL DEFAULT 1,
    CONSTRAINT pair FOREIGN KEY (kind, "Order") REFERENCES orders (kind, id) ON UPDATE CASCADE DEFERRABLE
);
CREATE TABLE wide (order_id bigint);
ALTER TABLE wide ADD FOREIGN KEY (order_id) REFERENCES orders NOT VALID;
CREATE INDEX partial ON orders ((parent % 7) DESC, kind) INCLUDE (id) WITH (fillfactor = 60) WHERE parent IS NOT NULL AND kind <> 'parent';
ALTER TABLE orders CLUSTER ON orders_pkey, REPLICA IDENTITY USING INDEX orders_pkey, ALTER parent SET STATISTICS 9;
GRANT SELECT (id), UPDATE (parent) ON orders TO PUBLIC;
COMMENT ON COLUMN orders.id IS 'the key';
COMMENT ON INDEX partial IS 'an index';
COMMENT ON CONSTRAINT orders_pkey ON orders IS 'a key';
COMMENT ON CONSTRAINT pair ON "Order's $step$ lines" IS 'a foreign key';

INSERT INTO orders (parent) SELECT nullif(n - 1, 0) FROM generate_series(1, 5000) AS n;
INSERT INTO "Order's $step$ lines" SELECT 'id', n FROM generate_series(1, 100) AS n;
INSERT INTO wide VALUES (1);
CREATE FUNCTION every_order() RETURNS SETOF orders LANGUAGE sql AS 'TABLE orders';
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.touched := NEW.touched + 1; RETURN NEW; END';
CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION touch();
