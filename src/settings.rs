//! The `snowflake_id.*` settings.
//!
//! PostgreSQL meets a bad value for an extension's typed setting with a WARNING and the default,
//! and the default would be another server's node number. So the node settings are text, which
//! always arrives as written, and are checked here. For the same reason the prefix is not
//! reserved: a misspelt name then stays in sight, as a placeholder.

use std::ffi::{CStr, CString};

use once_cell::sync::OnceCell;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

use crate::sys::guc::{self, Origin, Variable};
use crate::sys::libpq::Conninfo;
use snowflake_id_core::error::{Kind, Quoted, Result};
use snowflake_id_core::generator::host::{OnRollback, Rules};
use snowflake_id_core::node::{FIX, Settings, Source, SourceName, invalid_setting, parse_subnet};

const PREFIX: &str = "snowflake_id.";

pub struct TextSetting {
    pub name: &'static CStr,
    pub about: &'static CStr,
    pub value: GucSetting<Option<CString>>,
}

const fn text(name: &'static CStr, default: &'static CStr, about: &'static CStr) -> TextSetting {
    TextSetting { name, about, value: GucSetting::<Option<CString>>::new(Some(default)) }
}

pub static NODE_SETTINGS: [TextSetting; 8] = [
    text(c"snowflake_id.datacenter_id", c"0", c"The upper half of the node number, 0 to 31."),
    text(c"snowflake_id.worker_id", c"0", c"The lower half of the node number, 0 to 31."),
    text(c"snowflake_id.node_id", c"-1", c"The whole node number, or -1 to use its halves."),
    text(c"snowflake_id.node_source", c"settings", c"One of settings, address and registry."),
    text(c"snowflake_id.subnet", c"", c"The subnet in which the host part is the node number."),
    text(c"snowflake_id.require_node", c"off", c"Refuses to use a node number that nobody set."),
    text(c"snowflake_id.registry", c"", c"The connection string of the registry's database."),
    text(c"snowflake_id.registry_reuse", c"on", c"Keeps the node number from start to start."),
];

#[derive(Clone, Copy, PostgresGucEnum)]
enum Rollback {
    #[name = c"continue"]
    Continue,
    #[name = c"wait"]
    Wait,
    #[name = c"error"]
    Error,
}

static MAX_DRIFT: GucSetting<i32> = GucSetting::<i32>::new(1000);
static ON_ROLLBACK: GucSetting<Rollback> = GucSetting::<Rollback>::new(Rollback::Continue);
pub static CACHE_SIZE: GucSetting<i32> = GucSetting::<i32>::new(1);
static SPREAD: GucSetting<bool> = GucSetting::<bool>::new(false);

/// A server setting that this connection overwrote before the library was loaded.
static DISPLACED: OnceCell<String> = OnceCell::new();

/// A setting whose value did not survive the loading of the library.
static LOST: OnceCell<String> = OnceCell::new();

pub fn define() {
    let placeholders = guc::variables();
    define_all();
    if crate::sys::server::in_parallel_query() {
        let defined = guc::variables();
        let kept = |old: &Variable| {
            defined.iter().any(|new| new.name == old.name && new.origin == old.origin)
        };
        if let Some(variable) = placeholders.into_iter().find(|variable| !kept(variable)) {
            LOST.get_or_init(|| variable.name);
        }
    }
}

fn define_all() {
    let per_connection = ["snowflake_id.cache_size", "snowflake_id.spread"];
    if let Some(variable) = guc::variables().into_iter().find(|variable| {
        variable.origin == Origin::Connection
            && variable.name.starts_with(PREFIX)
            && !per_connection.contains(&variable.name.as_str())
    }) {
        DISPLACED.get_or_init(|| variable.name);
    }

    guc::define_node_settings();
    GucRegistry::define_int_guc(
        c"snowflake_id.max_drift",
        c"How far ahead of the clock a burst may run.",
        c"At 0, a full tick waits for the next.",
        &MAX_DRIFT,
        0,
        3_600_000,
        GucContext::Sighup,
        guc::IN_PARALLEL | GucFlags::UNIT_MS,
    );
    GucRegistry::define_enum_guc(
        c"snowflake_id.on_clock_rollback",
        c"What a call does after the clock stepped back.",
        c"No choice repeats an ID.",
        &ON_ROLLBACK,
        GucContext::Sighup,
        guc::IN_PARALLEL,
    );
    GucRegistry::define_int_guc(
        c"snowflake_id.cache_size",
        c"How many IDs a connection may reserve at once.",
        c"Above 1, IDs ascend within each connection only.",
        &CACHE_SIZE,
        1,
        1 << 20,
        GucContext::Userset,
        guc::IN_PARALLEL,
    );
    GucRegistry::define_bool_guc(
        c"snowflake_id.spread",
        c"Starts each tick's sequence at a random offset.",
        c"This makes id % n even at low traffic.",
        &SPREAD,
        GucContext::Userset,
        guc::IN_PARALLEL,
    );
}

pub fn rules() -> Rules {
    let on_rollback = match ON_ROLLBACK.get() {
        Rollback::Continue => OnRollback::Continue,
        Rollback::Wait => OnRollback::Wait,
        Rollback::Error => OnRollback::Error,
    };
    Rules { max_drift: guc::int(&MAX_DRIFT).into(), on_rollback, spread: SPREAD.get() }
}

/// Checks a node setting's text, and puts its value into `settings`.
pub fn apply(settings: &mut Settings, name: &CStr, value: &CStr) -> Result<()> {
    let (name, text) = (name.to_string_lossy(), value.to_string_lossy());
    let (name, text) = (name.trim_start_matches(PREFIX), text.trim());
    let need = |wanted: &str| invalid_setting(name, text, wanted);
    let int = |least: i32, most: i32| {
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        number.map(Some).ok_or_else(|| need(&format!("a whole number from {least} to {most}")))
    };
    let flag = || guc::parse_bool(text).map(Some).ok_or_else(|| need("on or off"));
    match name {
        "datacenter_id" => settings.datacenter_id = int(0, 31)?,
        "worker_id" => settings.worker_id = int(0, 31)?,
        "node_id" => settings.node_id = int(-1, i32::MAX)?,
        "require_node" => settings.require_node = flag()?,
        "registry_reuse" => settings.registry_reuse = flag()?,
        "node_source" => {
            let source = SourceName::parse(text);
            settings.node_source =
                Some(source.ok_or_else(|| need("settings, address or registry"))?);
        }
        "subnet" if !text.is_empty() => {
            let wanted = "a subnet such as 10.0.4.0/22, with at most 31 host bits";
            settings.subnet = Some(parse_subnet(text).ok_or_else(|| need(wanted))?);
        }
        "registry" if !text.is_empty() => {
            Conninfo::parse(text)?;
            settings.registry = Some(text.into());
        }
        _ => {}
    }
    Ok(())
}

/// Fails if this connection can't know the server's settings.
fn require_own_connection() -> Result<()> {
    if let Some(name) = LOST.get() {
        return Err(Kind::Refused.error(
            format!("this connection lost the value of {}", Quoted(name)),
            "It loaded the library during a parallel operation. Reconnect.",
        ));
    }
    DISPLACED.get().map_or(Ok(()), |name| {
        Err(Kind::Refused.error(
            format!("{} was set for this connection, role or database", Quoted(name)),
            "Remove it from PGOPTIONS, ALTER ROLE or ALTER DATABASE, and reconnect. \
             Only cache_size and spread can be set outside the server's configuration.",
        ))
    })
}

/// Where the server's configuration, as this connection last read it, takes the node number from.
pub fn source() -> Result<Source> {
    require_own_connection()?;
    let mut variables = guc::variables();
    variables.retain(|variable| variable.origin != Origin::Default);
    let mut settings = Settings::default();
    for TextSetting { name, value, .. } in &NODE_SETTINGS {
        if variables.iter().any(|variable| variable.name.as_bytes() == name.to_bytes()) {
            apply(&mut settings, name, &value.get().unwrap_or_default()).map_err(|error| {
                Kind::Refused.error(error.message, format!("{} {FIX}", error.hint))
            })?;
        }
    }
    let source = settings.source()?;
    match variables.iter().find(|variable| misspelt(variable, &source)) {
        Some(variable) => Err(Kind::Refused.error(
            format!("{} is not a setting of snowflake_id", Quoted(&variable.name)),
            format!("It may be a misspelt node setting, such as snowflake_id.worker_id. {FIX}"),
        )),
        None => Ok(source),
    }
}

/// A slip in the prefix counts only while no number is set, as other code may own that name.
fn misspelt(variable: &Variable, source: &Source) -> bool {
    let node_setting = || {
        let suffix = &variable.name[variable.name.rfind('.').unwrap_or(0)..];
        NODE_SETTINGS.iter().any(|setting| setting.name.to_bytes().ends_with(suffix.as_bytes()))
    };
    variable.placeholder
        && (variable.name.starts_with(PREFIX) || *source == Source::Unset && node_setting())
}
