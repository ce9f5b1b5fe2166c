//! The files of the plain-SQL edition.
