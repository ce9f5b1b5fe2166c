//! The handle of a node.

use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::memcx::MemCx;
use pgrx::pg_sys;

use crate::pg::list::pointers;

/// A node of an expression that lives for `'a`. It is never null. A walk through a tree also meets
/// clauses and queries, of which only the type can't be asked: that raises an error.
#[derive(Clone, Copy)]
pub struct Expression<'a>(pub(super) *mut pg_sys::Node, PhantomData<&'a pg_sys::Node>);

impl<'a> Expression<'a> {
    /// # Safety
    /// `node` is an expression that lives for `'a`.
    pub unsafe fn new(node: *mut pg_sys::Node) -> Self {
        Self(node, PhantomData)
    }

    /// # Safety
    /// As for `new`, but `node` may be null.
    pub unsafe fn non_null(node: *mut pg_sys::Node) -> Option<Self> {
        (!node.is_null()).then_some(Self(node, PhantomData))
    }

    /// # Safety
    /// `list` is empty, or holds expressions that live for `'a`.
    pub unsafe fn list(list: *mut pg_sys::List) -> Vec<Self> {
        // SAFETY: as the caller promises.
        unsafe { pointers(list).into_iter().filter_map(|node| Self::non_null(node)).collect() }
    }

    /// # Safety
    /// `text` is a `pg_node_tree` from the catalogs.
    pub unsafe fn parse(text: &CStr, memory: &'a MemCx<'_>) -> Self {
        // SAFETY: the server wrote the text, and the nodes are made in memory that lasts for `'a`.
        unsafe { Self::non_null(memory.exec_in(|| pg_sys::stringToNode(text.as_ptr())).cast()) }
            .expect("the tree is not empty")
    }

    /// What tells this node from every other, equal or not.
    pub fn address(self) -> usize {
        self.0.addr()
    }

    pub fn node(self) -> *mut pg_sys::Node {
        self.0
    }
}
