-- The calendar of snowflake_partition(). A period is the span of time that one partition holds.
-- These functions work in the zone of the TimeZone setting, which their caller sets.

-- Raises an error of snowflake_partition().
CREATE FUNCTION snowflake_id.refuse_partitioning(state text, tbl regclass, cause text, hint text)
RETURNS void LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse(state, concat('maintain the partitions of ', tbl), cause, hint)
$$;

-- Gives a step as whole months or whole hours, or as nulls if it does not follow the calendar.
CREATE FUNCTION snowflake_id.calendar_step(step interval, OUT months numeric, OUT hours numeric)
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT months, hours
    FROM (SELECT extract(year FROM step) * 12 + extract(month FROM step),
                 extract(epoch FROM step - date_trunc('month', step)) / 3600
          WHERE isfinite(step)) AS parts (months, hours)
    WHERE hours = 0 AND months BETWEEN 1 AND 1200
       OR months = 0 AND hours IN (1, 2, 3, 4, 6, 8, 12)
       OR months = 0 AND hours % 24 = 0 AND hours / 24 BETWEEN 1 AND 36500
$$;

-- Lists the periods that hold the times from since to until.
CREATE FUNCTION snowflake_id.calendar_periods(step interval, since timestamptz, until timestamptz)
RETURNS TABLE (label text, starts timestamptz, ends timestamptz)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Periods are counted from a fixed origin, so that every call finds the same boundaries: months
    -- from January of the year 0, and hours from a Monday's midnight. The margin of a day on each
    -- side is more than any change of the clocks can shift a boundary.
    WITH local_start (wall_time, pattern) AS (
        SELECT generate_series(
                   CASE WHEN months = 0 THEN date_bin(hours * interval '1 hour', earliest, timestamp '2001-01-01')
                        ELSE date_trunc('month', earliest) - interval '1 month'
                             * ((extract(year FROM earliest) * 12 + extract(month FROM earliest) - 1) % months)
                   END,
                   until::timestamp + interval '1 day' + step,
                   step),
               CASE WHEN hours % 24 > 0 THEN 'YYYYMMDD_HH24'
                    WHEN hours > 0 THEN 'YYYYMMDD'
                    WHEN months % 12 > 0 THEN 'YYYYMM'
                    ELSE 'YYYY'
               END
        FROM snowflake_id.calendar_step(step),
             LATERAL (VALUES (since::timestamp - interval '1 day')) AS margin (earliest)
    ), period AS (
        -- An hour that the clocks skip starts at the same instant as a later one, and so is empty.
        SELECT to_char(wall_time, pattern) AS label, wall_time::timestamptz AS starts,
               lead(wall_time::timestamptz) OVER (ORDER BY wall_time::timestamptz, wall_time) AS ends
        FROM local_start
    )
    SELECT * FROM period WHERE starts < ends AND ends > since AND starts <= until ORDER BY starts
$$;

-- Starts the hint for an interval whose unit seems to be wrong, or returns null.
--
-- PostgreSQL reads '90' as 90 seconds, and '3m' as 3 minutes. Someone who meant days or months would
-- lose nearly every row to such a keep. Only the value reaches us, so this works back to the text.
CREATE FUNCTION snowflake_id.likely_meaning(length interval)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'PostgreSQL reads a number without a unit as seconds, and m as minutes. If you meant '
           || string_agg(format('''%s %s%s''', trim_scale(amount), unit,
                                CASE WHEN amount <> 1 THEN 's' END), ' or ')
           || ', write that. '
    FROM extract(epoch FROM length - date_trunc('day', length)) AS seconds,
    LATERAL (VALUES
        (extract(year FROM length) * 12 + extract(month FROM length) + seconds / 60, 'month', 360),
        (CASE WHEN date_trunc('day', length) = interval '0' THEN seconds END, 'day', 10000)
    ) AS reading (amount, unit, most)
    WHERE seconds > 0 AND extract(day FROM length) = 0 AND amount % 1 = 0 AND amount <= most
$$;

-- Checks those arguments of snowflake_partition() that are about time.
CREATE FUNCTION snowflake_id.require_calendar(
    tbl regclass, step interval, ahead interval, keep interval, time_zone text
)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
AS $$
DECLARE
    unit CONSTANT text := CASE WHEN step < interval '1 day' THEN 'hour' ELSE 'day' END;
    argument text;
    length interval;
BEGIN
    IF (snowflake_id.calendar_step(step)).months IS NULL THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('a step of %s does not follow the calendar', step),
            concat(snowflake_id.likely_meaning(step), 'Use 1, 2, 3, 4, 6, 8 or 12 hours, '
                   'or whole days, weeks, months or years, up to 100 years.'));
    END IF;
    FOR argument, length IN VALUES ('ahead', ahead), ('keep', keep) LOOP
        IF length < interval '0' THEN
            PERFORM snowflake_id.refuse_partitioning('22023', tbl,
                format('%s is %s, which is negative', argument, length),
                'Give a length of time, such as ''7 days''.');
        ELSIF isfinite(length) AND date_trunc(unit, justify_hours(length)) <> length THEN
            PERFORM snowflake_id.refuse_partitioning('22023', tbl,
                format('%s is %s, which may have been meant as days or months', argument, length),
                concat(snowflake_id.likely_meaning(length),
                       format('With a step of %s, %s must be whole %ss.', step, argument, unit)));
        END IF;
    END LOOP;
    -- PostgreSQL reads any other name with a number in it as a POSIX offset. The list is slow to
    -- read, so it is consulted only for such a name.
    IF time_zone ~ '[1-9]' AND NOT EXISTS (
        SELECT FROM pg_timezone_names WHERE lower(name COLLATE "C") = lower(time_zone COLLATE "C")
    ) THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('time zone %L could lie east or west of Greenwich, as ISO and POSIX signs differ',
                   time_zone),
            'Use a name from pg_timezone_names, such as ''Asia/Shanghai''.');
    END IF;
    BEGIN
        PERFORM set_config('TimeZone', time_zone, true);
    EXCEPTION WHEN invalid_parameter_value THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('time zone %L is not known', time_zone),
            'Use a name from pg_timezone_names, such as ''America/New_York''.');
    END;
END
$$;
