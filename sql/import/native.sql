-- What the plain-SQL edition does in its own way; see portable/import.sql and portable/json.sql.

-- Returns the watermark, at or below which the generator has no more to do with any ID.
CREATE FUNCTION snowflake_id.import_watermark(layout snowflake_layout)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'import_watermark_wrapper';

-- Waits for other imports into the table with a row type, and keeps out later ones.
CREATE FUNCTION snowflake_id.take_import_turn(row_type oid)
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'take_import_turn_wrapper';

-- Runs a query for one ID among all committed rows, whatever the transaction's isolation level.
CREATE FUNCTION snowflake_id.look_up(query text, first bigint, last bigint, step bigint)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'look_up_wrapper';

-- Returns the last ID that this transaction recorded for a tick, even in a savepoint that it undid.
CREATE FUNCTION snowflake_id.last_backdated(tick bigint)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'last_backdated_wrapper';

-- Records an ID for a tick until the transaction ends.
CREATE FUNCTION snowflake_id.record_backdated(tick bigint, id bigint)
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'record_backdated_wrapper';

-- Does what to_jsonb() does, but gives every bigint as a string.
CREATE FUNCTION snowflake_to_jsonb(value anyelement)
RETURNS jsonb LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_to_jsonb_wrapper';
