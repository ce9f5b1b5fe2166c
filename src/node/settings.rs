//! The settings that say where the node number comes from.
//!
//! PostgreSQL meets a bad value for an extension's typed setting with a WARNING and the default,
//! and the default would be another server's node number. So the node settings are text, which
//! always arrives as written, and are checked here. For the same reason the prefix is not
//! reserved: a misspelt name then stays in sight, as a placeholder.

use std::ffi::{CStr, CString};

use once_cell::sync::OnceCell;
use pgrx::GucSetting;
use snowflake_id_core::error::{Error, Kind, Quoted, Result};
use snowflake_id_core::node::{
    FIX, NodeSource, Settings, SourceName, invalid_setting, parse_subnet,
};

use super::conninfo::Conninfo;
use super::reload;
use crate::errors::OrRaise;
use crate::key::segment::Segment;
use crate::pg::guc::{self, Origin, TextSetting, TextSettings};
use crate::pg::local::LocalCell;
use crate::pg::server;
use crate::settings;
use crate::settings::{PER_CONNECTION, PER_SERVER};

const PREFIX: &str = "snowflake_id.";
/// What a slip in the prefix is likely to leave of it.
const STEM: &str = "snow";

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

/// Why this connection can't know the server's settings.
static UNKNOWABLE: OnceCell<Error> = OnceCell::new();

static IS_DEFINED: LocalCell<bool> = LocalCell::new(false);

struct NodeSettings;

impl TextSettings for NodeSettings {
    fn all() -> &'static [TextSetting; 8] {
        &NODE_SETTINGS
    }

    fn check(setting: &TextSetting, value: &CStr) {
        let mut settings = Settings::default();
        apply(&mut settings, setting.name, &value.to_string_lossy()).or_raise();
        if let Some(conninfo) = &settings.registry {
            Conninfo::parse(conninfo).or_raise();
        }
    }

    fn assigned() {
        if IS_DEFINED.get() {
            reload::note_assignment();
        }
    }
}

/// Until the library is loaded, PostgreSQL keeps each setting's value in a placeholder. This defines
/// all the settings, and notes any whose true value did not come through.
pub fn define() {
    let node_settings = NODE_SETTINGS.iter().map(|setting| setting.name);
    let names = node_settings.chain(PER_SERVER).chain(PER_CONNECTION);
    let placeholders: Vec<_> = names.map(|name| (name, guc::origin(name))).collect();
    guc::uninterrupted(|| {
        guc::define_text_settings::<NodeSettings>();
        settings::define();
    });
    IS_DEFINED.set(true);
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

/// Checks a node setting's text, and puts its value into `settings`.
fn apply(settings: &mut Settings, name: &CStr, text: &str) -> Result<()> {
    let name = name.to_string_lossy();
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

/// Fails if this connection has lost sight of the server's settings.
pub fn require_undisturbed() -> Result<()> {
    UNKNOWABLE.get().cloned().map_or(Ok(()), Err)
}

/// What this process's own settings say.
pub fn own_source(segment: &Segment) -> Result<NodeSource> {
    let mut settings = Settings::default();
    for setting in NODE_SETTINGS.iter().filter(|it| guc::origin(it.name) != Origin::Default) {
        let value = setting.value.get().unwrap_or_default();
        apply(&mut settings, setting.name, &value.to_string_lossy())
            .map_err(|error| Kind::Refused.error(error.message, format!("{} {FIX}", error.hint)))?;
    }
    let source = settings.source()?;
    require_known_names(segment, &source)?;
    Ok(source)
}

/// Listing the settings is slow. So of all the connections that inherit one reading of the
/// configuration, only the first does it, unless a role or a database has settings of ours.
fn require_known_names(segment: &Segment, source: &NodeSource) -> Result<()> {
    let is_inherited = reload::inherited_at().is_some() && !guc::roles_or_databases_set(STEM);
    let all_known = ("all names are known", server::settings_read_at(), source);
    if is_inherited && segment.node.notes.has(all_known) {
        return Ok(());
    }
    let undefined = guc::undefined_names();
    match undefined.iter().map(|name| name.to_string_lossy()).find(|name| misspelt(name, source)) {
        Some(name) => Err(Kind::Refused.error(
            format!("{} is not a setting of snowflake_id", Quoted(&name)),
            "It may be a misspelt node setting, such as snowflake_id.worker_id. Correct it in the \
             server's configuration and reload, or remove it from the role, the database or PGOPTIONS.",
        )),
        None => {
            if is_inherited {
                segment.node.notes.add(all_known);
            }
            Ok(())
        }
    }
}

/// A slip in the prefix counts only while no number is set, as other code may own that name.
fn misspelt(name: &str, source: &NodeSource) -> bool {
    let suffix = &name.as_bytes()[name.rfind('.').unwrap_or(0)..];
    let is_node_setting = NODE_SETTINGS.iter().any(|it| it.name.to_bytes().ends_with(suffix));
    name.starts_with(PREFIX)
        || *source == NodeSource::Unset && name.starts_with(STEM) && is_node_setting
}
