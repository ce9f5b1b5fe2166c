-- BEGIN INSTALL ONLY
CREATE TYPE snowflake_layout;
-- END INSTALL ONLY

-- Reads a preset's name or a spec.
CREATE FUNCTION snowflake_id.layout_in(cstring)
RETURNS snowflake_layout LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'layout_in_wrapper';

-- Writes a preset's name, or else the spec.
CREATE FUNCTION snowflake_id.layout_out(snowflake_layout)
RETURNS cstring LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'layout_out_wrapper';

-- Reads the binary form.
CREATE FUNCTION snowflake_id.layout_recv(internal)
RETURNS snowflake_layout LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'layout_recv_wrapper';

-- Writes the binary form.
--
-- A layout is stored as a uuid is, in 16 bytes, so that type's functions send, compare and hash it.
CREATE FUNCTION snowflake_id.layout_send(snowflake_layout)
RETURNS bytea LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE
AS 'uuid_send';

-- BEGIN INSTALL ONLY
CREATE TYPE snowflake_layout (
    INPUT = snowflake_id.layout_in,
    OUTPUT = snowflake_id.layout_out,
    RECEIVE = snowflake_id.layout_recv,
    SEND = snowflake_id.layout_send,
    INTERNALLENGTH = 16,
    ALIGNMENT = char
);
COMMENT ON TYPE snowflake_layout IS 'where an ID keeps its time, node and sequence';
-- END INSTALL ONLY

-- Reads a preset's name or a spec.
CREATE FUNCTION snowflake_id.layout_from_text(text)
RETURNS snowflake_layout LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'layout_from_text_wrapper';

-- BEGIN INSTALL ONLY
-- Implicit, for drivers that bind every string as text or varchar.
CREATE CAST (text AS snowflake_layout) WITH FUNCTION snowflake_id.layout_from_text AS IMPLICIT;
COMMENT ON CAST (text AS snowflake_layout) IS 'reads a preset''s name or a spec';
CREATE CAST (varchar AS snowflake_layout) WITH FUNCTION snowflake_id.layout_from_text AS IMPLICIT;
COMMENT ON CAST (varchar AS snowflake_layout) IS 'reads a preset''s name or a spec';
-- END INSTALL ONLY

-- Implements =.
CREATE FUNCTION snowflake_id.layout_eq(snowflake_layout, snowflake_layout)
RETURNS boolean LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE
AS 'uuid_eq';

-- Implements <>.
CREATE FUNCTION snowflake_id.layout_ne(snowflake_layout, snowflake_layout)
RETURNS boolean LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE
AS 'uuid_ne';

-- Hashes a layout.
CREATE FUNCTION snowflake_id.layout_hash(snowflake_layout)
RETURNS integer LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE
AS 'uuid_hash';

-- BEGIN INSTALL ONLY
CREATE OPERATOR = (
    LEFTARG = snowflake_layout, RIGHTARG = snowflake_layout, FUNCTION = snowflake_id.layout_eq,
    COMMUTATOR = =, NEGATOR = <>, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES
);
COMMENT ON OPERATOR = (snowflake_layout, snowflake_layout) IS 'the same layout, however written';

CREATE OPERATOR <> (
    LEFTARG = snowflake_layout, RIGHTARG = snowflake_layout, FUNCTION = snowflake_id.layout_ne,
    COMMUTATOR = <>, NEGATOR = =, RESTRICT = neqsel, JOIN = neqjoinsel
);
COMMENT ON OPERATOR <> (snowflake_layout, snowflake_layout) IS 'different layouts';

CREATE OPERATOR CLASS snowflake_layout_ops DEFAULT FOR TYPE snowflake_layout USING hash AS
    OPERATOR 1 =,
    FUNCTION 1 snowflake_id.layout_hash;
COMMENT ON OPERATOR CLASS snowflake_layout_ops USING hash IS 'lets layouts be grouped and joined';
COMMENT ON OPERATOR FAMILY snowflake_layout_ops USING hash IS 'lets layouts be grouped and joined';
-- END INSTALL ONLY

-- The size and limits of a layout.
CREATE FUNCTION snowflake_id.layout_facts(
    layout snowflake_layout,
    OUT spec text,
    OUT bits integer,
    OUT ids_per_second bigint,
    OUT nodes bigint,
    OUT expires_at timestamptz
)
RETURNS record LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'layout_facts_wrapper';

-- The named layouts.
CREATE FUNCTION snowflake_id.layout_presets()
RETURNS SETOF snowflake_layout LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 10
AS 'MODULE_PATHNAME', 'layout_presets_wrapper';

CREATE VIEW snowflake_layouts AS
SELECT layout::text AS name, spec, ids_per_second, nodes, expires_at
FROM snowflake_id.layout_presets() AS layout, snowflake_id.layout_facts(layout);
COMMENT ON VIEW snowflake_layouts IS 'the named layouts and their limits';
