//! Functions in the catalogs.

use std::ffi::{CStr, CString};

use pgrx::pg_sys::{self, Oid};

use super::{compat, server};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Function(pub Oid);

impl Function {
    /// The function in the schema `snowflake_id` with this name and these argument types.
    pub fn helper(name: &CStr, types: &[Oid]) -> Option<Self> {
        // SAFETY: the cache gets the three keys that it has.
        let oid = unsafe {
            pg_sys::GetSysCacheOid(
                pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as i32,
                pg_sys::Anum_pg_proc_oid as i16,
                name.as_ptr().into(),
                pg_sys::buildoidvector(types.as_ptr(), types.len() as i32).into(),
                server::own_schema().into(),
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

    /// Whether the current user may call it.
    pub fn may_execute(self) -> bool {
        compat::may_execute(self.0)
    }
}
