//! Finds functions by name.

use std::collections::HashMap;

use super::{Function, Parameter, Visibility};

/// All the functions that a node has. The binder resolves calls in it, and a node that is sent a
/// plan finds the plan's functions in it.
#[derive(Debug, Default)]
pub struct FunctionRegistry {
    by_name: HashMap<&'static str, Vec<&'static Function>>,
}

impl FunctionRegistry {
    /// Builds the registry. It panics if two declarations could not be told apart in a plan.
    pub fn new(functions: impl IntoIterator<Item = &'static Function>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for function in functions {
            for name in function.names() {
                let overloads = by_name.entry(name).or_default();
                assert!(
                    !overloads.contains(&function),
                    "{function:?} is declared twice"
                );
                overloads.push(function);
            }
        }
        Self { by_name }
    }

    /// Lists the functions that SQL can call by this name, in the order of their declaration.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &'static Function> + use<'_> {
        let overloads = self.overloads(name).iter().copied();
        overloads.filter(|function| function.visibility == Visibility::Public)
    }

    /// Lists every name and alias, in no particular order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.by_name.keys().copied()
    }

    pub(super) fn find(&self, name: &str, parameters: &[Parameter]) -> Option<&'static Function> {
        let mut overloads = self.overloads(name).iter().copied();
        overloads.find(|function| {
            function.name == name && function.identifying_parameters() == parameters
        })
    }

    fn overloads(&self, name: &str) -> &[&'static Function] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }
}
