//! What the manual says of its everyday recipes, beyond the results that it shows.

mod everyday;
mod testing;

const ORDERS: &str =
    "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_id(), item text)";
