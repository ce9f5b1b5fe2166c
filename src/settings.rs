//! The `snowflake_id.*` settings.
//!
//! PostgreSQL meets a bad value for an extension's typed setting with a WARNING and the default,
//! and the default would be another server's node number. So the node settings are text, which
//! always arrives as written, and are checked here. For the same reason the prefix is not
//! reserved: a misspelt name then stays in sight, as a placeholder.

use std::ffi::{CStr, CString};

use once_cell::sync::OnceCell;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};
use snowflake_id_core::error::{Error, Kind, Quoted, Result};
use snowflake_id_core::host::{OnRollback, Rules};
use snowflake_id_core::node::{FIX, Settings, Source, SourceName, invalid_setting, parse_subnet};
use snowflake_id_core::time::Millis;

use crate::conninfo::Conninfo;
use crate::errors::OrRaise;
use crate::sys::guc::{self, Origin, TextSetting, TextSettings, Variable};
use crate::sys::server;

const PREFIX: &str = "snowflake_id.";

/// The server's settings other than the node settings, and those that a connection may set.
const OTHER_SERVER_SETTINGS: [&CStr; 3] =
    [c"snowflake_id.max_clock_jump", c"snowflake_id.max_drift", c"snowflake_id.on_clock_rollback"];
const PER_CONNECTION: [&CStr; 3] =
    [c"snowflake_id.cache_size", c"snowflake_id.spread", c"snowflake_id.time_conditions"];

const fn text(name: &'static CStr, default: &'static CStr, about: &'static CStr) -> TextSetting {
    let value = GucSetting::<Option<CString>>::new(Some(default));
    TextSetting { name, about, private: false, value }
}

const fn private(mut setting: TextSetting) -> TextSetting {
    setting.private = true;
    setting
}

static NODE_SETTINGS: [TextSetting; 8] = [
    text(c"snowflake_id.datacenter_id", c"0", c"The upper half of the node number, 0 to 31."),
    text(c"snowflake_id.worker_id", c"0", c"The lower half of the node number, 0 to 31."),
    text(c"snowflake_id.node_id", c"-1", c"The whole node number, or -1 to use its halves."),
    text(c"snowflake_id.node_source", c"settings", c"One of settings, address and registry."),
    text(c"snowflake_id.subnet", c"", c"The subnet in which the host part is the node number."),
    text(c"snowflake_id.require_node", c"off", c"Refuses to use a node number that nobody set."),
    private(text(
        c"snowflake_id.registry",
        c"",
        c"The connection string of the registry's database.",
    )),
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
static MAX_CLOCK_JUMP: GucSetting<i32> = GucSetting::<i32>::new(7 * 86_400);
static CACHE_SIZE: GucSetting<i32> = GucSetting::<i32>::new(1);
static SPREAD: GucSetting<bool> = GucSetting::<bool>::new(false);
static TIME_CONDITIONS: GucSetting<bool> = GucSetting::<bool>::new(true);

/// Why this connection can't know the server's settings.
static UNKNOWABLE: OnceCell<Error> = OnceCell::new();

struct NodeSettings;

impl TextSettings for NodeSettings {
    fn all() -> &'static [TextSetting; 8] {
        &NODE_SETTINGS
    }

    fn check(setting: &TextSetting, value: &CStr) {
        let mut settings = Settings::default();
        apply(&mut settings, setting.name, value).or_raise();
        if let Some(conninfo) = &settings.registry {
            Conninfo::parse(conninfo).or_raise();
        }
    }
}

/// Until the library is loaded, PostgreSQL keeps each setting's value in a placeholder. This defines
/// the settings, and notes any whose true value did not come through.
pub fn define() {
    let node_settings = NODE_SETTINGS.iter().map(|setting| setting.name);
    let names = node_settings.chain(OTHER_SERVER_SETTINGS).chain(PER_CONNECTION);
    let placeholders: Vec<_> = names.map(|name| (name, guc::origin(name))).collect();
    guc::uninterrupted(define_all);
    let fault = |&(name, origin)| displaced(name, origin).or_else(|| lost(name, origin));
    if let Some(error) = placeholders.iter().find_map(fault) {
        UNKNOWABLE.get_or_init(|| error);
    }
}

/// A placeholder can be set by anybody, which overwrites the server's value.
fn displaced(name: &CStr, placeholder: Origin) -> Option<Error> {
    (placeholder == Origin::Connection && !PER_CONNECTION.contains(&name)).then(|| {
        Kind::Refused.error(
            format!("{name:?} was set for this connection, role or database"),
            "Remove it from PGOPTIONS, ALTER ROLE or ALTER DATABASE, and reconnect. \
             It can be set only in the server's configuration.",
        )
    })
}

/// Older minor releases of PostgreSQL drop a placeholder's value during a parallel operation.
fn lost(name: &CStr, placeholder: Origin) -> Option<Error> {
    (server::in_parallel_operation() && guc::origin(name) != placeholder).then(|| {
        Kind::Refused.error(
            format!("this connection lost the value of {name:?}"),
            "It loaded the library during a parallel operation. Reconnect, and update PostgreSQL to \
             its latest minor release.",
        )
    })
}

fn define_all() {
    guc::define_text_settings::<NodeSettings>();
    GucRegistry::define_int_guc(
        c"snowflake_id.max_clock_jump",
        c"How far the clock may jump ahead and be followed at once.",
        c"After a larger jump, IDs follow the steady clock for 10 minutes. 0 turns that off.",
        &MAX_CLOCK_JUMP,
        0,
        i32::MAX,
        GucContext::Sighup,
        guc::IN_PARALLEL | GucFlags::UNIT_S,
    );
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
    GucRegistry::define_bool_guc(
        c"snowflake_id.time_conditions",
        c"Plans conditions on snowflake_timestamp() as ranges of IDs.",
        c"They can then use the key's index, and prune partitions.",
        &TIME_CONDITIONS,
        GucContext::Userset,
        guc::IN_PARALLEL | GucFlags::EXPLAIN,
    );
}

#[inline]
pub fn rules() -> Rules {
    let on_rollback = match guc::raw(&ON_ROLLBACK) {
        number if number == Rollback::Wait as i32 => OnRollback::Wait,
        number if number == Rollback::Error as i32 => OnRollback::Error,
        _ => OnRollback::Continue,
    };
    Rules {
        max_drift: Millis(guc::raw(&MAX_DRIFT).into()),
        max_clock_jump: Millis::seconds(guc::raw(&MAX_CLOCK_JUMP).into()),
        on_rollback,
        spread: guc::raw(&SPREAD),
    }
}

#[inline(always)]
pub fn cache_size() -> u64 {
    guc::raw(&CACHE_SIZE) as u64
}

pub fn time_conditions() -> bool {
    guc::raw(&TIME_CONDITIONS)
}

/// Checks a node setting's text, and puts its value into `settings`.
fn apply(settings: &mut Settings, name: &CStr, value: &CStr) -> Result<()> {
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
        // Checking it takes libpq, so that is left to whoever connects.
        "registry" if !text.is_empty() => settings.registry = Some(text.into()),
        _ => {}
    }
    Ok(())
}

/// Where the server's configuration, as this connection last read it, takes the node number from.
pub fn source() -> Result<Source> {
    if let Some(error) = UNKNOWABLE.get() {
        return Err(error.clone());
    }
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
