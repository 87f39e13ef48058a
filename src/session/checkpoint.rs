//! Saving and restoring a session's variables.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::Session;
use crate::error::{Result, ensure, error, list, suggestion};
use crate::graph::{GraphKeys, Variable};
use crate::ir::NodeId;
use crate::safetensors;

/// How many names of unexpected arrays an error lists.
const MAX_LISTED: usize = 8;

/// # Checkpoints
///
/// A checkpoint is a [safetensors](crate::safetensors) file with an array for each variable, under its full name.
/// These methods need the `safetensors` feature.
impl Session {
    /// Saves the global variables, an optimiser's among them. The file is replaced in one step, or not at all.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.save_variables(path, &self.globals())
    }

    /// Saves only these variables.
    pub fn save_variables(&mut self, path: impl AsRef<Path>, variables: &[Variable]) -> Result<()> {
        let variables = self.identify(variables)?;
        variables.iter().try_for_each(|&(id, _)| self.materialize(id))?;
        safetensors::save(path, variables.iter().map(|(id, name)| (name, &self.values[id])))
    }

    /// Restores the global variables. Unless the file holds exactly these, each with its shape and dtype, nothing changes.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.restore_from(path.as_ref(), &self.globals(), Others::Refuse)
    }

    /// Restores all of these variables or none. The file may hold others, as one from training does for a graph that
    /// only predicts.
    pub fn restore_variables(&mut self, path: impl AsRef<Path>, variables: &[Variable]) -> Result<()> {
        self.restore_from(path.as_ref(), variables, Others::Ignore)
    }

    fn restore_from(&mut self, path: &Path, variables: &[Variable], others: Others) -> Result<()> {
        let variables = self.identify(variables)?;
        let mut stored: FxHashMap<_, _> = safetensors::load_each(path)?.into_iter().collect();
        let found: Vec<_> = variables.iter().map(|(_, name)| stored.remove(name)).collect();
        let mut unused: Vec<_> = stored.into_keys().collect();
        unused.sort();
        let check = || {
            let mut restored = Vec::new();
            for ((id, name), found) in variables.iter().zip(found) {
                let missing = || error!(Argument, "it lacks the variable `{name}`{}", suggestion(name, &unused));
                let array = found.ok_or_else(missing)??;
                self.check_fits(id.value(), &array)?;
                restored.push((*id, array.into_shared()));
            }
            let more = if unused.len() > MAX_LISTED { " and more" } else { "" };
            let unused = list(unused.iter().take(MAX_LISTED).map(|name| format!("`{name}`")));
            ensure!(
                others == Others::Ignore || unused.is_empty(),
                Argument,
                "the graph has no global variable for {unused}{more}; to leave them out, use `restore_variables`"
            );
            Ok(restored)
        };
        let restored = check().map_err(|error| error.about(format_args!("cannot restore {}", path.display())))?;
        self.values.extend(restored);
        Ok(())
    }

    fn globals(&self) -> Vec<Variable> {
        self.graph.collection(GraphKeys::GLOBAL_VARIABLES).variables()
    }

    /// Each distinct variable with its name.
    fn identify(&self, variables: &[Variable]) -> Result<Vec<(NodeId, String)>> {
        let identify = |variable: &Variable| Ok((self.graph.0.own(variable.read())?.node, variable.name()?));
        let mut identified = variables.iter().map(identify).collect::<Result<Vec<_>>>()?;
        identified.sort();
        identified.dedup();
        Ok(identified)
    }
}

/// What to do about a file's arrays that no variable is restored from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Others {
    /// They may be state that a run needs to go on as it was, such as that of an optimiser not yet built.
    Refuse,
    Ignore,
}
