//! The manual's recipes.
