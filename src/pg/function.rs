//! Functions in the catalogs.

use std::ffi::{CStr, CString};

use pgrx::pg_catalog::pg_proc::PgProc;
use pgrx::pg_sys::{self, Oid};

use super::compat;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function(pub(super) Oid);

/// Each question raises an error or gives no answer if there is no such function.
impl From<Oid> for Function {
    fn from(oid: Oid) -> Self {
        Self(oid)
    }
}

impl Function {
    /// The function in a schema with this name and these argument types.
    pub fn named(schema: Oid, name: &CStr, types: &[Oid]) -> Option<Self> {
        // SAFETY: the cache gets the three keys that it has.
        let oid = unsafe {
            pg_sys::GetSysCacheOid(
                pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as _,
                pg_sys::Anum_pg_proc_oid as i16,
                name.as_ptr().into(),
                pg_sys::buildoidvector(types.as_ptr(), types.len() as i32).into(),
                schema.into(),
                0.into(),
            )
        };
        (oid != Oid::INVALID).then_some(Self(oid))
    }

    pub fn oid(self) -> Oid {
        self.0
    }

    /// Whether it is PostgreSQL's own.
    pub fn is_built_in(self) -> bool {
        self.0.to_u32() < pg_sys::FirstNormalObjectId
    }

    pub fn name(self) -> Option<CString> {
        // SAFETY: the result is a C string, or null if the function has been dropped.
        unsafe { Some(CStr::from_ptr(pg_sys::get_func_name(self.0).as_ref()?).into()) }
    }

    /// Its planner support function.
    pub fn support(self) -> Option<Self> {
        // SAFETY: looks up the catalogs.
        let oid = unsafe { pg_sys::get_func_support(self.0) };
        (oid != Oid::INVALID).then_some(Self(oid))
    }

    pub fn has_signature(self, arguments: &[Oid], result: Oid) -> bool {
        PgProc::new(self.0).is_some_and(|row| {
            row.proargtypes() == arguments && row.prorettype() == result && !row.proretset()
        })
    }

    pub fn result_type(self) -> Oid {
        // SAFETY: looks up the catalogs.
        unsafe { pg_sys::get_func_rettype(self.0) }
    }

    pub fn argument_count(self) -> usize {
        PgProc::new(self.0).map_or(0, |row| row.pronargs())
    }

    /// Whether the planner may add expressions to a call of it: its default arguments, or its body.
    pub fn may_expand(self) -> bool {
        /// From catalog/pg_language.h, which pgrx has no bindings for.
        const SQL: Oid = Oid::from_u32(14);
        PgProc::new(self.0).is_some_and(|row| row.prolang() == SQL || row.pronargdefaults() > 0)
    }

    pub fn belongs_to_extension(self, name: &CStr) -> bool {
        // SAFETY: looks up the catalogs.
        unsafe {
            pg_sys::getExtensionOfObject(pg_sys::ProcedureRelationId, self.0)
                == pg_sys::get_extension_oid(name.as_ptr(), false)
        }
    }

    /// Whether the current user may call it.
    pub fn may_execute(self) -> bool {
        compat::may_execute(self.0)
    }
}
