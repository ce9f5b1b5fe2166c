//! Imports, and rows as JSON.
